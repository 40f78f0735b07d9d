"""Which nodes wake for pending pods, floors and spares."""

import itertools
import random

import pytest
from msgspec.structs import replace

from support.views import node, only, plan_for, pod, pods, policy, sleeper, term, woken
from wattnap.core.model.constraints import Spread
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.policy import Sleep, Strategy
from wattnap.core.reasons import Reason, Why


def sleepers(count):
    return [sleeper(f"n{i}") for i in range(count)]


def test_a_pod_that_fits_only_without_the_daemons_wakes_nothing_and_is_told_why():
    guest = pod(8)
    plan = plan_for([sleeper("a", [pod(view={"daemon": True})])], [guest])
    assert not plan.orders
    assert "enough cpu" in plan.unserved[guest.key].message


def test_a_pod_wakes_nothing_until_the_scheduler_has_tried_it():
    assert not plan_for(sleepers(1), [pod(view={"unschedulable": False})]).orders


def test_a_pod_wakes_the_one_node_that_has_its_volume():
    assert woken(plan_for(sleepers(4), [pod(volume_affinity=only("host", "n2"))])) == {"n2"}


def test_booting_nodes_count_as_supply():
    nodes = [node("booting", phase=Phase.WAKING), *sleepers(3)]
    assert woken(plan_for(nodes, pods(9))) == {"booting", "n0"}


def test_a_preempting_pod_is_not_counted_twice():
    full = node("a", [pod(8, view={"terminating": True})])
    assert (
        len(woken(plan_for([full, *sleepers(3)], [pod(8, view={"nominated_node": "a"}), pod(8)])))
        == 1
    )


@pytest.mark.parametrize(("pending", "rules"), [([pod()], policy()), ([], policy(min_awake=1))])
def test_a_sleeper_whose_bmc_is_unreachable_wakes_last(pending, rules):
    silent = sleeper("a", blocker=Why(Reason.BMC_UNREACHABLE, "no answer"))
    assert woken(plan_for([silent, sleeper("b")], pending, rules)) == {"b"}
    assert woken(plan_for([silent], pending, rules)) == {"a"}


def test_pods_that_repel_each_other_get_a_node_each():
    assert len(woken(plan_for(sleepers(5), pods(3, anti_affinity=(term("host"),))))) == 3


@pytest.mark.parametrize(("replicas", "wakes"), [(10, 2), (32, 4)])
@pytest.mark.parametrize("zones", ["xxxyyy", "xyxyxy"])
def test_pods_spread_over_zones_fill_the_nodes_that_they_wake(zones, replicas, wakes):
    nodes = [sleeper(f"n{i}", zone=zone) for i, zone in enumerate(zones)]
    plan = plan_for(nodes, pods(replicas, spreads=(Spread(term("zone"), 1),)))
    assert (len(woken(plan)), plan.unserved) == (wakes, {})


def test_a_spread_wakes_only_the_zone_that_has_no_awake_node():
    nodes = [node("a", zone="x"), sleeper("b", zone="x"), sleeper("c", zone="y")]
    assert woken(plan_for(nodes, pods(10, spreads=(Spread(term("zone"), 1),)))) == {"c"}


def test_wakes_in_progress_count_against_the_limit():
    plan = plan_for([node("w", phase=Phase.WAKING), *sleepers(3)], pods(4, 8), policy(max_wakes=2))
    assert woken(plan) == {"w", "n0"}
    assert plan.reasons["n1"].reason is Reason.WAKE_LIMIT


def test_a_node_wanted_for_a_pod_counts_for_the_floor_but_not_as_a_spare():
    assert len(woken(plan_for(sleepers(5), [pod()], policy(min_awake=2)))) == 2
    assert len(woken(plan_for(sleepers(5), [pod()], policy(spare_nodes=2)))) == 3


@pytest.mark.parametrize("rules", [policy(enforce=False), policy(sleep=Sleep(Strategy.NEVER))])
def test_observe_and_never_bring_every_node_back(rules):
    nodes = [sleeper("a"), node("b", phase=Phase.DRAINING), node("c")]
    plan = plan_for(nodes, rules=rules)
    assert woken(plan) == set(plan.orders) == {"a", "b"}


def test_a_hold_a_bound_pod_and_leaving_the_pool_each_wake_a_node():
    held = sleeper("a", hold=Why(Reason.HELD, "held"))
    nodes = [held, sleeper("b", [pod()]), sleeper("c", pool=""), sleeper("d")]
    assert woken(plan_for(nodes)) == {"a", "b", "c"}


def small_case(seed):
    dice = random.Random(seed)
    shapes = dice.sample([(8, 16), (8, 64), (12, 24), (16, 32), (16, 64)], dice.randint(1, 3))
    nodes = []
    for index in range(7):
        cpu, memory = dice.choice(shapes)
        state = DeviceState(Phase.ASLEEP, since=-dice.random())
        nodes.append(node(f"n{index}", cpu=cpu, memory=memory, state=state))
    sizes = [(dice.randint(1, 8), dice.randint(1, 16)) for _ in range(dice.randint(1, 5))]
    return nodes, [pod(*dice.choice(sizes)) for _ in range(dice.randint(2, 7))]


def packs(sizes, rooms):
    if not sizes:
        return True
    (cpu, memory), rest = sizes[0], sizes[1:]
    return any(
        packs(rest, (*rooms[:i], (room[0] - cpu, room[1] - memory), *rooms[i + 1 :]))
        for i, room in enumerate(rooms)
        if room[0] >= cpu and room[1] >= memory and room not in rooms[:i]
    )


def fewest(nodes, pending):
    sizes = sorted(
        ((p.needs.requests[0][1], p.needs.requests[1][1]) for p in pending), reverse=True
    )
    rooms = sorted((each.free["cpu"], each.free["memory"]) for each in nodes)
    return next(
        count
        for count in range(1, len(rooms) + 1)
        if any(packs(sizes, chosen) for chosen in set(itertools.combinations(rooms, count)))
    )


def test_wakes_are_nearly_always_the_fewest_possible():
    cases = map(small_case, range(1000))
    excess = [len(woken(plan_for(*case))) - fewest(*case) for case in cases]
    assert set(excess) <= {0, 1}
    assert excess.count(0) >= 990


def test_nothing_more_wakes_once_the_chosen_nodes_are_booting():
    for nodes, pending in map(small_case, range(2000)):
        chosen = woken(plan_for(nodes, pending))
        booting = DeviceState(Phase.WAKING, since=0)
        later = [replace(n, state=booting) if n.name in chosen else n for n in nodes]
        assert woken(plan_for(later, pending)) <= chosen
