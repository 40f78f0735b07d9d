"""The fields of Kubernetes objects that Wattnap reads. Decoding skips all others."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field


class Fields(Struct, rename="camel", gc=False):
    pass


class Owner(Fields):
    kind: str
    name: str
    uid: str
    controller: bool = False


class Meta(Fields):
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
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def controller(self) -> Owner | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Object(Fields):
    metadata: Meta


class Custom(Object):
    """One of Wattnap's own resources."""

    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


class Condition(Fields):
    type: str
    status: str
    reason: str = ""


class Expression(Fields):
    key: str
    operator: str = "In"
    values: tuple[str, ...] = ()


class LabelSelector(Fields):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class NodeTerm(Fields):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Fields):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class Taint(Fields, omit_defaults=True):
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None


class NodeSpec(Fields):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeInfo(Fields):
    system_uuid: str = field(default="", name="systemUUID")
    boot_id: str = field(default="", name="bootID")


class NodeCondition(Condition):
    last_transition_time: datetime | None = None


class NodeStatus(Fields):
    allocatable: dict[str, str] = {}
    conditions: tuple[NodeCondition, ...] = ()
    node_info: NodeInfo = field(default_factory=NodeInfo)
    volumes_in_use: tuple[str, ...] = ()


class Node(Object):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def readiness(self) -> NodeCondition | None:
        return next((each for each in self.status.conditions if each.type == "Ready"), None)

    @property
    def ready(self) -> bool:
        return any(c.type == "Ready" and c.status == "True" for c in self.status.conditions)


class VolumeAffinity(Fields):
    required: NodeSelector | None = None


class Named(Fields):
    """Stands for a part of which only the presence matters."""


class CsiSource(Fields):
    driver: str = ""
    volume_handle: str = ""


class StoragePhase(Fields):
    phase: str = ""


class VolumeSpec(Fields):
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
    spec: VolumeSpec
    status: StoragePhase = field(default_factory=StoragePhase)


class Resources(Fields):
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}


class ClaimSpec(Fields):
    volume_name: str = ""
    storage_class_name: str | None = None
    """In a template, None stands for the default class."""
    selector: LabelSelector | None = None
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    resources: Resources = field(default_factory=Resources)


class Claim(Object):
    spec: ClaimSpec
    status: StoragePhase = field(default_factory=StoragePhase)


class TopologyTerm(Fields):
    match_label_expressions: tuple[Expression, ...] = ()


class StorageClass(Object):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()
