"""The fields of the drivers that ask another system to switch the machine."""

from collections.abc import Mapping, Sequence, Set
from typing import ClassVar

from pydantic import Field

from wattnap.api.base.fields import Name
from wattnap.api.base.model import Check, Model
from wattnap.api.v1alpha1.drivers.fields import PINNED, BaseUrl, Pin, Role, Target, netloc_of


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


class ProxmoxSpec(Model):
    """A virtual machine of Proxmox VE, or one of its hosts."""

    roles: ClassVar[frozenset[Role]] = frozenset({Role.WAKE, Role.SHUTDOWN})
    target_field: ClassVar[str] = "url"

    url: BaseUrl = Field(description="A host that stays on, as https://HOST:8006.")
    vmid: int | None = Field(None, ge=100, le=999_999_999, description="The virtual machine.")
    host: str | None = Field(
        None,
        max_length=63,
        pattern="^[A-Za-z0-9][-A-Za-z0-9]*$",
        description="The name of the cluster's host to switch, in place of a virtual machine.",
    )
    secret_name: Name = Field(
        description="A Secret with the key token, as USER@REALM!ID=VALUE, and optionally ca.crt."
    )
    certificate_sha256: Pin | None = Field(None, description=PINNED)

    checks = (
        Check(
            "vmid",
            "or host must be given, and only one",
            "has(self.vmid) != has(self.host)",
            lambda self: (self["vmid"] is None) != (self["host"] is None),
        ),
    )

    @property
    def target(self) -> Target:
        """The virtual machine or the host."""
        return Target("Proxmox", netloc_of(self.url), self.host or f"VM {self.vmid}")

    def hosts(self) -> Sequence[str]:
        """Return the API's URL."""
        return [self.url]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the key of the API token."""
        return {self.secret_name: {"token"}}


class MaasSpec(Model):
    """A machine that MAAS has deployed."""

    roles: ClassVar[frozenset[Role]] = frozenset({Role.WAKE, Role.SHUTDOWN})
    target_field: ClassVar[str] = "systemID"

    url: BaseUrl = Field(description="The region controller, as https://HOST:5443/MAAS.")
    system_id: str = Field(
        alias="systemID", max_length=64, pattern="^[-a-z0-9]+$", description="The machine's ID."
    )
    secret_name: Name = Field(
        description="A Secret with the key token, which is the API key, and optionally ca.crt."
    )
    certificate_sha256: Pin | None = Field(None, description=PINNED)

    @property
    def target(self) -> Target:
        """The machine."""
        return Target("MAAS machine", netloc_of(self.url), self.system_id)

    def hosts(self) -> Sequence[str]:
        """Return the API's URL."""
        return [self.url]

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return the name of the API key."""
        return {self.secret_name: {"token"}}


class JobSpec(Model):
    """A suspended CronJob whose template switches machines, and which of them this one is."""

    roles: ClassVar[frozenset[Role]] = frozenset({Role.WAKE, Role.SHUTDOWN})
    target_field: ClassVar[str] = "machine"

    namespace: Name = Field(description="One of the chart's powerJobs.namespaces.")
    cron_job: Name = Field(description="The CronJob whose jobTemplate is run.")
    machine: str = Field(
        max_length=253,
        pattern="^[A-Za-z0-9][-A-Za-z0-9._:]*$",
        description="Given to the Job. The CronJob's annotation wattnap.io/machines must list it.",
    )

    @property
    def target(self) -> Target:
        """The machine, as the template knows it."""
        return Target("Job", f"{self.namespace}/{self.cron_job}", self.machine)

    def hosts(self) -> Sequence[str]:
        """Return no host, since only the API server is contacted."""
        return []

    def secret_keys(self) -> Mapping[str, Set[str]]:
        """Return no keys, since the template names its own credentials."""
        return {}
