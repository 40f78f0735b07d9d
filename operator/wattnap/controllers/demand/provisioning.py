"""Serves the ProvisioningRequests of Wattnap's class, as Kueue and others make them.

A request is Accepted, then Provisioned once all its nodes are ready, and BookingExpired once its
pods are bound or have not come. It is Failed if it can never be met. It is never CapacityRevoked,
since Kueue would then stop a running job.
"""

import math
from dataclasses import dataclass, field

from wattnap.api.base.status import epoch
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.demand.conditions import true_since, with_condition
from wattnap.controllers.demand.pod_groups import outlook
from wattnap.controllers.demand.pod_templates import MOST_PODS, PodTemplates
from wattnap.core.model.constraints import Needs
from wattnap.core.model.plan import GangPlan
from wattnap.core.model.snapshot import Gang, PodView, Topology
from wattnap.core.reasons import Reason
from wattnap.kube.client.rest import Json
from wattnap.kube.client.status_writer import StatusWriter
from wattnap.kube.types.gangs import AUTOSCALING, WAKE_CLASS, ProvisioningRequest, request_of
from wattnap.kube.types.pods import Pod

_API = f"/apis/{AUTOSCALING}/v1"
_VALID_UNTIL = "ValidUntilSeconds"
# These two are cluster-autoscaler's times.
_LONGEST_WAIT_SECONDS = 7 * 86400
_HOLD_SECONDS = 600
_TEMPLATE_WAIT_SECONDS = 120
_REQUIRED, _PREFERRED = (f"kueue.x-k8s.io/podset-{x}-topology" for x in ("required", "preferred"))
_DETAILS = "provisioningClassDetails"


@dataclass
class _Request:
    """A request with the status that it is to have, which the cache may not show yet."""

    resource: ProvisioningRequest
    status: Json
    gang: Gang | None = None
    bound: dict[str, PodView] = field(default_factory=dict)
    """Each consumer that has been seen with a node, by its UID. It may have ended since."""

    @property
    def provisioned_at(self) -> float:
        since = true_since(self.status, "Provisioned")
        return epoch(since) if since else math.inf

    @property
    def over(self) -> bool:
        ended = any(true_since(self.status, kind) for kind in ("Failed", "BookingExpired"))
        return ended or bool(self.resource.metadata.deletion_timestamp)

    def set(self, kind: str, reason: str, message: str, now: float, *, holds: bool = True) -> None:
        self.status = with_condition(self.status, kind, holds, reason, message, now)


