"""Small cases worked by hand, on round numbers: a node draws 10 W off, 100 W idle, 200 W busy,
150 W for the 100 s of a boot and 120 W for the 20 s of a shutdown."""

from dataclasses import replace

import msgspec
import pytest

from wattnap.core.model.job_events import Stage
from wattnap.core.model.policy import PoolPolicy, Sleep, Strategy, Upkeep
from wattnap.core.model.profile import Profile
from wattnap.errors import WattnapError
from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.replay.lower_bound import lower_bound_kwh
from wattnap_sim.replay.scenario import Arrivals, Settings, SteeringMode, prepare
from wattnap_sim.replay.traces.trace import Job, Machine, Trace, uniform_machines

PROFILE = Profile(10, 100, 200, 150, 120, boot_seconds=100, shutdown_seconds=20)
MINUTE = PoolPolicy(Sleep(idle_seconds=60))
GIB = 2**30


def job(start, run, cpus=4, submit=None, **fields):
    return Job(start if submit is None else submit, start, run, 1000 * cpus, **fields)


def case(*jobs, nodes=1, machines=None, until=None, **settings):
    trace = Trace("case", "code", list(jobs), observed=until and (0, until))
    return prepare(trace, machines or uniform_machines(nodes, 4, PROFILE), Settings(**settings))


def joules(kwh):
    return round(kwh * 3.6e6)


def events(scenario):
    seen = []

    def watch(now, snapshot, *_):
        assert all(event.time <= now for event in snapshot.events)
        seen.extend((event.time, event.stage, event.work.user) for event in snapshot.events)

    replay(scenario, MINUTE, watch)
    return seen


def test_a_node_sleeps_after_its_timeout_and_the_next_job_waits_for_the_boot():
    scenario = case(job(0, 100), job(1000, 100), job(2000, 1))
    outcome, base = replay(scenario, MINUTE), baseline(scenario)
    first = 100 * 200 + 60 * 100 + 20 * 120 + 820 * 10
    second = 100 * 150 + 100 * 200 + 60 * 100 + 20 * 120 + 720 * 10
    assert joules(outcome.energy_kwh) == first + second
    assert (list(outcome.waits), outcome.wakes, outcome.pre_wakes) == ([0, 100, 100], 2, 0)
    assert joules(base.always_on.energy_kwh) == 200 * 200 + 1800 * 100
    assert joules(base.ideal_kwh) == 2 * (100 * 200 + 20 * 120 + 780 * 10 + 100 * 150)


@pytest.mark.parametrize(("gap", "cost"), [(119, 11900), (170, 17000), (190, 17400 + 700)])
def test_the_ideal_sleeps_only_through_gaps_that_are_long_enough_and_pay(gap, cost):
    assert joules(baseline(case(job(0, 10), job(10 + gap, 1))).ideal_kwh) == 2000 + cost


def test_a_shutdown_runs_to_its_end_before_the_boot():
    assert list(replay(case(job(0, 100), job(165, 1)), MINUTE).waits) == [0, 15 + 100]


def test_a_job_wakes_only_what_it_lacks_and_holds_the_rest():
    scenario = case(job(0, 500), job(550, 10, cpus=8), nodes=4)
    outcome = replay(scenario, MINUTE)
    assert (list(outcome.waits), outcome.wakes) == ([0, 100], 1)


def test_a_small_job_does_not_overtake_a_large_one():
    scenario = case(job(0, 100), job(10, 50, cpus=8), job(20, 5), nodes=2)
    assert list(baseline(scenario).always_on.waits) == [0, 90, 130]


def test_the_node_idle_for_the_shortest_time_is_used_so_the_other_sleeps():
    scenario = case(job(0, 10), job(40, 10), job(80, 10), nodes=2, until=100)
    outcome = replay(scenario, MINUTE)
    assert joules(outcome.energy_kwh) == (30 * 200 + 70 * 100) + (60 * 100 + 20 * 120 + 20 * 10)


