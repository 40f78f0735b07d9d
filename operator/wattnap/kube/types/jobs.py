"""The fields of Jobs and CronJobs that Wattnap reads."""

from datetime import datetime

from msgspec import field

from wattnap.kube.types.objects import Condition, Fields, Meta, Object
from wattnap.kube.types.pods import Pod, Template

JOBS = "/apis/batch/v1/jobs"
CRON_JOBS = "/apis/batch/v1/cronjobs"


class JobSpec(Fields):
    """A Job's pod template, and how many pods it runs and for how long."""

    template: Template
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    active_deadline_seconds: int | None = None

    def width(self, succeeded: int = 0) -> int:
        """Return how many pods the Job starts at once, given how many have succeeded."""
        if self.completions is None:
            return self.parallelism
        return max(0, min(self.parallelism, self.completions - succeeded))

    def pod(self, owner: Meta) -> Pod:
        """Return one of the Job's pods, without what admission would add."""
        given = self.template.metadata
        meta = Meta(owner.name, owner.namespace, owner.uid, labels=given.labels)
        meta.annotations = given.annotations
        return Pod(metadata=meta, spec=self.template.spec)


class JobStatus(Fields):
    """A Job's count of succeeded pods, and its conditions."""

    succeeded: int = 0
    conditions: tuple[Condition, ...] = ()


class Job(Object):
    """A batch/v1 Job."""

    spec: JobSpec
    status: JobStatus = field(default_factory=JobStatus)

    @property
    def over(self) -> bool:
        """Whether the Job is complete, has failed or is being deleted."""
        ends = (c for c in self.status.conditions if c.type in ("Complete", "Failed"))
        return bool(self.metadata.deletion_timestamp) or any(c.status == "True" for c in ends)


class JobTemplate(Fields):
    """The Job that a CronJob creates at each firing."""

    spec: JobSpec


class CronJobSpec(Fields):
    """A CronJob's schedule and Job template, and whether it may fire."""

    schedule: str
    job_template: JobTemplate
    time_zone: str | None = None
    suspend: bool = False
    concurrency_policy: str = "Allow"


class CronJobStatus(Fields):
    """A CronJob's running Jobs, and when it last fired."""

    active: tuple[Meta, ...] = ()
    last_schedule_time: datetime | None = None


class CronJob(Object):
    """A batch/v1 CronJob."""

    spec: CronJobSpec
    status: CronJobStatus = field(default_factory=CronJobStatus)
