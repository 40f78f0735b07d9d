"""Taints a node that has really died, while sleepers hold up the node controller's queue."""

import asyncio
import logging

import msgspec

from wattnap.api.base.status import timestamp
from wattnap.controllers.state.node_marks import NodeMarks
from wattnap.core.lifecycle.dead_nodes import Health, to_taint
from wattnap.core.scaleup.node_requests import ZONE
from wattnap.kube.cache import Cache
from wattnap.kube.client.events import Events
from wattnap.kube.client.node_marks import FENCE, UNCOUNTED, has_taint
from wattnap.kube.types.objects import Meta, Node, Taint

log = logging.getLogger(__name__)

# The controller's own, so that pods' tolerations apply and it removes them when the node is back.
_TAINTS = {"Unknown": "node.kubernetes.io/unreachable", "False": "node.kubernetes.io/not-ready"}


def down_since(node: Node) -> float | None:
    """Return when the node stopped being Ready, or None if it is Ready or has not said."""
    ready = node.readiness
    if ready is None or ready.status == "True" or ready.last_transition_time is None:
        return None
    return ready.last_transition_time.timestamp()


class DeadNodes:
    """Applies the NoExecute taints that `core.lifecycle.dead_nodes` decides on."""

    def __init__(self, cache: Cache, marks: NodeMarks, events: Events) -> None:
        self._nodes = cache.nodes.items
        self._marks = marks
        self._events = events
        self._tainted_at: dict[str, float] = {}

    def check(self, tasks: asyncio.TaskGroup, now: float) -> None:
        """Taint each dead node whose turn has come, and post an Event about it."""
        for dead in to_taint(map(_health, self._nodes.values()), self._tainted_at, now):
            node, self._tainted_at[dead.zone] = self._nodes[dead.name], now
            key = _TAINTS[node.readiness.status if node.readiness else "Unknown"]
            taint = Taint(key, "NoExecute", time_added=timestamp(now, "seconds"))
            patch = {
                "metadata": {"resourceVersion": node.metadata.resource_version},
                "spec": {"taints": msgspec.to_builtins([*node.spec.taints, taint])},
            }
            self._marks.apply(tasks, dead.name, patch)
            text = f"{dead.name} is down, and is tainted ahead of the sleeping nodes"
            log.warning(text)
            self._events.post(
                "v1", "Node", Meta(dead.name, uid=dead.name), "Died", text, warning=True
            )


def _health(node: Node) -> Health:
    labels = node.metadata.labels
    return Health(
        name=node.metadata.name,
        zone=f"{labels.get('topology.kubernetes.io/region', '')}/{labels.get(ZONE, '')}",
        down_since=down_since(node),
        tainted=any(
            t.effect == "NoExecute" and t.key in _TAINTS.values() for t in node.spec.taints
        ),
        asleep=has_taint(node, FENCE),
        counted=UNCOUNTED not in labels,
    )
