"""The fields of the drivers that reach the machine itself, over its own network."""

from collections.abc import Mapping, Sequence, Set
from typing import ClassVar

from pydantic import Field

from wattnap.api.base.fields import Name
from wattnap.api.base.model import Model
from wattnap.api.v1alpha1.drivers.fields import Host, Port, Role, Target, place_of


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
        return Target("SSH server", place_of(self.host, self.port, 22))

    def hosts(self) -> Sequence[str]:
        """Return the machine's own host."""
        return [self.host]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the user's name and private key."""
        return {self.secret_name: {"username", "ssh-privatekey"}}


class TalosSpec(Model):
    """The address and the client certificate of a machine's Talos API."""

    roles: ClassVar[frozenset[Role]] = frozenset({Role.SHUTDOWN})
    target_field: ClassVar[str] = "host"

    host: Host = Field(description="The machine's own name or address, as in its certificate.")
    port: Port = Field(50000, description="The port of its API.")
    secret_name: Name = Field(description="A Secret with the keys ca.crt, tls.crt and tls.key.")

    @property
    def target(self) -> Target:
        """The machine's API."""
        return Target("Talos API", place_of(self.host, self.port, 50000))

    def hosts(self) -> Sequence[str]:
        """Return the machine's own host."""
        return [self.host]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the keys of the authority and of the client's certificate."""
        return {self.secret_name: {"ca.crt", "tls.crt", "tls.key"}}
