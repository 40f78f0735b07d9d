"""A trace fitted to a fleet and a span: all that the replays of several policies have in common."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from msgspec import Struct

from wattnap.core.model.catalog import Catalog
from wattnap.core.model.job_events import Stage, Work, WorkEvent
from wattnap.errors import BadInputError
from wattnap.manifests.load import Resource
from wattnap_sim.replay.cluster.locality import read_catalog
from wattnap_sim.replay.cluster.shapes import JobShape, NodeKind, Shaper
from wattnap_sim.replay.signals import PublishedSignal, read_series
from wattnap_sim.replay.traces.trace import Job, Machine, Service, Trace


class Arrivals(StrEnum):
    """The logged time at which a job begins to want nodes."""

    START = "start"
    SUBMIT = "submit"


class SteeringMode(StrEnum):
    """The way in which pods are steered: by the scheduler extender, or by soft taints."""

    EXTENDER = "extender"
    TAINTS = "taints"


@dataclass(frozen=True)
class Settings:
    """The options of a replay that do not depend on the policy."""

    whole_nodes: bool = False
    train_seconds: float = 0
    run_seconds: float = math.inf
    arrivals: Arrivals = Arrivals.START
    queue: bool = True
    """Whether a policy sees a job between its submission and its arrival."""
    steering: SteeringMode = SteeringMode.EXTENDER
    seed: int = 0
    """For the stock scheduler, which breaks ties at random."""
    logged_speed: float | None = None
    """The speed of the CPUs that gave the log its run times. If it is known, a job goes at the
    speed of its slowest node."""
    slack_seconds: float = 0
    """If more than 0, jobs are flexible, and may start this much later."""


class ReplayJob(Struct, frozen=True, gc=False):
    """A job, ready to be replayed. The core gets only `work`, which holds nothing of its future."""

    arrival: float
    run_seconds: float
    shape: JobShape
    work: Work
    blocks: str = ""
    node: str = ""
    service: Service | None = None


@dataclass(frozen=True)
class Scenario:
    """The jobs, machines and time span of a replay, ready for any policy."""

    trace: Trace
    machines: Sequence[Machine]
    kinds: Sequence[NodeKind]
    settings: Settings
    begin: float
    end: float
    tasks: Sequence[ReplayJob]
    """Those that arrive in the span, in that order."""
    earlier: Sequence[ReplayJob]
    queued: Sequence[Work]
    """All that is known before it arrives, even if that is after the end, oldest first."""
    skipped: Counter[str]
    series: Mapping[str, PublishedSignal] = field(default_factory=dict)
    """The EnergySchedules, by name."""
    data: Catalog | None = None

    @cached_property
    def is_plain(self) -> bool:
        """Whether the nodes are equal and each pod fills one, so that packing can gain nothing."""
        first, *others = self.kinds
        size = "cpu", first.allocatable["cpu"]
        return not others and (
            self.settings.whole_nodes
            or all(size in part.needs.requests for t in self.tasks for part in t.shape.parts)
        )

    @cached_property
    def history(self) -> list[WorkEvent]:
        """The job events of the training span, as logged.

        The run starts empty, so jobs that still run end with the span.
        """
        events = [
            WorkEvent(work.submitted_at, Stage.QUEUED, work)
            for work in self.queued
            if work.submitted_at < self.begin
        ]
        for task in self.earlier:
            finish = min(task.arrival + task.run_seconds, self.begin)
            events.append(WorkEvent(task.arrival, Stage.ARRIVED, task.work))
            events.append(WorkEvent(task.arrival, Stage.STARTED, task.work))
            events.append(WorkEvent(finish, Stage.FINISHED, task.work))
        return sorted(events, key=lambda event: event.time)


def prepare(trace: Trace, machines: Sequence[Machine], settings: Settings) -> Scenario:
    """Fit a trace to the machines, and split its jobs into training and run."""
    shaper = Shaper(machines, trace.jobs, settings.whole_nodes)
    at_submit = settings.arrivals is Arrivals.SUBMIT
    fitting = [job for job in trace.jobs if shaper.shape(job)]
    skipped = trace.skipped + Counter({"larger than the machine": len(trace.jobs) - len(fitting)})
    if not fitting:
        raise BadInputError(f"{trace.name}: every job is larger than the machine")

    def arrival(job: Job) -> float:
        return job.submit if at_submit else job.start

    def known_at(job: Job) -> float:
        return job.submit if settings.queue else arrival(job)

    first, last = trace.observed or (min(map(arrival, fitting)), max(map(arrival, fitting)))
    begin = first + settings.train_seconds
    stop = begin + settings.run_seconds
    end = min(stop, last)
    if end <= begin:
        cause = "--train leaves nothing to run" if settings.train_seconds else "that is no span"
        raise BadInputError(f"{trace.name}: its jobs arrive within {last - first:,.0f} s; {cause}")

    tasks: list[ReplayJob] = []
    # They are numbered as they become known, or a job's number would tell when it is to start.
    for job in sorted(fitting, key=lambda job: (known_at(job), not job.node, job.submit)):
        if known_at(job) < stop and (shape := shaper.shape(job)):
            uid = f"job-{len(tasks)}"
            size = shape.parts[0].needs, sum(part.count for part in shape.parts)
            times = known_at(job), job.requested_seconds
            work = Work(uid, job.user, shape.pool, shape.nodes, *times, *size)
            where = job.blocks, job.node, job.service
            tasks.append(ReplayJob(arrival(job), job.run_seconds, shape, work, *where))
    queued = [task.work for task in tasks if task.work.submitted_at < task.arrival]
    tasks.sort(key=lambda task: task.arrival)
    return Scenario(
        trace,
        machines,
        shaper.kinds,
        settings,
        begin,
        end,
        tasks=[task for task in tasks if begin <= task.arrival < stop],
        earlier=[task for task in tasks if task.arrival < begin],
        queued=queued,
        skipped=skipped,
    )


def with_datasets(scenario: Scenario, resources: Sequence[Resource]) -> Scenario:
    """Return the scenario with the blocks of the Datasets among the resources."""
    return replace(scenario, data=read_catalog(resources, scenario.trace, scenario.machines))


def with_schedules(
    scenario: Scenario, resources: Sequence[Resource], *, shift: bool = False
) -> Scenario:
    """Return the scenario with the values of the EnergySchedules among the resources."""
    trace, span = scenario.trace, (scenario.begin, scenario.end)
    series = read_series(resources, *span, trace.time_zone, trace.notes, shift=shift)
    if scenario.settings.slack_seconds and not series:
        raise BadInputError(
            "--slack needs an EnergySchedule with a series or a tariff; pass it by -f"
        )
    return replace(scenario, series=series)