def test_small_jobs_share_a_node_unless_they_take_whole_ones():
    jobs = job(0, 100, cpus=1), job(0, 100, cpus=2)
    shared = baseline(case(*jobs, nodes=2, until=100))
    whole = baseline(case(*jobs, nodes=2, until=100, whole_nodes=True))
    assert joules(shared.always_on.energy_kwh) == 100 * (175 + 100)
    assert joules(whole.always_on.energy_kwh) == 100 * (200 + 200)


def test_what_is_left_of_a_large_job_shares_a_node():
    scenario = case(job(0, 100, cpus=2), job(0, 100, cpus=6), nodes=2, until=100)
    assert list(baseline(scenario).always_on.waits) == [0, 0]


def test_the_stock_scheduler_spreads_what_the_extender_packs():
    jobs = [job(0, 1000, cpus=1)] * 3
    packed = replay(case(*jobs, nodes=3, until=500), MINUTE)
    spread = replay(case(*jobs, nodes=3, until=500, steering=SteeringMode.TAINTS), MINUTE)
    assert (packed.timeline.awake[-1], spread.timeline.awake[-1]) == (1, 3)


def test_the_operators_soft_taints_steer_the_stock_scheduler():
    jobs = [job(10 * n, 1000, cpus=1) for n in range(3)]
    outcome = replay(case(*jobs, nodes=3, until=500, steering=SteeringMode.TAINTS), MINUTE)
    assert outcome.timeline.awake[-1] == 1


def test_pods_are_packed_by_memory_and_gpus_on_mixed_nodes():
    machines = [
        Machine("plain", {"cpu": 4000, "memory": 8 * GIB}, PROFILE),
        Machine("roomy", {"cpu": 4000, "memory": 64 * GIB}, PROFILE),
        Machine("gpu", {"cpu": 4000, "memory": 8 * GIB, "gpu": 1000}, PROFILE),
    ]
    half = job(500, 50, cpus=1, gpu_milli=500, pods=1)
    large = job(1000, 10, cpus=1, memory_bytes=32 * GIB, pods=1)
    too_large = job(1000, 10, cpus=1, gpu_milli=2000, pods=1)
    scenario = case(half, half, half, large, too_large, machines=machines, until=1000)
    outcome = replay(scenario, MINUTE)
    assert list(outcome.waits) == [100, 100, 150, 100]
    assert outcome.wakes_by_node == {"plain": 0, "roomy": 1, "gpu": 1}
    assert scenario.skipped == {"larger than the machine": 1}


def test_the_extender_fills_the_thriftier_node_first():
    hungry = Machine("a", {"cpu": 4000}, replace(PROFILE, busy_watts=400))
    scenario = case(job(0, 50), machines=[hungry, Machine("b", {"cpu": 4000}, PROFILE)], until=50)
    assert joules(replay(scenario, MINUTE).energy_kwh) == 50 * (200 + 100)


def test_a_spare_is_woken_when_the_last_one_is_taken():
    policy = PoolPolicy(Sleep(idle_seconds=60, spare_nodes=1))
    outcome = replay(case(job(500, 900), nodes=3, until=1000), policy)
    assert (list(outcome.waits), outcome.wakes, outcome.pre_wakes) == ([0], 1, 1)


def test_a_limit_on_wakes_boots_one_node_after_another():
    policy = msgspec.structs.replace(MINUTE, max_wakes=1)
    assert list(replay(case(job(500, 1, cpus=12), nodes=3, until=500), policy).waits) == [300]


def test_the_hardware_keeps_its_own_time_even_past_the_operators_patience():
    slow = Machine("slow", {"cpu": 4000}, PROFILE, actual=replace(PROFILE, boot_seconds=900))
    assert list(replay(case(job(500, 1), machines=[slow], until=500), MINUTE).waits) == [900]


