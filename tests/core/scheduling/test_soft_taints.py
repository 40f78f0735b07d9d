"""Which nodes get the soft taint and the rank label, and how seldom that changes."""

from msgspec.structs import replace

from support.mixed import machine
from support.views import pod, pods, policy
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import Sleep, Strategy
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.reasons import Reason, Why
from wattnap.core.scheduling.soft_taints import OPEN_SECONDS, Ranking, Steering, label, steer

FRESH = Steering()


def steered(nodes, rules=None, before=FRESH, now=0, pending=()):
    return steer(Snapshot(nodes, pending), rules or policy(), Plan(), before, now)


def cluster(**loads):
    return [machine(name, pods(count)) for name, count in loads.items()]


def test_only_the_best_generation_is_open_while_it_has_room():
    assert steered(cluster(new1=0, new2=0, mid=0, old=3)).avoid == {"mid", "old"}


def test_the_next_generation_opens_when_the_best_is_full_or_about_to_be():
    assert steered(cluster(new=8, mid=0, old=0)).avoid == {"old"}
    coming = pods(9, view={"unschedulable": False})
    assert steered(cluster(new=0, mid=0, old=0), pending=coming).avoid == {"old"}
    assert steered(cluster(new=0, mid=0, old=0), pending=pods(9)).avoid == {"mid", "old"}


def test_among_equal_machines_the_empty_and_the_lightest_are_tainted():
    assert steered(cluster(new1=4, new2=1, new3=0)).avoid == {"new2", "new3"}


def test_one_empty_node_opens_once_no_more_such_pods_fit():
    assert steered([machine("new1", [pod(5)]), *cluster(new2=0, new3=0)]).avoid == {"new3"}


def test_an_idle_pool_of_equal_machines_keeps_the_taints_it_has():
    for tainted in (frozenset(), frozenset({"new2"})):
        assert steered(cluster(new1=0, new2=0), before=Steering(tainted)).avoid == tainted


def test_nodes_that_stay_awake_anyway_are_not_packed():
    nodes = cluster(new1=2, new2=1, new3=0)
    assert steered(nodes, policy(min_awake=2)).avoid == {"new3"}
    never = policy(sleep=Sleep(Strategy.NEVER))
    assert steered([*nodes, machine("old")], never).avoid == {"old"}
    bare = pod(view={"eviction_blocker": Why(Reason.NO_CONTROLLER, "")})
    assert steered([machine("new1", pods(4)), machine("new2", [bare])]).avoid == {"new1"}


def test_a_load_that_hovers_at_a_threshold_moves_no_taint():
    steering, seen = FRESH, set()
    for second, load in enumerate([4, 5, 7, 5, 4, 6] * 20):
        steering = steered(cluster(new1=load, new2=1), before=steering, now=second * 60)
        seen.add(steering.avoid)
    assert seen == {frozenset({"new2"})}


def test_a_node_that_opened_stays_open_for_a_while():
    opened = steered(cluster(new1=8, new2=0), before=Steering(frozenset({"new2"})))
    soon = steered(cluster(new1=1, new2=0), before=opened, now=1)
    later = steered(cluster(new1=1, new2=0), before=soon, now=soon.requeue_time)
    assert (soon.avoid, soon.requeue_time, later.avoid) == (set(), OPEN_SECONDS, {"new2"})


def test_the_homes_of_a_drain_are_open_at_once():
    snapshot, before = Snapshot(cluster(new=0, old=1)), Steering(frozenset({"old"}))
    assert steer(snapshot, policy(), Plan(homes={"old"}), before, 0).avoid == set()


def test_nothing_is_marked_outside_enforce_and_marks_go_at_once():
    nodes = cluster(new=0, old=0)
    steering, ranking = steered(nodes), label(Snapshot(nodes), policy(), Ranking(), 0)
    assert (steering.avoid, ranking.grades) == ({"old"}, {"new": 1, "old": 2})
    outside = [replace(each, pool="") for each in nodes]
    for views, rules in ((nodes, policy(enforce=False)), (outside, policy())):
        assert steered(views, rules, steering, now=1).avoid == set()
        assert label(Snapshot(views), rules, ranking, 1).grades == {}


def test_labels_change_at_most_once_a_minute_and_not_for_a_hold():
    first = label(Snapshot(cluster(mid=0, old=0)), policy(), Ranking(), 0)
    held = Snapshot([machine("mid"), machine("old", hold=Why(Reason.HELD, ""))])
    assert label(held, policy(), first, 600) is first
    grown = Snapshot(cluster(new=0, mid=0, old=0))
    assert label(grown, policy(), first, 30).grades == {"new": 1, "mid": 1, "old": 2}
    assert label(grown, policy(), first, 60).grades == {"new": 1, "mid": 2, "old": 3}
