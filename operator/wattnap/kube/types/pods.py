"""The fields of Pods and DaemonSets that Wattnap reads."""

from datetime import datetime

from msgspec import field

from wattnap.kube.types.objects import (
    ClaimSpec,
    Condition,
    Fields,
    LabelSelector,
    Meta,
    Named,
    NodeSelector,
    Object,
    Resources,
)

PODS = "/api/v1/pods"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
"""The field selector for pods that hold, or want, room on a node."""
REFUSAL = "Wattnap is shutting down the node"
"""Is in the message with which the chart's admission policy refuses a pod."""


class Port(Fields):
    """A container's port. A host port limits the nodes that the pod fits on."""

    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Fields):
    """A container's resources and ports, and the restart policy that marks a sidecar."""

    name: str = ""
    resources: Resources | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""


class Toleration(Fields):
    """A toleration as it stands in a pod's spec."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class NodeAffinity(Fields):
    """The required part of a pod's node affinity."""

    required: NodeSelector | None = field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class PodTerm(Fields):
    """A term of pod affinity or anti-affinity: which pods, and in which topology."""

    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedTerm(Fields):
    """A preferred term of pod affinity, whose weight is not read."""

    pod_affinity_term: PodTerm


class PodAffinity(Fields):
    """The required and preferred terms of a pod affinity or anti-affinity."""

    preferred: tuple[WeightedTerm, ...] = field(
        default=(), name="preferredDuringSchedulingIgnoredDuringExecution"
    )
    required: tuple[PodTerm, ...] = field(
        default=(), name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class Affinity(Fields):
    """A pod's affinities to nodes and to other pods."""

    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class Spread(Fields):
    """One of a pod's `topologySpreadConstraints`."""

    topology_key: str
    max_skew: int
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class ClaimSource(Fields):
    """A pod volume's reference to a PersistentVolumeClaim."""

    claim_name: str


class EmptyDir(Fields):
    """An emptyDir volume, which is on disk unless its medium is Memory."""

    medium: str = ""


class ClaimTemplate(Fields):
    """The PersistentVolumeClaim that is made for an ephemeral volume."""

    spec: ClaimSpec = field(default_factory=ClaimSpec)


class Ephemeral(Fields):
    """A generic ephemeral volume, whose claim lives as long as the pod."""

    volume_claim_template: ClaimTemplate = field(default_factory=ClaimTemplate)


class Volume(Fields):
    """One of a pod's volumes, with the sources that Wattnap tells apart."""

    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Ephemeral | None = None
    empty_dir: EmptyDir | None = None
    host_path: Named | None = None
    projected: Named | None = None
    config_map: Named | None = None
    secret: Named | None = None
    downward_api: Named | None = field(default=None, name="downwardAPI")
    nfs: Named | None = None
    image: Named | None = None
    csi: Named | None = None


class PodClaim(Fields):
    """One of a pod's ResourceClaims, in its spec or in its status."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class Gate(Fields):
    """One of a pod's `schedulingGates`."""

    name: str


class PodSpec(Fields):
    """The fields of a pod's spec that decide where it fits and whether it can move."""

    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    restart_policy: str = "Always"
    host_network: bool = False
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, str] | None = None
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[Spread, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()
    runtime_class_name: str = ""
    scheduling_gates: tuple[Gate, ...] = ()
    active_deadline_seconds: int | None = None


class ContainerStatus(Fields):
    """A container's actual resources, which differ from its spec during a resize."""

    name: str = ""
    resources: Resources | None = None


class PodCondition(Condition):
    """A Pod's condition, with the scheduler's or the kubelet's words."""

    message: str = ""


class PodStatus(Fields):
    """A pod's phase, conditions and start time, and the resources and claims that it got."""

    phase: str = "Pending"
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[PodCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] = ()


class Pod(Object):
    """A core/v1 Pod."""

    spec: PodSpec
    status: PodStatus = field(default_factory=PodStatus)

    @property
    def unschedulable(self) -> bool:
        """Whether the scheduler has tried the pod and found no node, or none that may take it."""
        return any(
            c.type == "PodScheduled" and (c.reason == "Unschedulable" or REFUSAL in c.message)
            for c in self.status.conditions
        )


class Template(Fields):
    """The pod template of a controller."""

    spec: PodSpec
    metadata: Meta = field(default_factory=Meta)


class UpdateStrategy(Fields):
    """A DaemonSet's way of replacing its pods: RollingUpdate or OnDelete."""

    type: str = "RollingUpdate"


class DaemonSetSpec(Fields):
    """A DaemonSet's pod template and update strategy."""

    template: Template
    update_strategy: UpdateStrategy = field(default_factory=UpdateStrategy)


class DaemonSetStatus(Fields):
    """A DaemonSet's counts of pods, which show whether a rollout is under way."""

    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_available: int = 0


class DaemonSet(Object):
    """An apps/v1 DaemonSet."""

    spec: DaemonSetSpec
    status: DaemonSetStatus = field(default_factory=DaemonSetStatus)