def test_the_strategy_never_is_always_on():
    scenario = case(job(0, 100), job(1000, 100), nodes=2)
    never = replay(scenario, PoolPolicy(Sleep(Strategy.NEVER)))
    assert never.energy_kwh == baseline(scenario).always_on.energy_kwh


def test_a_policy_that_starves_a_job_is_an_error_and_no_endless_replay():
    with pytest.raises(WattnapError, match="never wakes"):
        replay(case(job(500, 1), until=500), msgspec.structs.replace(MINUTE, max_wakes=0))


def test_the_core_hears_of_each_stage_when_it_happens():
    assert events(case(job(500, 30, submit=200, user="ann"), until=1000)) == [
        (200, Stage.QUEUED, "ann"),
        (500, Stage.ARRIVED, "ann"),
        (600, Stage.STARTED, "ann"),
        (630, Stage.FINISHED, "ann"),
    ]


def test_without_the_queue_or_arriving_at_submit_nothing_is_queued():
    late = job(500, 30, submit=200)
    assert events(case(late, until=1000, queue=False))[0] == (500, Stage.ARRIVED, "")
    assert events(case(late, until=1000, arrivals=Arrivals.SUBMIT))[0] == (200, Stage.ARRIVED, "")


def test_the_training_span_is_history_and_the_run_starts_empty():
    jobs = (
        job(0, 5000, user="old"),
        job(1010, 5, user="new"),
        job(3000, 5, submit=1015, user="next"),
    )
    scenario = case(*jobs, train_seconds=1000, run_seconds=50)
    assert (scenario.begin, scenario.end, len(scenario.tasks)) == (1000, 1050, 1)
    assert joules(replay(scenario, MINUTE).energy_kwh) == 5 * 200 + 45 * 100
    assert events(scenario)[:3] == [
        (0, Stage.ARRIVED, "old"),
        (0, Stage.STARTED, "old"),
        (1000, Stage.FINISHED, "old"),
    ]
    assert (1015, Stage.QUEUED, "next") in events(scenario)


def test_each_zone_keeps_its_floor():
    zones = ({"topology.kubernetes.io/zone": zone} for zone in "aabb")
    machines = [
        msgspec.structs.replace(machine, labels=labels)
        for machine, labels in zip(uniform_machines(4, 4, PROFILE), zones, strict=True)
    ]
    rules = msgspec.structs.replace(MINUTE, upkeep=Upkeep(min_per_zone=1))
    outcome = replay(case(job(0, 1), machines=machines, until=1000), rules)
    asleep, awake = 60 * 100 + 20 * 120 + 920 * 10, 1000 * 100
    assert joules(outcome.energy_kwh) == 2 * asleep + 2 * awake + 100


def bound(scenario):
    return joules(lower_bound_kwh(scenario, baseline(scenario).always_on.waits))


def test_the_lower_bound_runs_small_jobs_together_and_leaves_the_node_off_otherwise():
    halves = case(job(0, 100, cpus=2), job(1000, 100, cpus=2), until=2400)
    assert bound(halves) == 100 * 200 + 2300 * 10


def test_the_lower_bound_knows_that_two_pods_of_three_cpus_do_not_share_a_node_of_four():
    assert (
        bound(case(job(0, 100, cpus=3), job(0, 100, cpus=3), until=2400)) == 200 * 175 + 2200 * 10
    )


def test_the_lower_bound_uses_the_thrifty_node_only_as_far_as_the_arrivals_allow():
    thrifty = replace(PROFILE, idle_watts=50, busy_watts=60)
    machines = [Machine("a", {"cpu": 4000}, PROFILE), Machine("b", {"cpu": 4000}, thrifty)]
    early = case(job(0, 400), job(0, 400), machines=machines, until=2400)
    late = case(job(2000, 400), job(2000, 400), machines=machines, until=2400)
    assert bound(early) == 800 * 60 + (4800 - 800) * 10
    assert bound(late) == 400 * 60 + 400 * 200 + (4800 - 800) * 10
