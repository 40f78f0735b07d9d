"""When the core releases flexible work. Hour 0 is now."""

import pytest
from msgspec.structs import replace

from support.views import node, only, pod, pods, policy, sleeper, woken
from wattnap.core.decide import decide
from wattnap.core.deferral.planner import Flexible, Timetable, defer
from wattnap.core.energy.extrapolation import Outlook
from wattnap.core.energy.rules import Rule, Rules, Threshold
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.energy.tariffs import Tariffs
from wattnap.core.framework.memory import Memory
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.reasons import Reason, Why

HOUR = 3600


def hourly(*values, kind=SignalKind.PRICE, first=0):
    pieces = ((h * HOUR, (h + 1) * HOUR, value) for h, value in enumerate(values, first))
    return Signal.of(kind, "any", pieces)


PRICES = {"price": hourly(90, 80, 10, 30, 70, 20, 90, 90, 90)}
CARBON = {"carbon": hourly(5, 1, 5, 5, 5, 5, 5, 5, 5, kind=SignalKind.CARBON)}


def work(key="job", nodes=1, hours=1, deadline=8, schedule=None, **needs):
    return Flexible(key, tuple(pods(nodes, 8, **needs)), hours * HOUR, deadline * HOUR, schedule)


def plan(*jobs, nodes=None, signals=PRICES, rules=None, ends=None, before=None, now=0):
    snapshot = Snapshot(nodes or [sleeper("a")], signals=signals)
    return defer(jobs, ends or {}, snapshot, rules or policy(), {}, before or Timetable(), now)


def hours(*jobs, **options):
    slots = plan(*jobs, **options).slots
    return [slots[job.key].start / HOUR for job in jobs]


@pytest.mark.parametrize(("length", "start"), [(1, 2), (0.25, 2), (2, 2), (4, 2), (5, 1)])
def test_work_takes_the_first_of_the_cheapest_windows(length, start):
    assert hours(work(hours=length)) == [start]


def test_the_deadline_comes_before_the_price_with_a_margin_for_a_boot():
    (start,) = hours(work(deadline=3))
    assert 1.8 < start < 2 - 210 / HOUR


def test_work_that_does_not_fit_together_shares_out_the_cheap_hours():
    assert sorted(hours(work("a"), work("b"), work("c"))) == [2, 3, 5]


def test_newer_work_with_a_near_deadline_moves_older_work_aside():
    old, flat = work("old", hours=2), {"price": hourly(9, 1, 1, 2, 2, 2, 2, 2)}
    before = plan(old, signals=flat)
    assert before.slots["old"].start == HOUR
    starts = hours(old, work("new", hours=2, deadline=3), signals=flat, before=before)
    assert starts[1] < 1
    assert starts[1] + 2 <= starts[0] < 6


def test_load_is_taken_to_stay_unless_its_end_is_known():
    resident = pod(8)
    busy = [node("a", [resident])]
    assert hours(work(), nodes=busy, ends={resident.uid: 4 * HOUR}) == [5]
    slot = plan(work(), nodes=busy).slots["job"]
    assert (slot.start, slot.why.reason) == (0, Reason.NOT_DEFERRED)


def test_only_the_nodes_that_suit_it_count_as_room():
    jobs = [work(key, node_affinity=only("host", "a")) for key in "xy"]
    assert sorted(hours(*jobs, nodes=[sleeper(name) for name in "abc"])) == [2, 5]


def test_more_pods_than_fit_at_once_get_the_time_for_several_rounds():
    assert hours(work(nodes=5)) == [1]


@pytest.mark.parametrize(("priority", "start"), [(0, 5), (100, 2)])
def test_a_future_cap_is_avoided_but_by_exempt_pods(priority, start):
    heat = {"heat": hourly(0, 0, 30, 30, 0, 0, 0, 0, 0, kind=SignalKind.TEMPERATURE)}
    rule = Rule("hot", Threshold("heat", True, 25), max_nodes=1)
    rules = policy(rules=Rules((rule,), pool_size=2, exempt_priority=100))
    job, nodes = work(nodes=2, view={"priority": priority}), [sleeper("a"), sleeper("b")]
    assert hours(job, nodes=nodes, signals=PRICES | heat, rules=rules) == [start]


