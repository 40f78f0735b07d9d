"""Node requests, the brake, and tainting dead nodes."""

import pytest

from support.views import node, pod, policy, woken
from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.lifecycle.dead_nodes import Health, to_taint
from wattnap.core.model.device import DeviceState, PendingShutdown, Phase
from wattnap.core.model.policy import PoolPolicy, Sleep, Upkeep
from wattnap.core.model.snapshot import NodeRequest, Snapshot, node_view
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.node_requests import ZONE, brake, overslept, zone_floor

ROLLOUT = NodeRequest(Why(Reason.ROLLOUT, ""))


def test_requested_nodes_wake_a_tenth_at_a_time_and_stay_awake():
    nodes = [node(f"s{i}", phase=Phase.ASLEEP) for i in range(28)]
    nodes += [node("booting", phase=Phase.WAKING), node("up")]
    snapshot = Snapshot(nodes, node_requests={each.name: ROLLOUT for each in nodes})
    plan, _ = decide(snapshot, policy(), Memory(), 0)
    assert (len(woken(plan) - {"booting"}), plan.reasons["up"]) == (2, ROLLOUT.why)


def test_a_zone_floor_is_made_of_the_nodes_that_would_sleep_last():
    def zoned(name, pods=(), phase=Phase.AWAKE):
        room = {"cpu": 8000, "pods": 9}
        return node_view(name, room, pods, labels={ZONE: name[0]}, state=DeviceState(phase))

    nodes = [zoned("a1"), zoned("a2", [pod()]), zoned("b1", phase=Phase.ASLEEP), zoned("b2")]
    nodes += [zoned("c1", phase=Phase.ASLEEP)]
    floor = zone_floor(nodes, policy(upkeep=Upkeep(min_per_zone=1))["main"])
    assert dict(floor).keys() == {"a2", "b2", "c1"}


def test_only_a_node_that_has_slept_for_the_longest_time_is_due():
    nodes = [node(f"n{t}", state=DeviceState(Phase.ASLEEP, since=t)) for t in (0, 1)]
    due = overslept([*nodes, node("up")], policy(upkeep=Upkeep(max_sleep_seconds=99))["main"], 99)
    assert dict(due).keys() == {"n0"}


@pytest.mark.parametrize(("now", "due", "requeue_time"), [(50, set(), 100), (100, {"n0"}, 130)])
def test_a_decision_wakes_a_node_for_max_sleep_time_and_knows_when_the_next_is_due(
    now, due, requeue_time
):
    nodes = [node(f"n{t}", state=DeviceState(Phase.ASLEEP, since=t)) for t in (0, 30)]
    plan, _ = decide(Snapshot(nodes), policy(upkeep=Upkeep(max_sleep_seconds=100)), Memory(), now)
    assert (woken(plan), plan.requeue_time) == (due, requeue_time)


def test_among_equal_nodes_the_one_that_was_idle_for_longest_sleeps_in_place_of_the_woken_one():
    pools = {"main": PoolPolicy(Sleep(idle_seconds=0), min_awake=1)}
    _, memory = decide(
        Snapshot([node("a", state=DeviceState(Phase.WAKING)), node("b")]), pools, Memory(), 0
    )
    plan, _ = decide(Snapshot([node("a"), node("b")]), pools, memory, 10)
    assert {name: order.awake for name, order in plan.orders.items()} == {"b": False}


@pytest.mark.parametrize(("slept_seconds", "up_until"), [(86399, 0), (86400, 300)])
def test_a_node_that_slept_for_max_sleep_time_stays_up_to_renew(slept_seconds, up_until):
    woken_node = node("a", state=DeviceState(woke_at=0, shutdowns=(-slept_seconds,)))
    pools = policy(upkeep=Upkeep(max_sleep_seconds=86400))

    def sleeps(now):
        return "a" in decide(Snapshot([woken_node]), pools, Memory(), now)[0].orders

    assert (sleeps(up_until - 1), sleeps(up_until)) == (False, True)


def test_a_decision_wakes_a_node_for_a_zone_that_has_none_awake():
    room, asleep = {"cpu": 8000, "pods": 9}, DeviceState(Phase.ASLEEP)
    nodes = [
        node_view(name, room, (), labels={ZONE: name[0]}, state=asleep, pool="main")
        for name in ("a1", "a2", "b1")
    ]
    plan, _ = decide(Snapshot(nodes), policy(upkeep=Upkeep(min_per_zone=1)), Memory(), 0)
    assert woken(plan) == {"a1", "b1"}


@pytest.mark.parametrize(("now", "braked"), [(200, True), (3650, False)])
def test_the_brake_counts_failed_wakes_and_deaths_of_the_last_hour(now, braked):
    failed = DeviceState(Phase.FAILED, Why(Reason.BOOT_TIMEOUT, ""), since=0)
    nodes = [node("a", state=failed), node("b"), node("c")]
    found = brake(
        nodes, {"b": 100, "elsewhere": 100}, policy(upkeep=Upkeep(brake_at=2))["main"], now
    )
    assert (found is not None) is braked


def test_the_brake_counts_nodes_that_do_not_shut_down():
    deaf = DeviceState(Phase.FAILED, pending=PendingShutdown(3, 0, 3600, 120))
    nodes = [node("a", state=deaf), node("b", state=deaf), node("c")]
    found = brake(nodes, {}, policy(upkeep=Upkeep(brake_at=2))["main"], 200)
    assert "2 do not shut down" in found.message


def test_the_brake_counts_a_failed_wake_once_though_its_last_shutdown_is_still_stored():
    pending = PendingShutdown(1, 0, 3600, 120)
    failed = DeviceState(Phase.FAILED, Why(Reason.BOOT_TIMEOUT, ""), since=0, pending=pending)
    assert not brake([node("a", state=failed)], {}, policy(upkeep=Upkeep(brake_at=2))["main"], 200)


def zone(*, ready, dead, queued_sleepers):
    return [
        *(Health(f"r{i}", "", None, False, False, True) for i in range(ready)),
        *(Health(f"d{i}", "", i, False, False, True) for i in range(dead)),
        *(Health(f"s{i}", "", 0, False, True, False) for i in range(queued_sleepers)),
    ]


@pytest.mark.parametrize(
    ("ready", "dead", "sleepers", "since_last", "tainted"),
    [
        (5, 2, 200, 10, ["d0"]),
        (5, 2, 200, 9, []),
        (5, 2, 0, 10, []),  # The controller's queue is free.
        (2, 3, 200, 999, []),  # A small zone that is mostly down is left alone.
        (20, 40, 200, 99, []),
        (20, 40, 200, 100, ["d0"]),
        (0, 3, 200, 999, []),
    ],
)
def test_a_dead_node_is_tainted_no_faster_than_the_controller_would(
    ready, dead, sleepers, since_last, tainted
):
    nodes = zone(ready=ready, dead=dead, queued_sleepers=sleepers)
    assert [each.name for each in to_taint(nodes, {"": 1000 - since_last}, 1000)] == tainted
