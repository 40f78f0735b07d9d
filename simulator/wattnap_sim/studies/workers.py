"""Runs the parts of a benchmark side by side, each in a fresh process."""

import contextlib
import multiprocessing
import operator
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar
from unittest import mock

from wattnap_sim.studies.harness import ending_as_on_ctrl_c

T = TypeVar("T")


@contextlib.contextmanager
def in_processes(jobs: Sequence[Callable[[], T]], at_once: int) -> Iterator[Iterator[T]]:
    """Yield the jobs' results, in order. No process outlives the `with` block.

    Strings hash the same in every run, so that a job goes through its sets in the same order.
    """
    context = multiprocessing.get_context("spawn")
    with (
        ending_as_on_ctrl_c(),
        mock.patch.dict(os.environ, PYTHONHASHSEED="0"),
        context.Pool(min(at_once, len(jobs)), _exit_quietly_on_ctrl_c) as pool,
    ):
        yield pool.imap(operator.call, jobs)


def _exit_quietly_on_ctrl_c() -> None:
    signal.signal(signal.SIGINT, lambda *_: sys.exit(130))
