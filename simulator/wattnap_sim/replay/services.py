"""The pods of a replay that a drain may evict, and the controllers that replace them.

An evicted pod ends at once, and its replacement is Ready as soon as it has a node.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from wattnap.core.model.constraints import PodTerm, Requirement
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import HOSTNAME, PodView
from wattnap_sim.replay.cluster.nodes import Binding, Cluster, ReplayNode
from wattnap_sim.replay.cluster.scheduler import Scheduler, Seats
from wattnap_sim.replay.scenario import ReplayJob
from wattnap_sim.replay.traces.trace import Service

_OWNER = "owner"


@dataclass(slots=True)
class _Replica:
    task: ReplayJob
    service: Service
    pod: PodView
    bindings: list[Binding]
    """The list that is released when the job ends. It is empty while the pod is pending."""


class Services:
    """Evicts the pods that the plan moves, and schedules their replacements."""

    def __init__(self, cluster: Cluster, scheduler: Scheduler, policy: Policy) -> None:
        self._cluster, self._scheduler, self._policy = cluster, scheduler, policy
        self._by_owner: defaultdict[str, dict[str, _Replica]] = defaultdict(dict)
        self._by_job: dict[str, _Replica] = {}
        self._pending: dict[str, _Replica] = {}
        """All three are by the job's UID, which is also the name of each of its pods."""
        self._turns: Mapping[str, frozenset[str]] = {}
        self._numbers = itertools.count(1)
        self.evictions = 0

    @property
    def pending(self) -> list[PodView]:
        """The replacements that have no node."""
        return [replica.pod for replica in self._pending.values()]

    def view(self, task: ReplayJob, service: Service, pod: PodView) -> PodView:
        """Give the view of a service's pod its owner, its spread and its freedom to move."""
        policy = self._policy.get(task.shape.pool)
        evictable = policy and (policy.drain.repacks or service.preset == "Cautious")
        replicas = PodTerm(HOSTNAME, (Requirement(_OWNER, "In", (service.owner,)),), None)
        repels = (replicas,) if service.apart == "required" else ()
        return replace(
            pod,
            needs=replace(pod.needs, anti_affinity=repels),
            labels={_OWNER: service.owner},
            owner=service.owner,
            apart=replicas if service.apart else None,
            eviction_blocker=None if evictable else pod.eviction_blocker,
        )

    def seat(self, task: ReplayJob, service: Service) -> list[Seats] | None:
        """Choose a node for the pod, apart from the other replicas as far as it asks."""
        siblings = self._by_owner[service.owner].values() if service.apart else ()
        used = {nodes[0] for each in siblings for nodes, _, _ in each.bindings}
        policy = self._policy.get(task.shape.pool)
        if service.apart == "required" or (policy and len(used) < policy.drain.spread_nodes):
            placed = self._scheduler.place(task.shape, barred=used)
            if placed or service.apart == "required":
                return placed
        return self._scheduler.place(task.shape)

    def started(self, task: ReplayJob, service: Service, bindings: list[Binding]) -> None:
        """Take note of a pod that has got its first node."""
        replica = _Replica(task, service, bindings[0][1], bindings)
        self._by_job[task.work.uid] = self._by_owner[service.owner][task.work.uid] = replica

    def finished(self, uid: str) -> None:
        """Forget a job that has ended, if it was a service's pod."""
        if replica := self._by_job.pop(uid, None):
            del self._by_owner[replica.service.owner][uid]
            self._pending.pop(uid, None)

    def follow(self, plan: Plan) -> None:
        """Take note of whose turn it is, and of where the replacements are to go."""
        self._turns = plan.evict_now
        self._scheduler.avoid = plan.avoid
        self._scheduler.closed = {self._cluster.by_name[name] for name in plan.closed}

    def due(self, node: ReplayNode) -> list[PodView]:
        """Return the pods of a draining node that may be evicted now."""
        turn = self._turns.get(node.machine.name, node.view.state.draining)
        return [pod for pod in node.view.pods if pod.uid in turn and not pod.eviction_blocker]

    def evict(self, pod: PodView) -> None:
        """End the pod, and have its controller create another."""
        replica = self._pending[pod.name] = self._by_job[pod.name]
        self._cluster.release(*replica.bindings.pop())
        replica.pod = replace(pod, uid=f"{pod.name}-{next(self._numbers)}")
        self.evictions += 1

    def schedule(self) -> None:
        """Bind the replacements for which there is room."""
        for uid, replica in list(self._pending.items()):
            if placed := self.seat(replica.task, replica.service):
                replica.bindings.append((placed[0][0][0], replica.pod, 1))
                self._cluster.bind(*replica.bindings[0])
                del self._pending[uid]
