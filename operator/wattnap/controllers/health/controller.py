"""Adds to each snapshot what the cluster needs of its sleeping nodes, and applies the brake."""

from collections.abc import Iterator

import msgspec

from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.health.daemonsets import Rollouts
from wattnap.controllers.health.dead_nodes import DeadNodes, down_since
from wattnap.core.model.snapshot import NodeRequest, NodeView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.node_requests import brake, replacements

_KURED_LOCK = "weave.works/kured-node-lock"
_REBOOTING = NodeRequest(Why(Reason.REBOOT_LOCK, "it holds kured's reboot lock"), floor=True)


class _Lock(msgspec.Struct):
    node: str = msgspec.field(default="", name="nodeID")
    locks: list["_Lock"] | None = None
    """Where kured reboots several nodes at once."""


def _holders(text: str) -> list[str]:
    if not text:
        return []
    lock = msgspec.json.decode(text, type=_Lock)
    return [each.node for each in (lock, *(lock.locks or ()))]


class HealthController:
    """Wakes sleepers for rollouts and reboots, fails over dead nodes, and applies the brake."""

    def __init__(self, context: Context) -> None:
        self._cache = context.cache
        self._rollouts = Rollouts(context.client, context.cache)
        self._dead_nodes = DeadNodes(context.cache, context.marks, context.events)

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Request the nodes that the cluster needs, and pause a pool in which many have failed."""
        fleet, nodes = inputs.fleet, self._cache.nodes.items
        pools: dict[str, list[NodeView]] = {n: [] for n, p in fleet.policy.items() if p.enforce}
        if not pools:
            return
        died_at = {}
        for view in fleet.views.values():
            if view.pool in pools:
                pools[view.pool].append(view)
            if not (view.usable or view.state.fenced) and (since := down_since(nodes[view.name])):
                died_at[view.name] = since

        managed = [view for members in pools.values() for view in members]
        for name, request in self._rollouts.follow(inputs.tasks, managed, now):
            inputs.request_node(name, request)
        for name in self._lock_holders():
            inputs.request_node(name, _REBOOTING)
        # A node that someone cordoned before it went down is under maintenance.
        surprises = {n: at for n, at in died_at.items() if not nodes[n].spec.unschedulable}
        for name, members in pools.items():
            if why := brake(members, surprises, fleet.policy[name], now):
                inputs.pause_pool(name, why)
        if died_at and inputs.fresh:
            self._dead_nodes.check(inputs.tasks, now)
        inputs.add_upcoming(replacements((fleet.views[name] for name in died_at), now))

    def report(self, decision: Decision, now: float) -> None:
        """Report nothing."""

    def _lock_holders(self) -> Iterator[str]:
        """Asleep, one would never give the lock back, and no other node would be patched."""
        watch = self._cache.daemon_sets
        for daemon_set in watch.items.values():
            text = daemon_set.metadata.annotations.get(_KURED_LOCK, "")
            holders = watch.aside.attempt(daemon_set, "reading kured's lock", _holders, text)
            yield from () if isinstance(holders, Why) else holders
