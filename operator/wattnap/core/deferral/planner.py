"""Decides when flexible work is released. It runs just before `decide`, and feeds its `expected`.

Whatever stands in the way of a plan releases the work at once: waiting is only ever an economy.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from msgspec import Struct

from wattnap.core.deferral.capacity import Capacity, Sites, outline
from wattnap.core.deferral.start_times import TimedRun, arrange
from wattnap.core.energy.caps import Cap
from wattnap.core.energy.extrapolation import DAY_SECONDS, Outlook
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.model.constraints import Needs
from wattnap.core.model.policy import Policy, PoolPolicy
from wattnap.core.model.snapshot import NodeView, PodView, Snapshot, UpcomingPods
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.upcoming_pods import lead_seconds

HORIZON_SECONDS = 7 * DAY_SECONDS
_FARTHEST_SECONDS = HORIZON_SECONDS + 30 * DAY_SECONDS
_LOAD_SECONDS = 60
"""A change of the load or the nodes is looked at this often at most."""
_THOROUGH_SECONDS = 3600
_SCHEDULING_SECONDS = 10
_NO_POOL = Why(Reason.NOT_DEFERRED, "no PowerPool has a node that suits it")
_NO_TIME = Why(Reason.NOT_DEFERRED, "its deadline leaves no time to wait")
_NO_ROOM = Why(Reason.NOT_DEFERRED, "no window before its deadline has room for it")
_FOR_WORK = Why(Reason.EXPECTED_POD, "flexible work is about to be released")


@dataclass(frozen=True, eq=False)
class Flexible:
    """Gated pods that start together. Callers keep the same object until something changes."""

    key: str
    pods: tuple[PodView, ...]
    seconds: float
    deadline: float
    """When it must have finished."""
    schedule: str | None = None

    @cached_property
    def needs(self) -> Counter[Needs]:
        """The number of pods that have each set of needs."""
        return Counter(pod.needs for pod in self.pods)


class Slot(Struct, frozen=True):
    """The start time that flexible work was given, with the reason and the pool."""

    start: float
    why: Why
    pool: str = ""
    """Empty if the work is not deferred."""


@dataclass(frozen=True)
class Timetable:
    """The planned start of all flexible work, with the caches for planning it again.

    Losing it loses nothing but the work of making it.
    """

    slots: Mapping[str, Slot] = field(default_factory=dict)
    expected: Sequence[UpcomingPods] = ()
    requeue_time: float = math.inf
    asked: tuple[list[Flexible], object, object] | None = None
    load: object = None
    made_at: float = -math.inf
    thorough_at: float = -math.inf
    sites: tuple[object, Sites] | None = None
    outlooks: Mapping[str, Outlook] = field(default_factory=dict)
    homes: Mapping[Flexible, "_Home"] = field(default_factory=dict)


def defer(
    work: Sequence[Flexible],
    ends: Mapping[str, float],
    snapshot: Snapshot,
    policy: Policy,
    caps: Mapping[str, Cap],
    before: Timetable,
    now: float,
) -> Timetable:
    """Plan the start of each piece of flexible work, and return the new timetable.

    `ends` says when pods past the gate should finish, by UID. `caps` are the last plan's.
    """
    if not work:
        return replace(before, slots={}, expected=(), requeue_time=math.inf, asked=None)
    foreseen = {name: each for name, each in snapshot.signals.items() if not each.sampled}
    asked = list(work), dict(policy), foreseen
    load = (
        [
            (n.workload, n.pool, n.usable, n.hold, n.labels, n.taints, n.free)
            for n in snapshot.nodes
        ],
        list(snapshot.pending),
        [(cap.holding, cap.max_nodes) for cap in caps.values()],
    )
    same_terms = before.asked is not None and asked[1:] == before.asked[1:]
    if asked == before.asked and now < before.requeue_time:
        if load == before.load:
            return before
        if now < (due := before.made_at + _LOAD_SECONDS):
            return replace(before, requeue_time=min(before.requeue_time, due))
    planner = _Planner(snapshot, policy, before if same_terms else replace(before, homes={}), now)
    runs = planner.runs(work, ends, caps)
    news = any(each is not before.outlooks.get(name) for name, each in planner.outlooks.items())
    thorough = news or now >= before.thorough_at + _THOROUGH_SECONDS
    starts = {key: slot.start for key, slot in before.slots.items() if slot.pool}
    arrange(runs, starts, thorough=thorough)
    slots = planner.slots(runs)
    looks = [slot.start for slot in slots.values()]
    looks += (_known_until(each.signal, now) for each in planner.outlooks.values())
    return Timetable(
        slots,
        _expected(work, slots),
        requeue_time=min((look for look in looks if look > now), default=math.inf),
        asked=asked,
        load=load,
        made_at=now,
        thorough_at=now if thorough else before.thorough_at,
        sites=(planner.outline, planner.sites),
        outlooks=planner.outlooks,
        homes=planner.homes,
    )


class _Home(Struct):
    pool: str
    schedule: str
    names: frozenset[str]
    nodes: float
    seconds: float


class _Planner:
    def __init__(self, snapshot: Snapshot, policy: Policy, before: Timetable, now: float) -> None:
        self._snapshot, self._policy, self._before, self._now = snapshot, policy, before, now
        self.outline = outline(snapshot.nodes)
        kept = before.sites if before.sites and before.sites[0] == self.outline else None
        self.sites = kept[1] if kept else Sites(snapshot.nodes)
        self.outlooks: dict[str, Outlook] = {}
        self._pools = {name: nodes for name, nodes in self.sites.pools.items() if name in policy}
        self.homes: dict[Flexible, _Home] = {}
        signals = snapshot.signals
        lost = any(n not in signals or signals[n].at(now) is None for n in before.outlooks)
        self._known = before.homes if kept and not lost else {}
        self._refused: dict[str, Why] = {}

    def runs(
        self, work: Sequence[Flexible], ends: Mapping[str, float], caps: Mapping[str, Cap]
    ) -> list[TimedRun]:
        now = self._now
        for each in work:
            in_time = each.deadline - each.seconds >= now
            home = (self._known.get(each) or self._home(each)) if in_time else _NO_TIME
            if isinstance(home, Why):
                self._refused[each.key] = home
            else:
                self.homes[each] = home
        homed = self.homes.items()
        until = min(max((each.deadline for each, _ in homed), default=now), now + _FARTHEST_SECONDS)
        capacities, margins = {}, {}
        for _, home in homed:
            if (pool := home.pool) not in capacities:
                capacities[pool] = Capacity(pool, self.sites, self._snapshot, ends, now)
                capacities[pool].add_caps(self._policy[pool], caps.get(pool) or Cap(), until)
                margins[pool] = _margin_seconds(self._pools[pool], self._policy[pool])
            capacities[pool].add_room(home.names)
        runs = []
        for each, home in homed:
            capacity, rules = capacities[home.pool], self._policy[home.pool].rules
            exempt = rules and all(pod.priority >= rules.exempt_priority for pod in each.pods)
            last = min(each.deadline - home.seconds, now + HORIZON_SECONDS)
            latest = max(now, last - margins[home.pool])
            run = TimedRun(
                each.key,
                home.nodes,
                home.seconds,
                earliest=now,
                latest=latest,
                last_chance=max(latest, last - margins[home.pool] / 2),
                outlook=self._outlook(home.schedule, until),
                needs=capacity.needs(home.names, exempt=bool(exempt)),
                takes=capacity.takes(home.names, home.nodes),
            )
            runs.append(run)
        return runs

    def slots(self, runs: Sequence[TimedRun]) -> dict[str, Slot]:
        slots = {key: Slot(self._now, why) for key, why in self._refused.items()}
        for run, home in zip(runs, self.homes.values(), strict=True):
            old = self._before.slots.get(run.key)
            if old and old.pool and old.start <= self._now and run.start in (None, self._now):
                slots[run.key] = old
            elif run.start is None:
                slots[run.key] = Slot(self._now, _NO_ROOM)
            elif run.last_chance <= self._now:
                slots[run.key] = Slot(self._now, _NO_TIME)
            else:
                best = "cheapest" if run.outlook.signal.kind is SignalKind.PRICE else "cleanest"
                text = f"the {best} window with room before its deadline, by {home.schedule}"
                slots[run.key] = Slot(run.start, Why(Reason.DEFERRED, text), home.pool)
        return slots

    def _home(self, work: Flexible) -> _Home | Why:
        """Of the pools that can defer it, the one with the most nodes for it."""
        homes, why = [], _NO_POOL
        for pool in self._pools:
            names, nodes = self.sites.size(pool, work.needs)
            if not names:
                continue
            schedule = work.schedule or self._policy[pool].tariffs.preferred(self._snapshot.signals)
            if cause := self._obstacle(pool, schedule):
                why = Why(Reason.NOT_DEFERRED, cause)
            elif schedule:
                # More pods than fit at once run in rounds.
                seconds = work.seconds * math.ceil(round(nodes / len(names), 6))
                homes.append(_Home(pool, schedule, names, min(nodes, len(names)), seconds))
        return max(homes, key=lambda home: (len(home.names), home.pool), default=why)

    def _obstacle(self, pool: str, schedule: str | None) -> str | None:
        policy, signal = self._policy[pool], self._snapshot.signals.get(schedule or "")
        if not policy.enforce:
            return f"the pool {pool} is only observed"
        if policy.paused:
            return f"the pool {pool} is paused: {policy.paused.message}"
        if all(node.hold for node in self._pools[pool]):
            return f"the pool {pool} is held awake"
        if schedule is None:
            return "its policy's priceSchedule and carbonSchedule come to no EnergySchedule"
        if signal is None or signal.kind is SignalKind.TEMPERATURE:
            return f"there is no EnergySchedule {schedule} of the type Price or Carbon"
        if signal.sampled:
            return f"the schedule {schedule} says nothing of the future"
        if signal.at(self._now) is None:
            return f"the schedule {schedule} has no value for now"
        return None

    def _outlook(self, name: str, until: float) -> Outlook:
        if name not in self.outlooks:
            signal, old = self._snapshot.signals[name], self._before.outlooks.get(name)
            if not (old and old.signal == signal and old.end >= until):
                old = Outlook(signal, self._now, until + DAY_SECONDS)
            self.outlooks[name] = old
        return self.outlooks[name]


def _margin_seconds(nodes: Sequence[NodeView], policy: PoolPolicy) -> float:
    """Twice what it takes to get a node that has just begun to shut down, behind all others."""
    profiles = {id(node.profile): node.profile for node in nodes}.values()
    waves = min(math.ceil(len(nodes) / max(policy.max_wakes, 1)), 4)
    slowest = max(each.shutdown_seconds + waves * lead_seconds(each) for each in profiles)
    return 2 * slowest + _SCHEDULING_SECONDS


def _known_until(signal: Signal, now: float) -> float:
    """Return the signal's first gap, or a day from now, when the horizon has moved on."""
    reached = now
    for start, end, _ in signal.pieces(now, now + DAY_SECONDS):
        if start > reached:
            break
        reached = end
    return reached


def _expected(work: Sequence[Flexible], slots: Mapping[str, Slot]) -> list[UpcomingPods]:
    together: dict[tuple[float, str], list[PodView]] = {}
    for each in work:
        if (slot := slots[each.key]).pool:
            together.setdefault((slot.start, slot.pool), []).extend(each.pods)
    return [
        UpcomingPods(start, tuple(pods), _FOR_WORK, frozenset((pool,)))
        for (start, pool), pods in together.items()
    ]
