"""The fields by which each driver reaches its device. None holds a credential or a command."""

import re
from collections.abc import Mapping, Sequence, Set
from enum import StrEnum
from typing import Annotated, ClassVar, Literal, NamedTuple, Protocol
from urllib.parse import urlsplit

from pydantic import Field

from wattnap.api.base.fields import Name, Watts
from wattnap.api.base.model import Check, Model

_ORIGIN = r"^https?://([-A-Za-z0-9._]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?"
# No user name or password, which belong in the Secret, and no fragment.
_PATH = r"(/[-A-Za-z0-9._~%:/]*)?"
_PATH_AND_QUERY = r"(/[-A-Za-z0-9._~%:/=;,@+]*)?(\?[-A-Za-z0-9._~%:/=;,@+&]*)?$"
_SECRET_IN_QUERY = "(?i)[?&;](pass|password|passwd|pwd|token|apikey|api_key)="
_URLS = ("powerOnURL", "powerOffURL", "statusURL", "wattsURL")
_IPMI_PORT = 623
_LOGIN = frozenset(("username", "password"))

Host = Annotated[
    str,
    Field(
        max_length=253,
        pattern=r"^([A-Za-z0-9_][-A-Za-z0-9._]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$",
    ),
]
Port = Annotated[int, Field(ge=1, le=65535)]
Pin = Annotated[str, Field(pattern="^([0-9A-Fa-f]{2}:?){31}[0-9A-Fa-f]{2}$")]
Url = Annotated[str, Field(max_length=512, pattern=_ORIGIN + _PATH_AND_QUERY)]
JsonPath = Annotated[str, Field(min_length=1, max_length=128)]
Body = Annotated[str, Field(max_length=1024)]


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


def _place(host: str, port: int, usual: int) -> str:
    host = f"[{host}]" if ":" in host else host
    return host.lower().rstrip(".") + ("" if port == usual else f":{port}")


def _netloc(url: str) -> str:
    return urlsplit(url).netloc.lower().removesuffix(":443").removesuffix(":80").rstrip(".")


def _no_secret_in(field: str) -> Check:
    return Check(
        field,
        "must hold no password or token; use secretName",
        f"!has(self.{field}) || !self.{field}.matches('{_SECRET_IN_QUERY}')",
        lambda self: not re.search(_SECRET_IN_QUERY, self[field] or ""),
    )


class RedfishSpec(Model):
    """The address and the login of a BMC that speaks Redfish."""

    roles: ClassVar[frozenset[Role]] = frozenset(Role)
    target_field: ClassVar[str] = "url"

    url: str = Field(
        max_length=512, pattern=f"{_ORIGIN}{_PATH}$", description="The BMC, as https://HOST[:PORT]."
    )
    secret_name: Name = Field(
        description="A Secret in the operator's namespace, with the keys username, password and "
        "optionally ca.crt."
    )
    system: str | None = Field(
        None, min_length=1, max_length=128, description="The system's Id, if the BMC has several."
    )
    certificate_sha256: Pin | None = Field(
        None, description="Trust exactly this certificate, for a BMC whose own is self-signed."
    )
    power_cap_watts: int | None = Field(
        None, ge=1, le=100_000, description="The power limit that it is given for Throttle."
    )

    @property
    def target(self) -> Target:
        """The BMC, and the system behind it."""
        prefix, _, rest = urlsplit(self.url).path.partition("/redfish/v1")
        system = self.system or rest.removeprefix("/Systems").strip("/")
        return Target("BMC", _netloc(self.url) + prefix.rstrip("/"), system)

    def hosts(self) -> Sequence[str]:
        """Return the BMC's URL."""
        return [self.url]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the BMC's login."""
        return {self.secret_name: _LOGIN}


class IpmiSpec(Model):
    """The address and the login of a BMC that speaks IPMI over LAN."""

    roles: ClassVar[frozenset[Role]] = frozenset(Role)
    target_field: ClassVar[str] = "host"

    host: Host = Field(description="The BMC's name or address.")
    port: Port = Field(_IPMI_PORT, description="Its UDP port.")
    secret_name: Name = Field(description="A Secret with the keys username and password.")

    @property
    def target(self) -> Target:
        """The BMC."""
        return Target("BMC", _place(self.host, self.port, _IPMI_PORT))

    def hosts(self) -> Sequence[str]:
        """Return the BMC's host."""
        return [self.host]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the BMC's login."""
        return {self.secret_name: _LOGIN}


