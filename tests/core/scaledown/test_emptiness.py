"""Which nodes sleep or are drained, and when."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.views import node, plan_for, pod, pods, policy, seeded, sleeper, slept, term, woken
from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.policy import Drain
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.reasons import Reason, Why


def draining(view):
    uids = frozenset(each.uid for each in view.workload)
    return replace(view, state=DeviceState(Phase.DRAINING, draining=uids))


def test_an_empty_node_sleeps_after_its_break_even_time():
    snapshot, rules = Snapshot([node("a", [pod(view={"daemon": True})])]), policy(None)
    plan, memory = decide(snapshot, rules, Memory(), 0)
    assert (plan.orders, plan.requeue_time) == ({}, ASSUMED_PROFILE.break_even_seconds)
    assert slept(decide(snapshot, rules, memory, plan.requeue_time)[0]) == {"a"}


def test_a_node_that_just_woke_stays_for_the_least_awake_time():
    plan = plan_for([node("a", state=DeviceState(woke_at=0))], rules=policy(min_awake_seconds=90))
    assert (plan.reasons["a"].reason, plan.requeue_time) == (Reason.MIN_AWAKE_TIME, 90)


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        (policy(min_awake=3), Reason.MIN_AWAKE),
        (policy(spare_nodes=3), Reason.SPARE),
        (policy(max_sleeps=2), Reason.SLEEP_LIMIT),
    ],
)
def test_floors_spares_and_limits_keep_nodes_and_say_so(rules, reason):
    plan = plan_for([node(name) for name in "abcde"], rules=rules)
    assert slept(plan) == {"a", "b"}
    assert [why.reason for why in plan.reasons.values()] == [reason] * 3


def test_observe_reports_what_would_sleep_and_orders_nothing():
    nodes = [node("a"), node("b", [pod()]), node("c", [pod(6)])]
    plan = plan_for(nodes, rules=policy(enforce=False))
    assert (plan.orders, plan.avoid, plan.would_sleep) == ({}, set(), {"a", "b"})


def test_a_stale_snapshot_calls_off_drains_and_still_wakes():
    nodes = [node("a", cpu=1), node("b", cpu=1, phase=Phase.DRAINING), sleeper("c")]
    plan = plan_for(nodes, [pod(8)], fresh=False)
    assert (slept(plan), woken(plan)) == (set(), {"b", "c"})


def test_blockers_pins_and_pending_pods_keep_nodes_awake():
    why = Why(Reason.DO_NOT_EVICT, "no")
    assert not plan_for(
        [node("a", blocker=why), node("b", [pod(view={"eviction_blocker": why})])]
    ).orders
    assert slept(plan_for([node("a"), node("b")], [pod()])) == {"b"}


def test_pods_are_not_moved_to_an_empty_node_or_against_their_anti_affinity():
    assert not plan_for([node("a", [pod()]), node("b")], rules=policy(spare_nodes=1)).orders
    shy = pods(2, anti_affinity=(term("host"),))
    plan = plan_for([node("a", shy[:1]), node("b", shy[1:])])
    assert [why.reason for why in plan.reasons.values()] == [Reason.NO_ROOM] * 2


def test_the_eviction_budget_counts_the_last_hour():
    spent = sleeper("c", state=DeviceState(Phase.ASLEEP, evictions=((0, 2),)))
    nodes, rules = [node("a", pods(2)), node("b", [pod(5)]), spent], policy(drain=Drain(0.5, 3))
    plan = plan_for(nodes, rules=rules, now=10)
    assert (plan.reasons["a"].reason, plan.requeue_time) == (Reason.EVICTION_BUDGET, 3600)
    assert slept(plan_for(nodes, rules=rules, now=3600)) == {"a"}


def test_a_drain_is_called_off_when_its_pods_no_longer_fit():
    assert woken(plan_for([draining(node("a", [pod(2)])), node("b", [pod(7)])])) == {"a"}


def test_a_drain_does_not_use_up_the_spare_and_wake_another():
    nodes = [node("spare"), draining(node("a", [pod()])), node("b", [pod(5)]), sleeper("c")]
    plan = plan_for(nodes, rules=policy(spare_nodes=1))
    assert (plan.orders, plan.avoid) == ({}, {"spare"})


def fits(sizes, rooms):
    return not sizes or any(
        fits(sizes[1:], [*rooms[:i], room - sizes[0], *rooms[i + 1 :]])
        for i, room in enumerate(rooms)
        if room >= sizes[0]
    )


loads = st.lists(st.integers(1, 5), max_size=3)


@seeded(200)
@given(st.lists(loads, min_size=2, max_size=6), st.integers(0, 3), st.integers(1, 6))
def test_drained_pods_fit_on_the_nodes_that_stay_and_the_drain_stands(sizes, floor, budget):
    nodes = [node(f"n{i}", [pod(cpu) for cpu in each], cpu=15) for i, each in enumerate(sizes)]
    rules = policy(min_awake=floor, drain=Drain(0.7, budget))
    going = slept(plan_for(nodes, rules=rules))
    moved = [cpu * 1000 for i, each in enumerate(sizes) if f"n{i}" in going for cpu in each]
    assert fits(moved, [n.free["cpu"] for n in nodes if n.name not in going and n.workload])
    assert len(moved) <= budget
    assert len(nodes) - len(going) >= min(floor, len(nodes))
    assert not woken(plan_for([draining(n) if n.name in going else n for n in nodes], rules=rules))


@seeded(120)
@given(
    st.lists(st.tuples(loads, st.sampled_from([Phase.AWAKE, Phase.AWAKE, *Phase])), max_size=5),
    loads,
    st.builds(policy, st.sampled_from([0, 45]), st.integers(0, 1), min_awake=st.integers(0, 2)),
)
def test_a_plan_holds_until_its_next_look_and_changes_no_input(layout, waiting, rules):
    nodes = [
        node(f"n{i}", [pod(cpu) for cpu in sizes], cpu=15, phase=phase)
        for i, (sizes, phase) in enumerate(layout)
    ]
    snapshot, memory, now = Snapshot(nodes, [pod(cpu) for cpu in waiting]), Memory(), 0
    for _ in range(6):
        before = repr((snapshot, rules, memory))
        plan, after = decide(snapshot, rules, memory, now)
        assert repr((snapshot, rules, memory)) == before
        assert plan.requeue_time > now
        memory, now = after, min(plan.requeue_time, now + 1e6)
        assert decide(snapshot, rules, memory, now - 0.001)[0] == plan


def test_pods_move_to_a_node_only_once_it_has_been_in_use_for_the_idle_timeout():
    light, rules = node("a", [pod()]), policy(60, spare_nodes=1)
    _, memory = decide(Snapshot([light, node("b")]), rules, Memory(), 0)
    filled = Snapshot([light, node("b", [pod(6)])])
    plan, memory = decide(filled, rules, memory, 100)
    assert (plan.orders, plan.requeue_time) == ({}, 160)
    assert slept(decide(filled, rules, memory, 160)[0]) == {"a"}
