"""A pool's headroom, from its spec to the nodes that it keeps and wakes."""

from datetime import datetime
from zoneinfo import ZoneInfo

from support.views import node, plan_for, pod, policy, sleeper, slept, woken
from wattnap.api.v1alpha1.headroom import HeadroomSpec, to_spare_room
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.core.model.snapshot import node_view
from wattnap.core.reasons import Reason

GPU = "nvidia.com/gpu"
OFFICE = {"days": ["Mon", "Tue", "Wed", "Thu", "Fri"], "from": "08:00", "to": "18:00"}


def keeping(**headroom):
    return policy(spare_room=to_spare_room(HeadroomSpec.model_validate(headroom), "Europe/Berlin"))


def berlin(day, hour):
    """The 29th is the Monday after the clocks went forward."""
    return datetime(2027, 3, day, hour, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()


def gpu_nodes(phase, pool="main"):
    size, state = {"cpu": 8000, "pods": 110, GPU: 4}, DeviceState(phase)
    return [node_view(f"{pool}{i}", size, pool=pool, state=state) for i in range(3)]


def test_a_percentage_of_what_is_in_use_stays_free():
    nodes = [node("a", [pod(8)]), node("b", [pod(6)]), sleeper("c"), sleeper("d")]
    assert not woken(plan_for(nodes, rules=keeping(percent=14)))
    assert len(woken(plan_for(nodes, rules=keeping(percent=15)))) == 1
    assert len(woken(plan_for(nodes, rules=keeping(percent=100)))) == 2


def test_an_empty_pool_keeps_no_percentage_for_its_daemons():
    nodes = [node("a", [pod(1, view={"daemon": True})])]
    assert slept(plan_for(nodes, rules=keeping(percent=50))) == {"a"}


def test_a_weekly_floor_is_awake_by_its_start_and_ends_on_time():
    rules, start = keeping(floors=[OFFICE | {"extendedResources": {GPU: 8}}]), berlin(29, 8)
    asleep, now = gpu_nodes(Phase.ASLEEP), berlin(27, 12)
    while not (result := plan_for(asleep, rules=rules, now=now)).orders:
        now = result.requeue_time
    assert len(woken(result)) == 2
    assert 1 < (start - now) / ASSUMED_PROFILE.boot_seconds < 1.3

    during = plan_for(gpu_nodes(Phase.AWAKE), rules=rules, now=start)
    assert len(slept(during)) == 1
    assert [why.reason for why in during.reasons.values()] == [Reason.HEADROOM] * 2
    assert during.requeue_time == berlin(29, 18)
    assert len(slept(plan_for(gpu_nodes(Phase.AWAKE), rules=rules, now=berlin(29, 18)))) == 3


def test_room_outside_the_pool_does_not_count():
    nodes = gpu_nodes(Phase.ASLEEP) + gpu_nodes(Phase.AWAKE, pool="")
    rules = keeping(floors=[OFFICE | {"extendedResources": {GPU: 1}}])
    assert len(woken(plan_for(nodes, rules=rules, now=berlin(29, 9)))) == 1
