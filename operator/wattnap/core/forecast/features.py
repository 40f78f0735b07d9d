"""The features from which Adaptive forecasts work, as one row of numbers for each bucket.

Most are counts of recent events, by the size of the job, that fade at several speeds. Time is
measured in boots, so that the same features serve machines that boot in seconds or in minutes.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattnap.core.forecast.buckets import BUCKETS, Buckets, Floats, bucket_of
from wattnap.core.forecast.run_times import RunHabit, RunTimes
from wattnap.core.model.job_events import Stage, Work, WorkEvent

# The columns of the counts, and how many boots each takes to fade.
_ARRIVED, _FINISHED, _SUBMITTED = range(4), range(4, 7), range(7, 10)
_OWNER_FINISHED, _OWNER_ARRIVED, _PROMPT, _REPEATING, _FIRST_COUNTS = range(10, 15)
_NEEDED, _COUNTS = range(14, 18), 18
"""These are by the spares that a job would have taken, and the others by its size."""
_FADE_BOOTS = (1, 8, 64, 2000, 0.5, 4, 32, 0.5, 4, 48, 1, 1, 1, 2, 1, 8, 64, 2000)
_FADE_RATES: NDArray[np.float64] = -1 / np.array(_FADE_BOOTS)
_AT_LEAST = np.triu(np.ones((len(BUCKETS), len(BUCKETS))))
_SUMMED = np.array([*_ARRIVED[:3], _FINISHED[0], _SUBMITTED[0]])

# The columns of a row. Stored weights fix their order, so a new feature goes at the end.
_QUEUED, _FITTING, _LEVELS = 14, 15, slice(16, 19)
"""After the counts: the queued jobs of the bucket's size, those of that size or more that fit, and
the boots since the bucket's three levels were in use."""
_SHAPE, _POOL = slice(19, 23), slice(23, 43)
FIRST_FEATURES = _POOL.stop
"""Those that every stored network has. The last of them is always 1."""
_NEEDS, _LARGER, _ENDING, _OWNER_ENDING = slice(43, 47), slice(47, 52), 52, 53
_MORE_POOL, FEATURES = slice(54, 58), 58
# Each amount x enters as scale * log1p(gain * x). The columns that are no amounts have no gain.
_GAINS, _SCALES = np.zeros((2, FEATURES), np.float32)
_GAINS[: _LEVELS.stop] = 4, 2, 1, 1, 4, 2, 1, 4, 4, 2, 4, 4, 8, 8, 1, 1, 20, 20, 20
_SCALES[: _LEVELS.stop] = 1, 1, 0.5, 0.25, 1, 1, 0.5, *[1] * 8, 0.5, 0.25, 0.25, 0.25
_GAINS[FIRST_FEATURES:] = 4, 2, 1, 1, 4, 2, 1, 4, 4, 10, 10, 1, 2, 2, 1
_SCALES[FIRST_FEATURES:] = 1, 1, 0.5, 0.25, 0.5, 0.5, 0.3, 0.5, 0.5, 1, 1, 0.3, 1, 0.5, 1
_MOST = np.float32(10_000)
_SEEN_JOBS = 1e-3

_SOON_BOOTS = 2
_HABIT_FADE = 0.9
_MOST_USERS = 2000


@dataclass(slots=True)
class _User:
    """Habits are fading shares of a user's jobs."""

    prompt: float = 0.3
    """Those that arrived soon after they were submitted."""
    repeating: float = 0.2
    """Those whose end was soon followed by an arrival."""
    finished_at: float = -math.inf
    queued: Counter[int] = field(default_factory=Counter)
    runs: RunHabit = field(default_factory=RunHabit)


