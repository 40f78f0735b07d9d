"""The cover: which holders stay awake, and that no stage of a decision gets round it."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.data import cap, catalog, reader
from support.mixed import Mixed, machine
from support.views import node, pod, policy, seeded, sleeper, slept, woken
from support.world import World
from wattnap.core.data import replicas
from wattnap.core.data.replicas import COVER
from wattnap.core.data.set_cover import choose
from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.lifecycle.state_machine import Command
from wattnap.core.model.catalog import Block, Catalog, Dataset
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.rank import Placement
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.model.wake_test import Result, WakeTest
from wattnap.core.reasons import Reason, Why

NAMES = [f"{kind}{n}" for kind in ("new", "old") for n in range(3)]
holder_sets = st.lists(st.sets(st.sampled_from(NAMES), min_size=1, max_size=3), min_size=1)
NO_NODES = cap(0)


def plan_for(nodes, data, pending=(), rules=None, **more):
    return decide(Snapshot(nodes, pending, data=data, **more), rules or policy(), Memory(), 0)[0]


@seeded(150)
@given(holder_sets, st.integers(1, 3), st.lists(st.integers(1, 9), min_size=6, max_size=6))
def test_the_choice_covers_has_no_needless_node_and_is_within_the_greedy_bound(sets, need, watts):
    data, costs = catalog(*sets, awake=need), dict(zip(NAMES, watts, strict=True))
    costs = {name: costs[name] for name in data.held}

    def covers(names):
        return all(len(each.intersection(names)) >= min(need, len(each)) for each in sets)

    chosen = choose(data, data.need, costs)
    assert covers(chosen)
    assert not any(covers(chosen - {name}) for name in chosen)
    subsets = (s for size in range(7) for s in itertools.combinations(costs, size))
    best = min(sum(map(costs.get, subset)) for subset in subsets if covers(subset))
    assert sum(map(costs.get, chosen)) <= best * (1 + math.log(len(data.need)))


@seeded(40)
@given(
    holder_sets,
    st.integers(1, 2),
    st.sampled_from(Placement),
    st.lists(st.sampled_from(["pods", "no pods", "cap", "no cap", *NAMES]), max_size=6),
)
def test_whatever_happens_no_block_drops_below_its_awake_replicas(sets, need, placement, story):
    world = Mixed(policy(placement=placement), **{name: [] for name in NAMES})
    world.extras["data"] = catalog(*sets, awake=need)

    def check():
        down = {name for _, name, command in world.log if command is Command.SHUT_DOWN}
        up = {n for n, m in world.nodes.items() if n not in down or m.running(world.now)}
        up -= set(world.phases(Phase.STOPPING))
        assert all(len(each & up) >= min(need, len(each)) for each in sets)

    world.check = check
    for event in story:
        if event == "pods":
            world.pending += [reader(f"d/{n % len(sets)}", 3) for n in range(5)]
        elif event == "no pods":
            for each in world.nodes.values():
                each.pods.clear()
        elif event in NAMES:
            # A hold makes the node free, so the cover moves to it, and back when it ends.
            options = world.nodes[event].options
            options["hold"] = None if options.get("hold") else Why(Reason.HELD, "")
        else:
            world.rules = policy(placement=placement, rules=NO_NODES if event == "cap" else None)
        world.run(700)
    world.run(1500)
    commands = len(world.log)
    assert len(world.run(3600).log) == commands


@seeded(20)
@given(holder_sets, st.integers(1, 2), st.sets(st.sampled_from(NAMES), min_size=1))
def test_one_boot_after_holders_die_the_others_have_made_up_for_them(sets, need, dead):
    world = Mixed(policy(), **{name: [] for name in NAMES})
    world.extras["data"] = catalog(*sets, awake=need)
    world.run(300)
    for name in dead:
        world.nodes[name].options["usable"] = False
    up = set(world.run(61).awake) - dead
    assert all(len(each & up) >= min(need, len(each - dead)) for each in sets)


def test_the_thriftiest_holders_stay_and_the_reason_says_so():
    nodes = [machine(name) for name in ("new0", "new1", "old0")]
    plan = plan_for(nodes, catalog({"new0", "old0"}, {"new1", "old0"}))
    assert slept(plan) == {"old0"}
    assert plan.why(nodes[0]).reason is Reason.HOLDS_DATA


def test_a_thriftier_holder_is_up_before_the_old_one_goes():
    world = Mixed(policy(), old0=[], new0=None)
    world.extras["data"] = catalog({"old0", "new0"})
    world.run(300)
    (on, woke, _), (off, stopped, _) = world.log
    assert (woke, stopped) == ("new0", "old0")
    assert off >= on + 60


def test_a_holder_that_does_not_boot_leaves_the_old_one_awake():
    world = Mixed(policy(), old0=[], new0=None)
    world.extras["data"], world.nodes["new0"].deaf = catalog({"old0", "new0"}), True
    assert list(world.run(3600).awake) == ["old0"]
    assert not world.times(Command.SHUT_DOWN)


def test_an_equal_holder_is_not_woken_to_take_over():
    assert not plan_for([sleeper("a"), node("b")], catalog({"a", "b"})).orders


@pytest.mark.parametrize(
    ("other", "wakes"),
    [
        (node("b", pool=""), False),
        (node("b", pool="", usable=False), True),
        (node("b", usable=False), True),
        (node("b", phase=Phase.FAILED, usable=False), True),
    ],
)
def test_only_a_holder_that_is_ready_counts_managed_or_not(other, wakes):
    assert ("a" in woken(plan_for([sleeper("a"), other], catalog({"a", "b"})))) == wakes


def test_a_death_calls_off_the_drain_of_the_last_other_holder():
    nodes = [node("a", phase=Phase.DRAINING), node("b", usable=False), sleeper("c")]
    plan = plan_for(nodes, catalog({"a", "b", "c"}))
    assert (woken(plan), plan.orders["a"].why.reason) == ({"a"}, Reason.HOLDS_DATA)


def test_it_outranks_a_cap():
    nodes, rules = [node("a"), sleeper("b"), node("c")], policy(rules=NO_NODES)
    plan = plan_for(nodes, catalog({"a"}, {"b"}), rules=rules)
    assert (woken(plan), slept(plan)) == ({"b"}, {"c"})


def test_an_erasure_coded_block_keeps_as_many_pieces_as_it_takes_to_read_it():
    data = Catalog([Dataset("d", [Block("0", 300, frozenset("abcde"), pieces=3)])])
    assert len(slept(plan_for([node(name) for name in "abcde"], data))) == 2


def test_the_holders_of_an_unreadable_dataset_do_not_sleep():
    data = Catalog((), {"a": Why(Reason.HOLDS_DATA, "unreadable")})
    assert slept(plan_for([node("a"), node("b")], data)) == {"b"}


@pytest.mark.parametrize(
    ("others", "orders"),
    [
        ([], {"a": Reason.TEST_REFUSED}),
        ([sleeper("b")], {"b": Reason.HOLDS_DATA}),
        ([node("b")], {"a": Reason.TESTING}),
    ],
)
def test_a_wake_test_waits_for_another_holder_and_is_refused_without_one(others, orders):
    tested = node("a", usable=False, state=DeviceState(test=WakeTest("1", "", Result.PENDING)))
    plan = plan_for([tested, *others], catalog({"a", "b"}), tests=[tested])
    assert {name: order.why.reason for name, order in plan.orders.items()} == orders


def test_a_cold_holder_is_awake_only_while_a_pod_reads_from_it():
    world = World(3, policy())
    world.extras["data"] = catalog({"n1", "n2"}, awake=0)
    world.nodes["n0"].pods.append(pod(7))
    assert list(world.run(60).awake) == ["n0"]
    world.pending.append(reader("d/0"))
    assert (len(world.run(3600).awake), len(world.nodes["n0"].pods)) == (2, 2)
    world.nodes["n0"].pods.pop()
    assert list(world.run(60).awake) == ["n0"]


def test_under_a_cap_only_a_running_pod_wakes_cold_data():
    world = World(2, policy(rules=cap(1)))
    world.extras["data"] = catalog({"n1"}, awake=0)
    world.nodes["n0"].pods.append(pod(8))
    world.run(60).pending.append(reader("d/0"))
    assert list(world.run(600).awake) == ["n0"]
    world.nodes["n0"].pods[0] = replace(
        world.pending.pop(), eviction_blocker=Why(Reason.RUNNING_JOB, "")
    )
    assert "n1" in world.run(600).awake


def test_nothing_is_chosen_again_while_nothing_changes(monkeypatch):
    snapshot = Snapshot([node("a"), sleeper("b")], data=catalog({"a", "b"}))
    _, memory = decide(snapshot, policy(), Memory(), 0)
    monkeypatch.setattr(replicas, "choose", None)
    assert decide(snapshot, policy(), memory, 1)[1][COVER] is memory[COVER]


def test_a_block_in_two_datasets_gets_the_higher_need():
    block = Block("0", 1, frozenset("abc"))
    data = Catalog([Dataset("x", [block], 2), Dataset("y", [block], 0)])
    assert np.array_equal(data.need, [2])
