"""The lines of a recording, which is JSON Lines. `wattnap record` writes them, a reader reads them.

A field may be added within a version. Any other change takes a new one.
"""

from typing import Annotated

from msgspec import Meta, Struct

from wattnap.core.model.constraints import Alternatives, Taint, Toleration
from wattnap_sim.replay.traces.trace import Service

FORMAT = "wattnap-recording"
VERSION = 1

Amounts = dict[str, Annotated[int, Meta(ge=0, le=10**18)]]
"""`cpu` and `gpu` in thousandths, `memory` in bytes, and for a node `pods`."""


class Header(Struct):
    """The first line of a recording, which names the format and its version."""

    format: str
    version: int


class Line(Struct, tag_field="event", tag=str.lower, rename="camel", omit_defaults=True):
    """The base of every line after the header."""

    time: Annotated[float, Meta(ge=0, le=1e10)]


class Tick(Line):
    """The recorder was running at this time."""


class Node(Line):
    """A node's capacity, labels and taints, and whether it may sleep."""

    name: str
    allocatable: Amounts
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    may_sleep: bool = True


class Daemon(Line):
    """The requests of a DaemonSet's pod on a node."""

    node: str
    owner: str
    requests: Amounts


class Queued(Line):
    """A Job is suspended, or a pod is gated."""

    uid: str
    requested_seconds: float | None = None


class Arrived(Line):
    """A pod wants a node."""

    uid: str
    namespace: str
    requests: Amounts
    owner: str = ""
    affinity: tuple[Alternatives, ...] = ()
    tolerations: tuple[Toleration, ...] = ()


class Started(Line):
    """A pod was bound to a node."""

    uid: str
    node: str = ""
    """Set if it was there before the recording began."""
    service: Service | None = None


class Finished(Line):
    """A pod ended or was deleted."""

    uid: str


Entry = Tick | Node | Daemon | Queued | Arrived | Started | Finished