class Features:
    """The fading counts of one shape's job events, and the work that is in flight."""

    def __init__(self, counts: NDArray[Any] | None = None, clock: float = -math.inf) -> None:
        """Start afresh, or from stored counts. Raises ValueError if those cannot be right."""
        self.boot_seconds = 1.0
        self.counts = np.zeros((len(BUCKETS), _COUNTS))
        if counts is not None:
            counts = counts.reshape(len(BUCKETS), -1)
            if counts.shape[1] not in (_FIRST_COUNTS, _COUNTS) or counts.min() < 0:
                raise ValueError("the counts have another size, or one is negative")
            self.counts[:, : counts.shape[1]] = counts
        self.seen = bool(self.counts[:, _ARRIVED[-1]].max() > _SEEN_JOBS)
        """Whether any job has come."""
        self.clock = clock
        self._gaps = 0.0, 0
        self._users: dict[str, _User] = {}
        self._last = dict.fromkeys((Stage.QUEUED, Stage.ARRIVED, Stage.FINISHED), -math.inf)
        self._busy = 0
        self._left_at = np.full(1, -math.inf)
        """For each count of busy nodes, when there were last that many."""
        self.restart()

    def restart(self) -> None:
        """Forget the work in flight, and keep the counts of past events."""
        self.demand = 0.0
        """The nodes that the work which has arrived, and not finished, fills."""
        self._arrived: dict[str, float] = {}
        self._queued: dict[str, tuple[Work, float]] = {}
        self._run_times = RunTimes()
        self._queue = [0] * len(BUCKETS)
        self.counts[:, [*_SUBMITTED, _PROMPT]] = 0
        for user in self._users.values():
            user.queued.clear()

    @property
    def in_flight(self) -> bool:
        """Whether any work is queued, waiting or running."""
        return bool(self._arrived or self._queued)

    def counts_at(self, now: float) -> NDArray[np.float64]:
        """Return the counts as they will have faded by `now`."""
        return self.counts * self._fading(now) if now > self.clock else self.counts

    def _fading(self, now: float) -> NDArray[np.float64]:
        boots = min((now - self.clock) / self.boot_seconds, 1e6)
        return np.exp(boots * _FADE_RATES)

    def advance(self, now: float) -> None:
        """Fade the counts up to `now`."""
        if now > self.clock:
            self.counts *= self._fading(now)
            # Numbers that fade towards zero become denormal, and those are very slow.
            self.counts += 1e-12
            self.clock = now

    def note(self, event: WorkEvent, news: bool) -> None:
        """Record a job event. If it is not `news`, it only updates the work in flight."""
        work, stage = event.work, event.stage
        user, self.seen = self._user(work.user), True
        if stage is Stage.STARTED:
            if work.uid in self._arrived:
                self._run_times.start(work, user.runs, event.time)
            return
        if work.uid in self._queued:
            self._count_queued(*self._queued.pop(work.uid), -1)
        if stage is Stage.QUEUED:
            self._queued[work.uid] = work, user.prompt
            self._count_queued(work, user.prompt, 1)
        elif stage is Stage.ARRIVED:
            self.demand += work.nodes - self._arrived.get(work.uid, 0)
            self._arrived[work.uid] = work.nodes
            if news:
                self._count_arrival(work, user)
        elif (nodes := self._arrived.pop(work.uid, None)) is not None:
            self.demand = self.demand - nodes if self._arrived else 0
            self._run_times.finish(work, user.runs, event.time, self.boot_seconds)
            if news:
                self._count_finish(work, user)
        if news:
            self._last[stage] = self.clock

    def note_need(self, spares: int) -> None:
        """Count a job that would have taken so many spare nodes."""
        self.counts[bucket_of(spares), _NEEDED.start : _NEEDED.stop] += 1

    def note_gaps(self, room: float, half_empty: int) -> None:
        """Record the room on the nodes in use, which small jobs take before any spare."""
        self._gaps = room, half_empty

    def quiet_seconds(self) -> float:
        """Return the time since the last event of any kind."""
        return self.clock - max(self._last.values())

    def note_busy(self, busy: int, nodes: int) -> None:
        """Record how many nodes are busy, and when the count last fell from each level."""
        if len(self._left_at) <= nodes:
            self._left_at = np.append(self._left_at, np.full(nodes, -math.inf))
        if busy < self._busy:
            self._left_at[busy + 1 : self._busy + 1] = self.clock
        self._busy = busy

    def rows(self, buckets: Buckets, nodes: int) -> Floats:
        """Return the network's input: one row of features for each bucket."""
        count, free, now = len(buckets.spans), buckets.spans[-1][1], self.clock
        queue, counts = self._queue[:count], self.counts[:count]
        larger = _AT_LEAST[:count].dot(self.counts)
        fitting = sum(queue)
        # How many more nodes the smallest queued job that does not fit is waiting for.
        too_large = compress(BUCKETS[count:], self._queue[count:])
        lacking = next(too_large) - free if len(self._queued) > fitting else 0
        rows = np.zeros((count, FEATURES), np.float32)
        rows[:, :_FIRST_COUNTS] = counts[:, :_FIRST_COUNTS]
        if fitting:
            rows[:, _QUEUED] = queue
            rows[::-1, _FITTING] = list(accumulate(reversed(queue)))
        rows[:, _LEVELS] = (now - self._left_at.take(buckets.levels)) / self.boot_seconds
        rows[:, _NEEDS] = counts[:, _FIRST_COUNTS:]
        rows[:, _LARGER] = larger.take(_SUMMED, axis=1)
        freed = self._add_endings(rows)
        rows[:, _MORE_POOL] = freed, min(1, freed / lacking) if lacking else 0, *self._gaps
        rows *= _GAINS
        np.log1p(np.minimum(rows, _MOST, out=rows), out=rows)
        rows *= _SCALES
        rows[:, _SHAPE] = buckets.shape
        rows[:, _POOL] = self._pool_features(larger[0].tolist(), free, nodes, fitting, lacking)
        return rows

    def _add_endings(self, rows: Floats) -> float:
        """Count the jobs that are about to end, and return the nodes that they should free."""
        self._run_times.advance(self.clock, self.boot_seconds)
        freed = 0.0
        for _, trust, work in self._run_times.ending.values():
            freed += trust * work.nodes
            if (bucket := bucket_of(work.nodes)) < len(rows):
                rows[bucket, _ENDING] += trust
            for bucket in self._user(work.user).queued:
                if bucket < len(rows):
                    rows[bucket, _OWNER_ENDING] += trust
        return freed

    def _pool_features(
        self, total: list[float], free: int, nodes: int, fitting: int, lacking: int
    ) -> list[float]:
        now, log1p = self.clock, math.log1p
        due, too_large = sum(self._run_times.due.values()), len(self._queued) - fitting
        angle = now % 86400 / 86400 * math.tau
        boot = self.boot_seconds
        return [
            math.log(free) / 3,
            free / nodes,
            *[math.log(min((now - time) / boot, 500) + 0.05) / 3 for time in self._last.values()],
            math.sin(angle),
            math.cos(angle),
            log1p(total[_ARRIVED[0]]),
            log1p(total[_ARRIVED[1]]) / 2,
            log1p(total[_ARRIVED[2]]) / 3,
            log1p(total[_FINISHED[0]]),
            log1p(total[_SUBMITTED[0]]),
            log1p(total[_OWNER_FINISHED]),
            log1p(total[_PROMPT]),
            log1p(fitting) / 2,
            log1p(too_large) / 2,
            log1p(due) / 3,
            free / (free + lacking) if lacking else 0.0,
            float(0 < lacking <= due),
            1.0,
        ]

    def _user(self, name: str) -> _User:
        if name not in self._users:
            if len(self._users) >= _MOST_USERS:
                self._users = {key: user for key, user in self._users.items() if user.queued}
            self._users[name] = _User()
        return self._users[name]

    def _count_queued(self, work: Work, prompt: float, sign: int) -> None:
        bucket, queued = bucket_of(work.nodes), self._user(work.user).queued
        row, boots = self.counts[bucket], min(work.submitted_at - self.clock, 0) / self.boot_seconds
        for column in (*_SUBMITTED, _PROMPT):
            left = math.exp(boots / _FADE_BOOTS[column]) * (prompt if column == _PROMPT else 1)
            row[column] = max(0.0, row.item(column) + sign * left)
        self._queue[bucket] += sign
        queued[bucket] += sign
        if not queued[bucket]:
            del queued[bucket]

    def _count_arrival(self, work: Work, user: _User) -> None:
        soon = self.clock - _SOON_BOOTS * self.boot_seconds
        user.prompt += (1 - _HABIT_FADE) * ((work.submitted_at > soon) - user.prompt)
        if user.finished_at > soon:
            user.repeating += 1 - _HABIT_FADE
            user.finished_at = -math.inf
        self.counts[bucket_of(work.nodes), _ARRIVED.start : _ARRIVED.stop] += 1
        for bucket in user.queued:
            self.counts[bucket, _OWNER_ARRIVED] += 1

    def _count_finish(self, work: Work, user: _User) -> None:
        row = self.counts[bucket_of(work.nodes)]
        row[_FINISHED.start : _FINISHED.stop] += 1
        row[_REPEATING] += user.repeating
        user.repeating *= _HABIT_FADE
        user.finished_at = self.clock
        for bucket in user.queued:
            self.counts[bucket, _OWNER_FINISHED] += 1
