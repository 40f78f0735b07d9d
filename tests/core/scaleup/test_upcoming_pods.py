"""What the core does for pods that are known to come."""

from support.views import node, pod, pods, policy, sleeper, slept, woken
from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.model.device import Phase
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.core.model.snapshot import Snapshot, UpcomingPods
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.upcoming_pods import lead_seconds

AT = 100_000
LEAD = lead_seconds(ASSUMED_PROFILE)
WHY = Why(Reason.EXPECTED_POD, "a CronJob")


def plan(nodes, coming, now, pending=(), **options):
    expected = [UpcomingPods(AT, tuple(coming), WHY, frozenset(["main"]))]
    rules = policy(**options) | {"other": policy()["main"]}
    return decide(Snapshot(nodes, pending, expected=expected), rules, Memory(), now)[0]


def test_following_next_look_wakes_just_enough_nodes_just_in_time():
    nodes, coming, now = [sleeper(name) for name in "abc"], pods(3, 4), 0
    while not (result := plan(nodes, coming, now)).orders:
        now = result.requeue_time
        assert now < AT
    assert now == AT - LEAD
    assert [order.why for order in result.orders.values()] == [WHY, WHY]


def test_pods_that_fit_the_awake_nodes_wake_nothing():
    for pool in ("main", "other", ""):
        nodes = [node("up", [pod(5)], pool=pool), sleeper("down")]
        assert not woken(plan(nodes, [pod(3)], AT))
        assert woken(plan(nodes, [pod(4)], AT)) == {"down"}


def test_a_pool_of_another_strategy_is_neither_woken_nor_kept_awake():
    assert not woken(plan([sleeper("theirs", pool="other")], [pod()], AT))
    assert woken(plan([sleeper("a", pool="other"), sleeper("b")], pods(2, 8), AT)) == {"b"}
    assert slept(plan([node("theirs", pool="other")], [pod()], AT)) == {"theirs"}


def test_an_empty_node_stays_only_if_a_sleep_would_not_pay():
    nodes = [node("a"), node("b")]
    assert len(slept(plan(nodes, [pod()], AT - 10 * LEAD))) == 2
    near = plan(nodes, [pod()], AT - LEAD - ASSUMED_PROFILE.shutdown_seconds)
    (kept,) = {"a", "b"} - slept(near)
    assert near.reasons[kept] == WHY


def test_a_node_that_is_already_booting_is_counted_on():
    nodes = [node("booting", phase=Phase.WAKING), sleeper("down")]
    assert "down" not in woken(plan(nodes, [pod(8)], AT))


def test_the_room_that_pending_pods_will_take_is_not_counted_on():
    nodes = [sleeper("a"), sleeper("b")]
    assert woken(plan(nodes, [pod(8)], AT, pending=[pod(8)])) == {"a", "b"}


def test_nodes_that_must_boot_in_waves_begin_earlier():
    nodes, coming = [sleeper(name) for name in "abcd"], pods(3, 8)
    assert not woken(plan(nodes, coming, AT - 3 * LEAD - 1, max_wakes=1))
    assert len(woken(plan(nodes, coming, AT - 3 * LEAD, max_wakes=1))) == 1


def test_a_pod_that_fits_no_node_wakes_none():
    assert not woken(plan([sleeper("a")], [pod(9)], AT))
