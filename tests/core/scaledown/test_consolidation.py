"""Pods move to thriftier nodes when that pays, and never in circles."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.mixed import Mixed
from support.views import only, pod, pods, policy, seeded
from wattnap.core.energy.rules import Rule, Rules, Threshold
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.model.policy import Drain, Sleep, Strategy
from wattnap.core.model.rank import Placement
from wattnap.core.reasons import Reason, Why

HOUR = 3600


@pytest.mark.parametrize("idle_seconds", [0, 120])
def test_a_thriftier_node_is_woken_once_for_the_pods_of_a_busy_one(idle_seconds):
    world = Mixed(policy(idle_seconds), old=pods(7), mid=None, new=None).run(HOUR)
    assert (world.loads(), world.wakes(), world.evicted) == ({"new": 7}, ["new"], 7)
    assert world.nodes["old"].state.why.reason is Reason.INEFFICIENT


def test_pods_move_only_after_none_has_arrived_for_the_idle_timeout():
    world = Mixed(policy(600), old=pods(5), new=None).run(500)
    world.pending.append(pod())
    assert world.run(590).wakes() == []
    assert world.run(20).wakes() == ["new"]


@pytest.mark.parametrize(("payback_seconds", "awake"), [(200, "old"), (220, "new")])
def test_the_saving_has_to_beat_the_boot_the_shutdown_and_the_evictions(payback_seconds, awake):
    cost_joules = 95 * 60 + 145 * 10 + 8 * 3600
    assert 200 < cost_joules / (300 - 130) < 220
    rules = policy(drain=Drain(payback_seconds=payback_seconds))
    assert Mixed(rules, old=pods(8), new=None).run(HOUR).awake == {awake}


def test_several_nodes_share_a_boot_that_none_would_pay_for_alone():
    rules = policy(drain=Drain(max_utilization=0, payback_seconds=200), max_sleeps=1)
    assert Mixed(rules, mid1=[pod(2)], new=None).run(HOUR).wakes() == []
    world = Mixed(rules, mid1=[pod(2)], mid2=[pod(2)], mid3=[pod(2)], new=None).run(HOUR)
    assert (world.loads(), world.wakes()) == ({"new": 3}, ["new"])


@pytest.mark.parametrize(
    "rules",
    [
        policy(drain=Drain(evictions_per_hour=5)),
        policy(drain=Drain(payback_seconds=0)),
        policy(placement=Placement.PERFORMANCE),
        policy(paused=Why(Reason.STALE_CACHE, "")),
    ],
)
def test_nothing_is_woken_for_moves_that_the_policy_rules_out(rules):
    assert Mixed(rules, old=pods(6), new=None).run(HOUR).log == []


@pytest.mark.parametrize("rules", [policy(enforce=False), policy(sleep=Sleep(Strategy.NEVER))])
def test_nothing_moves_where_nothing_sleeps(rules):
    assert Mixed(rules, old=pods(6), new=[]).run(HOUR).log == []


@pytest.mark.parametrize(
    "stays",
    [
        pod(view={"eviction_blocker": Why(Reason.RUNNING_JOB, "")}),
        pod(node_affinity=only("host", "old")),
    ],
)
def test_one_pod_that_cannot_move_keeps_the_others_in_place(stays):
    assert Mixed(policy(), old=[*pods(5), stays], new=None).run(HOUR).log == []


def test_the_eviction_budget_spreads_the_moves_over_the_hours():
    rules = policy(drain=Drain(evictions_per_hour=8))
    world = Mixed(rules, old1=pods(6), old2=pods(6), new1=None, new2=None).run(HOUR - 1)
    assert (world.evicted, len(world.wakes())) == (6, 1)
    assert world.run(HOUR).awake == {"new1", "new2"}


@pytest.mark.parametrize(("cap", "awake"), [(1, {"old"}), (2, {"old"}), (3, {"new1", "new2"})])
def test_nodes_wake_only_if_a_rules_cap_has_room_for_all_that_the_pods_need(cap, awake):
    rules = policy(rules=Rules((Rule("peak", Threshold("price", True, 1), cap),), 4))
    world = Mixed(rules, {"old": 12}, old=pods(12), new1=None, new2=None, old2=None)
    world.extras["signals"] = {"price": Signal.of(SignalKind.PRICE, "ratio", [(0, 9 * HOUR, 2)])}
    assert (world.run(HOUR).awake, set(world.wakes())) == (awake, awake - {"old"})


def test_the_floor_holds_throughout():
    world = Mixed(policy(min_awake=2), old1=pods(5), old2=pods(5), new1=None, new2=None)
    counts = []
    world.check = lambda: counts.append(len(world.awake))
    assert (world.run(HOUR).awake, min(counts)) == ({"new1", "new2"}, 2)


def test_a_light_thrifty_node_is_not_drained_onto_a_hungry_one():
    world = Mixed(policy(), new=pods(2), old=pods(5)).run(HOUR)
    assert (world.loads(), world.evicted) == ({"new": 7}, 5)


nodes = st.lists(
    st.tuples(
        st.sampled_from(["new", "mid", "old"]),
        st.sampled_from([6, 8, 16]),
        st.none() | st.lists(st.integers(1, 3), max_size=2) | st.just([1, 1, 4]),
    ),
    min_size=2,
    max_size=7,
)


@seeded(150)
@given(nodes, st.sampled_from([0, 120]), st.integers(0, 1), st.integers(0, 2), st.integers(1, 3))
def test_a_steady_load_comes_to_rest_on_any_fleet(fleet, idle_seconds, spares, floor, slots):
    named = {f"{kind}{number}": rest for number, (kind, *rest) in enumerate(fleet)}
    residents = {name: load and list(map(pod, load)) for name, (_, load) in named.items()}
    count = sum(len(each or ()) for each in residents.values())
    rules = policy(idle_seconds, spares, min_awake=floor, max_sleeps=slots)
    world = Mixed(rules, {name: cpus for name, (cpus, _) in named.items()}, **residents)
    commands, avoid = len(world.run(6 * HOUR).log), world.steering.avoid
    assert (world.run(24 * HOUR).log[commands:], world.steering.avoid) == ([], avoid)
    assert (world.pending, sum(world.loads().values())) == ([], count)


def test_pods_that_ignore_the_taints_are_not_chased_round_the_hungry_nodes():
    world = Mixed(policy(spare_nodes=1), old1=pods(6), old2=[], mid=[], new=None)
    world.heeds_taints = False
    assert len(world.run(24 * HOUR).wakes()) <= 24
