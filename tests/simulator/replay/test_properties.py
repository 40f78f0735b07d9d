import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from wattnap.core.model.device import Phase
from wattnap.core.model.policy import PoolPolicy, Sleep
from wattnap.core.model.profile import Profile
from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.replay.lower_bound import lower_bound_kwh
from wattnap_sim.replay.scenario import Settings, SteeringMode, prepare
from wattnap_sim.replay.traces.trace import Job, Machine, Trace, uniform_machines

END = 5000
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
jobs = st.lists(
    st.builds(
        lambda start, wait, run, cpus, **more: Job(start - wait, start, run, 1000 * cpus, **more),
        st.integers(0, END),
        st.integers(0, 500),
        st.integers(1, 1500),
        st.integers(1, 14),
        memory_bytes=st.integers(0, 20),
        gpu_milli=st.sampled_from([0, 0, 500, 1000]),
        pods=st.sampled_from([None, None, 1, 3]),
    ),
    max_size=15,
)
mixed = [
    Machine(f"node-{n}", {"cpu": 1000 * cpus, "memory": memory, "gpu": gpus})
    for n, (cpus, memory, gpus) in enumerate([(4, 8, 0), (4, 8, 0), (8, 16, 1000), (2, 32, 0)])
]
# They switch in an instant, so that a policy comes close to the bound.
profiles = [
    Profile(5, 100, 200, 100, 100, 1, 1, speed=1),
    Profile(8, 40, 300, 4, 40, 1, 1, (40, 45, 50, 60, 70, 80, 120, 160, 200, 250, 300), speed=3),
    Profile(0, 90, 150, 90, 90, 1, 1, (90, 130, 140, 135, 141, 142, 143, 144, 145, 146, 150)),
]
unlike = [replace(m, profile=p) for m, p in zip(mixed, profiles, strict=False)]
unlike.append(replace(mixed[3], pool=""))
fleets = st.sampled_from([mixed, uniform_machines(4, 4), uniform_machines(4, 4, memory_bytes=8)])
policies = st.builds(
    PoolPolicy,
    st.builds(Sleep, idle_seconds=st.sampled_from([0, 300]), spare_nodes=st.integers(0, 2)),
    max_sleeps=st.integers(1, 4),
    max_wakes=st.integers(1, 4),
)


def scenario_of(jobs, machines, **options):
    trace = Trace("random", "code", [Job(0, 0, 1, 1000), *jobs], observed=(0, END))
    return prepare(trace, machines, Settings(**options))


@quick
@given(jobs, fleets, policies, st.booleans(), st.sampled_from(SteeringMode))
def test_every_job_starts_and_no_node_is_overfull_or_asleep_under_one(
    jobs, machines, policy, whole_nodes, steering
):
    def check(now, snapshot, *_):
        for node in snapshot.nodes:
            assert min(node.free.values()) >= 0
            assert not node.pods or node.state.phase is Phase.AWAKE

    scenario = scenario_of(jobs, machines, whole_nodes=whole_nodes, steering=steering)
    assert len(replay(scenario, policy, check).waits) == len(scenario.tasks)


@quick
@given(jobs, policies)
def test_sleeping_starts_no_job_sooner_on_whole_nodes(jobs, policy):
    scenario = scenario_of(jobs, uniform_machines(4, 4), whole_nodes=True)
    base, outcome = baseline(scenario), replay(scenario, policy)
    assert all(a >= b for a, b in zip(outcome.waits, base.always_on.waits, strict=True))
    assert base.ideal_kwh <= base.always_on.energy_kwh


@quick
@given(jobs, policies)
def test_the_energy_of_the_parts_of_a_span_adds_up(jobs, policy):
    outcome = replay(scenario_of(jobs, mixed), policy)
    parts = (outcome.timeline.kwh(begin, begin + 250) for begin in range(0, END, 250))
    assert sum(parts) == pytest.approx(outcome.energy_kwh)


@quick
@given(jobs, policies, st.integers(0, END))
def test_what_the_core_is_shown_does_not_depend_on_the_future(jobs, policy, cut):
    def shown(jobs):
        seen = []

        def watch(now, snapshot, *_):
            if now < cut:
                seen.append((now, snapshot.events, [node.free for node in snapshot.nodes]))

        replay(scenario_of(jobs, mixed), policy, watch)
        return seen

    later = [replace(job, start=job.start + 777) if job.start >= cut else job for job in jobs]
    longer = [
        replace(job, run_seconds=9999) if job.start + job.run_seconds >= cut else job
        for job in later
    ]
    assert shown(longer) == shown(jobs)


@quick
@given(
    jobs,
    fleets | st.just(unlike),
    policies,
    st.booleans(),
    st.sampled_from(SteeringMode),
    st.sampled_from([None, 2]),
)
def test_no_run_uses_less_than_the_lower_bound_for_its_work(
    jobs, machines, policy, whole_nodes, steering, speed
):
    options = {"whole_nodes": whole_nodes, "steering": steering, "logged_speed": speed}
    scenario = scenario_of(jobs, machines, **options)
    for outcome in (replay(scenario, policy), baseline(scenario).always_on):
        assert lower_bound_kwh(scenario, outcome.waits) <= outcome.energy_kwh * (1 + 1e-7)
