"""A discrete-event replay in which the operator's own `decide` and `step` switch the nodes.

    trace = read_trace(Path("SDSC-BLUE-2000-4.2-cln.swf.gz"))          # readers
    machines = uniform_machines(144, 8, profile)                       # trace
    settings = Settings(whole_nodes=True, train_seconds=30 * 86400)    # scenario
    scenario = prepare(trace, machines, settings)                      # scenario
    base = baseline(scenario)
    outcome = replay(scenario, PoolPolicy(Sleep(idle_seconds=600)))
    base.added_wait_seconds(outcome), outcome.energy_kwh - base.ideal_kwh, outcome.wakes

A scenario can be replayed any number of times. To make a trace in code, add `Job`s to a `Trace`.

The core is asked at the start, whenever a job or a node changes, and at the plan's `requeue_time`.
The first snapshot's events are the training span. `now` is in the trace's time, whose zone is
`trace.time_zone`. The snapshot's list of nodes is reused, so the core must not keep it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.framework.rule_caps import CAPS
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import Policy, PoolPolicy, Strategy
from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap.core.model.snapshot import Snapshot
from wattnap.errors import WattnapError
from wattnap_sim.replay.cluster.devices import ReplayDevices
from wattnap_sim.replay.cluster.locality import Locality
from wattnap_sim.replay.cluster.nodes import Cluster
from wattnap_sim.replay.cluster.scheduler import Scheduler, StockScheduler
from wattnap_sim.replay.cluster.switches import Switches
from wattnap_sim.replay.cluster.timeline import Timeline
from wattnap_sim.replay.flexible import FlexibleJobs
from wattnap_sim.replay.ideal import Gaps
from wattnap_sim.replay.jobs import Jobs
from wattnap_sim.replay.rule_inputs import RuleInputs
from wattnap_sim.replay.scenario import Scenario, SteeringMode
from wattnap_sim.replay.services import Services

Watcher = Callable[[float, Snapshot, Plan, Memory], object]
"""Is shown each decision, with its time, before it is carried out."""

_BLIND_TO_THE_QUEUE = (Strategy.NEVER, Strategy.TIMEOUT)
_STALLED_SECONDS = 32 * 86400
"""A budget that is spent can hold a job back for a month."""


@dataclass(frozen=True)
class Outcome:
    """The energy, waits and wakes of one replay."""

    energy_kwh: float
    waits: Sequence[float]
    """In seconds, for each of the scenario's tasks."""
    timeline: Timeline
    wakes_by_node: dict[str, int]
    pre_wakes: int = 0
    """The wakes that no waiting job asked for."""
    decisions: int = 0
    releases: Sequence[float] = ()
    """With slack, when each task's gate was lifted. Its wait counts from then."""
    local_share: float | None = None
    """Of the pods that read known blocks, those that ran beside them."""
    evictions: int = 0

    @property
    def mean_wait_seconds(self) -> float:
        """The mean wait of the jobs, or 0 if there were none."""
        return math.fsum(self.waits) / len(self.waits) if self.waits else 0

    @property
    def wakes(self) -> int:
        """The number of wakes of all nodes together."""
        return sum(self.wakes_by_node.values())


@dataclass(frozen=True)
class Baseline:
    """The always-on run and the ideal energy, against which policies are measured."""

    always_on: Outcome
    ideal_kwh: float

    def added_wait_seconds(self, outcome: Outcome) -> float:
        """Return how much longer the outcome's mean wait is than that of always-on."""
        return outcome.mean_wait_seconds - self.always_on.mean_wait_seconds

    def added_waits(self, outcome: Outcome) -> list[float]:
        """Return how much longer each job waited than under always-on, in seconds."""
        return [a - b for a, b in zip(outcome.waits, self.always_on.waits, strict=True)]


