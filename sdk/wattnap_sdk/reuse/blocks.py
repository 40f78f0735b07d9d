"""A job's blocks on a Dask cluster, and one pass of a function over some of them.

Dask recomputes a block that it was given as a task. It cannot recover one that was scattered, so
those are kept here and sent again when their worker dies.
"""

import math
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from dask.base import is_dask_collection
from distributed import Client, Future, get_worker

from wattnap_sdk.errors import BadInputError, WattnapError
from wattnap_sdk.reuse.report import ReuseReport
from wattnap_sdk.reuse.roster import Roster
from wattnap_sdk.reuse.sizing import Sizing

_ATTEMPTS = 10
# Dask spends some milliseconds on each task, so quick blocks share one, up to about this long.
_TASK_SECONDS = 0.25
# Long enough for a node to boot, or for a booking to be served.
_WORKER_WAIT_SECONDS = 1800


@dataclass(frozen=True)
class Computed:
    """One block's result, with the time it took and the worker that computed it."""

    result: Any
    cpu_seconds: float
    wall_seconds: float
    worker: str


@dataclass(frozen=True)
class _Call:
    """Hides the inputs from Dask, which would take tuples and strings in them for tasks."""

    function: Callable[[Any, Any], Any]
    inputs: dict[int, Any]


def _compute(blocks: list[Any], call: _Call) -> dict[int, Computed]:
    done, worker = {}, get_worker().address
    for block, (index, inputs) in zip(blocks, call.inputs.items(), strict=True):
        cpu, wall = time.thread_time(), time.perf_counter()
        result = call.function(block, inputs)
        done[index] = Computed(result, time.thread_time() - cpu, time.perf_counter() - wall, worker)
    return done


_Tasks = list[tuple[list[int], "Future[dict[int, Computed]]"]]


class Blocks:
    """A job's blocks, placed on the workers of a Dask cluster.

    Each source is a value, a Dask collection such as a `delayed`, or a Future.
    """

    def __init__(
        self, client: Client, sources: Sequence[Any], break_even_seconds: float | None = None
    ) -> None:
        _check(sources)
        self.report = ReuseReport()
        self._client = client
        self._sources = sources
        self._sizing = Sizing(client, break_even_seconds)
        self._roster = Roster()
        self._futures: dict[int, Future[Any]] = {}
        self._homes: dict[int, str] = {}
        self._round_seconds = 0.0
        self._block_seconds = _TASK_SECONDS

    def __len__(self) -> int:
        return len(self._sources)

    def map(
        self, function: Callable[[Any, Any], Any], inputs: Mapping[int, Any], rounds_ahead: int = 1
    ) -> dict[int, Computed]:
        """Call `function(block, inputs[index])` on the workers, for each index in `inputs`.

        A worker that gets no block is expected to stay idle for `rounds_ahead` rounds.
        """
        began = time.perf_counter()
        done: dict[int, Computed] = {}
        for attempt in range(_ATTEMPTS):
            threads = self._workers()
            plan = self._roster.assign(
                [index for index in inputs if index not in done], self._homes
            )
            tasks = self._submit(plan, threads, _Call(function, dict(inputs)))
            if not attempt:
                self._resize(plan, threads, rounds_ahead)
            done |= self._gather(tasks)
            if len(done) == len(inputs):
                break
        else:
            raise WattnapError(
                f"block {min(inputs.keys() - done.keys())} was lost {_ATTEMPTS} times in a row: "
                "its workers keep dying, perhaps for lack of memory, or it came from scattered "
                "data that is gone"
            )
        self._account(done, time.perf_counter() - began)
        return done

    def _workers(self) -> dict[str, int]:
        while not (threads := self._client.nthreads()):
            self._client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        self._roster.update(threads)
        return dict(threads)

    def _submit(
        self, plan: Mapping[str, list[int]], threads: Mapping[str, int], call: _Call
    ) -> _Tasks:
        tasks: _Tasks = []
        for worker, indices in plan.items():
            # As many for each thread, so that they end together.
            waves = math.ceil(len(indices) * self._block_seconds / threads[worker] / _TASK_SECONDS)
            count = min(max(waves, 1) * threads[worker], len(indices))
            bundles = [indices[start::count] for start in range(count)]
            try:
                self._place([index for index in indices if index not in self._futures], worker)
                futures = self._client.map(
                    _compute,
                    [[self._futures[index] for index in bundle] for bundle in bundles],
                    [_Call(call.function, {i: call.inputs[i] for i in each}) for each in bundles],
                    key=[f"blocks-{uuid.uuid4().hex}" for _ in bundles],
                    workers=[worker],
                    allow_other_workers=True,
                )
            except (OSError, CancelledError):
                # The worker has died since it was listed, or one that held these blocks has.
                self._forget(indices)
                continue
            tasks.extend(zip(bundles, futures, strict=True))
        return tasks

    def _place(self, indices: Sequence[int], worker: str) -> None:
        lazy: list[int] = []
        values: list[int] = []
        for index in indices:
            source = self._sources[index]
            if isinstance(source, Future):
                self._futures[index] = source
            else:
                (lazy if is_dask_collection(source) else values).append(index)
        if lazy:
            futures = self._client.compute([self._sources[index] for index in lazy])
            self._futures.update(zip(lazy, futures, strict=True))
        if values:
            sources = [self._sources[index] for index in values]
            try:
                futures = self._client.scatter(sources, workers=[worker], hash=False)
            except (KeyError, TimeoutError):
                # The worker has left, or it is paused or retiring.
                futures = self._client.scatter(sources, hash=False)
            self._futures.update(zip(values, futures, strict=True))

    def _gather(self, tasks: _Tasks) -> dict[int, Computed]:
        try:
            parts = self._client.gather([future for _, future in tasks])
        except CancelledError:
            parts = []
            for bundle, future in tasks:
                try:
                    parts.append(future.result())
                except CancelledError:
                    self._forget(bundle)
        return {index: computed for part in parts for index, computed in part.items()}

    def _forget(self, indices: Sequence[int]) -> None:
        for index in indices:
            if self._futures.pop(index, None) is not None:
                self.report.blocks_resent += 1

    def _resize(
        self, plan: Mapping[str, list[int]], threads: Mapping[str, int], rounds_ahead: int
    ) -> None:
        ahead_seconds = rounds_ahead * self._round_seconds
        spare = self._roster.spare(list(plan), ahead_seconds, self._sizing.break_even_seconds)
        self.report.workers_released += self._sizing.release(spare, len(threads))
        self._sizing.regain(sum(map(len, plan.values())), threads, self._round_seconds)

    def _account(self, done: Mapping[int, Computed], seconds: float) -> None:
        for index, computed in done.items():
            self._homes[index] = computed.worker
            self._roster.finished(computed.worker, computed.wall_seconds)
            self.report.map_seconds += computed.cpu_seconds
        self._roster.round_ended([computed.worker for computed in done.values()], seconds)
        self._round_seconds = seconds
        if done:
            self._block_seconds = fmean(computed.wall_seconds for computed in done.values())
        self.report.longest_idle_seconds = max(
            self.report.longest_idle_seconds, self._roster.longest_idle_seconds
        )


def _check(sources: Sequence[Any]) -> None:
    if not len(sources):
        raise BadInputError("there are no blocks")
    for index, source in enumerate(sources):
        if isinstance(source, Future) or is_dask_collection(source):
            continue
        shape = getattr(source, "shape", None)
        if 0 in shape if shape else isinstance(source, list | tuple | dict) and not source:
            raise BadInputError(f"block {index} is empty: leave it out")
