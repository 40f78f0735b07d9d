"""The fields of the drivers for an outlet, which can cut the power but not shut down."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import Field

from wattnap.api.base.fields import Name, Watts
from wattnap.api.base.model import Check, Model
from wattnap.api.v1alpha1.drivers.fields import (
    LEGACY_TLS,
    LOGIN,
    PINNED,
    STANDBY,
    BaseUrl,
    Body,
    Host,
    JsonPath,
    Pin,
    Port,
    Role,
    Target,
    Url,
    netloc_of,
    place_of,
)

_SECRET_IN_QUERY = "(?i)[?&;](pass|password|passwd|pwd|token|apikey|api_key)="
_URLS = ("powerOnURL", "powerOffURL", "statusURL", "wattsURL")

Oid = Annotated[str, Field(max_length=256, pattern=r"^[.]?[12]([.](0|[1-9][0-9]{0,9})){2,}$")]
SnmpValue = Annotated[int, Field(ge=0, le=2**31 - 1)]


def _no_secret_in(field: str) -> Check:
    return Check(
        field,
        "must hold no password or token; use secretName",
        f"!has(self.{field}) || !self.{field}.matches('{_SECRET_IN_QUERY}')",
        lambda self: not re.search(_SECRET_IN_QUERY, self[field] or ""),
    )


def _standby_needs(field: str) -> Check:
    return Check(
        field,
        "must be given with standbyWatts",
        f"has(self.{field}) || !has(self.standbyWatts)",
        lambda self: bool(self[field]) or self["standbyWatts"] is None,
    )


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
    standby_watts: Watts | None = Field(None, description=STANDBY)
    method: Literal["GET", "POST", "PUT"] = Field("GET", description="For the two commands.")
    power_on_body: Body | None = Field(None, description="JSON or a form, sent to powerOnURL.")
    power_off_body: Body | None = Field(None, description="JSON or a form, sent to powerOffURL.")
    secret_name: Name | None = Field(
        None,
        description="A Secret with the keys username and password, or token; optionally ca.crt.",
    )
    auth: Literal["Basic", "Digest", "Query", "Token"] = Field(
        "Basic",
        description="How it logs in. Query adds user= and password= to each URL. "
        "Token sends the key token.",
    )
    token_header: str | None = Field(
        None,
        max_length=64,
        pattern="^[-_A-Za-z0-9]+$",
        description="The header that holds just the token. By default it is a bearer token.",
    )
    certificate_sha256: Pin | None = Field(None, description=PINNED)
    legacy_tls: bool = Field(False, alias="legacyTLS", description=LEGACY_TLS)

    checks = (
        *map(_no_secret_in, _URLS),
        Check(
            "tokenHeader",
            "needs auth: Token",
            "!has(self.tokenHeader) || self.auth == 'Token'",
            lambda self: self["tokenHeader"] is None or self["auth"] == "Token",
        ),
        Check(
            "secretName",
            "must be given with auth: Token",
            "has(self.secretName) || self.auth != 'Token'",
            lambda self: bool(self["secretName"]) or self["auth"] != "Token",
        ),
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
    def metered(self) -> bool:
        """Whether it reads the watts."""
        return self.watts_path is not None

    @property
    def target(self) -> Target:
        """The outlet, named by the request that switches it off."""
        parts = urlsplit(self.power_off_url)
        query = f"?{parts.query}" if parts.query else ""
        place = netloc_of(self.power_off_url) + parts.path.rstrip("/") + query
        return Target("outlet", place, self.power_off_body or "")

    def hosts(self) -> Sequence[str]:
        """Return the URL of every request."""
        urls = (self.power_on_url, self.power_off_url, self.status_url, self.watts_url)
        return [url for url in urls if url]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the login, if the outlet has one."""
        keys = {"token"} if self.auth == "Token" else LOGIN
        return {self.secret_name: keys} if self.secret_name else {}


