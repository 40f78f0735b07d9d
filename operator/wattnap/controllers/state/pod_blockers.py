"""Keeps the verdict of each pool's policy on each bound pod.

A pod is judged again only when the pod, the policy, an object that the rules read or the time calls
for it.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from wattnap.core.model.blocker import Blocker
from wattnap.core.model.constraints import PodTerm
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Why
from wattnap.kube.blockers import kubevirt, longhorn
from wattnap.kube.blockers.budgets import BUDGETS, DisruptionBudget
from wattnap.kube.blockers.pod_policy import CAUTIOUS, PodPolicy
from wattnap.kube.blockers.registry import PodVerdict, judge_pod, node_blockers
from wattnap.kube.blockers.rule_review import RuleUse
from wattnap.kube.blockers.subjects import DrainSituation, Facts, NodeSubject
from wattnap.kube.cache import Cache
from wattnap.kube.convert.selectors import from_labels
from wattnap.kube.types.objects import Node
from wattnap.kube.types.pods import Pod

_LAUNCHERS = PodTerm("", from_labels(kubevirt.LAUNCHER), None)
_INSTANCE_MANAGERS = PodTerm("", from_labels(longhorn.INSTANCE_MANAGER), None)


class JudgedPod(Struct, frozen=True, gc=False):
    """A pod with its verdict, and its view before and after the verdict was applied."""

    pod: Pod
    given: PodView
    """The cache's view, which knows no policy."""
    view: PodView
    verdict: PodVerdict


@dataclass
class JudgedNode:
    """The verdicts on one node and its pods, and when they expire."""

    situation: DrainSituation
    pods: dict[str, JudgedPod] = field(default_factory=dict)
    """By the pod's UID."""
    own: list[Blocker] = field(default_factory=list)
    """What NODE_RULES found."""
    use: RuleUse = field(default_factory=RuleUse)
    expires_at: float = math.inf

    @property
    def blocker(self) -> Why | None:
        """The reason why the node must not be cordoned, or None."""
        of_pods = (b for each in self.pods.values() for b in each.verdict.blockers)
        found = self.own or [blocker for blocker in of_pods if blocker.forbids_cordon]
        return found[0].why if found else None


@dataclass
class _PoolState:
    awake: DrainSituation
    finishing: DrainSituation
    evicting: DrainSituation
    expires_at: float


