"""A real log on a fleet of three generations: what each placement uses, and the least possible."""

import random
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from wattnap.core.model.policy import PoolPolicy
from wattnap.core.model.rank import Placement
from wattnap_sim.replay.cluster.timeline import Timeline
from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.replay.scenario import Scenario, Settings, SteeringMode, prepare
from wattnap_sim.replay.traces.trace import Machine, Trace
from wattnap_sim.studies.benchmarks.placement.hindsight import staying_kwh
from wattnap_sim.studies.generations import GENERATIONS, switching_freely

POD_CPUS = 8
SHUFFLED_NODES = 240
"""Random is replayed in new orders until they hold this many nodes: a small fleet varies more."""


def mixed_fleet(cpus: int, draw: random.Random) -> list[Machine]:
    """Return equally many machines of each generation, with at least `cpus` in all.

    The placement Random orders nodes by their names, so the names are drawn. The profiles have no
    speed, because a log's run times are kept as they are.
    """
    count = -(-cpus // sum(each.threads for each in GENERATIONS))
    profiles = {each: replace(each.profile, speed=None) for each in GENERATIONS}
    return [
        Machine(f"{each.name}-{draw.getrandbits(48):x}", {"cpu": each.threads * 1000}, profile)
        for each, profile in profiles.items()
        for _ in range(count)
    ]


def in_pods(trace: Trace) -> Trace:
    """Return the trace with each job cut into pods the size of the logged machine's nodes."""
    size = POD_CPUS * 1000
    pods = (-(-job.cpu_milli // size) for job in trace.jobs)
    sized = zip(trace.jobs, pods, strict=True)
    return replace(trace, jobs=[structs.replace(j, pods=n, cpu_milli=n * size) for j, n in sized])


def bound_kwh(scenario: Scenario, waits: Sequence[float]) -> float:
    """Return a lower bound on the energy of the scenario's work.

    At each instant the work fills the most efficient machines fractionally; the rest are off.
    """
    capacity: Counter[float] = Counter()
    for machine in scenario.machines:
        cpu, profile = machine.allocatable["cpu"], machine.truth
        capacity[(profile.busy_watts - profile.off_watts) / cpu] += cpu
    changes = Counter({scenario.begin: 0})
    for task, wait in zip(scenario.tasks, waits, strict=True):
        cpu = task.shape.cpu_milli
        changes[task.arrival + wait] += cpu
        changes[task.arrival + wait + task.run_seconds] -= cpu

    timeline, busy = Timeline(), 0
    all_off = sum(machine.truth.off_watts for machine in scenario.machines)
    for time, change in sorted(changes.items()):
        busy += change
        watts, left = all_off, busy
        for price, cpu in sorted(capacity.items()):
            watts += price * min(left, cpu)
            left = max(left - cpu, 0)
        timeline.note(time, watts, 0, 0)
    return timeline.kwh(scenario.begin, scenario.end)


def compare(trace: Trace, cpus: int, settings: Settings) -> dict[str, float]:
    """Return the kWh of each way to run the log, under the default sleep strategy."""
    trace, draw = in_pods(trace), random.Random(settings.seed)
    fleets: list[list[Machine]] = []
    while sum(map(len, fleets)) < SHUFFLED_NODES:
        fleets.append(mixed_fleet(cpus, draw))
    scenarios = [prepare(trace, fleet, settings) for fleet in fleets]
    first, shuffled = scenarios[0], PoolPolicy(placement=Placement.RANDOM)
    always_on = baseline(first).always_on
    with_taints = replace(first, settings=replace(settings, steering=SteeringMode.TAINTS))
    free = prepare(trace, [switching_freely(machine) for machine in fleets[0]], settings)
    return {
        "random": statistics.fmean(replay(each, shuffled).energy_kwh for each in scenarios),
        "energyTaints": replay(with_taints, PoolPolicy()).energy_kwh,
        "energy": replay(first, PoolPolicy()).energy_kwh,
        "freeSleep": replay(free, PoolPolicy()).energy_kwh,
        "hindsight": staying_kwh(first, always_on.waits),
        "bound": bound_kwh(first, always_on.waits),
    }
