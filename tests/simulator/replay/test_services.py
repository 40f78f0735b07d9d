"""Replays in which drains move pods."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattnap.core.model.device import Phase
from wattnap.core.model.policy import Drain, PoolPolicy, Sleep
from wattnap.core.model.profile import Profile
from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.replay.scenario import Settings, SteeringMode, prepare
from wattnap_sim.replay.traces.readers import read_trace
from wattnap_sim.replay.traces.trace import Job, Service, Trace, uniform_machines

PROFILE = Profile(10, 100, 200, 150, 120, boot_seconds=100, shutdown_seconds=20)
END = 7200
CAUTIOUS = PoolPolicy(Sleep(idle_seconds=60))
STANDARD = PoolPolicy(Sleep(idle_seconds=60), Drain(repacks=True))


def pod(node, service, cpus=1, start=0, run=2 * END):
    return Job(start, start, run, 1000 * cpus, pods=1, node=node, service=service)


def on_each_node(service=None, cpus=1):
    return [pod(f"node-{n}", service or Service(f"app-{n}"), cpus) for n in range(1, 5)]


def scenario_of(jobs, **options):
    trace = Trace("services", "code", jobs, observed=(0, END))
    return prepare(trace, uniform_machines(4, 8, PROFILE), Settings(**options))


def end_of(jobs, policy, **options):
    outcome = replay(scenario_of(jobs, **options), policy)
    return outcome.timeline.awake[-1], outcome.evictions


@pytest.mark.parametrize("steering", SteeringMode)
@pytest.mark.parametrize("policy", [CAUTIOUS, STANDARD])
def test_pods_that_are_spread_over_four_nodes_end_on_one(policy, steering):
    awake, evictions = end_of(on_each_node(), policy, steering=steering)
    assert awake == 1
    assert 3 <= evictions <= 4


def test_pods_without_a_controller_stay_on_the_nodes_where_they_were_recorded():
    assert end_of([pod(f"node-{n}", None) for n in (1, 2, 4)], STANDARD) == (3, 0)


def test_a_pod_that_only_standard_evicts_stays_under_cautious():
    jobs = on_each_node(Service("app", "Standard"))
    assert end_of(jobs, CAUTIOUS) == (4, 0)
    assert end_of(jobs, STANDARD) == (1, 3)


@pytest.mark.parametrize(("apart", "awake"), [("preferred", 2), ("required", 4)])
def test_replicas_stay_as_far_apart_as_they_ask(apart, awake):
    assert end_of(on_each_node(Service("app", apart=apart)), STANDARD)[0] == awake


def test_the_hourly_limit_on_evictions_holds():
    none = PoolPolicy(Sleep(idle_seconds=60), Drain(evictions_per_hour=0))
    assert end_of(on_each_node(), none) == (4, 0)


def test_the_saving_is_that_of_three_nodes_from_the_timeout_on():
    scenario = scenario_of(on_each_node())
    saved = baseline(scenario).always_on.energy_kwh - replay(scenario, STANDARD).energy_kwh
    assert saved * 3.6e6 == pytest.approx(3 * (90 * (END - 81) - 20 * 20), rel=0.005)


@pytest.mark.parametrize(("more", "service"), [({}, None), ({"owner": "a"}, Service("a"))])
def test_a_recording_says_which_pods_may_move_and_an_older_one_that_none_does(
    tmp_path, more, service
):
    lines = [
        {"format": "wattnap-recording", "version": 1},
        {"event": "node", "time": 10, "name": "n", "allocatable": {"cpu": 4000}},
        {"event": "arrived", "time": 12, "uid": "u", "namespace": "x", "requests": {"cpu": 1}},
        {"event": "started", "time": 12, "uid": "u"} | (more and {"node": "n", "service": more}),
        {"event": "tick", "time": 100},
    ]
    (file := tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, lines)))
    (job,) = read_trace(file).jobs
    assert (job.service, job.start, job.start + job.run_seconds) == (
        service,
        10 if more else 12,
        100,
    )


services = st.builds(Service, st.sampled_from("abc"), st.sampled_from(["Cautious", "Standard"]))
pods = st.builds(
    pod,
    st.sampled_from(["", "node-1", "node-2", "node-3", "node-4"]),
    st.none() | services | st.just(Service("d", apart="required")),
    st.integers(1, 5),
    st.sampled_from([0, 0, 0, 61, 500, 3000]),
    st.sampled_from([62, 400, 2 * END]),
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(pods, min_size=1, max_size=10),
    st.sampled_from([CAUTIOUS, STANDARD]),
    st.sampled_from(SteeringMode),
)
def test_no_pod_is_lost_doubled_or_left_on_a_sleeping_node(jobs, policy, steering):
    running = Counter()

    def check(now, snapshot, *_):
        for event in snapshot.events:
            running[event.work.uid] += {"Arrived": 1, "Finished": -1}.get(
                event.stage.name.title(), 0
            )
        bound = [pod for node in snapshot.nodes for pod in node.pods]
        assert Counter(pod.name for pod in bound) <= +running
        if len(+running) < 4:
            assert Counter(pod.name for pod in (*bound, *snapshot.pending)) == +running
        for node in snapshot.nodes:
            assert min(node.free.values()) >= 0
            assert not node.pods or node.state.phase in (Phase.AWAKE, Phase.DRAINING)

    replay(scenario_of(jobs, steering=steering), policy, check)