class Blockers:
    """Walks POD_RULES and NODE_RULES for the Fleet. Create it before the cache runs or is read."""

    def __init__(self, cache: Cache) -> None:
        self.nodes: dict[str, JudgedNode] = {}
        self.budgets = cache.watch(BUDGETS, DisruptionBudget, self._on_budget)
        self._replicas = cache.watch(
            longhorn.REPLICAS, longhorn.Replica, self._on_replica, optional=True
        )
        cache.watch(longhorn.VOLUMES, longhorn.Volume, self._on_volume, optional=True)
        instances = cache.watch(
            kubevirt.INSTANCES, kubevirt.Instance, self._on_instance, optional=True
        )
        installations = cache.watch(
            kubevirt.INSTALLATIONS, kubevirt.KubeVirtResource, self._on_installation, optional=True
        )
        machines = kubevirt.VirtualMachines(instances.items, installations.items)
        self.facts = Facts(jobs=cache.jobs.items, machines=machines)
        self._cache = cache
        self._pools: dict[str, _PoolState] = {}
        self._outdated: set[PodTerm] = set()

    @property
    def requeue_time(self) -> float:
        """The next time at which a verdict changes by itself."""
        parts: list[JudgedNode | _PoolState] = [*self.nodes.values(), *self._pools.values()]
        return min((part.expires_at for part in parts), default=math.inf)

    def refresh(self, policies: Mapping[str, PodPolicy], now: float) -> None:
        """Take the policy of each pool, and drop the verdicts that other objects have outdated."""
        self._pools = {
            name: self._pool_state(name, policy, now)
            for name, policy in {"": CAUTIOUS, **policies}.items()
        }
        if self.facts.longhorn_known != self._replicas.served:
            self.facts.longhorn_known = self._replicas.served
            self._outdated.add(_INSTANCE_MANAGERS)
        self._follow_reach()
        if self._outdated:
            self._drop_outdated()

    def is_current(self, node: str, pool: str, state: DeviceState, now: float) -> bool:
        """Return whether the node's verdicts still hold for its pool, its state and the time."""
        known, situation = self.nodes.get(node), self._situation(pool, state)
        return known is not None and known.situation is situation and now < known.expires_at

    def judge_node(
        self, node: Node, pods: Sequence[PodView], pool: str, state: DeviceState, now: float
    ) -> tuple[list[PodView], Why | None]:
        """Return the pods with their blockers under the pool's policy, and the node's own."""
        name, judged = node.metadata.name, JudgedNode(self._situation(pool, state))
        before = self.nodes.get(name)
        known = before.pods if before and before.situation is judged.situation else {}
        views = []
        for given in pods:
            each = known.get(given.uid)
            if each is None or each.given is not given or now >= each.verdict.expires_at:
                pod = self._cache.pods.items.get(given.key)
                if pod is None or pod.metadata.uid != given.uid:
                    # This stands for a pod that a DaemonSet has yet to create.
                    views.append(given)
                    continue
                each = self._judged_or_kept(pod, given, judged.situation, now)
            judged.pods[given.uid] = each
            judged.expires_at = min(judged.expires_at, each.verdict.expires_at)
            if each.verdict.rule:
                judged.use.count(each.verdict)
            views.append(each.view)
        bound = [each.pod for each in judged.pods.values()]
        judged.own = node_blockers(NodeSubject(node, self.facts, judged.situation.leaving, bound))
        self.nodes[name] = judged
        return views, judged.blocker

    def block_node(self, node: str, why: Why) -> None:
        """Record that the node could not be judged, so that it is judged anew next time."""
        self.nodes[node] = JudgedNode(DrainSituation(), own=[Blocker(why)])

    def judge_leaving(self, pool: str, pod: Pod, given: PodView) -> PodView:
        """Judge a pod that was just read from the API server, on a node about to power off."""
        return self._judged(pod, given, self._pool(pool).finishing, time.time()).view

    def verdict_under(self, each: JudgedPod, situation: DrainSituation, now: float) -> PodVerdict:
        """Return what the verdict on a pod would be under another policy."""
        return self._judged(each.pod, each.given, situation, now).verdict

    def uses(self, nodes: Sequence[str]) -> Iterator[RuleUse]:
        """Return how the rules of drain.pods were used on each of these nodes."""
        return (self.nodes[name].use for name in nodes if name in self.nodes)

    def _judged(self, pod: Pod, given: PodView, situation: DrainSituation, now: float) -> JudgedPod:
        verdict = judge_pod(pod, given.needs, self._cache.storage, self.facts, situation, now)
        view = given
        if (verdict.eviction_blocker, verdict.daemon) != (given.eviction_blocker, given.daemon):
            view = replace(given, eviction_blocker=verdict.eviction_blocker, daemon=verdict.daemon)
        return JudgedPod(pod, given, view, verdict)

    def _judged_or_kept(
        self, pod: Pod, given: PodView, situation: DrainSituation, now: float
    ) -> JudgedPod:
        aside = self._cache.pods.aside
        each = aside.attempt(pod, "judging it", self._judged, pod, given, situation, now)
        if not isinstance(each, Why):
            return each
        verdict = PodVerdict((Blocker(each),), given.daemon, None, math.inf)
        return JudgedPod(pod, given, replace(given, eviction_blocker=each), verdict)

    def _follow_reach(self) -> None:
        before, after = self.facts.set_aside, self._cache.reach()
        self.facts.set_aside = after
        self._cache.changed_nodes.update(n for n, _ in before.nodes.items() ^ after.nodes.items())
        if namespaces := {key[0] for key, _ in before.pods.items() ^ after.pods.items()}:
            self._outdated.add(PodTerm("", (), tuple(sorted(namespaces))))

    def _pool(self, name: str) -> _PoolState:
        return self._pools.get(name) or self._pools[""]

    def _situation(self, pool: str, state: DeviceState) -> DrainSituation:
        situations = self._pool(pool)
        if state.phase is Phase.AWAKE:
            return situations.awake
        moving = state.phase is Phase.DRAINING and not state.finishing
        return situations.evicting if moving else situations.finishing

    def _pool_state(self, name: str, policy: PodPolicy, now: float) -> _PoolState:
        """Verdicts last for as long as their Situation is the same object."""
        known = self._pools.get(name)
        if known and known.awake.policy == policy and now < known.expires_at:
            return known
        is_open, until = policy.window_at(now)
        awake = DrainSituation(policy, window_opens_at=None if is_open else until)
        finishing = replace(awake, leaving=True)
        return _PoolState(awake, finishing, replace(finishing, evicting=True), until)

    def _drop_outdated(self) -> None:
        everywhere = [term for term in self._outdated if term.namespaces is None]
        by_namespace: dict[str, list[PodTerm]] = {}
        for term in self._outdated:
            for namespace in term.namespaces or ():
                by_namespace.setdefault(namespace, list(everywhere)).append(term)
        self._outdated.clear()
        for name, node in self.nodes.items():
            stale = {
                uid
                for uid, each in node.pods.items()
                for term in by_namespace.get(each.given.namespace, everywhere)
                if term.selects(each.given.namespace, each.given.labels)
            }
            for uid in stale:
                del node.pods[uid]
                self._cache.changed_nodes.add(name)

    def _on_budget(self, old: DisruptionBudget | None, new: DisruptionBudget | None) -> None:
        self._outdated.update(self.facts.budgets.update(old, new, time.time()))

    def _on_replica(self, old: longhorn.Replica | None, new: longhorn.Replica | None) -> None:
        self._cache.changed_nodes.update(self.facts.longhorn_replicas.update(old, new))

    def _on_volume(self, old: longhorn.Volume | None, new: longhorn.Volume | None) -> None:
        self._cache.changed_nodes.update(self.facts.longhorn_volumes.update(old, new))

    def _on_instance(self, old: kubevirt.Instance | None, new: kubevirt.Instance | None) -> None:
        if not (old and new and (old.spec, old.status) == (new.spec, new.status)):
            namespaces = tuple({each.metadata.namespace for each in (old, new) if each})
            self._outdated.add(PodTerm("", _LAUNCHERS.selector, namespaces))

    def _on_installation(
        self, old: kubevirt.KubeVirtResource | None, new: kubevirt.KubeVirtResource | None
    ) -> None:
        if not (old and new and old.spec == new.spec):
            self._outdated.add(_LAUNCHERS)
