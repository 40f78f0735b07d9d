"""Holds each forecast until its horizon has passed, and then teaches the network what came."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from wattnap.core.forecast.buckets import Buckets, Floats, bucket_of
from wattnap.core.forecast.network import (
    JOBS_LONG,
    JOBS_SHORT,
    OUTPUTS,
    USED_LONG,
    USED_SHORT,
    Network,
)

LONG_BOOTS = 1.2
"""About the time for which a node that is put to sleep now cannot be had."""
SHORT_BOOTS = 0.4
_APART_BOOTS = 0.4
_BATCH = 12


@dataclass(slots=True)
class _Example:
    time: float
    busy: int
    buckets: Buckets
    rows: Floats
    needs: list[tuple[float, int]] = field(default_factory=list)
    """For each job that came, when, and how many spares it would have taken to start it."""


class Trainer:
    """The forecasts that await their outcome, and the batch that is ready for training."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._open: deque[_Example] = deque()
        self._closed: list[_Example] = []

    def due(self, now: float, boot: float) -> bool:
        """Return whether enough time has passed to open another training example.

        Forecasts made close together would teach the same, and give a burst too much weight.
        """
        return not self._open or now >= self._open[-1].time + _APART_BOOTS * boot

    def open(self, now: float, demand: float, buckets: Buckets, rows: Floats) -> None:
        """Keep the features of a forecast, to be trained on once its outcome is known."""
        self._open.append(_Example(now, whole_nodes(demand), buckets, rows))

    def note_arrival(self, now: float, demand_before: float, demand: float) -> int:
        """Add a job's arrival to the outcome of each open forecast.

        Nodes that other work frees meanwhile count towards the job, and nodes that it takes count
        against. Returns the spares that it would have taken since the oldest forecast, or 0.
        """
        before, after, need = whole_nodes(demand_before), whole_nodes(demand), 0
        for example in reversed(self._open):
            free, need = example.buckets.spans[-1][1], 0
            # Behind a full pool, no spare would have helped it.
            if after > example.busy and before - example.busy < free:
                need = min(after - example.busy, free)
                example.needs.append((now, need))
        return need

    def close(self, now: float, boot: float) -> None:
        """Close the forecasts whose horizon has passed, and train once there is a full batch."""
        while self._open and self._open[0].time + LONG_BOOTS * boot < now:
            self._closed.append(self._open.popleft())
        if len(self._closed) >= _BATCH:
            rows = np.concatenate([example.rows for example in self._closed])
            outcomes, at = np.zeros((len(rows), OUTPUTS), np.float32), 0
            for example in self._closed:
                if example.needs:
                    _mark(outcomes[at : at + len(example.rows)], example, boot)
                at += len(example.rows)
            self._network.learn(rows, outcomes)
            self._closed = []


def whole_nodes(demand: float) -> int:
    """Round a demand up to whole nodes, ignoring rounding errors."""
    return math.ceil(demand - 1e-6)


def _mark(outcomes: Floats, example: _Example, boot: float) -> None:
    soon = [need for time, need in example.needs if time <= example.time + SHORT_BOOTS * boot]
    every = [need for _, need in example.needs]
    for needs, jobs, used in ((every, JOBS_LONG, USED_LONG), (soon, JOBS_SHORT, USED_SHORT)):
        for need in needs:
            outcomes[bucket_of(need), jobs] += 1
        if needs:
            top = bucket_of(peak := max(needs))
            low, high = example.buckets.spans[top]
            outcomes[:top, used] = 1
            outcomes[top, used] = (peak - low) / (high - low)