class _World:
    """All that a replay has besides the operator."""

    def __init__(self, scenario: Scenario, policy: Policy) -> None:
        settings = scenario.settings
        self.scenario = scenario
        self.cluster = Cluster(scenario.kinds, settings.whole_nodes)
        stock = settings.steering is SteeringMode.TAINTS
        self.scheduler = (
            StockScheduler(self.cluster, policy, settings.seed)
            if stock
            else Scheduler(self.cluster, policy)
        )
        self.jobs = (
            FlexibleJobs(scenario, self.cluster, self.scheduler, policy)
            if settings.slack_seconds
            else Jobs(scenario, self.cluster, self.scheduler)
        )
        if data := scenario.data:
            self.jobs.locality = Locality(data, self.cluster, self.scheduler, policy, not stock)
        if any(task.service for task in scenario.tasks):
            self.jobs.services = Services(self.cluster, self.scheduler, policy)
        self.timeline = Timeline()
        self._last_change = scenario.end

    def note(self, now: float) -> None:
        cluster = self.cluster
        self.timeline.note(now, cluster.meter.watts, cluster.awake, sum(cluster.busy.values()))

    def goes_on(self, now: float) -> bool:
        """Until the span is over, and every job that arrived in it has started."""
        scenario = self.scenario
        if now <= scenario.end:
            return True
        unstarted = len(scenario.tasks) - len(self.jobs.waits)
        if self.jobs.next_change() < math.inf:
            self._last_change = self.jobs.next_change()
        elif unstarted and now > self._last_change + _STALLED_SECONDS:
            raise WattnapError(
                f"the policy never wakes the nodes for {unstarted:,} jobs; "
                "does a rule that never ends allow fewer than one of them needs?"
            )
        return unstarted > 0

    def outcome(self, pre_wakes: int = 0, decisions: int = 0) -> Outcome:
        energy_kwh = self.timeline.kwh(self.scenario.begin, self.scenario.end)
        wakes = {node.machine.name: node.wakes for node in self.cluster.nodes}
        self.jobs.finish()
        waits, releases = self.jobs.waits, self.jobs.releases
        read = self.jobs.locality
        local = read.local_pods / read.pods if read and read.pods else None
        evictions = self.jobs.services.evictions if self.jobs.services else 0
        return Outcome(
            energy_kwh,
            waits,
            self.timeline,
            wakes,
            pre_wakes,
            decisions,
            releases,
            local,
            evictions,
        )


def replay(
    scenario: Scenario,
    policy: PoolPolicy | Policy,
    watcher: Watcher | None = None,
    switches: Switches | None = None,
) -> Outcome:
    """Replay a scenario under a policy. A single PoolPolicy applies to every pool."""
    if isinstance(policy, PoolPolicy):
        policy = {machine.pool: policy for machine in scenario.machines if machine.pool}
    world = _World(scenario, policy)
    jobs, views = world.jobs, world.cluster.views
    devices = ReplayDevices(world.cluster, policy, scenario.end, jobs.services)
    # A submission changes nothing for these strategies, so it can wait for the next decision.
    blind = all(each.sleep.strategy in _BLIND_TO_THE_QUEUE for each in policy.values())
    jobs.events += scenario.history
    rules = RuleInputs(scenario, policy, world.cluster)
    jobs.month_kwh = rules.month_kwh
    memory, now, decisions = Memory(), scenario.begin, 0
    while world.goes_on(now):
        if rules.in_use:
            rules.advance(now)
            jobs.caps = memory[CAPS]
        if devices.agenda.next_time <= now:
            devices.catch_up(now)
        jobs.advance(now)
        if world.cluster.closed:
            devices.stop_closed(now)
        snapshot = Snapshot(
            views,
            jobs.pending(),
            patience_seconds=math.inf,
            events=jobs.events,
            expected=jobs.expected,
            signals=rules.signals,
            month_kwh=rules.month_kwh,
            equipment=switches.views if switches else (),
            wiring=switches.wiring if switches else None,
            data=scenario.data,
        )
        jobs.events = []
        plan, memory = decide(snapshot, policy, memory, now)
        decisions += 1
        if watcher:
            watcher(now, snapshot, plan, memory)
        steer_at = world.scheduler.follow(snapshot, plan, now)
        if jobs.locality and jobs.locality.follow(plan):
            steer_at = now
        if jobs.services:
            jobs.services.follow(plan)
        devices.carry_out(plan.orders, now)
        switch_at = switches.carry_out(plan.orders, now) if switches else math.inf
        world.note(now)
        now = min(
            plan.requeue_time, steer_at, switch_at, devices.agenda.next_time, jobs.next_change()
        )
        if rules.next_news < now:
            now = rules.next_news
        if not blind:
            now = min(now, jobs.next_submission())
    return world.outcome(devices.pre_wakes, decisions)


def baseline(scenario: Scenario) -> Baseline:
    """Replay with every node always on, and compute the ideal. Neither defers a job."""
    scenario = replace(scenario, settings=replace(scenario.settings, slack_seconds=0))
    always_on, ideal_kwh = _always_on(scenario)
    if scenario.settings.steering is not SteeringMode.EXTENDER:
        # A scheduler that spreads pods keeps more nodes busy than the ideal has to.
        packing = replace(scenario.settings, steering=SteeringMode.EXTENDER)
        ideal_kwh = _always_on(replace(scenario, settings=packing))[1]
    return Baseline(always_on, ideal_kwh)


def _always_on(scenario: Scenario) -> tuple[Outcome, float]:
    # Only the policy's default placement is used, so that pods are steered as under the others.
    policy = {machine.pool: PoolPolicy() for machine in scenario.machines if machine.pool}
    world, now = _World(scenario, policy), scenario.begin
    gaps = Gaps(world.cluster.busy, scenario.begin, scenario.end)
    while world.goes_on(now):
        world.jobs.advance(now)
        world.jobs.events.clear()
        world.note(now)
        gaps.note(now, world.cluster.busy)
        now = world.jobs.next_change()
    gaps.close()
    outcome = world.outcome()
    return outcome, outcome.energy_kwh - gaps.saved_joules / JOULES_PER_KWH
