"""The extender's answers for pods that name the blocks that they read."""

import time
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from wattnap.core.data.locality import by_locality, coming_home
from wattnap.core.model.catalog import Reads
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import NodeView
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.pod_views import blocks_of, pod_view
from wattnap.kube.types.pods import Pod

_MOST_HELD = 50_000


class Readers:
    """Decides whether a pod should wait for a node that holds its data."""

    def __init__(self) -> None:
        self._views: Mapping[str, NodeView] = {}
        self._policy: Policy = {}
        self._plan = Plan()
        self._held_at: dict[str, float] = {}

    def follow(self, views: Mapping[str, NodeView], policy: Policy, plan: Plan) -> None:
        """Take the nodes, the policy and the plan of the latest decision."""
        self._views, self._policy, self._plan = views, policy, plan

    def reads(self, pod: Pod, feasible: Iterable[str]) -> Reads | None:
        """Return the data that the pod reads, or None if Locality does not apply to it.

        It applies if one of the data's holders, or of the feasible nodes, is placed by Locality.
        """
        if self._plan.cover is None or not (blocks := blocks_of(pod.metadata)):
            return None
        reads, views = self._plan.cover.catalog.reads(blocks), self._views
        names = (name for each in (reads.bytes_on, feasible) for name in each if name in views)
        steered = reads.bytes_on and any(by_locality(views[name], self._policy) for name in names)
        return reads if steered else None

    def awaited(self, pod: Pod, feasible: list[str]) -> str | None:
        """Return the holder that the pod should wait for, rather than run on one of these nodes."""
        reads, uid, now = self.reads(pod, feasible), pod.metadata.uid, time.time()
        if reads is None or uid in self._plan.remote or not set(reads.homes).isdisjoint(feasible):
            return None
        # The core keeps the same time. This bound holds even if the core never sees the pod.
        if now >= self._held_at.get(uid, now) + reads.wait_seconds:
            return None
        needs = replace(pod_view(pod, Storage()).needs, volume_affinity=())
        homes = (self._views[name] for name in reads.homes if name in self._views)
        home = coming_home(homes, needs, self._policy, self._plan.barred, now)
        if home and uid not in self._held_at:
            self._held_at[uid] = now
            while len(self._held_at) > _MOST_HELD:
                del self._held_at[next(iter(self._held_at))]
        return home.name if home else None
