"""Runs replays side by side, each in a process of its own, and passes their progress on."""

import multiprocessing
import signal
from collections.abc import Callable, MutableSequence, Sequence
from functools import partial
from typing import TypeVar

T = TypeVar("T")
Report = Callable[[float], object]
"""Hears the share of a replay that is done."""

_POLL_SECONDS = 0.1
_shares: MutableSequence[float] = []


def side_by_side(
    runs: Sequence[Callable[[Report], T]], reports: Sequence[Report], workers: int
) -> list[T]:
    """Return each run's result. With several workers, the runs and results must be picklable."""
    if min(workers, len(runs)) < 2:
        return [run(report) for run, report in zip(runs, reports, strict=True)]
    # A fork would copy the thread that draws the progress bars.
    context = multiprocessing.get_context("spawn")
    shares = context.RawArray("d", [-1.0] * len(runs))
    told = list(shares)
    with context.Pool(min(workers, len(runs)), _start_worker, (shares,)) as pool:
        results = pool.starmap_async(_work, enumerate(runs), chunksize=1)
        finished = False
        while not finished:
            results.wait(_POLL_SECONDS)
            finished = results.ready()
            for index, share in enumerate(shares):
                if share != told[index]:
                    if told[index] < 0 < share:
                        reports[index](0)
                    reports[index](share)
                    told[index] = share
        return results.get()


def _start_worker(shares: MutableSequence[float]) -> None:
    global _shares
    _shares = shares
    # The parent answers Ctrl-C, and ends the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _work(index: int, run: Callable[[Report], T]) -> T:
    return run(partial(_shares.__setitem__, index))
