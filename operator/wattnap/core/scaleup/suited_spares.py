"""Keeps and wakes the spares that a strategy wants among only some of a pool's nodes."""

from functools import partial

from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.framework.strategy import Spares
from wattnap.core.model.device import Phase
from wattnap.core.scaleup.floors import READIEST_FIRST, wake_rank


def hold_suited_spares(cycle: Cycle) -> None:
    """Serve the narrowest choice of nodes first, since its spares count for the wider ones too."""
    for pool in cycle.named_pools:
        if pool.advice.among:
            for spares in sorted(pool.advice.among, key=lambda each: len(each.nodes)):
                _hold(cycle, pool, spares)


def _hold(cycle: Cycle, pool: Pool, spares: Spares) -> None:
    held = 0
    for phase in READIEST_FIRST:
        most = spares.keep_nodes if phase is Phase.AWAKE else spares.spare_nodes
        if held >= most:
            continue
        empty = [
            node
            for node in pool.phases[phase]
            if node.name in spares.nodes
            and node.usable
            and not (node.workload or node.name in cycle.claimed)
        ]
        # A node that is wanted for something else is a spare at no cost.
        empty.sort(key=partial(wake_rank, cycle))
        empty.sort(key=lambda node: node.name not in cycle.wanted and node.name not in cycle.kept)
        if phase is Phase.AWAKE:
            empty.sort(key=lambda node: node.blocker is None)
        for node in empty[: most - held]:
            held += 1
            if phase is Phase.AWAKE:
                cycle.kept.setdefault(node.name, spares.why)
            elif phase is not Phase.WAKING:
                cycle.wake(node, spares.why, capped=True)
