"""Divides a machine's watts among its pods, and estimates what moving a pod would save.

Only CPU use is counted, so the watts of a GPU or a disk are spread over all of a node's pods.
"""

from collections.abc import Mapping, Sequence
from functools import cache

from msgspec import Struct

from wattnap.core.model.constraints import Needs
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView, PodView


class Usage(Struct, frozen=True):
    """One node's watts and CPU use at one moment."""

    view: NodeView
    watts: float
    pod_cpus: Mapping[str, float]
    """By the pod's key."""
    cpus: float
    """What the whole node uses, which is at least the sum of its pods'."""

    @property
    def capacity(self) -> float:
        """The node's allocatable CPUs."""
        return self.view.allocatable.get("cpu", 0) / 1000

    def modelled_watts(self, more_cpus: float = 0) -> float:
        """Return the profile's watts at the node's present use plus `more_cpus`."""
        load = (self.cpus + more_cpus) / self.capacity if self.capacity else 0
        return self.view.profile.watts_at(min(max(load, 0), 1))


class Shares(Struct, frozen=True):
    """A node's watts, split into idle, standby, system and each pod's part."""

    idle: float = 0
    """What it would draw without any work."""
    standby: float = 0
    """All of it, while it is off or on its way up or down."""
    system: float = 0
    """For work that is no pod's."""
    pods: Mapping[str, float] = {}


def attribute(usage: Usage) -> Shares:
    """Split a node's watts among its pods by their CPU use."""
    if usage.view.state.phase not in (Phase.AWAKE, Phase.DRAINING):
        return Shares(standby=usage.watts, pods=dict.fromkeys(usage.pod_cpus, 0.0))
    pod_cpus = sum(usage.pod_cpus.values())
    cpus = max(usage.cpus, pod_cpus)
    if not (cpus or usage.view.workload):
        # Without work, the meter is right about the idle draw, whatever the profile says.
        return Shares(idle=usage.watts, pods=dict.fromkeys(usage.pod_cpus, 0.0))
    idle = min(usage.view.profile.idle_watts, usage.watts)
    working = usage.watts - idle
    pods = {key: working * (used / cpus) if used else 0.0 for key, used in usage.pod_cpus.items()}
    return Shares(idle, 0, working * (1 - pod_cpus / cpus) if cpus else working, pods)


class Move(Struct, frozen=True):
    """The best node to move a pod to, and the watts that this would save."""

    target: str
    saved_watts: float


def best_moves(nodes: Sequence[Usage]) -> dict[str, Move]:
    """Return the best move of each pod that has room on another awake node, taken by itself.

    It heeds requests, node affinity and taints, but not the places of other pods.
    The last pod of a node that may sleep saves that node's idle watts too.
    """
    targets = [n for n in nodes if n.view.usable and n.view.state.phase is Phase.AWAKE]

    def scaled(target: Usage, cpus: float, speed: float | None) -> float:
        its_speed = target.view.profile.speed
        return cpus * speed / its_speed if speed and its_speed else cpus

    def added_watts(target: Usage, cpus: float, speed: float | None) -> float:
        # An empty node that may sleep is kept awake by the pod.
        waking = _sleep_watts(target.view) if not target.view.workload else 0
        return target.modelled_watts(scaled(target, cpus, speed)) - target.modelled_watts() + waking

    # Pods are many and alike, so the search is shared among those of about the same use.
    @cache
    def cheapest_first(cpus: float, speed: float | None) -> list[Usage]:
        roomy = (t for t in targets if t.cpus + scaled(t, cpus, speed) <= t.capacity)
        return sorted(roomy, key=lambda target: added_watts(target, cpus, speed))

    @cache
    def hosts(needs: Needs) -> frozenset[str]:
        return frozenset(t.view.name for t in targets if _has_room(t.view, needs))

    moves = {}
    for source in nodes:
        view, speed = source.view, source.view.profile.speed
        for pod in view.workload if view.state.phase in (Phase.AWAKE, Phase.DRAINING) else ():
            cpus, allowed = source.pod_cpus.get(pod.key, 0), hosts(pod.needs)
            for target in cheapest_first(float(f"{cpus:.2g}"), speed) if allowed else ():
                if target is not source and target.view.name in allowed:
                    saved = _freed_watts(source, pod) - added_watts(target, cpus, speed)
                    moves[pod.key] = Move(target.view.name, saved)
                    break
    return moves


def _freed_watts(source: Usage, pod: PodView) -> float:
    freed = source.modelled_watts() - source.modelled_watts(-source.pod_cpus.get(pod.key, 0))
    return freed + (_sleep_watts(source.view) if len(source.view.workload) == 1 else 0)


def _sleep_watts(view: NodeView) -> float:
    may_sleep = view.pool and not view.blocker
    return view.profile.idle_watts - view.profile.off_watts if may_sleep else 0


def _has_room(view: NodeView, needs: Needs) -> bool:
    fits = all(view.free.get(resource, 0) >= amount for resource, amount in needs.requests)
    return fits and needs.suits(view.name, view.labels, view.taints)
