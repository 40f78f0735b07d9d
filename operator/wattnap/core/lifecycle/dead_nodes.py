"""Decides when to taint a dead node in place of the node controller.

That controller taints one silent node in each zone every 10 s, and sleepers queue for it too, so
after a wave of sleeps a real failure would wait its turn for many minutes. These rules follow the
controller's defaults, so that no node is tainted sooner or faster than it would be without them.
"""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

_EVERY_SECONDS = 10
_DISRUPTED_EVERY_SECONDS = 100
_DISRUPTED_SHARE = 0.55
_LARGE_ZONE = 50
_CONTROLLER_FIRST_SECONDS = 10


class Health(Struct, frozen=True):
    """The facts about one node by which the node controller judges it."""

    name: str
    zone: str
    down_since: float | None
    """None while it is Ready."""
    tainted: bool
    """It has the controller's NoExecute taint."""
    asleep: bool
    counted: bool
    """The controller counts it when it judges a zone, which it does not for sleepers."""


def to_taint(
    nodes: Iterable[Health], tainted_at: Mapping[str, float], now: float
) -> Iterator[Health]:
    """Yield the dead nodes to taint now, at most one in each zone.

    `tainted_at` is when the last one was tainted, by zone.
    """
    zones: dict[str, list[Health]] = {}
    for node in nodes:
        zones.setdefault(node.zone, []).append(node)
    if not any(n.counted and n.down_since is None for zone in zones.values() for n in zone):
        # With every node silent, the fault is more likely the control plane's.
        return
    for zone, members in zones.items():
        queue = [node for node in members if node.down_since is not None and not node.tainted]
        dead = (
            node
            for node in queue
            if not node.asleep and now >= (node.down_since or 0) + _CONTROLLER_FIRST_SECONDS
        )
        first = min(dead, key=lambda node: (node.down_since, node.name), default=None)
        clogged = any(node.asleep for node in queue)
        if first and clogged and _may_taint(members, now - tainted_at.get(zone, float("-inf"))):
            yield first


def _may_taint(zone: list[Health], since_last_seconds: float) -> bool:
    counted = [node for node in zone if node.counted]
    down = sum(node.down_since is not None for node in counted)
    if 2 < down < len(counted) and down >= _DISRUPTED_SHARE * len(counted):
        return len(counted) > _LARGE_ZONE and since_last_seconds >= _DISRUPTED_EVERY_SECONDS
    return since_last_seconds >= _EVERY_SECONDS