class ProvisioningController:
    """Wakes nodes for whole requests, and holds them until the requests' pods are bound."""

    def __init__(self, context: Context, templates: PodTemplates) -> None:
        self._context, self._templates = context, templates
        self._requests: dict[str, _Request] = {}
        self._consumers: dict[str, dict[str, PodView]] = {}
        """By the request's key, and then the pod's."""
        self._writer = StatusWriter(context.client, 0.5, context.request_reconcile)
        path = f"{_API}/provisioningrequests"
        context.cache.watch(path, ProvisioningRequest, self._on_request, optional=True)
        context.cache.subscribe(Pod, self._on_pod)

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add a gang for each open request, the oldest first."""
        pending = {pod.key for pod in inputs.pending} if self._consumers else set()
        early: set[str] = set()
        for request in sorted(self._requests.values(), key=lambda each: _created(each.resource)):
            request.gang = None
            if request.over or self._context.access.observe_only:
                continue
            try:
                self._open(inputs, request, pending, now)
            except ValueError as error:
                request.set("Failed", Reason.INVALID_SPEC, str(error), now)
            if request.gang:
                inputs.add_gang(request.gang)
            if math.isinf(request.provisioned_at):
                early.update(self._consumers.get(request.resource.metadata.key, ()))
        if early:
            # These would wake nodes for a part of their request.
            inputs.pending = [pod for pod in inputs.pending if pod.key not in early]

    def _open(self, inputs: Inputs, request: _Request, pending: set[str], now: float) -> None:
        resource, admitted = request.resource, math.isfinite(request.provisioned_at)
        deadline = request.provisioned_at + _HOLD_SECONDS if admitted else _deadline(resource)
        request.set("Accepted", "Accepted", "Wattnap serves this request", now)
        if now >= deadline:
            kind = "BookingExpired" if admitted else "Failed"
            what = "its pods were not all bound" if admitted else "its nodes were not ready"
            request.set(kind, "TimedOut", f"{what} in time", now)
            return
        inputs.requeue_at(deadline)
        if (found := self._pods(inputs, request, now)) is None:
            return
        pods, topology = found
        consumers = self._consumers.get(resource.metadata.key, {})
        request.bound |= {pod.uid: pod for pod in consumers.values() if self._has_node(pod)}
        if admitted and len(request.bound) >= len(pods):
            request.set("BookingExpired", "PodsBound", "all its pods are bound", now)
            return
        # Once it is provisioned, its pending pods speak for themselves.
        seen = [pod for key, pod in consumers.items() if admitted and key in pending]
        if left := _without(pods, [*request.bound.values(), *seen]):
            name = f"ProvisioningRequest {resource.metadata.key}"
            until = math.inf if admitted else deadline
            request.gang = Gang(name, left, len(left), topology, admitted, until)
        elif not admitted:
            request.set("Provisioned", "Provisioned", "all its pods are bound", now)

    def _pods(
        self, inputs: Inputs, request: _Request, now: float
    ) -> tuple[list[PodView], Topology | None] | None:
        """Return the pods that the request is for, or None while a template has yet to be seen."""
        meta, sets = request.resource.metadata, request.resource.spec.pod_sets
        if not sets or min(s.count for s in sets) < 1 or sum(s.count for s in sets) > MOST_PODS:
            raise ValueError(f"each pod set needs a pod, and all may have {MOST_PODS:,} together")
        pods: list[PodView] = []
        asks: dict[tuple[str, bool], set[Needs]] = {}
        for each in sets:
            name = each.pod_template_ref.name
            if (template := self._templates.get(meta.namespace, name)) is None:
                self._await_template(inputs, request, name, now)
                return None
            pods += [pod := self._templates.pod(template, meta)] * each.count
            notes = template.metadata.annotations
            if label := notes.get(_REQUIRED) or notes.get(_PREFERRED):
                asks.setdefault((label, _REQUIRED in notes), set()).add(pod.needs)
        if not asks:
            return pods, None
        # One domain can be passed on. That of the first pod set to require any is chosen.
        label, required = max(asks, key=lambda ask: ask[1])
        value = (request.status.get(_DETAILS) or {}).get(label)
        return pods, Topology(label, frozenset(asks[label, required]), required, value)

    def _await_template(self, inputs: Inputs, request: _Request, name: str, now: float) -> None:
        text = f"the PodTemplate {name} does not exist"
        if now >= (due := _created(request.resource) + _TEMPLATE_WAIT_SECONDS) and inputs.fresh:
            raise ValueError(text)
        inputs.requeue_at(max(due, now + 1))
        if math.isinf(request.provisioned_at):
            request.set("Provisioned", Reason.GANG_WAITS, f"{text} yet", now, holds=False)

    def _has_node(self, pod: PodView) -> bool:
        return bool(self._context.cache.pods.items[pod.key].spec.node_name)

    def report(self, decision: Decision, now: float) -> None:
        """Write each request's conditions, with an estimate while it waits."""
        for request in self._requests.values():
            if (gang := request.gang) and not gang.admitted:
                _note(request, gang, decision.plan.gangs[gang.name], now)
            if request.status != request.resource.status:
                meta = request.resource.metadata
                path = f"{_API}/namespaces/{meta.namespace}/provisioningrequests/{meta.name}"
                self._writer.write(decision.tasks, path, request.status)

    def _on_request(self, old: ProvisioningRequest | None, new: ProvisioningRequest | None) -> None:
        known = self._requests.pop(old.metadata.key, None) if old else None
        if new is None or new.spec.provisioning_class_name != WAKE_CLASS:
            return
        if known and known.resource.metadata.uid == new.metadata.uid:
            unwritten = known.status != known.resource.status
            known.resource, known.status = new, known.status if unwritten else new.status
        else:
            known = _Request(new, new.status)
        self._requests[new.metadata.key] = known

    def _on_pod(self, old: Pod | None, new: Pod | None, view: PodView | None) -> None:
        if old and (key := request_of(old.metadata)) in self._consumers:
            self._consumers[key].pop(old.metadata.key, None)
            if not self._consumers[key]:
                del self._consumers[key]
        if new and view and (key := request_of(new.metadata)):
            self._consumers.setdefault(key, {})[view.key] = view
            if new.spec.node_name and key in self._requests:
                self._requests[key].bound[view.uid] = view


def _note(request: _Request, gang: Gang, plan: GangPlan, now: float) -> None:
    if plan.why.reason is Reason.GANG_NEVER_FITS:
        request.set("Failed", plan.why.reason, plan.why.message, now)
        return
    reason = "Provisioned" if plan.ready else plan.why.reason
    request.set("Provisioned", reason, outlook(plan), now, holds=plan.ready)
    if plan.ready and gang.topology and plan.domain is not None:
        request.status |= {_DETAILS: {gang.topology.label: plan.domain}}


def _created(resource: ProvisioningRequest) -> float:
    created = resource.metadata.creation_timestamp
    return created.timestamp() if created else 0


def _deadline(resource: ProvisioningRequest) -> float:
    text = (resource.spec.parameters or {}).get(_VALID_UNTIL, str(_LONGEST_WAIT_SECONDS))
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise ValueError(f"{_VALID_UNTIL} must be a whole number of seconds, not {text[:40]!r}")
    return _created(resource) + int(text)


def _without(pods: list[PodView], consumers: list[PodView]) -> tuple[PodView, ...]:
    """Leave out one pod for each consumer: one with the same requests, or else the last."""
    alike: dict[object, list[PodView]] = {}
    for pod in pods:
        alike.setdefault(pod.needs.requests, []).append(pod)
    unmatched = 0
    for consumer in consumers:
        if same := alike.get(consumer.needs.requests):
            same.pop()
        else:
            unmatched += 1
    left = [pod for each in alike.values() for pod in each]
    return tuple(left[: max(len(left) - unmatched, 0)])
