"""The dependencies between devices, and the equipment that is not a node, such as switches."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from wattnap.core.model.device import DeviceState
from wattnap.core.model.profile import Profile
from wattnap.core.reasons import Why


class Equipment(Struct, frozen=True):
    """The core's view of a device without a Node, such as a switch or a storage unit."""

    name: str
    """Different from that of every node."""
    state: DeviceState
    profile: Profile
    pool: str = ""
    """The pool that governs it. By default, those of the nodes that depend on it."""
    delay_seconds: float | None = None
    """How long it stays on unneeded. By default, the longest idle timeout of those pools."""
    blocker: Why | None = None
    hold: Why | None = None


class Wiring(Struct, frozen=True):
    """The graph of what each device needs, and of what uses it, by name.

    Both maps include indirect dependencies.
    """

    needs: Mapping[str, tuple[str, ...]]
    users: Mapping[str, tuple[str, ...]]
    cyclic: frozenset[str]
    """Those that depend on themselves. The maps leave out the links within a cycle."""


def wire(depends_on: Mapping[str, Sequence[str]]) -> Wiring:
    """Build the graph from each device's direct dependencies, and note the devices in cycles."""
    reach = {name: _reachable(name, depends_on) for name in depends_on}
    needs = {
        name: tuple(sorted(other for other in found if name not in reach.get(other, ())))
        for name, found in reach.items()
    }
    users: dict[str, list[str]] = {}
    for name, needed in needs.items():
        for other in needed:
            users.setdefault(other, []).append(name)
    return Wiring(
        needs={name: needed for name, needed in needs.items() if needed},
        users={name: tuple(names) for name, names in users.items()},
        cyclic=frozenset(name for name, found in reach.items() if name in found),
    )


def _reachable(start: str, depends_on: Mapping[str, Sequence[str]]) -> set[str]:
    found: set[str] = set()
    todo = list(depends_on[start])
    while todo:
        if (name := todo.pop()) not in found:
            found.add(name)
            todo += depends_on.get(name, ())
    return found
