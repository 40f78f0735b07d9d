"""The fields of Jobs and CronJobs that Wattnap reads."""

from datetime import datetime

from msgspec import field

from wattnap.kube.types.objects import Condition, Fields, Meta, Object
from wattnap.kube.types.pods import Pod, Template

JOBS = "/apis/batch/v1/jobs"
CRON_JOBS = "/apis/batch/v1/cronjobs"


class JobSpec(Fields):
    template: Template
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False
    active_deadline_seconds: int | None = None

    def width(self, succeeded: int = 0) -> int:
        """How many pods it starts at once."""
        if self.completions is None:
            return self.parallelism
        return max(0, min(self.parallelism, self.completions - succeeded))

    def pod(self, owner: Meta) -> Pod:
        """One of its pods, without what admission would add."""
        given = self.template.metadata
        meta = Meta(owner.name, owner.namespace, owner.uid, labels=given.labels)
        meta.annotations = given.annotations
        return Pod(metadata=meta, spec=self.template.spec)


class JobStatus(Fields):
    succeeded: int = 0
    conditions: tuple[Condition, ...] = ()


class Job(Object):
    spec: JobSpec
    status: JobStatus = field(default_factory=JobStatus)

    @property
    def over(self) -> bool:
        ends = (c for c in self.status.conditions if c.type in ("Complete", "Failed"))
        return bool(self.metadata.deletion_timestamp) or any(c.status == "True" for c in ends)


class JobTemplate(Fields):
    spec: JobSpec


class CronJobSpec(Fields):
    schedule: str
    job_template: JobTemplate
    time_zone: str | None = None
    suspend: bool = False
    concurrency_policy: str = "Allow"


class CronJobStatus(Fields):
    active: tuple[Meta, ...] = ()
    last_schedule_time: datetime | None = None


class CronJob(Object):
    spec: CronJobSpec
    status: CronJobStatus = field(default_factory=CronJobStatus)
