"""Finds how long a pod has asked to run for, on the pod itself or on its Job."""

import math
from collections.abc import Mapping
from contextlib import suppress

from wattnap.api.base.fields import seconds
from wattnap.core.model.snapshot import NodeView
from wattnap.kube.client.scheduling_gates import DURATION
from wattnap.kube.types.jobs import Job
from wattnap.kube.types.pods import Pod


def job_of(pod: Pod, jobs: Mapping[str, Job]) -> Job | None:
    """Return the Job that owns the pod. The sample of a suspended Job has its name and UID."""
    owner = pod.metadata.controller or pod.metadata
    job = jobs.get(f"{pod.metadata.namespace}/{owner.name}")
    return job if job and job.metadata.uid == owner.uid else None


def requested_seconds(pod: Pod, jobs: Mapping[str, Job]) -> float | None:
    """Return the annotated duration, else the shortest activeDeadlineSeconds, else None."""
    job = job_of(pod, jobs)
    for holder in filter(None, (pod, job)):
        if text := holder.metadata.annotations.get(DURATION):
            with suppress(ValueError):
                return seconds(text)
    limits = pod.spec.active_deadline_seconds, job.spec.active_deadline_seconds if job else None
    return min(filter(None, limits), default=None)


class TimeLimits:
    """Says when pods will have ended, by their time limits. Without one, that is never."""

    def __init__(self, pods: Mapping[str, Pod], jobs: Mapping[str, Job]) -> None:
        self._pods, self._jobs = pods, jobs

    def of_pod(self, pod: Pod, now: float) -> float:
        """Return when the pod's limit runs out. One that has not started is taken to start now."""
        began = pod.status.start_time.timestamp() if pod.status.start_time else now
        return began + (requested_seconds(pod, self._jobs) or math.inf)

    def of_node(self, node: NodeView, now: float) -> float:
        """Return when the last of the node's workload will have ended."""
        ends_at = now
        for view in node.workload:
            pod = self._pods.get(view.key)
            if (ends_at := max(ends_at, self.of_pod(pod, now) if pod else now)) == math.inf:
                break
        return ends_at
