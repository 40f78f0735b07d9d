"""Startup taints: those that some controller keeps on a node until the node is ready for pods.

The well-known ones, and those that a pool names, never reach the core on a node that sleeps. Any
other is learned: a taint that a node has gained, and that it loses soon after a boot, is one.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from wattnap.core.framework.cycle import Draft, Pool
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.snapshot import NodeView

STARTUP_SECONDS = 60
"""How long after a wake a new taint is expected to be lifted."""

# Kubernetes, Wattnap and the autoscalers mean these to last.
_LASTING = ("node.kubernetes.io/", "booking.wattnap.io/", "ToBeDeletedBy", "karpenter.sh/")


def follow_taints(state: DeviceState, keys: frozenset[str], now: float) -> DeviceState:
    """Learn from the keys of the taints that the node has now."""
    if not (state.phase is Phase.WAKING or _just_woke(state, now)):
        return replace(state, new_taints=frozenset()) if state.new_taints else state
    new = _gained(state, keys)
    if new == state.new_taints:
        return state
    lifted = state.new_taints - keys
    return replace(state, new_taints=new, startup_taints=state.startup_taints | lifted)


def still_starting(draft: Draft, awake: Iterable[NodeView]) -> list[NodeView]:
    """The nodes that have just woken with a new taint, as they will be once it is lifted."""
    starting = []
    for node in awake:
        if node.taints and _just_woke(node.state, draft.now) and (new := _new_on(node)):
            draft.look_at(node.state.woke_at + STARTUP_SECONDS)
            starting.append(_without(node, new))
    return starting


def once_started(draft: Draft, nodes: list[NodeView]) -> list[NodeView]:
    """The nodes, none of which is awake, without the taints that they are expected to lose."""
    learned: dict[str, frozenset[str]] = {}

    def started(node: NodeView) -> NodeView:
        if not (new := _new_on(node)):
            return node
        if node.pool not in learned:
            states = (each.state for each in _members(draft.pools[node.pool]))
            learned[node.pool] = frozenset().union(*(each.startup_taints for each in states))
        return _without(node, new if node.state.phase is Phase.WAKING else new & learned[node.pool])

    return [started(node) if node.taints else node for node in nodes]


def worth_a_try(draft: Draft) -> list[tuple[NodeView, frozenset[str]]]:
    """The sleepers whose new taints may be startup taints, each without them, and their keys.

    A controller taints every node that is down and none that is up, where a person picks some.
    Only a wake can tell for sure, so a pool in which one is under way offers no sleeper.
    """
    found = []
    for pool in draft.pools.values():
        sleepers = pool.phases[Phase.ASLEEP]
        if not sleepers or not all(node.taints for node in sleepers):
            continue
        keys = frozenset.intersection(*map(_new_on, sleepers))
        for node in _members(pool):
            if node.state.phase is not Phase.ASLEEP:
                keys -= {taint.key for taint in node.taints}
        if keys and draft.wanted.isdisjoint(node.name for node in sleepers):
            found += [(_without(node, keys), keys) for node in sleepers if node.usable]
    return found


def _members(pool: Pool) -> Iterable[NodeView]:
    return (node for nodes in pool.phases.values() for node in nodes)


def _just_woke(state: DeviceState, now: float) -> bool:
    return state.phase is Phase.AWAKE and now < state.woke_at + STARTUP_SECONDS


def _new_on(node: NodeView) -> frozenset[str]:
    keys = (taint.key for taint in node.taints if taint.effect != "PreferNoSchedule")
    return _gained(node.state, keys)


def _gained(state: DeviceState, keys: Iterable[str]) -> frozenset[str]:
    if state.taints is None:
        return frozenset()
    return frozenset(key for key in keys if not key.startswith(_LASTING)) - state.taints


def _without(node: NodeView, keys: frozenset[str]) -> NodeView:
    return replace(node, taints=tuple(taint for taint in node.taints if taint.key not in keys))
