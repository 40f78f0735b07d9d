import pytest

from support.views import node, only, pod, policy, sleeper
from wattnap.core.explain.blocker_cost import blocker_costs
from wattnap.core.reasons import Reason, Why

PIN = Why(Reason.LOCAL_DATA, "it keeps data")
NODE_KWH = (115 - 5.8) * 24 / 1000


def verdicts(nodes, **options):
    blockers = {each.name: [each.eviction_blocker] for each in nodes if each.eviction_blocker}
    found = blocker_costs(nodes, blockers, policy(**options), [each.name for each in nodes])
    return {name: v.needed.reason if v.needed else v.kwh_per_day for name, v in found.items()}


def test_a_pod_that_its_disk_ties_to_a_node_costs_that_nodes_sleep():
    tied = pod(view={"eviction_blocker": PIN}, volume_affinity=only("host", "a"))
    found = verdicts([node("a", [tied]), node("b", [pod(6)]), sleeper("c")])
    assert found == {"a": pytest.approx(NODE_KWH), "b": Reason.BUSY}


def test_a_blocker_costs_nothing_on_the_node_that_the_others_pods_would_move_to():
    found = verdicts([node("a", [pod(view={"eviction_blocker": PIN})]), node("b", [pod(2)])])
    assert found == {"a": Reason.RECEIVING_PODS, "b": pytest.approx(NODE_KWH)}


def test_room_is_promised_only_once():
    nodes = [node(name, [pod(4, view={"eviction_blocker": PIN})]) for name in "ab"]
    found = verdicts([*nodes, node("c", [pod(4, view={"eviction_blocker": PIN})])])
    assert sum(isinstance(each, float) for each in found.values()) == 1


def test_a_blocked_node_makes_up_the_floor_for_free():
    found = verdicts([node("a", [pod(view={"eviction_blocker": PIN})]), node("b")], min_awake=1)
    assert found == {"a": Reason.MIN_AWAKE, "b": pytest.approx(NODE_KWH)}
