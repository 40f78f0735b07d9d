"""Finds devices that name one node, or one thing to switch, for the operator and for validate."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.api.v1alpha1.drivers import Target

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Clash(Generic[K]):
    """A node or a thing to switch that several devices name, with the field in each."""

    target: Target
    fields: dict[K, tuple[str, ...]]
    """Each device that names the target, in the order given, with the field that does."""


def clashes(devices: Iterable[tuple[K, DeviceSpec]]) -> Iterator[Clash[K]]:
    """Yield each node, BMC, outlet or other target that more than one device names."""
    places: defaultdict[Target, list[tuple[K, str, tuple[str, ...]]]] = defaultdict(list)
    for key, spec in devices:
        if spec.node_name:
            places[Target("node", spec.node_name)].append((key, "", ("nodeName",)))
        for name, driver in spec.drivers.items():
            kind, place, part = driver.target
            places[Target(kind, place)].append((key, part, (name, driver.target_field)))
    for target, users in places.items():
        parts = {part for _, part, _ in users}
        # A device that names no system means the BMC's only one, so it clashes with any other.
        for wanted in [""] if "" in parts else sorted(parts):
            fields = {key: field for key, part, field in users if wanted in ("", part)}
            if len(fields) > 1:
                yield Clash(target, fields)
