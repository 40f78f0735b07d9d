"""Lets a DaemonSet's rollout finish though some of its nodes sleep.

Its controller counts each pod on a sleeper as unavailable, and stops there. For a DaemonSet that
the fence keeps out, those pods are removed, and are made anew when the node wakes. One that
tolerates the fence is finished only when all its nodes run the new pod, so they are woken.
"""

import asyncio
import logging
from collections.abc import Iterator

from wattnap.core.model.constraints import Taint, tolerates
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeRequest, NodeView, PodView
from wattnap.core.reasons import Reason, Why
from wattnap.kube.cache import Cache
from wattnap.kube.client.node_marks import FENCE
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.eviction import evict_one
from wattnap.kube.types.pods import DaemonSet

log = logging.getLogger(__name__)

_FENCE = (Taint(FENCE.key, FENCE.value, FENCE.effect),)
_PATIENCE_SECONDS = 1800
_RETRY_SECONDS = 10


class Rollouts:
    """Follows the rollouts of DaemonSets that have pods on sleeping nodes."""

    def __init__(self, client: Client, cache: Cache) -> None:
        self._client = client
        self._cache = cache
        self._progress: dict[str, tuple[tuple[int, int], float]] = {}
        """For each rollout, by its DaemonSet's UID, how far it has come and since when."""
        self._removing: set[str] = set()

    def follow(
        self, tasks: asyncio.TaskGroup, nodes: list[NodeView], now: float
    ) -> Iterator[tuple[str, NodeRequest]]:
        """Remove the pods that hold a rollout up, and yield a request for each node that it needs.

        `nodes` are those of the enforced pools.
        """
        self._track(now)
        for node in nodes:
            asleep = node.state.phase is Phase.ASLEEP
            if not (asleep or self._progress):
                continue
            for pod in node.pods:
                # A pod that the DaemonSet has yet to make goes by the DaemonSet's own UID.
                daemon = self._cache.daemons.get(pod.owner or pod.uid) if pod.daemon else None
                if daemon is None or not (pod.terminating or daemon.uid in self._progress):
                    continue
                if not tolerates(daemon.needs.tolerations, _FENCE):
                    if asleep and pod.owner and pod.uid not in self._removing:
                        self._removing.add(pod.uid)
                        tasks.create_task(self._remove(pod))
                elif self._is_moving(daemon.uid, now):
                    why = Why(Reason.ROLLOUT, f"the DaemonSet {daemon.key} is rolling out")
                    yield node.name, NodeRequest(why)

    def _is_moving(self, uid: str, now: float) -> bool:
        """Return whether the rollout has made progress lately.

        A rollout that is stuck for reasons of its own does not keep the pool awake for ever.
        """
        return uid in self._progress and now < self._progress[uid][1] + _PATIENCE_SECONDS

    def _track(self, now: float) -> None:
        progress = {}
        for each in self._cache.daemon_sets.items.values():
            before = self._progress.get(each.metadata.uid)
            if _has_old_pods(each) or (before and not _is_complete(each)):
                reached = (each.metadata.generation, each.status.updated_number_scheduled)
                same = before and before[0] == reached
                progress[each.metadata.uid] = before if before and same else (reached, now)
        self._progress = progress

    async def _remove(self, pod: PodView) -> None:
        # The machine is off, so there is no kubelet to wait for and nothing left to stop.
        try:
            await evict_one(self._client, pod, grace_seconds=0)
        except ApiError as error:
            if error.status not in (404, 409):
                log.warning("removing pod %s from a sleeping node: %s", pod.key, error)
        await asyncio.sleep(_RETRY_SECONDS)
        self._removing.discard(pod.uid)


def _has_old_pods(daemon_set: DaemonSet) -> bool:
    status = daemon_set.status
    rolling = daemon_set.spec.update_strategy.type == "RollingUpdate"
    return rolling and status.updated_number_scheduled < status.current_number_scheduled


def _is_complete(daemon_set: DaemonSet) -> bool:
    status = daemon_set.status
    done = min(status.updated_number_scheduled, status.number_available)
    return done >= status.desired_number_scheduled
