"""Keeps room free for CapacityBuffers, in the pools that ask for that."""

import math

from msgspec import field

from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.demand.conditions import with_condition
from wattnap.controllers.demand.pod_templates import MOST_PODS, PodTemplates
from wattnap.core.model.snapshot import PodView, UpcomingPods
from wattnap.core.reasons import Reason, Why
from wattnap.kube.client.rest import Json
from wattnap.kube.client.status_writer import StatusWriter
from wattnap.kube.convert.requests import amount
from wattnap.kube.types.gangs import AUTOSCALING
from wattnap.kube.types.objects import Fields, Meta, Object
from wattnap.kube.types.pods import Template

_API = f"/apis/{AUTOSCALING}/v1beta1"
_ACTIVE = "buffer.x-k8s.io/active-capacity"
_SCALABLE = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")


class _Scalable(Fields):
    kind: str
    name: str


class _Spec(Fields):
    provisioning_strategy: str = _ACTIVE
    pod_template_ref: Meta | None = None
    scalable_ref: _Scalable | None = None
    replicas: int | None = None
    percentage: int | None = None
    limits: dict[str, str | int] | None = None


class CapacityBuffer(Object):
    """Room to keep free, in the shape of pods."""

    spec: _Spec = field(default_factory=_Spec)
    status: Json = {}


class CapacityBufferController:
    """Resolves each CapacityBuffer into pods, and has nodes kept or woken for them."""

    def __init__(self, context: Context, templates: PodTemplates) -> None:
        self._context, self._templates = context, templates
        self._writer = StatusWriter(context.client, 0.5, context.request_reconcile)
        path = f"{_API}/capacitybuffers"
        self._buffers = context.cache.watch(path, CapacityBuffer, lambda *_: None, optional=True)

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add each buffer's pods as upcoming now, and write how many they are."""
        policy = inputs.fleet.policy
        pools = frozenset(name for name in policy if policy[name].spare_room.serves_buffers)
        for buffer in self._buffers.items.values() if pools else ():
            if buffer.spec.provisioning_strategy != _ACTIVE or buffer.metadata.deletion_timestamp:
                continue
            meta, pods, problem = buffer.metadata, tuple[PodView, ...](), ""
            try:
                pods = self._pods(buffer)
            except ValueError as error:
                problem = str(error)
            why = Why(Reason.HEADROOM, f"it keeps room for the CapacityBuffer {meta.key}")
            inputs.add_upcoming([UpcomingPods(now, pods, why, pools)] if pods else ())
            status = buffer.status | {"replicas": len(pods)}
            reason = Reason.INVALID_SPEC if problem else Reason.HEADROOM
            for kind in ("ReadyForProvisioning", "Provisioning"):
                status = with_condition(status, kind, not problem, reason, problem, now)
            if status != buffer.status and not self._context.access.observe_only:
                path = f"{_API}/namespaces/{meta.namespace}/capacitybuffers/{meta.name}"
                self._writer.write(inputs.tasks, path, status)

    def report(self, decision: Decision, now: float) -> None:
        """Report nothing."""

    def _pods(self, buffer: CapacityBuffer) -> tuple[PodView, ...]:
        spec, (template, scale) = buffer.spec, self._shape(buffer)
        if template is None:
            return ()
        pod = self._templates.pod(template, buffer.metadata)
        asked = [spec.replicas] if spec.replicas is not None else []
        if spec.percentage is not None and spec.scalable_ref:
            asked.append(math.ceil(scale * spec.percentage / 100))
        limits = spec.limits or {}
        most = [amount(r, str(limits[r])) // n for r, n in pod.needs.requests if r in limits]
        if not (asked or most):
            raise ValueError("it needs replicas, a percentage, or a limit on what its pod requests")
        if (count := min([max(asked), *most] if asked else most)) > MOST_PODS:
            raise ValueError(f"it may stand for {MOST_PODS:,} pods at most")
        return (pod,) * count

    def _shape(self, buffer: CapacityBuffer) -> tuple[Template | None, int]:
        """Return the buffer's template, and the replicas of its scalable."""
        spec, namespace = buffer.spec, buffer.metadata.namespace
        if reference := spec.pod_template_ref:
            if (template := self._templates.get(namespace, reference.name)) is None:
                raise ValueError(f"the PodTemplate {reference.name} does not exist")
            return template, 0
        if not (scalable := spec.scalable_ref) or scalable.kind not in _SCALABLE:
            raise ValueError(f"it needs a podTemplateRef, or a scalableRef to one of {_SCALABLE}")
        found = []
        for each in self._context.cache.controllers.values():
            named = each.metadata.controller if scalable.kind == "Deployment" else each.metadata
            if each.metadata.namespace == namespace and named and named.name == scalable.name:
                found.append(each.spec)
        # During a rollout a Deployment has several ReplicaSets. One without replicas is not kept.
        largest = max(found, key=lambda each: each.replicas, default=None)
        return largest.template if largest else None, sum(each.replicas for each in found)
