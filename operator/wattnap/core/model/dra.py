"""The devices of dynamic resource allocation (DRA), and pods' requests for them."""

from collections.abc import Callable

from msgspec import Struct

NO_SINGLE_POD = "*"
"""The holder of a device whose claim has several pods, or none on the node."""


class DraDevice(Struct, frozen=True, cache_hash=True):
    """What a selector can see of a device. The names are as its ResourceSlice gives them."""

    driver: str
    attributes: tuple[tuple[str, str], ...] = ()
    """Each value begins with its type, as in "string:A100" or "version:8.0.0"."""
    capacity: tuple[tuple[str, str], ...] = ()


NodeDevices = tuple[tuple[DraDevice, str], ...]
"""Each of a node's devices, with the UID of the pod that holds it, or "" if it is free."""


class DeviceRequest(Struct, frozen=True):
    """A number of devices that a claim has yet to be given."""

    count: int
    accepts: Callable[[DraDevice], bool | None]
    """Answers None if it cannot tell. Equal selectors must compare as equal."""
