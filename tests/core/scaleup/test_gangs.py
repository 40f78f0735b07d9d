"""A gang gets all its nodes or none."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.views import node, only, pod, pods, policy, seeded, sleeper, slept, woken
from wattnap.core.decide import decide
from wattnap.core.energy.rules import Rule, Rules, Threshold
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.framework.memory import Memory
from wattnap.core.model.device import Phase
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.core.model.snapshot import Gang, Snapshot, Topology
from wattnap.core.reasons import Reason

BOOT = ASSUMED_PROFILE.boot_seconds


def gang(count, cpu=8, *, rack=None, name="gang", **options):
    """`rack` says whether one zone is required or only preferred."""
    members = tuple(pods(count, cpu))
    topology = None if rack is None else Topology("zone", frozenset({members[0].needs}), rack)
    return Gang(name, members, **{"at_least": count, "topology": topology} | options)


def rack(zone, *phases):
    return [node(f"{zone}{i}", phase=phase, zone=zone) for i, phase in enumerate(phases)]


def plan(nodes, *gangs, rules=None, now=0):
    return decide(Snapshot(nodes, gangs=gangs), rules or policy(), Memory(), now)[0]


def test_the_early_nodes_are_kept_while_the_last_one_boots():
    nodes = rack("a", *[Phase.AWAKE] * 6, Phase.WAKING)
    result = plan([*nodes[1:], sleeper("spare")], gang(6))
    assert (slept(result), woken(result)) == (set(), {"a6"})
    assert result.gangs["gang"].why.message == "5 of its 6 nodes are ready"
    assert (result.gangs["gang"].ready, plan(nodes, gang(6)).gangs["gang"].ready) == (False, True)


def test_a_gang_that_must_wait_for_other_pods_wakes_and_keeps_nothing():
    result = plan([node("busy", [pod(8)]), node("idle"), sleeper("off")], gang(3))
    assert (woken(result), slept(result)) == (set(), {"idle"})
    assert result.gangs["gang"].why.reason is Reason.GANG_WAITS


def test_a_gang_that_can_never_fit_is_told_the_cause():
    nodes = rack("a", Phase.ASLEEP, Phase.ASLEEP) + rack("b", Phase.ASLEEP)
    lost = Gang("gang", (pod(node_affinity=only("zone", "c")),), 1)
    causes = {"one zone": gang(3, rack=True), "enough cpu": gang(1, 9), "selector": lost}
    for cause, each in causes.items():
        result = plan(nodes, each)
        assert result.gangs["gang"].why.reason is Reason.GANG_NEVER_FITS
        assert cause in result.gangs["gang"].why.message
        assert not result.orders


def test_the_rack_that_needs_the_fewest_wakes_is_chosen_and_a_preference_falls_back():
    nodes = rack("a", *[Phase.ASLEEP] * 3) + rack("b", Phase.AWAKE, Phase.ASLEEP, Phase.ASLEEP)
    result = plan(nodes, gang(3, rack=True))
    assert (woken(result), result.gangs["gang"].domain) == ({"b1", "b2"}, "b")
    assert len(woken(plan(nodes, gang(5, rack=False)))) == 4


def test_a_node_that_failed_to_boot_is_replaced_in_its_rack_or_the_gang_moves():
    other = rack("b", *[Phase.ASLEEP] * 2)
    first = rack("a", Phase.AWAKE, Phase.FAILED, Phase.ASLEEP)
    assert woken(plan(first + other, gang(2, rack=True))) == {"a2"}
    moved = plan(first[:2] + other, gang(2, rack=True))
    assert (woken(moved), slept(moved)) == ({"b0", "b1"}, {"a0"})


def test_the_minimum_will_do_only_if_not_all_fit():
    nodes = rack("a", *[Phase.ASLEEP] * 3)
    assert len(woken(plan(nodes, gang(3, at_least=2)))) == 3
    assert len(woken(plan(nodes, gang(4, at_least=2)))) == 2


def test_the_estimate_counts_rounds_of_boots_and_a_deadline_before_it_wakes_nothing():
    nodes, two_at_once = rack("a", *[Phase.ASLEEP] * 4), policy(max_wakes=2)
    assert plan(nodes, gang(4), rules=two_at_once).gangs["gang"].ready_at == 2 * BOOT
    assert not plan(nodes, gang(4, deadline=2 * BOOT - 1), rules=two_at_once).orders


def test_a_cap_lets_all_of_a_gang_wake_or_none():
    rules = Rules((Rule("dear", Threshold("price", True, 1), 2),), 3, exempt_priority=1000)
    signals = {"price": Signal.of(SignalKind.PRICE, "ratio", [(0, 3600, 2)])}

    def under_cap(each):
        snapshot = Snapshot(rack("a", *[Phase.ASLEEP] * 3), signals=signals, gangs=[each])
        return decide(snapshot, policy(rules=rules), Memory(), 0)[0]

    refused = under_cap(gang(3))
    assert (woken(refused), refused.gangs["gang"].why.reason) == (set(), Reason.RULE_CAP)
    assert len(woken(under_cap(gang(2)))) == 2
    urgent = Gang("gang", tuple(pods(3, 8, view={"priority": 1000})), 3)
    assert len(woken(under_cap(urgent))) == 3


def test_an_admitted_gang_keeps_every_node_that_it_may_be_given():
    nodes = rack("a", Phase.AWAKE, Phase.AWAKE) + rack("b", Phase.AWAKE)
    one = gang(1, rack=True, admitted=True)
    one = replace(one, topology=replace(one.topology, value="a"))
    assert slept(plan(nodes, one)) == {"b0"}


def test_a_gang_that_its_scheduler_never_binds_gives_its_nodes_up_for_a_while():
    snapshot, memory = Snapshot([node("a")], gangs=[gang(1, patience_seconds=300)]), Memory()
    seen = []
    for now in (0, 299, 300, 599, 600):
        result, memory = decide(snapshot, policy(), memory, now)
        seen.append(bool(slept(result)))
    assert seen == [False, False, True, True, False]


@seeded(100)
@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(Phase)), max_size=10),
    st.lists(st.tuples(st.integers(1, 5), st.sampled_from([None, True])), min_size=1, max_size=3),
)
def test_each_gang_gets_all_its_nodes_or_none_and_no_other_node_wakes(machines, wishes):
    nodes = {f"n{i}": node(f"n{i}", zone=z, phase=phase) for i, (z, phase) in enumerate(machines)}
    gangs = [gang(count, rack=rack, name=str(i)) for i, (count, rack) in enumerate(wishes)]
    result = plan(list(nodes.values()), *gangs)
    given_out = [name for each in result.gangs.values() for name in each.nodes]
    assert len(given_out) == len(set(given_out))
    assert woken(result) <= set(given_out)
    assert slept(result).isdisjoint(given_out)
    for each in gangs:
        got = result.gangs[each.name].nodes
        assert len(got) in (0, len(each.pods))
        assert not each.topology or len({nodes[name].labels["zone"] for name in got}) <= 1


def test_a_forecast_counts_on_the_room_of_ending_pods_and_wakes_the_rest_just_in_time():
    busy = node("busy", [pod(8)])
    nodes = [busy, sleeper("a"), sleeper("b")]
    next_up = gang(2, expected_at=5000, after=frozenset({busy.pods[0].uid}))
    early = plan(nodes, next_up, now=5000 - 2 * BOOT)
    assert not woken(early)
    assert 5000 - 2 * BOOT < early.requeue_time < 5000 - BOOT
    assert len(woken(plan(nodes, next_up, now=early.requeue_time))) == 1


def test_a_forecast_keeps_an_empty_node_only_when_it_is_near():
    next_up = gang(1, expected_at=50_000)
    assert slept(plan([node("a")], next_up)) == {"a"}
    assert not slept(plan([node("a")], next_up, now=50_000 - 1.2 * BOOT))


def test_a_forecast_yields_to_a_gang_that_waits():
    result = plan([sleeper("a")], gang(1, name="next", expected_at=0), gang(1, name="here"))
    assert (result.gangs["here"].nodes, result.gangs["next"].nodes) == ({"a"}, set())


@pytest.mark.parametrize("terminating", [True, False])
def test_a_gang_waits_a_minute_for_the_room_of_ending_pods_before_it_wakes_others(terminating):
    ending = pod(8, view={"terminating": terminating})
    nodes = [node("busy", [ending]), sleeper("off")]
    snapshot = Snapshot(nodes, gangs=[gang(1)], ending=[] if terminating else [ending.uid])
    result, memory = decide(snapshot, policy(), Memory(), 0)
    waiting = result.gangs["gang"]
    assert (waiting.nodes, waiting.ready, woken(result)) == ({"busy"}, False, set())
    assert not woken(decide(snapshot, policy(), memory, 59)[0])
    assert woken(decide(snapshot, policy(), memory, 60)[0]) == {"off"}


def test_a_gang_that_fits_beside_a_terminating_pod_is_ready():
    nodes = [node("busy", [pod(4, view={"terminating": True})])]
    assert plan(nodes, gang(1, 4)).gangs["gang"].ready


def test_a_gang_does_not_count_on_the_room_of_another_pods_victims():
    nodes = [node("busy", [pod(8, view={"terminating": True})]), sleeper("off")]
    snapshot = Snapshot(nodes, pending=[pod(8, view={"nominated_node": "busy"})], gangs=[gang(1)])
    assert decide(snapshot, policy(), Memory(), 0)[0].gangs["gang"].nodes == {"off"}
