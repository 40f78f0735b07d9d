"""Finds nodes for groups of pods: awake ones, then booting ones, and last those to be woken."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial

from wattnap.core.framework.cycle import Cycle
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView
from wattnap.core.scaleup.floors import SOONEST_FIRST, wake_price, wake_rank
from wattnap.core.scaleup.starting_nodes import once_started
from wattnap.core.scheduling.binpack import Group, Placed, cover, fill, weigh

Claims = Iterator[tuple[NodeView, Placed]]


def claim_awake(cycle: Cycle, awake: list[NodeView], groups: list[Group]) -> Claims:
    """Place the pods on awake nodes, busy ones first, and yield each node with its pods."""
    groups = sorted(groups, key=_less_cpu)
    least_cpu = (groups[-1].cpu or -math.inf) if groups else 0
    roomy = cycle.simulation.with_cpu(awake, least_cpu)
    # Nodes in use come first, so that the pods keep as few empty ones as possible from sleeping.
    for node in sorted(roomy, key=lambda node: not node.workload):
        if not groups:
            break
        # The pods that are too large for any node would otherwise be tried on each.
        free_cpu = max(cycle.simulation.room(node).get("cpu", 0), 0)
        small = groups[bisect_left(groups, -free_cpu, key=_less_cpu) :] if groups[1:] else groups
        if small and (placed := fill(cycle.simulation, node, small)):
            cycle.claimed.add(node.name)
            yield node, placed
            groups = [group for group in groups if group.pods]


def _less_cpu(group: Group) -> int:
    return -group.cpu


def claim_others(
    cycle: Cycle, awake: list[NodeView], groups: list[Group], priority: float = -math.inf
) -> Claims:
    """Place the remaining pods on booting and sleeping nodes, and yield each with its pods.

    The caller wakes each node before it takes the next, which may then be over a rule's cap.

    `priority` is the lowest among the pods, and may exempt them from that cap.
    """
    if not groups:
        return
    tiers = tiers_to_wake(cycle)
    # Weighed over all tiers, the pods pack onto the same nodes again once those are booting.
    weigh(groups, [node for tier in tiers for node in tier])
    linked = [g for g in groups if g.pods[0].needs.spreads or g.pods[0].needs.affinity]
    in_use = list(awake)
    taken: set[str] = set()
    _top_up(cycle, in_use, linked)

    def allowed(node: NodeView) -> bool:
        return cycle.forbids(node, priority) is None

    price = partial(wake_price, cycle)
    again = True
    while again:
        again = False
        for tier in tiers:
            if not any(group.pods for group in groups):
                break
            unused = sorted((n for n in tier if n.name not in taken), key=partial(wake_rank, cycle))
            for node, placed in cover(cycle.simulation, unused, groups, price, allowed):
                taken.add(node.name)
                cycle.claimed.add(node.name)
                yield node, placed
                if linked:
                    in_use.append(node)
                    _top_up(cycle, in_use, linked)
                    again = any(group.pods for group in linked)


def tiers_to_wake(cycle: Cycle) -> list[list[NodeView]]:
    """Return the usable nodes that are not awake, in tiers by how soon they could be."""
    coming = cycle.usable(Phase.WAKING)
    tiers = [coming]
    for phase in SOONEST_FIRST:
        nodes = cycle.usable(phase)
        coming += [node for node in nodes if node.name in cycle.wanted]
        tiers.append([node for node in nodes if node.name not in cycle.wanted])
    return [once_started(cycle, tier) for tier in tiers]


def _top_up(cycle: Cycle, nodes: list[NodeView], linked: list[Group]) -> None:
    """Offer the nodes once more to the pods with a spread or an affinity.

    A node that refused a pod for its spread or affinity may take it once others are placed.
    """
    while linked := [group for group in linked if group.pods]:
        # Room only shrinks, so a node that is too full for them all is not asked again.
        nodes[:] = cycle.simulation.with_cpu(nodes, min(group.cpu for group in linked) or -math.inf)
        takers = [node.name for node in nodes if fill(cycle.simulation, node, linked)]
        if not takers:
            return
        cycle.claimed.update(takers)
