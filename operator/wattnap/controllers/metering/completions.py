"""Counts the pods that finish on each node.

The cache follows only unfinished pods, and is not told why one left. A pod has finished if it
left without being deleted, and does not turn up among the failed.
"""

from collections import Counter
from collections.abc import Sequence

from wattnap.core.model.snapshot import PodView
from wattnap.kube.client.rest import Client
from wattnap.kube.client.watch import Watch
from wattnap.kube.types.objects import Object
from wattnap.kube.types.pods import PODS

_VERDICT_SECONDS = 2


class Completions:
    """Tells the pods that finished from those that failed or were deleted."""

    def __init__(self, client: Client) -> None:
        self._running: set[str] = set()
        self._gone: dict[str, tuple[float, str]] = {}
        selector = {"fieldSelector": "status.phase=Failed"}
        self.watch = Watch(client, PODS, Object, self._on_failed, selector, large=True)

    def see(
        self, node: str, before: Sequence[PodView], after: Sequence[PodView], now: float
    ) -> None:
        """Compare a node's pods with those that it had before, and note the ones that left."""
        present = {pod.uid for pod in after}
        for pod in before:
            if pod.uid not in present and pod.uid in self._running:
                self._running.remove(pod.uid)
                if not pod.terminating:
                    self._gone[pod.uid] = (now, node)
        self._running |= present - {pod.uid for pod in before}

    def collect(self, now: float) -> Counter[str]:
        """Return how many pods have finished on each node since the last call."""
        due = [uid for uid, (at, _) in self._gone.items() if now - at >= _VERDICT_SECONDS]
        return Counter(self._gone.pop(uid)[1] for uid in due)

    def _on_failed(self, old: Object | None, new: Object | None) -> None:
        if new:
            self._running.discard(new.metadata.uid)
            self._gone.pop(new.metadata.uid, None)
