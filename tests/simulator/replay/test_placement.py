"""The replay's two kinds of steering, and the arithmetic of the studies."""

import random
from dataclasses import replace

import pytest
from msgspec import structs

from support.mixed import NEW, OLD
from support.traces import job, scenario_of
from wattnap.core.model.policy import PoolPolicy, Sleep, Strategy
from wattnap.core.model.profile import Profile
from wattnap.core.model.rank import Placement
from wattnap_sim.replay.engine import replay
from wattnap_sim.replay.scenario import Settings, SteeringMode, prepare
from wattnap_sim.replay.traces.trace import Job, Machine, Trace
from wattnap_sim.studies.benchmarks.placement.hindsight import staying_kwh
from wattnap_sim.studies.benchmarks.placement.replay import bound_kwh, compare
from wattnap_sim.studies.papers.placement import run_once

HOUR = 3600
FLEET = [
    Machine("old", {"cpu": 8000}, replace(OLD, speed=1.5)),
    Machine("new", {"cpu": 8000}, replace(NEW, speed=1)),
]
AWAKE = Sleep(Strategy.NEVER)


def hour_of(*jobs):
    """Each job is its start, its run time and how many pods of one CPU it has."""
    built = [Job(start, start, seconds, cpus * 1000, pods=cpus) for start, seconds, cpus in jobs]
    return Trace("jobs", "", built, observed=(0, HOUR))


def mean_watts(trace, policy, fleet=FLEET, **settings):
    return 1000 * replay(prepare(trace, fleet, Settings(**settings)), policy).energy_kwh


@pytest.mark.parametrize("steering", SteeringMode)
@pytest.mark.parametrize(("placement", "watts"), [("Energy", 90 + 150), ("Performance", 50 + 225)])
def test_a_job_runs_on_the_best_node(steering, placement, watts):
    trace, policy = hour_of((1, HOUR, 4)), PoolPolicy(AWAKE, placement=Placement(placement))
    assert mean_watts(trace, policy, steering=steering) == pytest.approx(watts, abs=0.1)


def test_taints_pack_a_trickle_but_only_the_extender_packs_a_burst():
    fleet = [Machine(f"new-{number}", {"cpu": 8000}, NEW) for number in range(4)]
    trickle = hour_of(*((second, HOUR, 1) for second in range(1, 5)))

    def watts(trace, steering):
        return mean_watts(trace, PoolPolicy(), fleet, steering=steering)

    assert watts(trickle, SteeringMode.TAINTS) == pytest.approx(
        watts(trickle, SteeringMode.EXTENDER)
    )
    burst = hour_of((1, HOUR, 4))
    assert watts(burst, SteeringMode.TAINTS) > 1.9 * watts(burst, SteeringMode.EXTENDER)


def test_a_job_ends_sooner_on_a_faster_node():
    policy = PoolPolicy(AWAKE, placement=Placement.PERFORMANCE)
    watts = mean_watts(hour_of((0, HOUR, 8)), policy, logged_speed=1)
    assert watts == pytest.approx(50 + 150 + 150 / 1.5)


def test_the_bound_fills_the_best_machine_first_and_the_next_fractionally():
    scenario = prepare(hour_of((0, HOUR / 2, 10)), FLEET, Settings())
    assert 1000 * bound_kwh(scenario, [0]) == pytest.approx(10 + (125 + 295 / 4) / 2)


def test_energy_lies_between_the_bound_and_random():
    draw = random.Random(0)
    jobs = [(draw.uniform(0, HOUR), draw.uniform(100, 900), 8) for _ in range(100)]
    kwh = compare(hour_of(*jobs), 500, Settings())
    assert kwh["bound"] < kwh["freeSleep"] < kwh["energy"] < kwh["random"]


def test_on_the_papers_nodes_energy_saves_over_performance_at_light_load():
    energy, performance = (
        run_once(placement, 0.1, True, random.Random(0))
        for placement in (Placement.ENERGY, Placement.PERFORMANCE)
    )
    assert energy.joules < performance.joules
    assert energy.seconds > performance.seconds


@pytest.mark.parametrize(("limited", "awake_late"), [(True, 1), (False, 2)])
def test_a_long_job_joins_the_node_whose_time_limits_last_longest(limited, awake_late):
    sizes = ((0, 1000, 0.7), (1, 9000, 0.5), (2, 8000, 0.3), (9500, 1, 0.1))
    jobs = [
        structs.replace(job(*each), requested_seconds=each[1] if limited else None)
        for each in sizes
    ]
    busy = {}

    def watch(now, snapshot, plan, memory):
        busy[now] = sum(bool(node.workload) for node in snapshot.nodes)

    replay(scenario_of(jobs, 2), PoolPolicy(), watch)

    assert busy[1000] == awake_late


def test_with_hindsight_a_short_job_leaves_the_efficient_node_to_a_long_one():
    machines = [
        Machine(name, {"cpu": 1000}, Profile(0, 50, watts, 50, 50, 1, 1))
        for name, watts in (("new", 100), ("old", 300))
    ]
    jobs = [job(0, 3600), job(1800, 36000), job(37800, 1)]
    scenario = prepare(Trace("generated", "generated", jobs), machines, Settings())

    assert staying_kwh(scenario, [0, 0, 0]) == pytest.approx(0.3 + 10 * 0.1)
