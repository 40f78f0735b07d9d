"""Adds to each snapshot what the cluster needs of its sleeping nodes, and applies the brake."""

import asyncio
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from wattnap.controllers.health.daemonsets import Rollouts
from wattnap.controllers.health.dead_nodes import DeadNodes, down_since
from wattnap.controllers.power.node_marks import NodeMarks
from wattnap.controllers.state.cluster import Fleet
from wattnap.core.model.snapshot import NodeRequest, NodeView, Snapshot
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.node_requests import brake, replacements
from wattnap.kube.cache import Cache
from wattnap.kube.client.events import Events
from wattnap.kube.client.rest import Client

_KURED_LOCK = "weave.works/kured-node-lock"
_REBOOTING = NodeRequest(Why(Reason.REBOOT_LOCK, "it holds kured's reboot lock"), floor=True)


class _Lock(msgspec.Struct):
    node: str = msgspec.field(default="", name="nodeID")
    locks: list["_Lock"] | None = None
    """Where kured reboots several nodes at once."""


class HealthController:
    def __init__(
        self, client: Client, cache: Cache, fleet: Fleet, marks: NodeMarks, events: Events
    ) -> None:
        self._cache = cache
        self._fleet = fleet
        self._rollouts = Rollouts(client, cache)
        self._dead_nodes = DeadNodes(cache, marks, events)

    def prepare(self, tasks: asyncio.TaskGroup, snapshot: Snapshot, now: float) -> Snapshot:
        fleet, nodes = self._fleet, self._cache.nodes.items
        pools: dict[str, list[NodeView]] = {n: [] for n, p in fleet.policy.items() if p.enforce}
        if not pools:
            return snapshot
        died_at = {}
        for view in snapshot.nodes:
            if view.pool in pools:
                pools[view.pool].append(view)
            if not (view.usable or view.state.fenced) and (since := down_since(nodes[view.name])):
                died_at[view.name] = since

        managed = [view for members in pools.values() for view in members]
        node_requests = dict(self._rollouts.follow(tasks, managed, now))
        for name, members in pools.items():
            policy = fleet.policy[name]
            # A node that someone cordoned before it went down is under maintenance.
            surprises = {n: at for n, at in died_at.items() if not nodes[n].spec.unschedulable}
            if why := brake(members, surprises, policy, now):
                fleet.policy[name] = replace(policy, paused=why)
        node_requests.update(dict.fromkeys(self._lock_holders(), _REBOOTING))
        if died_at and snapshot.fresh:
            self._dead_nodes.check(tasks, now)
        expected = replacements((fleet.views[name] for name in died_at), now)
        return replace(
            snapshot, node_requests=node_requests, expected=[*snapshot.expected, *expected]
        )

    def _lock_holders(self) -> Iterator[str]:
        """Asleep, one would never give the lock back, and no other node would be patched."""
        for daemon_set in self._cache.daemon_sets.items.values():
            if text := daemon_set.metadata.annotations.get(_KURED_LOCK):
                try:
                    lock = msgspec.json.decode(text, type=_Lock)
                except msgspec.DecodeError:
                    continue
                yield from (each.node for each in (lock, *(lock.locks or ())))
