"""The fields that Wattnap reads of Kueue's Workloads, ClusterQueues, LocalQueues and flavors."""

import math
from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import field

from wattnap.kube.types.objects import Condition, Fields, Object
from wattnap.kube.types.pods import Template, Toleration

KUEUE = "kueue.x-k8s.io/v1beta2"
WAKE_AHEAD = "wattnap.io/wake-ahead"
"""A ClusterQueue's annotation. With "true", nodes wake for the Workloads that are next in it."""
WORKLOAD = "kueue.x-k8s.io/workload"
"""Kueue's annotation on a pod, with the name of its Workload."""

# Kueue writes quantities as text, and keeps a number that a person typed.
_Quantity = str | int


class _TopologyRequest(Fields):
    required: str = ""
    preferred: str = ""


class WorkloadPodSet(Fields):
    """A number of equal pods of a Workload."""

    template: Template
    count: Annotated[int, msgspec.Meta(ge=0)] = 1
    topology_request: _TopologyRequest = field(default_factory=_TopologyRequest)


class _WorkloadSpec(Fields):
    pod_sets: tuple[WorkloadPodSet, ...] = ()
    queue_name: str = ""
    priority: int = 0
    active: bool = True
    maximum_execution_time_seconds: int | None = None


class _Assignment(Fields):
    flavors: dict[str, str] = {}
    resource_usage: dict[str, _Quantity] = {}


class _Admission(Fields):
    cluster_queue: str
    pod_set_assignments: tuple[_Assignment, ...] = ()


class _DatedCondition(Condition):
    last_transition_time: datetime | None = None


class _Conditions(Fields):
    conditions: tuple[_DatedCondition, ...] = ()

    def true_since(self, kind: str) -> datetime | None:
        holding = (each for each in self.conditions if (each.type, each.status) == (kind, "True"))
        return next((each.last_transition_time for each in holding), None)


class _RequeueState(Fields):
    requeue_at: datetime | None = None


class _WorkloadStatus(_Conditions):
    admission: _Admission | None = None
    accumulated_past_execution_time_seconds: int = 0
    requeue_state: _RequeueState = field(default_factory=_RequeueState)


class Workload(Object):
    """A job as Kueue sees it."""

    spec: _WorkloadSpec = field(default_factory=_WorkloadSpec)
    status: _WorkloadStatus = field(default_factory=_WorkloadStatus)

    @property
    def finished(self) -> bool:
        """Whether it has ended, and so holds no quota any more."""
        return self.status.true_since("Finished") is not None

    @property
    def waiting(self) -> bool:
        """Whether it stands in its queue, and is neither deactivated nor backing off."""
        held = self.status.admission or self.status.requeue_state.requeue_at
        return self.spec.active and not (held or self.finished or self.metadata.deletion_timestamp)

    @property
    def ends_at(self) -> float:
        """When Kueue stops it at the latest."""
        limit, since = self.spec.maximum_execution_time_seconds, self.status.true_since("Admitted")
        if limit is None or since is None:
            return math.inf
        return since.timestamp() + limit - self.status.accumulated_past_execution_time_seconds

    def is_over(self, now: float) -> bool:
        """Return whether Kueue stops its pods, or has stopped them."""
        stopped = self.finished or not self.spec.active or self.status.true_since("Evicted")
        return bool(stopped) or self.ends_at <= now

    def shrink(self) -> None:
        """Drop the pod templates unless it waits. Finished Workloads pile up by the thousand."""
        if not self.waiting:
            self.spec.pod_sets = ()


class _Quota(Fields):
    name: str
    nominal_quota: _Quantity = 0


class _FlavorQuotas(Fields):
    name: str
    resources: tuple[_Quota, ...] = ()


class _ResourceGroup(Fields):
    flavors: tuple[_FlavorQuotas, ...] = ()


class _ClusterQueueSpec(Fields):
    resource_groups: tuple[_ResourceGroup, ...] = ()
    queueing_strategy: str = "BestEffortFIFO"


class ClusterQueue(Object):
    """A queue with its quotas."""

    spec: _ClusterQueueSpec = field(default_factory=_ClusterQueueSpec)
    status: _Conditions = field(default_factory=_Conditions)


class _LocalQueueSpec(Fields):
    cluster_queue: str = ""


class LocalQueue(Object):
    """A namespace's way into a ClusterQueue."""

    spec: _LocalQueueSpec = field(default_factory=_LocalQueueSpec)
    status: _Conditions = field(default_factory=_Conditions)


class _FlavorSpec(Fields):
    node_labels: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""


class ResourceFlavor(Object):
    """A kind of node for which a ClusterQueue has quota."""

    spec: _FlavorSpec = field(default_factory=_FlavorSpec)
