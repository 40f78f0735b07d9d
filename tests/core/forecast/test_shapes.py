import base64
import json

import numpy as np
import pytest
from msgspec.structs import replace

from support.traces import DAY, adaptive, mornings, replay_and_learn, scenario_of, steady
from support.views import node, only, sleeper, woken
from wattnap.core.decide import decide
from wattnap.core.forecast.adaptive import MOST_SHAPES
from wattnap.core.forecast.features import FEATURES, FIRST_FEATURES
from wattnap.core.forecast.network import Network
from wattnap.core.forecast.shapes import Shapes
from wattnap.core.forecast.strategies import LEARNED, describe, dump, load, train
from wattnap.core.framework.memory import Memory
from wattnap.core.model.constraints import Needs, Taint
from wattnap.core.model.job_events import Stage, Work, WorkEvent
from wattnap.core.model.profile import ASSUMED_PROFILE, Profile
from wattnap.core.model.rank import Placement
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.reasons import Reason
from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.traces.trace import GPU, Machine, Trace

PLAIN = Profile(5, 100, 200, 130, 100, boot_seconds=180, shutdown_seconds=30)
HUNGRY = Profile(5, 400, 1600, 500, 400, boot_seconds=180, shutdown_seconds=30)


def needs(cpu=1, **more):
    return Needs((("cpu", cpu * 1000), ("pods", 1)), **more)


def on_mixed_fleet(jobs):
    machines = [Machine(f"cpu-{n}", {"cpu": 1000}, PLAIN) for n in range(10)]
    machines += [Machine(f"gpu-{n}", {"cpu": 1000, GPU: 1000}, HUNGRY) for n in range(10)]
    return prepare(Trace("generated", "generated", jobs), machines, Settings())


def with_gpus(jobs):
    return [replace(each, gpu_milli=1000) for each in jobs]


def spares_woken(scenario, policy):
    names = set()

    def watch(now, snapshot, plan, memory):
        names.update(n for n, order in plan.orders.items() if order.why.reason is Reason.FORECAST)

    return replay(scenario, policy, watch), {name.partition("-")[0] for name in names}


@pytest.mark.parametrize("kind", ["cpu", "gpu"])
def test_only_the_kind_that_the_jobs_need_is_woken_ahead_and_the_target_holds(kind):
    jobs = steady(700, 1200)
    scenario = on_mixed_fleet(with_gpus(jobs) if kind == "gpu" else jobs)

    outcome, kinds = spares_woken(scenario, adaptive(30))

    assert kinds == {kind}
    assert 15 < baseline(scenario).added_wait_seconds(outcome) < 36


def test_the_wait_is_saved_where_a_spare_costs_the_fewest_watts():
    scenario = on_mixed_fleet(steady(600, 1200) + with_gpus(steady(600, 1200, seed=1)))

    outcome = replay(scenario, adaptive(70))

    waits = {True: [], False: []}
    for task, wait in zip(scenario.tasks, outcome.waits, strict=True):
        waits[GPU in dict(task.work.needs.requests)].append(wait)
    assert np.mean(waits[False]) < np.mean(waits[True]) / 2
    assert outcome.mean_wait_seconds < 70 * 1.15


def test_jobs_that_leave_gaps_on_their_nodes_get_their_target():
    scenario = scenario_of(steady(700, 1200, sizes=(0.6,)), 12)

    outcome, learned = replay_and_learn(scenario, adaptive(30))

    assert 15 < baseline(scenario).added_wait_seconds(outcome) < 36
    assert 30 < describe(learned)["addedWaitP95Seconds"] <= 210


def test_a_shape_leaves_out_nodes_that_are_too_small_tainted_or_not_selected():
    tainted = node("tainted", cpu=16, taints=(Taint("theirs", "", "NoSchedule"),))
    nodes = [node("a", zone="a"), node("b", zone="b"), node("large", cpu=16), tainted]
    shapes = Shapes(nodes, Placement.ENERGY)

    usual, large = shapes.of(needs()), shapes.of(needs(12))
    zoned = shapes.of(needs(node_affinity=only("zone", "b")))

    assert (usual.nodes, large.nodes, zoned.nodes) == ({"a", "b", "large"}, {"large"}, {"b"})
    assert len({usual.key, large.key, zoned.key}) == 3
    assert shapes.of(needs(99)).nodes is None
    assert shapes.nodes_filled(Work("u", "a", "main", 1, 0, None, needs(12), 2)) == 1.5


def test_equal_machines_whose_memory_differs_a_little_are_one_shape():
    shapes = Shapes([node("a", memory=63_900), node("b", memory=64_100)], Placement.ENERGY)

    assert (shapes.of(needs()).key, shapes.of(needs()).nodes) == ("", None)


def test_any_number_of_shapes_is_stored_in_under_100_kb_and_read_again():
    nodes, memory = [sleeper(f"n{n}") for n in range(100)], Memory()
    for time in range(100):
        work = Work(
            str(time), "a", "main", 1, time, None, needs(node_affinity=only("host", f"n{time}"))
        )
        events = [WorkEvent(time, stage, work) for stage in (Stage.ARRIVED, Stage.FINISHED)]
        plan, memory = decide(Snapshot(nodes, events=events), {"main": adaptive(1)}, memory, time)

    memory[LEARNED]["main"].learner.restart()
    stored = dump(memory[LEARNED]["main"])

    assert len(stored["state"]["shapes"]) == MOST_SHAPES - 1
    assert len(json.dumps(stored)) < 100_000
    assert dump(load(stored)) == stored
    assert len(woken(plan)) < len(nodes)


def test_a_network_of_the_first_release_forecasts_as_it_did():
    history = scenario_of(mornings(3), 70, train_seconds=1.9 * DAY).history
    stored = dump(train(history, adaptive(5), [ASSUMED_PROFILE] * 70))
    state = stored["state"]
    weights, counts = (
        np.frombuffer(base64.b64decode(state[k]), "<f4") for k in ("network", "counts")
    )
    old = np.delete(weights.reshape(3, -1), np.s_[FIRST_FEATURES * 20 : FEATURES * 20], axis=1)
    old_counts = counts.reshape(64, -1)[:, :14]
    rows = np.random.default_rng(0).random((5, FEATURES), np.float32)
    first, second = old[0, : 43 * 20].reshape(43, 20), old[0, 43 * 20 :].reshape(16, 4)
    sums = rows[:, :43] @ first
    jobs = np.exp(np.minimum(np.maximum(sums[:, :16], 0) @ second + sums[:, 16:], 3))[:, :2]
    for key, array in (("network", old), ("counts", old_counts)):
        state[key] = base64.b64encode(array.tobytes()).decode()

    network, again = Network(), dump(load(stored))["state"]
    network.restore(np.frombuffer(base64.b64decode(again["network"]), "<f4"), again["steps"])

    assert network.predict(rows)[:, :2] == pytest.approx(jobs, rel=1e-4)
    kept = np.frombuffer(base64.b64decode(again["counts"]), "<f4").reshape(64, -1)
    assert (kept[:, :14] == old_counts).all()
    assert (again["jobs"], again["price"]) == (state["jobs"], state["price"])
