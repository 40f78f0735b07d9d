"""Where a pod fits. The expected values follow kube-scheduler's filters."""

from collections import deque

import pytest

from support.views import node, only, pod, pods, sleeper, term
from wattnap.core.model.constraints import (
    NAME_FIELD,
    HostPort,
    PodTerm,
    Requirement,
    Spread,
    Taint,
    Toleration,
    tolerates,
)
from wattnap.core.scheduling.simulation import Simulation


def homes(guest, *nodes):
    simulation = Simulation(nodes)
    return "".join(each.name for each in nodes if simulation.admits(each, guest))


@pytest.mark.parametrize(
    ("operator", "accepted"),
    [
        ("In", ["5"]),
        ("NotIn", [None, "4", "6", "x"]),
        ("Exists", ["4", "5", "6", "x"]),
        ("DoesNotExist", [None]),
        ("Gt", ["6"]),
        ("Lt", ["4"]),
    ],
)
def test_a_requirement_accepts_what_its_operator_says(operator, accepted):
    need = Requirement("key", operator, ("5",))
    assert [value for value in (None, "4", "5", "6", "x") if need.accepts(value)] == accepted


@pytest.mark.parametrize(
    ("toleration", "covers"),
    [
        (Toleration("gpu", "Equal", "yes"), True),
        (Toleration("gpu", "", "yes"), True),
        (Toleration("", "Exists"), True),
        (Toleration("gpu", "Equal", "no"), False),
        (Toleration("other", "Exists"), False),
        (Toleration("gpu", "Exists", effect="NoExecute"), False),
    ],
)
def test_a_toleration_matches_by_key_value_and_effect(toleration, covers):
    assert tolerates((toleration,), (Taint("gpu", "yes", "NoSchedule"),)) is covers


def test_only_a_hard_taint_keeps_a_pod_away():
    soft, hard = Taint("k", "", "PreferNoSchedule"), Taint("k", "", "NoExecute")
    assert homes(pod(), node("a", taints=(soft,)), node("b", taints=(hard,))) == "a"


def test_node_affinity_and_volume_affinity_must_both_hold():
    guest = pod(node_affinity=only("zone", "x"), volume_affinity=only(NAME_FIELD, "b", "c"))
    assert homes(guest, node("a", zone="x"), node("b", zone="x"), node("c", zone="y")) == "b"


def test_every_resource_and_the_pod_count_must_fit():
    nodes = node("a", cpu=1), node("b", memory=1), node("c", pods(110, 0)), node("d", cpu=2)
    assert homes(pod(2, 2), *nodes) == "d"


def test_host_ports_clash_on_the_same_protocol_and_address():
    taken = HostPort(80), HostPort(80, "UDP"), HostPort(80, address="10.0.0.2")
    nodes = [node(name, [pod(host_ports=(port,))]) for name, port in zip("abc", taken, strict=True)]
    assert homes(pod(host_ports=(HostPort(80, address="10.0.0.1"),)), *nodes) == "bc"


def test_anti_affinity_works_both_ways_over_a_whole_domain():
    others = node("b", zone="x"), node("c", zone="y"), node("d")
    shy = pod(app="db", anti_affinity=(term("zone"),))
    assert homes(shy, node("a", [pod()], zone="x"), *others) == "cd"
    assert homes(pod(), node("a", [shy], zone="x"), *others) == "cd"
    assert homes(pod(view={"namespace": "other"}), node("a", [shy], zone="x")) == "a"


def test_only_the_first_pod_of_a_self_attracted_group_may_go_anywhere():
    guest = pod(affinity=(term("zone"),))
    others = node("b", zone="y"), node("c")
    assert homes(guest, node("a", zone="x"), *others) == "ab"
    assert homes(guest, node("a", [pod()], zone="x"), *others) == "a"
    assert homes(pod(affinity=(term("zone", "db"),)), *others) == ""


def test_a_sleeping_node_is_a_spread_domain_unless_taints_are_honoured():
    nodes = node("a", [pod()], zone="x"), sleeper("b", zone="y"), node("c")
    assert homes(pod(spreads=(Spread(term("zone"), 1),)), *nodes) == "b"
    assert "a" in homes(pod(spreads=(Spread(term("zone"), 1, honor_taints=True),)), *nodes)


def test_a_spread_follows_min_domains_and_node_affinity():
    nodes = node("a", [pod()], zone="x"), node("b", zone="y")
    for options, expected in ({}, "a"), ({"min_domains": 2}, ""), ({"honor_affinity": False}, ""):
        spread = Spread(term("zone"), 1, **options)
        assert homes(pod(spreads=(spread,), node_affinity=only("zone", "x")), *nodes) == expected


def test_a_spread_counts_no_terminating_pod_and_none_for_an_empty_selector():
    leaving = pod(view={"terminating": True})
    assert homes(pod(spreads=(Spread(term("host"), 1),)), node("a", [leaving]), node("b")) == "ab"
    empty = Spread(PodTerm("host", (), ("default",)), 1)
    assert homes(pod(spreads=(empty,)), node("a", pods(2)), node("b")) == "ab"


def test_a_closed_node_admits_no_pod_until_it_is_reopened():
    only_node = node("a")
    simulation = Simulation([only_node])
    simulation.close(only_node)
    assert not simulation.admits(only_node, pod())
    assert simulation.pour(only_node, deque(pods(2)), 2) == []
    simulation.reopen(only_node)
    assert simulation.admits(only_node, pod())


@pytest.mark.parametrize("honor_taints", [True, False])
def test_a_closed_node_is_no_domain_of_a_spread_that_honors_taints(honor_taints):
    busy, empty = node("a", [pod()]), node("b")
    guest, simulation = (
        pod(spreads=(Spread(term("host"), 1, 1, True, honor_taints),)),
        Simulation([busy, empty]),
    )
    assert not simulation.admits(busy, guest)
    simulation.close(empty)
    assert simulation.admits(busy, guest) == honor_taints
    simulation.reopen(empty)
    assert not simulation.admits(busy, guest)


def test_the_pods_of_a_closed_node_do_not_count_in_its_zone():
    nodes = full, beside, _ = node("a", pods(2), zone="x"), node("b", zone="x"), node("c", zone="y")
    guest, simulation = (
        pod(spreads=(Spread(term("zone"), 1, honor_taints=True),)),
        Simulation(nodes),
    )
    simulation.close(full)
    assert simulation.admits(beside, guest)
    simulation.remove(full, full.pods[0])
    simulation.reopen(full)
    assert not simulation.admits(beside, guest)
    simulation.remove(full, full.pods[1])
    assert simulation.admits(beside, guest)
