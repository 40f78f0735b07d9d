"""One ranking decides which node wakes first and which sleeps first."""

from dataclasses import replace

import pytest

from support.mixed import NEW, OLD, machine
from support.views import node, plan_for, pod, pods, policy, sleeper, slept, woken
from wattnap.core.model.device import Phase
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.core.model.rank import Placement, grades, rank
from wattnap.core.reasons import Reason, Why

FRUGAL = replace(NEW, speed=10, tasks_per_second=1)
FAST = replace(OLD, speed=15, tasks_per_second=0.8)
PROLIFIC = replace(OLD, speed=12, tasks_per_second=1.5)
PROFILES = {"frugal": FRUGAL, "fast": FAST, "prolific": PROLIFIC, "unknown": ASSUMED_PROFILE}
BEST = [("Energy", "frugal"), ("Performance", "fast"), ("Throughput", "prolific")]


def best(placement, *nodes):
    return min(nodes, key=lambda each: rank(each, Placement(placement))).name


@pytest.mark.parametrize(("placement", "expected"), BEST)
def test_the_best_node_wakes_first_and_sleeps_last(placement, expected):
    asleep = [sleeper(name, profile=profile) for name, profile in PROFILES.items()]
    awake = [node(name, profile=profile) for name, profile in PROFILES.items()]
    placement = Placement(placement)
    assert woken(plan_for(asleep, [pod()], policy(placement=placement))) == {expected}
    with_floor = policy(placement=placement, min_awake=1)
    assert slept(plan_for(awake, rules=with_floor)) == set(PROFILES) - {expected}


def test_energy_counts_watts_for_the_work_done():
    swift = node("swift", profile=replace(OLD, speed=30))
    assert best("Energy", node("frugal", profile=FRUGAL), swift) == "swift"
    assert best("Energy", machine("new"), machine("old", cpu=32)) == "old"


def test_the_idle_watts_of_a_node_that_cannot_sleep_do_not_count():
    held = machine("mid", hold=Why(Reason.HELD, ""))
    assert best("Energy", machine("new"), machine("mid")) == "new"
    assert best("Energy", machine("new"), held) == "mid"
    flat = node("flat", profile=replace(OLD, idle_watts=290))
    assert grades([machine("new"), flat], Placement.ENERGY, always_on=True)["flat"] == 1


def test_without_speeds_the_energy_for_each_task_decides():
    wasteful = node("wasteful", profile=replace(NEW, joules_per_task=900))
    assert best("Energy", wasteful, node("old", profile=replace(OLD, joules_per_task=500))) == "old"


def test_a_node_without_data_ranks_below_the_hungriest():
    assert best("Energy", node("unknown", cpu=512), machine("old", cpu=1)) == "old"


def test_throughput_is_halved_in_low_power():
    def rival(tasks_per_second):
        return sleeper("rival", profile=replace(NEW, tasks_per_second=tasks_per_second))

    awake = node("awake", profile=FRUGAL)
    assert [best("Throughput", awake, rival(rate)) for rate in (1.9, 2.1)] == ["awake", "rival"]


def test_random_is_the_same_order_in_every_process_and_ignores_the_hardware():
    names = [f"old-{n}" for n in range(50)] + [f"new-{n}" for n in range(50)]
    order = sorted(names, key=lambda name: rank(machine(name), Placement.RANDOM))
    assert 15 <= sum(name.startswith("new") for name in order[:50]) <= 35
    assert rank(node("a"), Placement.RANDOM) == (0, 1_359_491_000_956)


def test_a_tenth_more_watts_is_another_grade_and_a_meters_noise_is_not():
    def drawing(name, factor):
        return node(name, profile=replace(OLD, busy_watts=300 * factor))

    nodes = [drawing("a", 1), drawing("b", 1.03), drawing("c", 1.1)]
    assert grades(nodes, Placement.ENERGY) == {"a": 1, "b": 1, "c": 2}


def test_two_frugal_nodes_wake_in_place_of_one_large_hungry_one():
    frugal = [machine(f"new-{n}", phase=Phase.ASLEEP) for n in (1, 2)]
    assert woken(plan_for([*frugal, sleeper("old", cpu=16, profile=OLD)], pods(16))) == {
        "new-1",
        "new-2",
    }


def test_cpus_that_the_pods_would_strand_count_against_a_node():
    cramped = [machine(f"new-{n}", memory=16, phase=Phase.ASLEEP) for n in range(4)]
    assert woken(plan_for([*cramped, machine("mid", phase=Phase.ASLEEP)], pods(4, 2, 16))) == {
        "mid"
    }
