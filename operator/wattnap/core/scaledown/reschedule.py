"""Tries the pods of some nodes on other nodes, in the decision's simulation."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from wattnap.core.data.locality import beside_data
from wattnap.core.framework.cycle import Cycle
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.reasons import Reason, Why

Moves = list[tuple[NodeView, PodView]]
"""Each pod with its new home."""


def successor(pod: PodView) -> PodView:
    """Return the pod that would be created in place of this one."""
    return replace(pod, needs=pod.replacement) if pod.replacement else pod


def movers(cycle: Cycle, node: NodeView) -> list[PodView]:
    """Return the node's pods that need room elsewhere if it is drained."""
    expendable_below = cycle.pools[node.pool].policy.drain.expendable_below
    return [p for p in node.workload if not p.terminating and p.priority >= expendable_below]


def vacate(cycle: Cycle, node: NodeView) -> None:
    """Close the node in the simulation, and take its pods off it."""
    cycle.simulation.close(node)
    for pod in movers(cycle, node):
        cycle.simulation.remove(node, pod)
        cycle.spreading.lift(node, pod)


def admits(cycle: Cycle, source: NodeView, pod: PodView, home: NodeView) -> bool:
    """Return whether the replacement of a pod of the vacated source may go to the home."""
    spread_nodes = cycle.pools[source.pool].policy.drain.spread_nodes
    fits = cycle.simulation.admits(home, successor(pod))
    return fits and cycle.spreading.allows(home, pod, spread_nodes)


def place(cycle: Cycle, home: NodeView, pod: PodView) -> None:
    """Put the pod's replacement on the home, in the simulation."""
    cycle.simulation.add(home, successor(pod))
    cycle.spreading.put(home, pod)


def restore(cycle: Cycle, sources: Iterable[NodeView], moves: Moves) -> None:
    """Take back these moves, and return all the pods of the vacated sources to them."""
    for home, pod in reversed(moves):
        cycle.simulation.remove(home, successor(pod))
        cycle.spreading.lift(home, pod)
    for node in sources:
        cycle.simulation.reopen(node)
        for pod in movers(cycle, node):
            cycle.simulation.add(node, pod)
            cycle.spreading.put(node, pod)


def reschedule(
    cycle: Cycle,
    node: NodeView,
    others: Sequence[NodeView],
    suits: Callable[[NodeView], bool] = lambda _: True,
) -> Moves | PodView:
    """Simulate moving all the node's pods. If one finds no home, move none and return it.

    The largest pod goes first, each to the first node that admits it. `suits` is asked only about
    the nodes that admit a pod, which in a large cluster are few.
    """
    pods = sorted(
        movers(cycle, node),
        key=lambda pod: -max(n / (node.allocatable.get(r) or n) for r, n in pod.needs.requests),
    )
    vacate(cycle, node)
    moves: Moves = []
    for pod in pods:
        near = beside_data(cycle, node, pod, others) if pod.blocks else others
        placed, fits = successor(pod), cycle.simulation.admits
        fitting = (n for n in near if fits(n, placed) and admits(cycle, node, pod, n))
        home = next(filter(suits, fitting), None)
        if home is None:
            restore(cycle, (node,), moves)
            return pod
        place(cycle, home, pod)
        moves.append((home, pod))
    return moves


def why_homeless(cycle: Cycle, node: NodeView, pod: PodView, others: Iterable[NodeView]) -> Why:
    """Explain why a pod of the node found no home among the others."""
    floor = cycle.spreading.floor(pod, cycle.pools[node.pool].policy.drain.spread_nodes)
    if floor > 1:
        vacate(cycle, node)
        fitting = {other.name for other in others if cycle.simulation.admits(other, successor(pod))}
        too_close = fitting and len(fitting | cycle.spreading.nodes(pod.apart)) < floor
        restore(cycle, (node,), [])
        if too_close:
            message = f"pod {pod.key} asks to be spread, so its replicas stay on {floor} nodes"
            return Why(Reason.SPREAD_REPLICAS, message)
    what = f"the replacement of pod {pod.key}" if pod.replacement else f"pod {pod.key}"
    return Why(Reason.NO_ROOM, f"{what} fits on no node that stays awake")
