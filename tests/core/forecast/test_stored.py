import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.traces import DAY, MONDAY, adaptive, job, mornings, scenario_of
from support.views import seeded, sleeper, woken
from wattnap.api.v1alpha1.workload import LONGEST_HISTORY_DAYS, Forecast
from wattnap.core.decide import decide
from wattnap.core.forecast.strategies import LEARNED, describe, dump, load, train
from wattnap.core.framework.memory import Memory
from wattnap.core.model.job_events import Stage, Work, WorkEvent
from wattnap.core.model.policy import DailyModel, PoolPolicy, Sleep, Strategy
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.core.model.snapshot import Snapshot

POLICIES = {"WDPM": PoolPolicy(Sleep(Strategy.WDPM)), "Adaptive": adaptive(5)}
HISTORY = scenario_of(mornings(5), 70, train_seconds=3.9 * DAY).history
MORNING = MONDAY + 4 * DAY + 9 * 3600


@pytest.fixture(scope="module", params=POLICIES)
def trained(request):
    policy = POLICIES[request.param]
    return policy, json.dumps(dump(train(HISTORY, policy, [ASSUMED_PROFILE] * 70)))


def decision(policy, learned, now=MORNING, events=()):
    snapshot = Snapshot([sleeper(f"n{i}") for i in range(70)], events=events)
    return decide(snapshot, {"main": policy}, Memory({LEARNED: learned}), now)


def arrival(time):
    return WorkEvent(time, Stage.ARRIVED, Work(str(time), "a", "main", 1, time))


def test_what_was_learned_wakes_nodes_after_a_restart(trained):
    policy, stored = trained
    events = [arrival(MORNING - 200), arrival(MORNING)]

    plan, memory = decision(policy, {"main": load(json.loads(stored))}, events=events)

    assert len(woken(plan)) >= 2
    assert not woken(decision(policy, {}, events=events)[0])
    assert Forecast.model_validate(describe(memory[LEARNED]["main"])).spare_nodes >= 2


def test_loading_and_dumping_again_changes_nothing(trained):
    stored = json.loads(trained[1])

    assert dump(load(stored)) == stored


def test_work_that_is_reported_again_after_a_restart_is_not_learned_twice(trained):
    policy, stored = trained

    told, untold = (
        decision(policy, {"main": load(json.loads(stored))}, events=events)[1][LEARNED]["main"]
        for events in ([arrival(MONDAY + 3.5 * DAY)], [])
    )

    assert describe(told).get("jobsSeen") == describe(untold).get("jobsSeen")
    assert dump(told)["state"].get("days") == dump(untold)["state"].get("days")


@pytest.mark.parametrize("years", [-20, 20])
def test_a_seed_from_another_year_is_of_use(trained, years):
    policy, stored = trained
    now = MORNING + years * 364 * DAY

    plan = decision(policy, {"main": load(json.loads(stored))}, now, [arrival(now)])[0]

    assert woken(plan)


def test_what_another_strategy_learned_is_dropped(trained):
    policy, stored = trained
    other = next(each for each in POLICIES.values() if each is not policy)

    memory = decision(other, {"main": load(json.loads(stored))})[1]

    assert "acts as Timeout" in describe(memory[LEARNED]["main"])["message"]


def test_a_later_version_is_not_read(trained):
    assert load(json.loads(trained[1]) | {"version": 2}) is None


NOT_A_NUMBER = base64.b64encode(b"\xff" * 4 * 64 * 14).decode()


@seeded(60)
@given(st.data())
def test_damaged_state_is_refused_or_harmless(trained, data):
    policy, stored = trained[0], json.loads(trained[1])
    junk = st.sampled_from([None, -1, 1e300, 10**400, "x", NOT_A_NUMBER, [], [[1, [2]]], {}])
    holder = data.draw(st.sampled_from([stored, stored["state"], stored["state"].get("price")]))
    holder = holder or stored
    holder[data.draw(st.sampled_from(sorted(holder)))] = data.draw(junk)

    learned = load(stored)

    plan = decision(policy, {"main": learned} if learned else {})[0]
    assert plan.requeue_time > MORNING


def test_the_longest_history_stays_under_100_kb():
    jobs = [job(MONDAY + slot * 1800, 1, 4 / 3) for slot in range(48 * 190)]
    history = scenario_of(jobs, 2, train_seconds=189 * DAY).history
    model = DailyModel(history_days=LONGEST_HISTORY_DAYS)

    learned = train(history, PoolPolicy(Sleep(Strategy.WDPM, model=model)), [ASSUMED_PROFILE])

    assert describe(learned)["historyDays"] == LONGEST_HISTORY_DAYS
    assert len(json.dumps(dump(learned))) < 100_000
