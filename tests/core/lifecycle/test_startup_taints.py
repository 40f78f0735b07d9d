"""What is woken around startup taints, and after a wake that was in vain."""

from msgspec.structs import replace

from support.views import node, plan_for, pod, pods, policy, woken
from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.lifecycle.startup_taints import STARTUP_SECONDS, follow_taints
from wattnap.core.model.constraints import Taint
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.reasons import Reason

TAINTED = (Taint("cold", "", "NoSchedule"),)
COLD = frozenset({"cold"})
ASLEEP = DeviceState(Phase.ASLEEP, taints=frozenset())


def sleepers(names, taints=TAINTED, **state):
    return [node(name, state=replace(ASLEEP, **state), taints=taints) for name in names]


def test_a_taint_that_all_sleepers_have_gained_is_tried_on_one_node():
    plan = plan_for(sleepers("abc"), pods(3, 8))
    [order] = plan.orders.values()
    assert order.why.reason is Reason.UNMODELLED_CONSTRAINT


def test_a_taint_on_some_sleepers_or_from_before_their_sleep_is_taken_to_last():
    assert woken(plan_for(sleepers("ab") + sleepers("c", ()), pods(3, 8))) == {"c"}
    assert not woken(
        plan_for([replace(n, state=replace(ASLEEP, taints=COLD)) for n in sleepers("ab")], [pod()])
    )


def test_what_one_node_has_learned_serves_its_whole_pool():
    nodes = sleepers("ab") + sleepers("c", startup_taints=COLD)
    assert woken(plan_for(nodes, pods(3, 8))) == {"a", "b", "c"}


def test_a_pod_waits_for_a_new_taint_to_be_lifted_but_not_for_ever():
    state = DeviceState(woke_at=0, taints=frozenset())
    nodes = [node("a", state=state, taints=TAINTED), *sleepers("b", ())]
    assert not plan_for(nodes, [pod()], now=STARTUP_SECONDS - 1).orders
    assert woken(plan_for(nodes, [pod()], now=STARTUP_SECONDS)) == {"b"}


def test_only_a_taint_that_is_lifted_soon_after_the_wake_is_learned():
    state = follow_taints(DeviceState(woke_at=0, taints=frozenset()), COLD, 1)
    assert follow_taints(state, frozenset(), 2).startup_taints == COLD
    assert not follow_taints(state, frozenset(), STARTUP_SECONDS).startup_taints


def test_sleepers_that_prove_too_small_once_awake_are_not_all_woken():
    """As when a webhook gives a DaemonSet's pods requests that its template does not show."""
    nodes = {each.name: each for each in sleepers("abcde", ())}
    pending, memory, wakes = [pod(8)], Memory(), []
    for now in range(10):
        plan, memory = decide(Snapshot(list(nodes.values()), pending), policy(600), memory, now)
        for name in woken(plan):
            wakes.append(name)
            nodes[name] = node(name, [pod(1, view={"daemon": True})])
    assert len(wakes) == 2
    why = plan.unserved[pending[0].key]
    assert why.reason is Reason.WAKE_DID_NOT_HELP
    assert "does not model" in why.message
