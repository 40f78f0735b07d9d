"""The fields of Kubernetes objects that Wattnap reads. Decoding skips all others."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field


class Fields(Struct, rename="camel", gc=False):
    """The base of all these structs, which maps snake_case fields to Kubernetes' camelCase."""


class Owner(Fields):
    """One of an object's `ownerReferences`."""

    kind: str
    name: str
    uid: str
    controller: bool = False


class Meta(Fields):
    """An object's `metadata`."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[Owner, ...] = ()
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None

    @property
    def key(self) -> str:
        """NAMESPACE/NAME, or just the name of a cluster-scoped object."""
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def controller(self) -> Owner | None:
        """The owner that is marked as the controller, or None."""
        return next((owner for owner in self.owner_references if owner.controller), None)


class Object(Fields):
    """Any Kubernetes object, read only for its metadata."""

    metadata: Meta


class Custom(Object):
    """One of Wattnap's own resources."""

    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


class Condition(Fields):
    """One of the `conditions` in an object's status."""

    type: str
    status: str
    reason: str = ""


class Expression(Fields):
    """One of a selector's `matchExpressions` or `matchFields`."""

    key: str
    operator: str = "In"
    values: tuple[str, ...] = ()


class LabelSelector(Fields):
    """A selector of objects by their labels."""

    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class NodeTerm(Fields):
    """One of the `nodeSelectorTerms`, all of whose expressions must hold."""

    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Fields):
    """A choice of nodes, which matches if any of its terms does."""

    node_selector_terms: tuple[NodeTerm, ...] = ()


class Taint(Fields, omit_defaults=True):
    """A taint as it stands in a Node's spec."""

    key: str
    effect: str
    value: str = ""
    time_added: str | None = None


class NodeSpec(Fields):
    """A Node's cordon and taints."""

    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeInfo(Fields):
    """The IDs that tell which machine a Node is, and which boot."""

    system_uuid: str = field(default="", name="systemUUID")
    boot_id: str = field(default="", name="bootID")


class NodeCondition(Condition):
    """A Node's condition, with the time at which it last changed."""

    last_transition_time: datetime | None = None


class NodeStatus(Fields):
    """A Node's allocatable resources, conditions, IDs and volumes in use."""

    allocatable: dict[str, str] = {}
    conditions: tuple[NodeCondition, ...] = ()
    node_info: NodeInfo = field(default_factory=NodeInfo)
    volumes_in_use: tuple[str, ...] = ()


class Node(Object):
    """A core/v1 Node."""

    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def readiness(self) -> NodeCondition | None:
        """The node's Ready condition, or None if it has not reported one."""
        return next((each for each in self.status.conditions if each.type == "Ready"), None)

    @property
    def ready(self) -> bool:
        """Whether the node's Ready condition is true."""
        return any(c.type == "Ready" and c.status == "True" for c in self.status.conditions)


class VolumeAffinity(Fields):
    """The nodes from which a PersistentVolume can be reached."""

    required: NodeSelector | None = None


class Named(Fields):
    """Stands for a part of which only the presence matters."""


class CsiSource(Fields):
    """The CSI driver of a volume, and the volume's handle there."""

    driver: str = ""
    volume_handle: str = ""


class StoragePhase(Fields):
    """The status of a volume or a claim, of which only the phase is read."""

    phase: str = ""


class VolumeSpec(Fields):
    """A PersistentVolume's source, size and class, and the claim that it is bound to."""

    node_affinity: VolumeAffinity | None = None
    storage_class_name: str = ""
    capacity: dict[str, str] = {}
    claim_ref: Meta | None = None
    nfs: Named | None = None
    local: Named | None = None
    host_path: Named | None = None
    csi: CsiSource | None = None
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""


class PersistentVolume(Object):
    """A core/v1 PersistentVolume."""

    spec: VolumeSpec
    status: StoragePhase = field(default_factory=StoragePhase)


class Resources(Fields):
    """The requests and limits of a container, a pod or a claim."""

    requests: dict[str, str] = {}
    limits: dict[str, str] = {}


class ClaimSpec(Fields):
    """The storage that a PersistentVolumeClaim asks for, and the volume that it is bound to."""

    volume_name: str = ""
    storage_class_name: str | None = None
    """In a template, None stands for the default class."""
    selector: LabelSelector | None = None
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    resources: Resources = field(default_factory=Resources)


class Claim(Object):
    """A PersistentVolumeClaim."""

    spec: ClaimSpec
    status: StoragePhase = field(default_factory=StoragePhase)


class TopologyTerm(Fields):
    """One of a StorageClass's `allowedTopologies`."""

    match_label_expressions: tuple[Expression, ...] = ()


class StorageClass(Object):
    """A StorageClass, which says who provisions its volumes, when and where."""

    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()