class WakeOnLanSpec(Model):
    """A machine's MAC address, and where to send its magic packet."""

    roles: ClassVar[frozenset[Role]] = frozenset({Role.WAKE})
    target_field: ClassVar[str] = "mac"

    mac: str = Field(
        pattern="^[0-9A-Fa-f]{2}([-:][0-9A-Fa-f]{2}){5}$",
        description="The MAC address of the interface that listens while the machine is off.",
    )
    host: Host = Field(
        "255.255.255.255",
        description="Where the packet goes: best, the subnet's broadcast address.",
    )
    port: Port = Field(9, description="The packet's UDP port.")

    @property
    def target(self) -> Target:
        """The MAC address."""
        return Target("MAC address", self.mac.lower().replace("-", ":"))

    def hosts(self) -> Sequence[str]:
        """Return the address to which the packet is sent."""
        return [self.host]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return no keys, since a magic packet needs no login."""
        return {}


class SshSpec(Model):
    """The address, the host key and the login of a machine's SSH server."""

    roles: ClassVar[frozenset[Role]] = frozenset({Role.SHUTDOWN})
    target_field: ClassVar[str] = "host"

    host: Host = Field(description="The machine's own name or address.")
    port: Port = Field(22, description="The port of its SSH server.")
    host_key: str = Field(
        max_length=2048,
        pattern="^(ssh-ed25519|ssh-rsa|ecdsa-sha2-nistp(256|384|521)) [A-Za-z0-9+/]+=*( .*)?\n?$",
        description="Its public host key, as in /etc/ssh/ssh_host_ed25519_key.pub.",
    )
    secret_name: Name = Field(description="A Secret with the keys username and ssh-privatekey.")

    @property
    def target(self) -> Target:
        """The SSH server."""
        return Target("SSH server", _place(self.host, self.port, 22))

    def hosts(self) -> Sequence[str]:
        """Return the machine's own host."""
        return [self.host]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the user's name and private key."""
        return {self.secret_name: {"username", "ssh-privatekey"}}


class HttpSpec(Model):
    """The requests that switch and read an outlet of a PDU or a smart plug."""

    roles: ClassVar[frozenset[Role]] = frozenset(Role)
    target_field: ClassVar[str] = "powerOffURL"

    power_on_url: Url = Field(alias="powerOnURL", description="Switches the outlet on.")
    power_off_url: Url = Field(alias="powerOffURL", description="Switches the outlet off.")
    status_url: Url = Field(alias="statusURL", description="Answers a GET with its state.")
    state_path: JsonPath | None = Field(
        None,
        description="Where the state is in a JSON reply, such as relays.0.ison. Without it, the "
        "whole reply is the state.",
    )
    watts_url: Url | None = Field(
        None, alias="wattsURL", description="Answers a GET with the watts. By default statusURL."
    )
    watts_path: JsonPath | None = Field(None, description="Where the watts are in that reply.")
    standby_watts: Watts | None = Field(
        None, description="A draw up to this confirms that the machine has finished shutting down."
    )
    method: Literal["GET", "POST", "PUT"] = Field("GET", description="For the two commands.")
    power_on_body: Body | None = Field(None, description="JSON or a form, sent to powerOnURL.")
    power_off_body: Body | None = Field(None, description="JSON or a form, sent to powerOffURL.")
    secret_name: Name | None = Field(
        None, description="A Secret with the keys username, password and optionally ca.crt."
    )
    auth: Literal["Basic", "Digest", "Query"] = Field(
        "Basic", description="How the password is sent. Query adds user= and password= to each URL."
    )
    certificate_sha256: Pin | None = Field(None, description="Trust exactly this certificate.")

    checks = (
        *map(_no_secret_in, _URLS),
        Check(
            "wattsPath",
            "must be given with wattsURL or standbyWatts",
            "has(self.wattsPath) || !(has(self.wattsURL) || has(self.standbyWatts))",
            lambda self: (
                bool(self["wattsPath"]) or self["wattsURL"] is self["standbyWatts"] is None
            ),
        ),
    )

    @property
    def target(self) -> Target:
        """The outlet, named by the request that switches it off."""
        parts = urlsplit(self.power_off_url)
        query = f"?{parts.query}" if parts.query else ""
        place = _netloc(self.power_off_url) + parts.path.rstrip("/") + query
        return Target("outlet", place, self.power_off_body or "")

    def hosts(self) -> Sequence[str]:
        """Return the URL of every request."""
        urls = (self.power_on_url, self.power_off_url, self.status_url, self.watts_url)
        return [url for url in urls if url]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the login, if the outlet has one."""
        return {self.secret_name: _LOGIN} if self.secret_name else {}


class Metal3Spec(Model):
    """The BareMetalHost through which Metal3 switches a machine."""

    roles: ClassVar[frozenset[Role]] = frozenset({Role.WAKE, Role.SHUTDOWN})
    target_field: ClassVar[str] = "name"

    namespace: Name = Field(description="The BareMetalHost's namespace, in this cluster.")
    name: Name = Field(description="The BareMetalHost's name.")

    @property
    def target(self) -> Target:
        """The BareMetalHost."""
        return Target("BareMetalHost", f"{self.namespace}/{self.name}")

    def hosts(self) -> Sequence[str]:
        """Return no host, since only the API server is contacted."""
        return []

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return no keys, since Metal3 holds the BMC's login."""
        return {}


DRIVER_SPECS: Mapping[str, type[DriverSpec]] = {
    "redfish": RedfishSpec,
    "ipmi": IpmiSpec,
    "metal3": Metal3Spec,
    "http": HttpSpec,
    "wakeOnLAN": WakeOnLanSpec,
    "ssh": SshSpec,
}
"""Each driver's fields, by its name in a PowerDevice. Where several could serve, the first does."""
