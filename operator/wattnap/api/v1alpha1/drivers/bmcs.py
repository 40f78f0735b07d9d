"""The fields of the drivers for a machine's own management controller."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import ClassVar
from urllib.parse import urlsplit

from pydantic import Field

from wattnap.api.base.fields import Name
from wattnap.api.base.model import Model
from wattnap.api.v1alpha1.drivers.fields import (
    LEGACY_TLS,
    LOGIN,
    ORIGIN,
    PATH,
    PINNED,
    REPORTED_UUID,
    BaseUrl,
    Host,
    Pin,
    Port,
    Role,
    Target,
    Uuid,
    netloc_of,
    place_of,
)

_IPMI_PORT = 623


class RedfishSpec(Model):
    """The address and the login of a BMC that speaks Redfish."""

    roles: ClassVar[frozenset[Role]] = frozenset(Role)
    target_field: ClassVar[str] = "url"

    url: str = Field(
        max_length=512, pattern=f"{ORIGIN}{PATH}$", description="The BMC, as https://HOST[:PORT]."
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
    legacy_tls: bool = Field(False, alias="legacyTLS", description=LEGACY_TLS)
    reported_uuid: Uuid | None = Field(None, alias="reportedUUID", description=REPORTED_UUID)
    power_cap_watts: int | None = Field(
        None, ge=1, le=100_000, description="The power limit that it is given for Throttle."
    )

    @property
    def target(self) -> Target:
        """The BMC, and the system behind it."""
        prefix, _, rest = urlsplit(self.url).path.partition("/redfish/v1")
        system = self.system or rest.removeprefix("/Systems").strip("/")
        return Target("BMC", netloc_of(self.url) + prefix.rstrip("/"), system)

    def hosts(self) -> Sequence[str]:
        """Return the BMC's URL."""
        return [self.url]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the BMC's login."""
        return {self.secret_name: LOGIN}


class IpmiSpec(Model):
    """The address and the login of a BMC that speaks IPMI over LAN."""

    roles: ClassVar[frozenset[Role]] = frozenset(Role)
    target_field: ClassVar[str] = "host"

    host: Host = Field(description="The BMC's name or address.")
    port: Port = Field(_IPMI_PORT, description="Its UDP port.")
    secret_name: Name = Field(description="A Secret with the keys username and password.")
    reported_uuid: Uuid | None = Field(None, alias="reportedUUID", description=REPORTED_UUID)

    @property
    def target(self) -> Target:
        """The BMC."""
        return Target("BMC", place_of(self.host, self.port, _IPMI_PORT))

    def hosts(self) -> Sequence[str]:
        """Return the BMC's host."""
        return [self.host]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the BMC's login."""
        return {self.secret_name: LOGIN}


class AmtSpec(Model):
    """The address and the login of a machine's Intel AMT."""

    roles: ClassVar[frozenset[Role]] = frozenset({Role.WAKE, Role.SHUTDOWN})
    target_field: ClassVar[str] = "url"

    url: BaseUrl = Field(description="As https://HOST:16993, or http://HOST:16992.")
    secret_name: Name = Field(
        description="A Secret with the keys username, password and optionally ca.crt."
    )
    certificate_sha256: Pin | None = Field(None, description=PINNED)
    legacy_tls: bool = Field(False, alias="legacyTLS", description=LEGACY_TLS)
    reported_uuid: Uuid | None = Field(None, alias="reportedUUID", description=REPORTED_UUID)

    @property
    def target(self) -> Target:
        """The management engine, with or without TLS."""
        return Target("AMT", re.sub(":1699[23]$", "", netloc_of(self.url)))

    def hosts(self) -> Sequence[str]:
        """Return the management engine's URL."""
        return [self.url]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the login."""
        return {self.secret_name: LOGIN}
