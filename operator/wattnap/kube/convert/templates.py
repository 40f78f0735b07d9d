"""Works out what the pod that a controller would create in place of a running one needs.

Neither side tells it all. The template lacks what webhooks inject, and the running pod lacks what
has changed since it was made. So the replacement is taken to need what either of them needs.
"""

from typing import TypeVar

from msgspec import field
from msgspec.structs import replace

from wattnap.core.model.constraints import Needs, only_node
from wattnap.kube.convert.admission import Admission
from wattnap.kube.convert.requests import larger_requests
from wattnap.kube.convert.spec_needs import Namespaces, spec_needs
from wattnap.kube.types.objects import Fields, Object
from wattnap.kube.types.pods import Container, Pod, PodSpec, Template

T = TypeVar("T")

CONTROLLERS = (
    "/apis/apps/v1/replicasets",
    "/apis/apps/v1/statefulsets",
    "/api/v1/replicationcontrollers",
)
REVISION = "controller-revision-hash"


class _ControllerSpec(Fields):
    replicas: int = 1
    template: Template | None = None


class _ControllerStatus(Fields):
    update_revision: str = ""


class Controller(Object):
    """A workload controller, such as a ReplicaSet or a StatefulSet, with its pod template."""

    spec: _ControllerSpec = field(default_factory=_ControllerSpec)
    status: _ControllerStatus = field(default_factory=_ControllerStatus)

    @property
    def outline(self) -> tuple[object, ...]:
        """The fields that decide which pods the controller makes, for detecting a change."""
        return self.metadata.uid, self.metadata.controller, self.spec.template, self.status

    def shrink(self) -> None:
        """Drop the fields that are never read.

        Most ReplicaSets are old revisions without replicas.
        """
        self.metadata.labels = self.metadata.annotations = {}
        if not self.spec.replicas:
            self.spec.template, self.metadata.owner_references = None, ()
        elif self.spec.template:
            self.spec.template.metadata.annotations = {}

    def may_have_changed_since(self, pod: Pod) -> bool:
        """Return whether the pod may have been made from an earlier template."""
        if self.status.update_revision:
            return pod.metadata.labels.get(REVISION) != self.status.update_revision
        # A Deployment makes a new ReplicaSet for each change.
        return self.metadata.controller is None


def replacement_needs(
    pod: Pod, running: Needs, owner: Controller, admission: Admission, namespaces: Namespaces
) -> Needs:
    """Return the needs of the pod that the controller would create in this one's place.

    `running` and the result leave out what the pod's claims need.
    """
    if (template := owner.spec.template) is None:
        return running
    meta = replace(pod.metadata, labels=pod.metadata.labels | template.metadata.labels)
    spec = admission.admit(template.spec, meta.namespace, meta.labels)
    spec = replace(
        spec,
        containers=_with_injected(spec.containers, pod.spec.containers),
        init_containers=_with_injected(spec.init_containers, pod.spec.init_containers),
    )
    made = spec_needs(Pod(meta, spec), namespaces)
    named_node = (only_node(spec.node_name),) if spec.node_name else ()
    tolerations, unknown = running.tolerations, admission.obstacle(spec, meta.namespace)
    if spec.scheduling_gates:
        unknown = "a template with a scheduling gate"
    if owner.may_have_changed_since(pod):
        # Admission adds tolerations for Kubernetes' own taints, and for extended resources.
        tolerations = tuple(
            each
            for each in tolerations
            if each in made.tolerations
            or each.key.startswith("node.kubernetes.io/")
            or each.key in dict(made.requests)
        )
        if meta.labels != pod.metadata.labels or _asks_for_others(spec, pod.spec):
            unknown = "a template whose labels, volumes, claims or scheduler have changed"
    return replace(
        running,
        requests=larger_requests(running.requests, made.requests),
        node_affinity=_union(running.node_affinity, made.node_affinity + named_node),
        tolerations=tolerations,
        host_ports=_union(running.host_ports, made.host_ports),
        affinity=_union(running.affinity, made.affinity),
        anti_affinity=_union(running.anti_affinity, made.anti_affinity),
        spreads=_union(running.spreads, made.spreads),
        unmodelled=running.unmodelled or made.unmodelled or unknown,
    )


def _with_injected(
    declared: tuple[Container, ...], running: tuple[Container, ...]
) -> tuple[Container, ...]:
    """Return the declared containers, with those that were injected into the running pod.

    The running pod's order is kept, since it decides which init containers run side by side.
    """
    return tuple({each.name: each for each in (*running, *declared)}.values())


def _asks_for_others(template: PodSpec, running: PodSpec) -> bool:
    return (
        template.scheduler_name not in (running.scheduler_name, "default-scheduler")
        or any(each not in running.resource_claims for each in template.resource_claims)
        or any(each not in running.volumes for each in template.volumes)
    )


def _union(one: tuple[T, ...], other: tuple[T, ...]) -> tuple[T, ...]:
    return one + tuple(each for each in other if each not in one)
