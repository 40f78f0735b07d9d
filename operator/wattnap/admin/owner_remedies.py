"""Groups a scan's blockers by owner, and finds the change to the policy that would lift each.

A change is offered only after the rules have been walked again with it, and found nothing.
"""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from wattnap.admin.cluster_scan import ClusterScan, Finding
from wattnap.api.v1alpha1.policy import DrainSpec, PodRuleSpec
from wattnap.controllers.state.pod_blockers import JudgedPod
from wattnap.core.model.blocker import Blocker
from wattnap.core.reasons import Reason
from wattnap.kube.blockers.owners import Workload, workload_of
from wattnap.kube.blockers.pod_policy import PodPolicy, to_pod_rule
from wattnap.kube.blockers.subjects import DrainSituation
from wattnap.kube.client.rest import Json

_CHANGING_LABELS = (
    "hash",
    "controller-uid",
    "job-name",
    "pod-name",
    "index",
    "version",
    "helm.sh/chart",
)
"""The endings of the labels that differ between a workload's pods, runs or releases."""


@dataclass(frozen=True)
class Remedy:
    """The change to a policy that would lift an owner's blockers, or the obstacle to any."""

    standard: bool = False
    """Whether the preset has to become Standard."""
    rule: Json | None = None
    """The rule to put first in drain.pods."""
    obstacle: Blocker | None = None
    """If no such change is enough, the blocker that would remain."""


@dataclass(frozen=True)
class Owner:
    """A workload or other source of blockers, with its findings and their remedy."""

    name: str
    policy: str
    """The EnergyPolicy of the nodes' pool, if they have one."""
    findings: Sequence[tuple[str, Finding]]
    """Each with the name of its node."""
    remedy: Remedy


def by_owner(scan: ClusterScan, findings: Mapping[str, Sequence[Finding]]) -> list[Owner]:
    """Group the findings by their owner and policy, and work out each group's remedy."""
    fleet = scan.fleet
    groups: defaultdict[tuple[Workload | str, str], list[tuple[str, Finding]]] = defaultdict(list)
    for node, found in findings.items():
        pool = fleet.inventory.pools.get(fleet.views[node].pool)
        for each in found:
            policy = pool.policy_name if pool else ""
            groups[_owner(scan, node, policy, each), policy].append((node, each))
    owners = []
    for (owner, policy), members in groups.items():
        node, first = members[0]
        remedy = Remedy(obstacle=first.blocker)
        if isinstance(owner, Workload):
            pods = [each.pod for _, each in members if each.pod]
            remedy = _remedy(scan, owner, pods, fleet.blockers.nodes[node].situation.policy)
        owners.append(Owner(str(owner), policy, members, remedy))
    return owners


def _owner(scan: ClusterScan, node: str, policy: str, finding: Finding) -> Workload | str:
    if finding.blocker.why.reason is Reason.OUTSIDE_WINDOW:
        return f"EnergyPolicy {policy}"
    if finding.pod:
        return workload_of(finding.pod.pod, scan.cache.jobs.items)
    return f"PodDisruptionBudget {finding.budget}" if finding.budget else f"Node {node}"


def _remedy(scan: ClusterScan, owner: Workload, pods: list[JudgedPod], policy: PodPolicy) -> Remedy:
    if kept := next((p for p in pods if p.verdict.rule and not p.verdict.rule.evicts), None):
        return Remedy(obstacle=kept.verdict.blockers[0])
    rule, now = _rule_for(owner, pods), time.time()
    changes = [Remedy(rule=rule)]
    if not policy.standard:
        changes = [Remedy(standard=True), *changes, Remedy(standard=True, rule=rule)]
    for change in changes:
        situation = DrainSituation(_changed(policy, change))
        verdicts = (scan.fleet.blockers.verdict_under(pod, situation, now) for pod in pods)
        left = next((verdict.blockers[0] for verdict in verdicts if verdict.blockers), None)
        if left is None:
            return change
    assert left
    # A blocker can have another remedy under the present preset than under Standard.
    present = (blocker for pod in pods for blocker in pod.verdict.blockers if not blocker.waivable)
    return Remedy(obstacle=next((b for b in present if b.why.reason is left.why.reason), left))


def _changed(policy: PodPolicy, change: Remedy) -> PodPolicy:
    if change.standard:
        expendable = max(policy.expendable_below, DrainSpec(preset="Standard").expendable_below)
        policy = replace(policy, standard=True, expendable_below=expendable)
    if change.rule:
        first = to_pod_rule(0, PodRuleSpec.model_validate(change.rule))
        policy = replace(policy, rules=(first, *policy.rules))
    return policy


def _rule_for(owner: Workload, pods: Sequence[JudgedPod]) -> Json:
    """Return the narrowest rule that will match the workload's later pods too."""
    shared = set.intersection(*(set(each.pod.metadata.labels.items()) for each in pods))
    # The pods of a Job that no CronJob repeats may have no label but the Job's name.
    labels = {
        key: value
        for key, value in sorted(shared)
        if not key.endswith(_CHANGING_LABELS) or (owner.kind, key) == ("Job", "job-name")
    }
    rule: Json = {"namespaces": [owner.namespace], "ownerKinds": [owner.kind[:63]]}
    return rule | ({"selector": {"matchLabels": labels}} if labels else {}) | {"action": "Evict"}
