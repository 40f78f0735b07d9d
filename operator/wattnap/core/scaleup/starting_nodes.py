"""Shows nodes as they will be once their startup taints are lifted."""

from collections.abc import Iterable

from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.lifecycle.startup_taints import STARTUP_SECONDS, gained_taints, just_woke
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView


def still_starting(cycle: Cycle, awake: Iterable[NodeView]) -> list[NodeView]:
    """Return the nodes that have just woken with a new taint, as they will be without it."""
    starting = []
    for node in awake:
        if node.taints and just_woke(node.state, cycle.now) and (new := _new_on(node)):
            cycle.requeue_at(node.state.woke_at + STARTUP_SECONDS)
            starting.append(_without(node, new))
    return starting


def once_started(cycle: Cycle, nodes: list[NodeView]) -> list[NodeView]:
    """Return nodes that are not awake, without the taints that they are expected to lose."""
    learned: dict[str, frozenset[str]] = {}

    def started(node: NodeView) -> NodeView:
        if not (new := _new_on(node)):
            return node
        if node.pool not in learned:
            states = (each.state for each in _members(cycle.pools[node.pool]))
            learned[node.pool] = frozenset().union(*(each.startup_taints for each in states))
        return _without(node, new if node.state.phase is Phase.WAKING else new & learned[node.pool])

    return [started(node) if node.taints else node for node in nodes]


def worth_a_try(cycle: Cycle) -> list[tuple[NodeView, frozenset[str]]]:
    """Return the sleepers whose new taints may be startup taints, without them, and their keys.

    A controller taints every node that is down and none that is up, where a person picks some.
    Only a wake can tell for sure, so a pool in which one is under way offers no sleeper.
    """
    found = []
    for pool in cycle.pools.values():
        sleepers = pool.phases[Phase.ASLEEP]
        if not sleepers or not all(node.taints for node in sleepers):
            continue
        keys = frozenset.intersection(*map(_new_on, sleepers))
        for node in _members(pool):
            if node.state.phase is not Phase.ASLEEP:
                keys -= {taint.key for taint in node.taints}
        if keys and cycle.wanted.isdisjoint(node.name for node in sleepers):
            found += [(_without(node, keys), keys) for node in sleepers if node.usable]
    return found


def _members(pool: Pool) -> Iterable[NodeView]:
    return (node for nodes in pool.phases.values() for node in nodes)


def _new_on(node: NodeView) -> frozenset[str]:
    keys = (taint.key for taint in node.taints if taint.effect != "PreferNoSchedule")
    return gained_taints(node.state, keys)


def _without(node: NodeView, keys: frozenset[str]) -> NodeView:
    return replace(node, taints=tuple(taint for taint in node.taints if taint.key not in keys))