def test_the_policy_or_the_pod_chooses_the_signal():
    both, clean = PRICES | CARBON, policy(tariffs=Tariffs(prefer=SignalKind.CARBON))
    assert hours(work(), signals=both) == [2]
    assert hours(work(), signals=CARBON) == [1]
    assert hours(work(), signals=both, rules=clean) == [1]
    assert hours(work(schedule="price"), signals=both, rules=clean) == [2]
    two = PRICES | {"other": hourly(9, 9, 9, 9, 1, 9, 9, 9)}
    assert hours(work(), signals=two, rules=policy(tariffs=Tariffs("other"))) == [4]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"signals": {}}, "come to no EnergySchedule"),
        ({"signals": PRICES | {"other": hourly(1)}}, "come to no EnergySchedule"),
        ({"signals": {"price": hourly(9, 1, first=-5)}}, "no value for now"),
        ({"signals": {"price": replace(hourly(9), sampled=True)}}, "nothing of the future"),
        ({"rules": policy(enforce=False)}, "only observed"),
        ({"rules": policy(paused=Why(Reason.POLICY_NOT_FOUND, "no policy"))}, "paused"),
        ({"nodes": [node("a", hold=Why(Reason.HELD, "held"))]}, "held awake"),
        ({"nodes": [node("a", pool="")]}, "no PowerPool"),
        ({"nodes": [sleeper("a", cpu=4)]}, "no PowerPool"),
        ({"now": 7.5 * HOUR}, "no time"),
    ],
)
def test_work_that_was_deferred_is_released_once_there_is_no_ground_to_wait(options, cause):
    job, options = work(), {"now": 60} | options
    slot = plan(job, before=plan(job), **options).slots["job"]
    assert slot.start == options["now"]
    assert cause in slot.why.message


def test_a_signal_that_runs_out_ends_the_wait_for_a_guessed_window():
    job, daily = work(), {"price": hourly(*[9, 9, 9, 1, *[9] * 20], 9, first=-24)}
    first = plan(job, signals=daily)
    assert (first.slots["job"].start, first.requeue_time) == (3 * HOUR, HOUR)
    assert hours(job, signals=daily, before=first, now=HOUR) == [1]


def test_without_a_history_nothing_waits_for_values_that_are_not_known():
    assert hours(work(), signals={"price": hourly(5, 7)}) == [0]


def test_a_sunday_is_guessed_to_be_like_the_last_weekend():
    # The epoch's day 2 is a Saturday, so day 10 is a Sunday.
    days = [10 if day % 7 in (2, 3) else 100 for day in range(10)]
    outlook = Outlook(hourly(*(value for value in days for _ in range(24))), 230 * HOUR, 300 * HOUR)
    sunday, monday = (outlook.integral(hour * HOUR, 1) for hour in (252, 276))
    assert sunday < 30 < 70 < monday


def test_it_plans_again_only_when_something_changes_and_for_load_once_a_minute():
    job, empty, busy = work(), [node("a")], [node("a", [pod(8)])]
    first = plan(job, nodes=empty)
    assert plan(job, nodes=empty, before=first, now=HOUR) is first
    early = plan(job, nodes=busy, before=first, now=10)
    assert (early.slots, early.requeue_time) == (first.slots, 60)
    assert plan(job, nodes=busy, before=early, now=60).slots["job"].start == 60


def test_its_node_sleeps_until_it_has_to_boot():
    nodes = [sleeper("a"), sleeper("b")]
    snapshot = Snapshot(nodes, expected=plan(work(), nodes=nodes).expected)
    plans = [decide(snapshot, policy(), Memory(), 2 * HOUR - lead)[0] for lead in (300, 190)]
    assert [len(woken(each)) for each in plans] == [0, 1]
