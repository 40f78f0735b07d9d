"""Reads from KubeVirt's resources what the eviction of a virtual machine's pod would do."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from wattnap.kube.types.objects import Condition, Fields, Object
from wattnap.kube.types.pods import Pod

INSTANCES = "/apis/kubevirt.io/v1/virtualmachineinstances"
INSTALLATIONS = "/apis/kubevirt.io/v1/kubevirts"
ROLE = "kubevirt.io"
LAUNCHER = {ROLE: "virt-launcher"}
MIGRATING_STRATEGIES = ("LiveMigrate", "LiveMigrateIfPossible")

_DOMAIN = "kubevirt.io/domain"


def is_launcher(labels: Mapping[str, str]) -> bool:
    """Return whether the labels are those of a virt-launcher pod."""
    return labels.get(ROLE) == LAUNCHER[ROLE]


class EvictionSettings(Fields):
    """The eviction strategy of a virtual machine, or the cluster's default."""

    eviction_strategy: str | None = None


class InstanceStatus(Fields):
    """A virtual machine's node, and the node that it has been asked to leave."""

    node_name: str = ""
    evacuation_node_name: str = ""
    conditions: tuple[Condition, ...] | None = None


class Instance(Object):
    """A VirtualMachineInstance."""

    spec: EvictionSettings = msgspec.field(default_factory=EvictionSettings)
    status: InstanceStatus = msgspec.field(default_factory=InstanceStatus)

    @property
    def migratable(self) -> bool:
        """Whether KubeVirt reports the instance as LiveMigratable."""
        conditions = self.status.conditions or ()
        return any(c.type == "LiveMigratable" and c.status == "True" for c in conditions)


class KubeVirtSpec(Fields):
    """The spec of the KubeVirt resource, of which only the eviction strategy is read."""

    configuration: EvictionSettings = msgspec.field(default_factory=EvictionSettings)


class KubeVirtResource(Object):
    """The resource of the kind KubeVirt, which holds the cluster's defaults."""

    spec: KubeVirtSpec = msgspec.field(default_factory=KubeVirtSpec)


@dataclass(frozen=True)
class VirtualMachines:
    """KubeVirt's instances and installations, as the cache has them."""

    instances: Mapping[str, Instance] = field(default_factory=dict)
    installations: Mapping[str, KubeVirtResource] = field(default_factory=dict)

    def instance_of(self, pod: Pod) -> Instance | None:
        """Return the VirtualMachineInstance that a launcher pod runs, or None."""
        meta = pod.metadata
        return self.instances.get(f"{meta.namespace}/{meta.annotations.get(_DOMAIN)}")

    def strategy_of(self, instance: Instance) -> str:
        """Return the instance's evictionStrategy, or else the cluster's."""
        if own := instance.spec.eviction_strategy:
            return own
        found = {each.spec.configuration.eviction_strategy for each in self.installations.values()}
        return (found.pop() if len(found) == 1 else None) or "None"

    def awaits_request(self, pod: Pod) -> bool:
        """Return whether the pod runs its virtual machine, which nobody has asked to leave yet."""
        instance, node = self.instance_of(pod), pod.spec.node_name
        status = instance.status if instance else InstanceStatus()
        return status.node_name == node != status.evacuation_node_name
