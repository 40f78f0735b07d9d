"""The features from which Adaptive forecasts work, as one row of numbers for each bucket.

Most are counts of recent events, by the size of the job, that fade at several speeds. Time is
measured in boots, so that the same features serve machines that boot in seconds or in minutes.
"""

import heapq
import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate, compress

import numpy as np

from wattnap.core.forecast.buckets import BUCKETS, Buckets, Floats, bucket_of
from wattnap.core.model.job_events import Stage, Work, WorkEvent

# The columns of the counts, and how many boots each takes to fade.
_ARRIVED, _FINISHED, _SUBMITTED = range(4), range(4, 7), range(7, 10)
_OWNER_FINISHED, _OWNER_ARRIVED, _PROMPT, _REPEATING, _COUNTS = range(10, 15)
_FADE_BOOTS = (1, 8, 64, 2000, 0.5, 4, 32, 0.5, 4, 48, 1, 1, 1, 2)
_FADE_RATES = -1 / np.array(_FADE_BOOTS)
# A row goes on with the queued jobs of the bucket's size, those of that size or more that fit, and
# the boots since the bucket's three levels were in use. Each x enters as scale * log1p(gain * x).
_QUEUED, _FITTING, _LEVELS, _AMOUNTS = 14, 15, 16, 19
_GAINS = np.array([4, 2, 1, 1, 4, 2, 1, 4, 4, 2, 4, 4, 8, 8, 1, 1, 20, 20, 20], np.float32)
_SCALES = np.array([1, 1, 0.5, 0.25, 1, 1, 0.5, *[1] * 8, 0.5, 0.25, 0.25, 0.25], np.float32)
_MOST = np.float32(10_000)
_ALL_BUCKETS = np.ones(len(BUCKETS))
FEATURES = _AMOUNTS + 4 + 20
"""Then come the shape of the bucket, and the pool-wide features, of which the last is always 1."""

_SOON_BOOTS = 2
_DUE_BOOTS = 1.5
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


class Features:
    """The fading counts of a pool's job events, and the work that is in flight."""

    def __init__(self) -> None:
        self.boot_seconds = 1.0
        self.counts = np.zeros((len(BUCKETS), _COUNTS))
        self.clock = -math.inf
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
        self._deadlines: list[tuple[float, str]] = []
        self._due: dict[str, float] = {}
        """Running work whose requested time is nearly up."""
        self._queue = [0] * len(BUCKETS)
        self.counts[:, [*_SUBMITTED, _PROMPT]] = 0
        for user in self._users.values():
            user.queued.clear()

    def advance(self, now: float) -> None:
        """Fade the counts up to `now`."""
        if now > self.clock:
            boots = min((now - self.clock) / self.boot_seconds, 1e6)
            self.counts *= np.exp(boots * _FADE_RATES)
            # Numbers that fade towards zero become denormal, and those are very slow.
            self.counts += 1e-12
            self.clock = now

    def note(self, event: WorkEvent, news: bool) -> None:
        """Record a job event. If it is not `news`, it only updates the work in flight."""
        work, stage = event.work, event.stage
        if stage is Stage.STARTED:
            if work.requested_seconds:
                due = event.time + work.requested_seconds - _DUE_BOOTS * self.boot_seconds
                heapq.heappush(self._deadlines, (due, work.uid))
            return
        user = self._user(work.user)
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
            self._due.pop(work.uid, None)
            if news:
                self._count_finish(work, user)
        if news:
            self._last[stage] = self.clock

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
        count = len(buckets.spans)
        queue = self._queue[:count]
        amounts = np.empty((count, _AMOUNTS), np.float32)
        amounts[:, :_COUNTS] = self.counts[:count]
        amounts[:, _QUEUED] = queue
        amounts[::-1, _FITTING] = list(accumulate(reversed(queue)))
        amounts[:, _LEVELS:] = (self.clock - self._left_at.take(buckets.levels)) / self.boot_seconds
        amounts *= _GAINS
        rows = np.empty((count, FEATURES), np.float32)
        rows[:, :_AMOUNTS] = np.log1p(np.minimum(amounts, _MOST)) * _SCALES
        rows[:, _AMOUNTS : _AMOUNTS + 4] = buckets.shape
        rows[:, _AMOUNTS + 4 :] = self._pool_features(
            buckets.spans[-1][1], nodes, count, sum(queue)
        )
        return rows

    def _pool_features(self, free: int, nodes: int, count: int, fitting: int) -> list[float]:
        now, log1p = self.clock, math.log1p
        while self._deadlines and self._deadlines[0][0] <= now:
            if (uid := heapq.heappop(self._deadlines)[1]) in self._arrived:
                self._due[uid] = self._arrived[uid]
        due = sum(self._due.values())
        too_large = len(self._queued) - fitting
        # How many more nodes the smallest queued job that does not fit is waiting for.
        lacking = next(compress(BUCKETS[count:], self._queue[count:])) - free if too_large else 0
        total = _ALL_BUCKETS.dot(self.counts).tolist()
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