class HomeAssistantSpec(Model):
    """A switch of Home Assistant, and the sensor of its watts."""

    roles: ClassVar[frozenset[Role]] = frozenset(Role)
    target_field: ClassVar[str] = "entity"

    url: BaseUrl = Field(description="Home Assistant, as https://HOST:8123.")
    entity: str = Field(
        max_length=255, pattern="^switch[.][a-z0-9_]+$", description="The outlet, as switch.NAME."
    )
    watts_entity: str | None = Field(
        None, max_length=255, pattern="^sensor[.][a-z0-9_]+$", description="Its draw, in W or kW."
    )
    standby_watts: Watts | None = Field(None, description=STANDBY)
    secret_name: Name = Field(description="A Secret with the key token and optionally ca.crt.")
    certificate_sha256: Pin | None = Field(None, description=PINNED)

    checks = (_standby_needs("wattsEntity"),)

    @property
    def metered(self) -> bool:
        """Whether it reads the watts."""
        return self.watts_entity is not None

    @property
    def target(self) -> Target:
        """The switch."""
        return Target("outlet", netloc_of(self.url), self.entity)

    def hosts(self) -> Sequence[str]:
        """Return Home Assistant's URL."""
        return [self.url]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the key of the access token."""
        return {self.secret_name: {"token"}}


class MqttSpec(Model):
    """A plug that is reached through an MQTT broker."""

    roles: ClassVar[frozenset[Role]] = frozenset(Role)
    target_field: ClassVar[str] = "topic"

    host: Host = Field(description="The broker's name or address.")
    port: Port | None = Field(None, description="By default 8883, or 1883 with plaintext.")
    plaintext: bool = Field(False, description="Connect without TLS.")
    dialect: Literal["Tasmota", "Zigbee2MQTT"] = Field(description="The topics and messages.")
    topic: str = Field(
        max_length=256,
        pattern="^[-A-Za-z0-9_. ]+(/[-A-Za-z0-9_. ]+)*$",
        description="Tasmota's Topic, or the plug's whole topic, as zigbee2mqtt/NAME.",
    )
    relay: int = Field(1, ge=1, le=32, description="Which of a Tasmota device's outlets.")
    metered: bool = Field(False, description="Whether the plug measures its watts.")
    standby_watts: Watts | None = Field(None, description=STANDBY)
    secret_name: Name | None = Field(
        None, description="A Secret with the keys username, password and optionally ca.crt."
    )

    checks = (
        Check(
            "metered",
            "must be true with standbyWatts",
            "self.metered || !has(self.standbyWatts)",
            lambda self: self["metered"] or self["standbyWatts"] is None,
        ),
        Check(
            "relay",
            "is for the dialect Tasmota",
            "self.relay == 1 || self.dialect == 'Tasmota'",
            lambda self: self["relay"] == 1 or self["dialect"] == "Tasmota",
        ),
    )

    @property
    def target(self) -> Target:
        """The plug's relay, on whichever port the broker is reached."""
        return Target("outlet", f"{place_of(self.host, 0, 0)}/{self.topic}", f"relay {self.relay}")

    def hosts(self) -> Sequence[str]:
        """Return the broker's host."""
        return [self.host]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the broker's login, if it has one."""
        return {self.secret_name: LOGIN} if self.secret_name else {}


class SnmpSpec(Model):
    """The objects that switch and read an outlet of a PDU, by SNMP."""

    roles: ClassVar[frozenset[Role]] = frozenset(Role)
    target_field: ClassVar[str] = "commandOID"

    host: Host = Field(description="The PDU's name or address.")
    port: Port = Field(161, description="Its UDP port.")
    version: Literal["V1", "V2c", "V3"] = Field("V3", description="V3 encrypts with AES-128.")
    auth_protocol: Literal["SHA", "SHA256", "SHA512"] = Field("SHA", description="For V3.")
    secret_name: Name = Field(
        description="A Secret with the keys username, authPassword and privPassword; "
        "before V3, community."
    )
    command_oid: Oid = Field(alias="commandOID", description="The integer that switches it.")
    on_value: SnmpValue = Field(description="The command that switches it on.")
    off_value: SnmpValue = Field(description="The command that switches it off.")
    state_oid: Oid | None = Field(
        None, alias="stateOID", description="The integer with its state. By default commandOID."
    )
    on_state: SnmpValue | None = Field(None, description="The state when on. By default onValue.")
    off_state: SnmpValue | None = Field(
        None, description="The state when off. By default offValue."
    )
    watts_oid: Oid | None = Field(None, alias="wattsOID", description="The number with its draw.")
    watts_per_unit: float = Field(1, gt=0, le=1000, description="What that number counts.")
    standby_watts: Watts | None = Field(None, description=STANDBY)

    checks = (
        _standby_needs("wattsOID"),
        Check(
            "offValue",
            "must differ from onValue, and offState from onState",
            "self.onValue != self.offValue && (has(self.onState) ? self.onState : self.onValue) != "
            "(has(self.offState) ? self.offState : self.offValue)",
            lambda self: (
                self["onValue"] != self["offValue"] and _state(self, "on") != _state(self, "off")
            ),
        ),
    )

    @property
    def metered(self) -> bool:
        """Whether it reads the watts."""
        return self.watts_oid is not None

    @property
    def target(self) -> Target:
        """The outlet, named by the object that switches it."""
        return Target("outlet", place_of(self.host, self.port, 161), self.command_oid.lstrip("."))

    def hosts(self) -> Sequence[str]:
        """Return the PDU's host."""
        return [self.host]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the user, or of the community."""
        user = {"username", "authPassword", "privPassword"}
        return {self.secret_name: user if self.version == "V3" else {"community"}}


def _state(fields: Mapping[str, object], side: str) -> object:
    state = fields[f"{side}State"]
    return fields[f"{side}Value"] if state is None else state


OutletSpec = HttpSpec | HomeAssistantSpec | MqttSpec | SnmpSpec
