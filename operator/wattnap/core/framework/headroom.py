"""Counts a pool's nodes and watts against its cap, as one decision switches nodes.

A running node is counted at the most that it can draw, since pods may fill it at any moment.
"""

import copy
import math
from collections.abc import Container, Iterable

from wattnap.core.energy.caps import Cap
from wattnap.core.energy.rules import Rule
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView
from wattnap.core.reasons import Reason, Why


def added_watts(node: NodeView) -> float:
    """Return the most watts that having the node on adds to having it off."""
    profile = node.profile
    return max(profile.busy_watts, profile.boot_watts, profile.shutdown_watts) - profile.off_watts


class Headroom:
    """A pool's nodes and watts, counted against its cap.

    Open nodes take pods, or will once booted. Powered nodes include those on their way out.
    """

    def __init__(self, cap: Cap, nodes: Iterable[NodeView]) -> None:
        self._cap = cap
        self._max_nodes = math.inf if cap.max_nodes is None else cap.max_nodes
        self._max_watts = math.inf
        if cap.watts_rule and cap.watts_rule.max_watts is not None:
            self._max_watts = cap.watts_rule.max_watts
        self._open_nodes = self._powered_nodes = 0
        self._open_watts = self._powered_watts = 0.0
        for node in nodes:
            self._max_watts -= node.profile.off_watts
            phase = node.state.phase
            if phase in (Phase.AWAKE, Phase.WAKING):
                self._count_open(node, 1)
            self._powered_nodes += phase in (Phase.AWAKE, Phase.WAKING, Phase.DRAINING)
            off = phase is Phase.ASLEEP or node.state.why.reason is Reason.POWERED_OFF_EXTERNALLY
            self._powered_watts += 0 if off else added_watts(node)

    @property
    def rule(self) -> Rule:
        """One of the rules that make the cap."""
        rule = self._cap.nodes_rule or self._cap.watts_rule
        assert rule
        return rule

    def forbids(self, node: NodeView) -> Rule | None:
        """Return the rule that forbids waking the node or calling off its drain, or None."""
        if node.state.phase is Phase.DRAINING:
            return self._broken(self._open_nodes + 1, self._open_watts + added_watts(node))
        return self._broken(self._powered_nodes + 1, self._powered_watts + added_watts(node))

    def exceeded(self) -> Rule | None:
        """Return the rule whose cap the open nodes exceed, or None."""
        return self._broken(self._open_nodes, self._open_watts)

    def open(self, node: NodeView) -> None:
        """Count a node that is to wake, or whose drain is called off."""
        self._count_open(node, 1)
        if node.state.phase is not Phase.DRAINING:
            self._powered_nodes += 1
            self._powered_watts += added_watts(node)

    def close(self, node: NodeView) -> None:
        """Stop counting a node as open. It still counts as powered."""
        self._count_open(node, -1)

    def candidates(self, best_first: Iterable[NodeView]) -> int:
        """Return how many of the nodes the cap allows, taking them in this order."""
        count, watts = 0, 0.0
        for node in best_first:
            if not self._broken(count + 1, watts + added_watts(node)):
                count, watts = count + 1, watts + added_watts(node)
        return count

    def _count_open(self, node: NodeView, sign: int) -> None:
        self._open_nodes += sign
        self._open_watts += sign * added_watts(node)

    def _broken(self, nodes: int, watts: float) -> Rule | None:
        if nodes > self._max_nodes:
            return self._cap.nodes_rule
        return self._cap.watts_rule if watts > self._max_watts + 1e-6 else None


def has_room_for(
    headroom: Headroom | None, nodes: Iterable[NodeView], counted: Container[str]
) -> bool:
    """Return whether the cap lets all the sleepers among the nodes wake, beside those counted."""
    if left := copy.copy(headroom):
        for node in nodes:
            if node.state.phase is Phase.ASLEEP and node.name not in counted:
                if left.forbids(node):
                    return False
                left.open(node)
    return True


def held_back(rule: Rule) -> Why:
    """Return the reason to show for a wake that the rule forbids."""
    return Why(Reason.RULE_CAP, f"the rule {rule.name} caps the pool")
