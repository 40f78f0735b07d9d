"""What the fields of all drivers share: their protocol, their types and their targets."""

from collections.abc import Mapping, Sequence, Set
from enum import StrEnum
from typing import Annotated, ClassVar, NamedTuple, Protocol
from urllib.parse import urlsplit

from pydantic import Field

ORIGIN = r"^https?://([-A-Za-z0-9._]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?"
# No user name or password, which belong in the Secret, and no fragment.
PATH = r"(/[-A-Za-z0-9._~%:/]*)?"
_PATH_AND_QUERY = r"(/[-A-Za-z0-9._~%:/=;,@+]*)?(\?[-A-Za-z0-9._~%:/=;,@+&]*)?$"
LOGIN = frozenset(("username", "password"))

Host = Annotated[
    str,
    Field(
        max_length=253,
        pattern=r"^([A-Za-z0-9_][-A-Za-z0-9._]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$",
    ),
]
Port = Annotated[int, Field(ge=1, le=65535)]
Pin = Annotated[str, Field(pattern="^([0-9A-Fa-f]{2}:?){31}[0-9A-Fa-f]{2}$")]
Url = Annotated[str, Field(max_length=512, pattern=ORIGIN + _PATH_AND_QUERY)]
BaseUrl = Annotated[str, Field(max_length=512, pattern=f"{ORIGIN}{PATH}$")]
Uuid = Annotated[str, Field(pattern="^[0-9A-Fa-f]{8}(-?[0-9A-Fa-f]{4}){3}-?[0-9A-Fa-f]{12}$")]
JsonPath = Annotated[str, Field(min_length=1, max_length=128)]
Body = Annotated[str, Field(max_length=1024)]

PINNED = "Trust exactly this certificate."
LEGACY_TLS = "Also accept RSA key exchange, short keys and TLS 1.0, for old firmware."
STANDBY = "A draw up to this confirms that the machine has finished shutting down."
REPORTED_UUID = (
    "The UUID that it reports, if that is not the machine's own. It then needs a confirmed test."
)


class Target(NamedTuple):
    """The thing that a driver switches, the same however it is spelt.

    No two devices may share one.
    """

    kind: str
    place: str
    part: str = ""
    """Which of several things at that place. Empty means its only one."""

    def __str__(self) -> str:
        return f"{self.kind} {self.place}" + (f" ({self.part})" if self.part else "")


class Role(StrEnum):
    """A task that a driver can do for a device. The values are the fields of its `use`."""

    WAKE = "wake"
    SHUTDOWN = "shutdown"
    METER = "meter"


class DriverSpec(Protocol):
    """The interface of one driver's fields in a PowerDevice, for the rest of Wattnap."""

    roles: ClassVar[frozenset[Role]]
    target_field: ClassVar[str]
    """The field at which a message about two devices with one target points."""

    @property
    def target(self) -> Target:
        """The thing that the driver switches."""

    def hosts(self) -> Sequence[str]:
        """Return every host or URL that the driver contacts, to check against allowedHosts."""

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys that the driver needs, by the name of their Secret."""


def place_of(host: str, port: int, usual: int) -> str:
    """Return one spelling of a host, with its port unless that is the usual one."""
    host = f"[{host}]" if ":" in host else host
    return host.lower().rstrip(".") + ("" if port == usual else f":{port}")


def netloc_of(url: str) -> str:
    """Return one spelling of a URL's host and port."""
    return urlsplit(url).netloc.lower().removesuffix(":443").removesuffix(":80").rstrip(".")
