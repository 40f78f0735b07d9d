"""Holds each forecast until its horizon has passed, and then teaches the network what came."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from wattnap.core.forecast.buckets import Floats, Ladder, rung_of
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
class _Lesson:
    time: float
    busy: int
    rungs: Ladder
    rows: Floats
    needs: list[tuple[float, int]] = field(default_factory=list)
    """For each job that came, when, and how many spares it would have taken to start it."""


class Lessons:
    """The forecasts that await their outcome, and the batch that is ready for training."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._open: deque[_Lesson] = deque()
        self._closed: list[_Lesson] = []

    def due(self, now: float, boot: float) -> bool:
        """Return whether enough time has passed to open another training example.

        Forecasts made close together would teach the same, and give a burst too much weight.
        """
        return not self._open or now >= self._open[-1].time + _APART_BOOTS * boot

    def open(self, now: float, demand: float, rungs: Ladder, rows: Floats) -> None:
        """Keep the features of a forecast, to be trained on once its outcome is known."""
        self._open.append(_Lesson(now, whole_nodes(demand), rungs, rows))

    def note_arrival(self, now: float, demand_before: float, demand: float) -> None:
        """Add a job's arrival to the outcome of each open forecast.

        Nodes that other work frees meanwhile count towards the job, and nodes that it takes count
        against.
        """
        before, after = whole_nodes(demand_before), whole_nodes(demand)
        for lesson in self._open:
            free = lesson.rungs.spans[-1][1]
            # Behind a full pool, no spare would have helped it.
            if after > lesson.busy and before - lesson.busy < free:
                lesson.needs.append((now, min(after - lesson.busy, free)))

    def close(self, now: float, boot: float) -> None:
        """Close the forecasts whose horizon has passed, and train once there is a full batch."""
        while self._open and self._open[0].time + LONG_BOOTS * boot < now:
            self._closed.append(self._open.popleft())
        if len(self._closed) >= _BATCH:
            rows = np.concatenate([lesson.rows for lesson in self._closed])
            outcomes, at = np.zeros((len(rows), OUTPUTS), np.float32), 0
            for lesson in self._closed:
                if lesson.needs:
                    _mark(outcomes[at : at + len(lesson.rows)], lesson, boot)
                at += len(lesson.rows)
            self._network.learn(rows, outcomes)
            self._closed = []


def whole_nodes(demand: float) -> int:
    """Round a demand up to whole nodes, ignoring rounding errors."""
    return math.ceil(demand - 1e-6)


def _mark(outcomes: Floats, lesson: _Lesson, boot: float) -> None:
    soon = [need for time, need in lesson.needs if time <= lesson.time + SHORT_BOOTS * boot]
    every = [need for _, need in lesson.needs]
    for needs, jobs, used in ((every, JOBS_LONG, USED_LONG), (soon, JOBS_SHORT, USED_SHORT)):
        for need in needs:
            outcomes[rung_of(need), jobs] += 1
        if needs:
            top = rung_of(peak := max(needs))
            low, high = lesson.rungs.spans[top]
            outcomes[:top, used] = 1
            outcomes[top, used] = (peak - low) / (high - low)
