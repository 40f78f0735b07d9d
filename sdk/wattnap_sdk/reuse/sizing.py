"""Releases the workers that a job has no use for, and asks for them again when it has."""

import math
from collections.abc import Mapping, Sequence

from distributed import Client

from wattnap_sdk.reuse.checks import check_number


class Sizing:
    """Shrinks and regrows a Dask cluster during a job.

    Only a cluster with a break-even time is resized: its own, or one that the caller gave.
    """

    def __init__(self, client: Client, break_even_seconds: float | None) -> None:
        if break_even_seconds is not None:
            check_number("break_even_seconds", break_even_seconds)
        self._client = client
        self._given_seconds = break_even_seconds
        self._most_workers = 0
        self._asked_workers = 0
        self._short_seconds = 0.0

    @property
    def break_even_seconds(self) -> float:
        """The idle time that pays for releasing a worker, or infinity if it is not known."""
        seconds = self._given_seconds
        if seconds is None:
            seconds = getattr(self._client.cluster, "break_even_seconds", None)
        return math.inf if seconds is None else seconds

    def release(self, workers: Sequence[str], present: int) -> int:
        """Retire workers, down to the cluster's minimum, and return how many have gone.

        Dask first moves their blocks to the others.
        """
        # One always stays to hold the blocks, and a cluster would book again what it must keep.
        workers = workers[: max(present - max(getattr(self._client.cluster, "minimum", 0), 1), 0)]
        if not workers:
            return 0
        retired = self._client.retire_workers(list(workers), close_workers=True)
        cluster = self._client.cluster
        if retired and cluster is not None and hasattr(cluster, "worker_spec"):
            # Dask's own clusters would go on counting them, and `scale` would bring none back.
            cluster.sync(cluster.scale_down, [worker["name"] for worker in retired.values()])
        self._most_workers = max(self._most_workers, present)
        self._asked_workers = present - len(retired)
        return len(retired)

    def regain(self, tasks: int, threads: Mapping[str, int], round_seconds: float) -> None:
        """Ask for the released workers again once tasks have queued for the break-even time.

        It does not wait for them: they get tasks from the first round that finds them there.
        """
        needed = math.ceil(tasks * len(threads) / sum(threads.values()))
        wanted = min(needed, self._most_workers)
        if wanted <= max(self._asked_workers, len(threads)) or self._client.cluster is None:
            self._short_seconds = 0
            return
        self._short_seconds += round_seconds
        if self._short_seconds >= self.break_even_seconds:
            self._client.cluster.scale(wanted)
            self._asked_workers = wanted
            self._short_seconds = 0
