"""Turns the Workloads that Kueue will admit next into gangs that are expected."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from wattnap.api.base.status import timestamp
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.demand.pod_templates import MOST_PODS, PodTemplates
from wattnap.core.model.snapshot import Gang, NodeRequest, PodView, Topology
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.queue_order import Admission, Ask, Running, admissions
from wattnap.kube.client.watch import Watch
from wattnap.kube.convert.requests import amount
from wattnap.kube.types import kueue
from wattnap.kube.types.objects import Object
from wattnap.kube.types.pods import Pod

T = TypeVar("T", bound=Object)

_MOST_WAITING, _MOST_ENDING, _MOST_EXPECTED = 200, 100, 20
"""How far down each ClusterQueue the forecast looks."""
_RENEW_SECONDS = 1
_PATIENCE_SECONDS = 300
_HANDOVER_SECONDS = 30
"""How long nodes are kept for a Workload that has got its quota, until its pods or its request
speak for themselves."""


@dataclass(frozen=True)
class _Expected:
    workload: kueue.Workload
    admission: Admission
    gang: Gang


class QueueController:
    """Has nodes ready for the next Workloads of each ClusterQueue that asks for that."""

    def __init__(self, context: Context, templates: PodTemplates) -> None:
        self._context, self._templates = context, templates
        self._changed, self._renewed_at = False, -math.inf
        self._expected: list[_Expected] = []
        self._nodes: dict[str, frozenset[str]] = {}
        """Those that the last plan chose, by the Workload's key."""
        self._handed_over: dict[str, float] = {}
        """Until when each node is kept."""
        self._told: dict[str, float] = {}
        self._pods_of: defaultdict[str, set[str]] = defaultdict(set)

        def follow(plural: str, shape: type[T]) -> Watch[T]:
            shrink = getattr(shape, "shrink", lambda _: None)
            path = f"/apis/{kueue.KUEUE}/{plural}"
            return context.cache.watch(path, shape, self._on_change, optional=True, shrink=shrink)

        self._workloads = follow("workloads", kueue.Workload)
        self._queues = follow("clusterqueues", kueue.ClusterQueue)
        self._local_queues = follow("localqueues", kueue.LocalQueue).items
        self._flavors = follow("resourceflavors", kueue.ResourceFlavor).items
        context.cache.subscribe(Pod, self._on_pod)

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add a gang for each Workload whose admission can be foreseen."""
        if self._changed and abs(now - self._renewed_at) >= _RENEW_SECONDS:
            self._changed, self._renewed_at = False, now
            self._renew()
        if self._changed:
            inputs.requeue_at(self._renewed_at + _RENEW_SECONDS)
        for each in self._expected:
            key = each.admission.key
            if (workload := self._workloads.items.get(key)) and workload.waiting:
                gone = (uid for k in each.admission.after for uid in self._pods_of.get(k, ()))
                inputs.add_gang(replace(each.gang, after=frozenset(gone)))
        for key, uids in self._pods_of.items():
            if (workload := self._workloads.items.get(key)) and workload.is_over(now):
                inputs.ending |= uids
        for key, nodes in self._nodes.items():
            if (workload := self._workloads.items.get(key)) and workload.status.admission:
                self._handed_over |= dict.fromkeys(nodes, now + _HANDOVER_SECONDS)
        self._handed_over = {node: end for node, end in self._handed_over.items() if now < end}
        for node, end in self._handed_over.items():
            why = Why(Reason.GANG, "it is wanted for a Workload that has just got its quota")
            inputs.request_node(node, NodeRequest(why))
            inputs.requeue_at(end)

    def report(self, decision: Decision, now: float) -> None:
        """Post an Event on each Workload whose expected admission has changed."""
        plans, told, self._nodes = decision.plan.gangs, dict[str, float](), {}
        for each in self._expected:
            key, at = each.admission.key, each.admission.at
            if plan := plans.get(each.gang.name):
                self._nodes[key] = plan.nodes
            if math.isfinite(at) and told.setdefault(key, at) != self._told.get(key):
                text = f"it should get its quota by {timestamp(at, 'seconds')}"
                about, reason = each.workload.metadata, Reason.QUOTA_EXPECTED
                self._context.events.post(
                    kueue.KUEUE, "Workload", about, reason, text, warning=False
                )
        self._told = told

    def _renew(self) -> None:
        self._expected = []
        for queue in self._queues.items.values():
            asked = queue.metadata.annotations.get(kueue.WAKE_AHEAD) == "true"
            if asked and queue.status.true_since("Active"):
                with self._queues.aside.guard(queue, "foreseeing its admissions"):
                    self._expected += self._foresee(queue)

    def _foresee(self, queue: kueue.ClusterQueue) -> Iterator[_Expected]:
        groups = [
            [
                (each.name, {r.name: amount(r.name, str(r.nominal_quota)) for r in each.resources})
                for each in group.flavors
            ]
            for group in queue.spec.resource_groups
        ]
        running, waiting = self._members(queue.metadata.name)
        asks = {}
        for workload in waiting[:_MOST_WAITING]:
            with self._workloads.aside.guard(workload, "counting its requests"):
                asks[workload.metadata.key] = list(self._asks(workload))
        strict = queue.spec.queueing_strategy == "StrictFIFO"
        for admission in islice(admissions(groups, running, asks, strict=strict), _MOST_EXPECTED):
            workload = self._workloads.items[admission.key]
            flavors = (self._flavors[name] for each in admission.flavors for name in each)
            # With free quota, Kueue waits only if it looks for room itself, among the awake nodes.
            if math.isfinite(admission.at) or any(each.spec.topology_name for each in flavors):
                gang = self._gang(workload, admission)
                yield from [_Expected(workload, admission, gang)] * bool(gang.pods)

    def _members(self, queue: str) -> tuple[list[Running], list[kueue.Workload]]:
        """Return the Workloads that hold quota, and in Kueue's order those that wait for it."""
        running, waiting = [], []
        for key, workload in self._workloads.items.items():
            local = self._local_queues.get(
                f"{workload.metadata.namespace}/{workload.spec.queue_name}"
            )
            if admission := workload.status.admission:
                if admission.cluster_queue == queue and not workload.finished:
                    running.append(Running(key, _usage(workload), workload.ends_at))
            elif local and local.spec.cluster_queue == queue and local.status.true_since("Active"):
                waiting += [workload] * workload.waiting
        running.sort(key=lambda job: job.ends_at)
        running[_MOST_ENDING:] = [replace(job, ends_at=math.inf) for job in running[_MOST_ENDING:]]
        waiting.sort(key=lambda each: (-each.spec.priority, str(each.metadata.creation_timestamp)))
        return running, waiting

    def _asks(self, workload: kueue.Workload) -> Iterator[Ask]:
        if sum(each.count for each in workload.spec.pod_sets) > MOST_PODS:
            raise ValueError(f"it has more than {MOST_PODS:,} pods")
        for each in workload.spec.pod_sets:
            requests = self._templates.pod(each.template, workload.metadata).needs.requests
            suits = partial(self._suits, each.template.spec.node_selector or {})
            yield Ask({name: count * each.count for name, count in requests}, suits)

    def _suits(self, selector: dict[str, str], name: str) -> bool:
        flavor = self._flavors.get(name)
        return flavor is not None and all(
            selector.get(key, value) == value for key, value in flavor.spec.node_labels.items()
        )

    def _gang(self, workload: kueue.Workload, admission: Admission) -> Gang:
        pods: list[PodView] = []
        topology = None
        for each, flavors in zip(workload.spec.pod_sets, admission.flavors, strict=True):
            spec = each.template.spec
            for flavor in (self._flavors[name].spec for name in flavors):
                selector = (spec.node_selector or {}) | flavor.node_labels
                tolerations = spec.tolerations + flavor.tolerations
                spec = replace(spec, node_selector=selector, tolerations=tolerations)
            pod = self._templates.pod(replace(each.template, spec=spec), workload.metadata)
            pods += [pod] * each.count
            wish = each.topology_request
            if label := wish.required or wish.preferred:
                topology = topology or Topology(label, frozenset(), bool(wish.required))
                if label == topology.label:
                    topology = replace(topology, needs=topology.needs | {pod.needs})
        name = f"Workload {admission.key}"
        gang = Gang(name, tuple(pods), len(pods), topology, patience_seconds=_PATIENCE_SECONDS)
        return replace(gang, expected_at=admission.at)

    def _on_change(self, old: Object | None, new: Object | None) -> None:
        self._changed = True

    def _on_pod(self, old: Pod | None, new: Pod | None, view: PodView | None) -> None:
        if old and (key := _workload_of(old)):
            self._pods_of[key].discard(old.metadata.uid)
            if not self._pods_of[key]:
                del self._pods_of[key]
        if new and (key := _workload_of(new)):
            self._pods_of[key].add(new.metadata.uid)


def _workload_of(pod: Pod) -> str | None:
    name = pod.metadata.annotations.get(kueue.WORKLOAD)
    return name and f"{pod.metadata.namespace}/{name}"


def _usage(workload: kueue.Workload) -> dict[tuple[str, str], int]:
    usage: defaultdict[tuple[str, str], int] = defaultdict(int)
    admission = workload.status.admission
    for each in admission.pod_set_assignments if admission else ():
        for name, quantity in each.resource_usage.items():
            usage[each.flavors.get(name, ""), name] += amount(name, str(quantity))
    return usage
