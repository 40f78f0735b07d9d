"""Tries the pods of some nodes on other nodes, in the decision's trial."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from wattnap.core.data.locality import beside_data
from wattnap.core.framework.cycle import Draft
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.reasons import Reason, Why

Moves = list[tuple[NodeView, PodView]]
"""Each pod with its new home."""


def successor(pod: PodView) -> PodView:
    """Return the pod that would be created in place of this one."""
    return replace(pod, needs=pod.replacement) if pod.replacement else pod


def movers(draft: Draft, node: NodeView) -> list[PodView]:
    """Return the node's pods that need room elsewhere if it is drained."""
    expendable_below = draft.pools[node.pool].policy.drain.expendable_below
    return [p for p in node.workload if not p.terminating and p.priority >= expendable_below]


def vacate(draft: Draft, node: NodeView) -> None:
    """Close the node in the trial, and take its pods off it."""
    draft.trial.close(node)
    for pod in movers(draft, node):
        draft.trial.remove(node, pod)
        draft.spreading.lift(node, pod)


def admits(draft: Draft, source: NodeView, pod: PodView, home: NodeView) -> bool:
    """Return whether the replacement of a pod of the vacated source may go to the home."""
    spread_nodes = draft.pools[source.pool].policy.drain.spread_nodes
    fits = draft.trial.admits(home, successor(pod))
    return fits and draft.spreading.allows(home, pod, spread_nodes)


def place(draft: Draft, home: NodeView, pod: PodView) -> None:
    draft.trial.add(home, successor(pod))
    draft.spreading.put(home, pod)


def restore(draft: Draft, sources: Iterable[NodeView], moves: Moves) -> None:
    """Take back these moves, and return all the pods of the vacated sources to them."""
    for home, pod in reversed(moves):
        draft.trial.remove(home, successor(pod))
        draft.spreading.lift(home, pod)
    for node in sources:
        draft.trial.reopen(node)
        for pod in movers(draft, node):
            draft.trial.add(node, pod)
            draft.spreading.put(node, pod)


def rehouse(
    draft: Draft,
    node: NodeView,
    others: Sequence[NodeView],
    suits: Callable[[NodeView], bool] = lambda _: True,
) -> Moves | PodView:
    """Move all of the node's pods in the trial; or move none, and return one that found no home.

    The largest pod goes first, each to the first node that admits it. `suits` is asked only about
    the nodes that admit a pod, which in a large cluster are few.
    """
    pods = sorted(
        movers(draft, node),
        key=lambda pod: -max(n / (node.allocatable.get(r) or n) for r, n in pod.needs.requests),
    )
    vacate(draft, node)
    moves: Moves = []
    for pod in pods:
        near = beside_data(draft, node, pod, others) if pod.blocks else others
        placed, fits = successor(pod), draft.trial.admits
        fitting = (n for n in near if fits(n, placed) and admits(draft, node, pod, n))
        home = next(filter(suits, fitting), None)
        if home is None:
            restore(draft, (node,), moves)
            return pod
        place(draft, home, pod)
        moves.append((home, pod))
    return moves


def why_homeless(draft: Draft, node: NodeView, pod: PodView, others: Iterable[NodeView]) -> Why:
    """Explain why a pod of the node found no home among the others."""
    floor = draft.spreading.floor(pod, draft.pools[node.pool].policy.drain.spread_nodes)
    if floor > 1:
        vacate(draft, node)
        fitting = {other.name for other in others if draft.trial.admits(other, successor(pod))}
        too_close = fitting and len(fitting | draft.spreading.nodes(pod.apart)) < floor
        restore(draft, (node,), [])
        if too_close:
            message = f"pod {pod.key} asks to be spread, so its replicas stay on {floor} nodes"
            return Why(Reason.SPREAD_REPLICAS, message)
    what = f"the replacement of pod {pod.key}" if pod.replacement else f"pod {pod.key}"
    return Why(Reason.NO_ROOM, f"{what} fits on no node that stays awake")
