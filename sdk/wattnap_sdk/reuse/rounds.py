"""The rounds of an iterative job: match, map what did not match, reduce.

Two rules bound the error. Inputs are compared with those that the stored result was computed
from, so that small steps add up. And only a round that computed every block can end the job as
converged, since reused results hold the state still whether or not it has arrived.
"""

import time
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Generic

from distributed import Client

from wattnap_sdk.errors import BadInputError
from wattnap_sdk.reuse.blocks import Blocks
from wattnap_sdk.reuse.checks import check_count, check_number
from wattnap_sdk.reuse.job import IterativeJob, State
from wattnap_sdk.reuse.local import connect
from wattnap_sdk.reuse.report import ReuseReport
from wattnap_sdk.reuse.store import ResultStore, StoredResult


@dataclass(frozen=True)
class Outcome(Generic[State]):
    """The final state of an iterative job, with its rounds and its report."""

    state: State
    rounds: int
    converged: bool
    report: ReuseReport


@dataclass(frozen=True)
class RoundSettings:
    """The limits on the rounds and on reuse, as `iterate` describes them."""

    max_rounds: int
    reuse_threshold: float
    match_every: int
    fixed_rounds: bool

    def __post_init__(self) -> None:
        check_count("max_rounds", self.max_rounds)
        check_number("reuse_threshold", self.reuse_threshold)
        check_count("match_every", self.match_every)


def iterate(
    job: IterativeJob[State, Any],
    blocks: Iterable[Any],
    state: State,
    *,
    max_rounds: int = 100,
    reuse_threshold: float = 0.05,
    match_every: int = 1,
    fixed_rounds: bool = False,
    store: ResultStore | None = None,
    client: Client | None = None,
    break_even_seconds: float | None = None,
    on_round: Callable[[int, State], object] | None = None,
) -> Outcome[State]:
    """Run a job from `state` until it converges, or for `max_rounds`.

    blocks: values, Dask collections such as `delayed`, or Futures.
    reuse_threshold: a block is reused while its mismatch is below this. 0 is exact.
    match_every: a block starts being reused only after every so many rounds. One that is being
        reused is checked in every round.
    fixed_rounds: runs all of `max_rounds`, and never asks whether the job has converged.
    store: holds the results. It is cleared at the start.
    client: by default Dask's current client, or else a cluster in this process.
    break_even_seconds: releases workers that idle this long. By default the cluster's attribute
        of this name; a cluster without one is left alone.
    on_round: is called after each round, with the number of rounds done and the state.
    """
    settings = RoundSettings(max_rounds, reuse_threshold, match_every, fixed_rounds)
    with connect(client) as connected:
        placed = Blocks(connected, list(blocks), break_even_seconds)
        return run_rounds(job, placed, state, settings, store, on_round)


def run_rounds(
    job: IterativeJob[State, Any],
    blocks: Blocks,
    state: State,
    settings: RoundSettings,
    store: ResultStore | None = None,
    on_round: Callable[[int, State], object] | None = None,
) -> Outcome[State]:
    """Run the rounds of `iterate` on blocks that are already on a cluster."""
    store = ResultStore() if store is None else store
    store.clear()
    report = blocks.report
    reused: dict[int, StoredResult] = {}
    looks_converged = False
    for number in range(settings.max_rounds):
        inputs = [job.inputs(index, state) for index in range(len(blocks))]
        if looks_converged or not settings.reuse_threshold:
            reused = {}
        else:
            began = time.thread_time()
            candidates = reused if number % settings.match_every else range(len(blocks))
            reused = _match(job, store, inputs, candidates, settings.reuse_threshold)
            report.match_seconds += time.thread_time() - began
        if len(reused) == len(blocks) and not settings.fixed_rounds:
            # Such a round would move nothing, and the next would have to compute them all.
            reused = {}

        due = {index: value for index, value in enumerate(inputs) if index not in reused}
        # A job that may converge in any round promises its idle workers no more than this one.
        rounds_ahead = settings.max_rounds - number if settings.fixed_rounds else 1
        computed = blocks.map(job.map, due, rounds_ahead)
        if settings.reuse_threshold:
            for index, done in computed.items():
                store.put(index, StoredResult(inputs[index], done.result, done.cpu_seconds))

        began = time.thread_time()
        results = [(computed.get(index) or reused[index]).result for index in range(len(blocks))]
        # A reduce that works in place would otherwise change the stored inputs with the state.
        before, state = state, job.reduce(results, deepcopy(state))
        looks_converged = not settings.fixed_rounds and job.converged(before, state)
        report.reduce_seconds += time.thread_time() - began

        report.rounds += 1
        report.blocks_computed += len(computed)
        report.blocks_skipped += len(reused)
        report.skipped_seconds += sum(stored.cpu_seconds for stored in reused.values())
        if on_round:
            on_round(number + 1, state)
        if looks_converged and not reused:
            return Outcome(state, number + 1, True, report)
    return Outcome(state, settings.max_rounds, False, report)


def _match(
    job: IterativeJob[Any, Any],
    store: ResultStore,
    inputs: list[Any],
    candidates: Iterable[int],
    threshold: float,
) -> dict[int, StoredResult]:
    matched = {}
    for index in candidates:
        if stored := store.get(index):
            mismatch = job.mismatch(stored.inputs, inputs[index], stored.result)
            if mismatch < 0:
                raise BadInputError(
                    f"block {index} has a mismatch of {mismatch:g}: neither a difference nor a "
                    "relevance may be negative"
                )
            if mismatch < threshold:
                matched[index] = stored
    return matched
