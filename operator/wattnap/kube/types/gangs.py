"""The fields of PodGroups and ProvisioningRequests that Wattnap reads, and how pods join them."""

from typing import Any

from msgspec import field

from wattnap.kube.types.objects import Fields, Meta, Object

VOLCANO = "scheduling.volcano.sh/v1beta1"
COSCHEDULING = "scheduling.x-k8s.io/v1alpha1"
AUTOSCALING = "autoscaling.x-k8s.io"
WAKE_CLASS = "wake.wattnap.io"
TASK = "volcano.sh/task-spec"

_CONSUMES = (
    f"{AUTOSCALING}/consume-provisioning-request",
    "cluster-autoscaler.kubernetes.io/consume-provisioning-request",
)


def pod_group_of(pod: Meta) -> tuple[str, str] | None:
    """Return the API version and the key of the PodGroup that the pod names, if any."""
    if name := pod.annotations.get("scheduling.k8s.io/group-name"):
        return VOLCANO, f"{pod.namespace}/{name}"
    if name := pod.labels.get("scheduling.x-k8s.io/pod-group"):
        return COSCHEDULING, f"{pod.namespace}/{name}"
    return None


def request_of(pod: Meta) -> str | None:
    """Return the key of the ProvisioningRequest that the pod consumes, if any."""
    name = next(filter(None, map(pod.annotations.get, _CONSUMES)), None)
    return name and f"{pod.namespace}/{name}"


class _GroupSpec(Fields):
    min_member: int = 0
    min_task_member: dict[str, int] | None = None


class _GroupStatus(Fields):
    succeeded: int = 0


class PodGroup(Object):
    """A PodGroup of Volcano, or of the scheduler's plugin for coscheduling."""

    spec: _GroupSpec = field(default_factory=_GroupSpec)
    status: _GroupStatus = field(default_factory=_GroupStatus)


class PodSet(Fields):
    """A number of pods from one PodTemplate."""

    pod_template_ref: Meta
    count: int


class _RequestSpec(Fields):
    provisioning_class_name: str = ""
    pod_sets: tuple[PodSet, ...] = ()
    parameters: dict[str, str] | None = None


class ProvisioningRequest(Object):
    """A request for room for some pods, all at once."""

    spec: _RequestSpec = field(default_factory=_RequestSpec)
    status: dict[str, Any] = {}
