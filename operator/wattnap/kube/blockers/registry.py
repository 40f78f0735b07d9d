"""The lists of BlockerRules for pods and nodes, and the functions that walk them.

The plan, the last check before a power-off, `doctor`, `explain` and `validate` all use these. To
add a blocker, write a rule and add it to a list. The first blocker found is the one reported.
"""

import math

from msgspec import Struct

from wattnap.core.model.blocker import Blocker, BlockerRule, first_reason
from wattnap.core.model.constraints import Needs
from wattnap.core.reasons import Why
from wattnap.kube.blockers import eviction_rules, longhorn, node_rules, protection_rules
from wattnap.kube.blockers.pod_policy import PodRule
from wattnap.kube.blockers.subjects import NO_FACTS, DrainSituation, Facts, NodeSubject, PodSubject
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.types.objects import Node
from wattnap.kube.types.pods import Pod

DAEMON_RULES: tuple[BlockerRule[PodSubject], ...] = (
    protection_rules.runs_wattnap,
    protection_rules.control_plane,
    protection_rules.serves_ceph,
    protection_rules.serves_longhorn,
    protection_rules.database_primary,
    protection_rules.do_not_evict,
    protection_rules.do_not_disrupt,
)
"""The rules that apply even to a pod that belongs to its node."""

POD_RULES: tuple[BlockerRule[PodSubject], ...] = (
    *DAEMON_RULES,
    eviction_rules.touched_by_bad_object,
    protection_rules.gang_member,
    eviction_rules.kept_by_rule,
    eviction_rules.no_controller,
    eviction_rules.running_job,
    eviction_rules.local_persistent_volume,
    eviction_rules.unknown_controller,
    eviction_rules.local_data,
    eviction_rules.virtual_machine,
    eviction_rules.attached_or_claimed,
    eviction_rules.unmodelled,
    eviction_rules.tolerates_cordon,
    eviction_rules.disruption_budgets,
    eviction_rules.outside_window,
)

NODE_RULES: tuple[BlockerRule[NodeSubject], ...] = (
    node_rules.control_plane,
    node_rules.cordoned,
    node_rules.touched_by_bad_object,
    node_rules.scale_down_disabled,
    node_rules.holds_longhorn_replica,
    node_rules.unused_longhorn_volume,
)

_DAEMONSET_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod"
_WITHOUT_POLICY = DrainSituation()


class PodVerdict(Struct, frozen=True, gc=False):
    """A pod's blockers, the rule that matched it, and when to judge it again."""

    blockers: tuple[Blocker, ...]
    """All the pod's blockers that its rule has not waived."""
    daemon: bool
    rule: PodRule | None
    """The first rule of drain.pods that matches the pod."""
    expires_at: float
    """When the verdict may change though no object does."""

    @property
    def eviction_blocker(self) -> Why | None:
        """The reason of the first blocker, or None if the pod may be evicted."""
        return self.blockers[0].why if self.blockers else None


def is_daemon(pod: Pod) -> bool:
    """Return whether the pod is a DaemonSet's or a static pod."""
    owner = pod.metadata.controller
    static = "kubernetes.io/config.mirror" in pod.metadata.annotations
    return static or (owner is not None and owner.kind == "DaemonSet")


def judge_pod(
    pod: Pod, needs: Needs, storage: Storage, facts: Facts, situation: DrainSituation, now: float
) -> PodVerdict:
    """Walk the rules for one pod, under the policy of its node's pool."""
    policy = situation.policy
    daemon = is_daemon(pod) or (policy.standard and _acts_as_daemon(pod))
    rule = policy.rule_for(pod, facts.jobs)
    kept_by = str(rule) if rule and not rule.evicts else ""
    subject = PodSubject(pod, needs, storage, facts, situation, now, kept_by)
    rules = DAEMON_RULES if daemon else POD_RULES
    found = [blocker for each in rules if (blocker := each(subject))]
    if not found:
        return PodVerdict((), daemon, rule, subject.look_again_at)
    if rule and rule.evicts:
        found = [blocker for blocker in found if not blocker.waivable]
    expires_at = min([subject.look_again_at, *(blocker.until for blocker in found)])
    return PodVerdict(tuple(found), daemon, rule, expires_at)


def eviction_blocker(pod: Pod, needs: Needs, storage: Storage) -> Why | None:
    """Return why the pod must not be evicted under Cautious, judged without other objects."""
    subject = PodSubject(pod, needs, storage, NO_FACTS, _WITHOUT_POLICY, -math.inf)
    return first_reason(DAEMON_RULES if is_daemon(pod) else POD_RULES, subject)


def node_blockers(subject: NodeSubject) -> list[Blocker]:
    """Walk the rules for one node, and return every blocker that they find."""
    return [blocker for rule in NODE_RULES if (blocker := rule(subject))]


def node_blocker(node: Node) -> Why | None:
    """Return why the node must not sleep, judged by the Node object alone."""
    return first_reason(NODE_RULES, NodeSubject(node, NO_FACTS))


def _acts_as_daemon(pod: Pod) -> bool:
    """Whether a controller other than a DaemonSet keeps this pod on its node."""
    meta = pod.metadata
    annotated = meta.annotations.get(_DAEMONSET_POD) == "true"
    return annotated or longhorn.is_instance_manager(meta.labels)
