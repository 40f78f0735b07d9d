"""Chooses the cheapest set of nodes that holds the pods of some nodes.

Each choice is priced over the payback time: the watts of the nodes that stay or wake, and the
boots, shutdowns and evictions that lead there. Sums of resources rule most choices out. The rest
are tried with the real pods, the cheapest first, until none can beat the best that was found.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.headroom import has_room_for
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.drain import EVICTION_BUDGET
from wattnap.core.scaledown.repack.cheapest_sets import Item, cheapest_sets
from wattnap.core.scaledown.repack.choices import Choices
from wattnap.core.scaledown.repack.demand import Demand
from wattnap.core.scaledown.repack.layout import (
    Layout,
    added_watts,
    emptying_gain_joules,
    lay_out,
    opening_joules,
    watts_per_cpu,
)
from wattnap.core.scaledown.reschedule import movers, restore, why_homeless
from wattnap.core.scaleup.floors import MIN_AWAKE

_NOT_WORTH_IT = Why(Reason.NOT_WORTH_IT, "moving its pods would not pay within the paybackTime")
_MOST_STEPS = 4000
_MOST_PLACEMENTS = 6000
"""These two bound the time of a search, whatever the size of the cluster."""
_MOST_SWAPS = 3


@dataclass(slots=True)
class Search:
    """One search for the cheapest set of nodes.

    Call `run` once. `reasons` then says why each movable node cannot be emptied alone.
    """

    cycle: Cycle
    choices: Choices
    reasons: dict[str, Why] = field(default_factory=dict)
    _best: Layout | None = None
    _best_cost: float = math.inf
    _placements: int = 0
    _tried: set[frozenset[str]] = field(default_factory=set)
    _keeping: dict[str, float] = field(default_factory=dict)
    """What it costs to have each movable or unused node on, against having it off."""

    def run(self) -> Layout | None:
        """Return the best layout, or None if nothing beats leaving the pods where they are."""
        choices, now = self.choices, self.cycle.now
        for node in choices.movable:
            self._keeping[node.name] = emptying_gain_joules(node, choices.payback_seconds, now)
        for node in choices.unused:
            self._keeping[node.name] = opening_joules(self.cycle, node, choices.payback_seconds)
        as_it_is = self._with_floor({node.name for node in choices.movable})
        self._best_cost = sum(self._keeping[name] for name in as_it_is)
        self._empty_one_by_one(as_it_is)
        self._try_cheapest_sets()
        return self._best

    def _with_floor(self, kept: set[str]) -> frozenset[str]:
        """Add the cheapest nodes that make up minAwake if no pod is moved."""
        short = Counter(self.choices.floor)
        short.subtract(node.pool for node in self.choices.movable)
        for node in sorted(self.choices.unused, key=lambda node: self._keeping[node.name]):
            if short[node.pool] > 0:
                short[node.pool] -= 1
                kept.add(node.name)
        return frozenset(kept)

    def _empty_one_by_one(self, kept: frozenset[str]) -> None:
        """Give the search a good first answer, and find the reason of each node that stays."""
        for node in self.choices.movable:
            if self._placements > _MOST_PLACEMENTS // 2:
                return
            cost_before = self._best_cost
            why = self._try(kept - {node.name})
            if self._best_cost < cost_before:
                kept -= {node.name}
            else:
                self.reasons[node.name] = why[1] if why else _NOT_WORTH_IT

    def _try_cheapest_sets(self) -> None:
        choices = self.choices
        nodes = [*choices.movable, *choices.unused]
        # A moved pod draws at least this elsewhere, which makes keeping its node look cheaper.
        least = min(map(watts_per_cpu, [*nodes, *choices.staying])) * choices.payback_seconds
        load = {n.name: least * self._work(n) for n in nodes}
        price = {name: cost - load[name] for name, cost in self._keeping.items()}
        kept_anyway = [node for node in nodes if price[node.name] <= 0]
        sunk = sum(load.values()) + sum(price[node.name] for node in kept_anyway)

        demand = Demand(self.cycle, choices)
        kinds = demand.kinds(node for node in nodes if price[node.name] > 0)
        for kind in kinds:
            kind.sort(key=lambda node: (price[node.name], node.state.since, node.name))
        # Deciding on the dearest kinds first lets the bound cut the most.
        kinds.sort(key=lambda kind: -price[kind[0].name])
        items = [[Item(price[node.name], demand.supply(node)) for node in kind] for kind in kinds]
        for cost, counts in cheapest_sets(items, demand.beyond(kept_anyway), _MOST_STEPS):
            if sunk + cost >= self._best_cost or self._placements > _MOST_PLACEMENTS:
                return
            chosen = [kind[:count] for kind, count in zip(kinds, counts, strict=True)]
            self._try_with_swaps(kinds, chosen, kept_anyway)

    def _work(self, node: NodeView) -> float:
        millicpus = sum(dict(p.needs.requests).get("cpu", 0) for p in movers(self.cycle, node))
        return millicpus / 1000 * (node.profile.speed or 1)

    def _try_with_swaps(
        self, kinds: list[list[NodeView]], chosen: list[list[NodeView]], kept: list[NodeView]
    ) -> None:
        """If a pod finds no home, keep its node in place of another of the same kind."""
        for _ in range(_MOST_SWAPS):
            failure = self._try(frozenset(n.name for some in (kept, *chosen) for n in some))
            if not failure or not (stuck := failure[0]):
                return
            for kind, some in zip(kinds, chosen, strict=True):
                if some and any(node is stuck for node in kind):
                    some[:] = [stuck, *some[:-1]]

    def _try(self, kept: frozenset[str]) -> tuple[NodeView | None, Why] | None:
        """Keep the layout if it is the best so far. Return the node and reason if it fails."""
        cycle, choices = self.cycle, self.choices
        sources = [node for node in choices.movable if node.name not in kept]
        if kept in self._tried or not sources:
            return None
        self._tried.add(kept)
        chosen = [node for node in (*choices.movable, *choices.unused) if node.name in kept]
        if why := self._over_limit(sources, chosen):
            return None, why
        homes = [*chosen, *choices.staying]
        self._placements += sum(len(node.workload) for node in sources)
        moves = lay_out(cycle, sources, homes)
        if not isinstance(moves, list):
            return moves[0], why_homeless(cycle, *moves, homes)
        restore(cycle, sources, moves)
        cost = sum(self._keeping[name] for name in kept)
        cost += added_watts(sources, moves) * choices.payback_seconds
        if cost < self._best_cost - 1:
            receiving = {home.name for home, _ in moves}
            homes = chosen + [node for node in choices.staying if node.name in receiving]
            self._best, self._best_cost = Layout(sources, homes, moves), cost
        return None

    def _over_limit(self, sources: list[NodeView], chosen: list[NodeView]) -> Why | None:
        cycle, choices = self.cycle, self.choices
        for name in {node.pool for node in (*sources, *chosen)}:
            ours = [node for node in chosen if node.pool == name]
            evictions = sum(len(node.workload) for node in sources if node.pool == name)
            if evictions and len(ours) < choices.floor[name]:
                return MIN_AWAKE
            if evictions and evictions > choices.evictions_left[name]:
                return EVICTION_BUDGET
            if not has_room_for(cycle.pools[name].headroom, ours, cycle.wanted):
                return Why(Reason.RULE_CAP, "a rule's cap keeps the nodes for its pods asleep")
        return None
