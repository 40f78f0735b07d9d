"""The lines of a recording, which is JSON Lines. `wattnap record` writes them, a reader reads them.

A field may be added within a version. Any other change takes a new one.
"""

from typing import Annotated

from msgspec import Meta, Struct

from wattnap.core.model.constraints import Alternatives, Taint, Toleration

FORMAT = "wattnap-recording"
VERSION = 1

Amounts = dict[str, Annotated[int, Meta(ge=0, le=10**18)]]
"""`cpu` and `gpu` in thousandths, `memory` in bytes, and for a node `pods`."""


class Header(Struct):
    format: str
    version: int


class Line(Struct, tag_field="event", tag=str.lower, rename="camel", omit_defaults=True):
    time: Annotated[float, Meta(ge=0, le=1e10)]


class Tick(Line):
    """The recorder was running at this time."""


class Node(Line):
    name: str
    allocatable: Amounts
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    may_sleep: bool = True


class Daemon(Line):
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
    """It is bound to one."""

    uid: str


class Finished(Line):
    uid: str


Entry = Tick | Node | Daemon | Queued | Arrived | Started | Finished
