from zoneinfo import ZoneInfo

import pytest

from support.traces import DAY, MONDAY, job, mornings, replay_and_learn, scenario_of
from support.views import node, slept
from wattnap.core.decide import decide
from wattnap.core.forecast.strategies import LEARNED, describe, train
from wattnap.core.framework.memory import Memory
from wattnap.core.model.job_events import Stage, Work, WorkEvent
from wattnap.core.model.policy import DailyModel, PoolPolicy, Sleep, Strategy
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.reasons import Reason
from wattnap_sim.replay.engine import baseline, replay

WDPM = PoolPolicy(Sleep(Strategy.WDPM))


def test_pre_waking_removes_most_of_the_wait_when_demand_climbs_every_morning():
    scenario = scenario_of(mornings(12), 70, train_seconds=7 * DAY)
    base = baseline(scenario)

    plain, wdpm = replay(scenario, PoolPolicy()), replay(scenario, WDPM)
    patient = replay(scenario, PoolPolicy(Sleep(idle_seconds=3600)))

    assert base.added_wait_seconds(wdpm) < 0.25 * base.added_wait_seconds(plain)
    assert wdpm.energy_kwh < 1.03 * plain.energy_kwh
    assert wdpm.pre_wakes > 0.75 * wdpm.wakes
    # A longer timeout spends more than that, and is no help here.
    assert patient.energy_kwh > wdpm.energy_kwh
    assert base.added_wait_seconds(patient) > 0.9 * base.added_wait_seconds(plain)


def test_without_a_whole_day_of_history_it_does_what_timeout_does():
    scenario = scenario_of(mornings(1), 70)

    outcome, learned = replay_and_learn(scenario, WDPM)

    plain = replay(scenario, PoolPolicy())
    assert (outcome.waits, outcome.wakes) == (plain.waits, plain.wakes)
    assert outcome.energy_kwh == pytest.approx(plain.energy_kwh)
    assert "acts as Timeout" in describe(learned)["message"]


def test_a_node_says_that_there_is_no_history_and_sleeps_at_break_even():
    snapshot, policy = Snapshot([node("a")]), {"main": WDPM}

    plan, memory = decide(snapshot, policy, Memory(), MONDAY)

    assert plan.reasons["a"].reason is Reason.NO_HISTORY
    assert plan.requeue_time == MONDAY + ASSUMED_PROFILE.break_even_seconds
    assert slept(decide(snapshot, policy, memory, plan.requeue_time)[0]) == {"a"}


def test_pods_found_running_at_the_start_are_not_taken_for_history():
    old = [Work(str(day), "a", "main", 1, MONDAY - day * DAY) for day in (9, 5, 2)]
    events = [WorkEvent(work.submitted_at, Stage.ARRIVED, work) for work in old]

    memory = decide(Snapshot([node("a")], events=events), {"main": WDPM}, Memory(), MONDAY)[1]

    assert describe(memory[LEARNED]["main"])["historyDays"] == 0


def test_the_curve_follows_a_pattern_that_moves():
    later = [job(each.start + 4 * DAY + 8 * 3600, 600) for each in mornings(5, 20)]
    policy = PoolPolicy(Sleep(Strategy.WDPM, model=DailyModel(history_days=3)))
    scenario = scenario_of(mornings(4, 20) + later, 30, train_seconds=3.5 * DAY)

    learned = replay_and_learn(scenario, policy)[1]

    slots = learned.learner.curve.slots
    assert describe(learned)["historyDays"] == 3
    assert sum(slots[30:42]) > 0.8 * sum(slots)


def test_days_and_weekends_are_those_of_the_pools_zone():
    # From Sunday to Thursday at 20:00 UTC, which in Tokyo is from Monday to Friday at 05:00.
    jobs = [job(MONDAY + d * DAY - 4 * 3600, 60, 3) for d in range(22) if d % 7 < 5]
    history = scenario_of(jobs, 4, train_seconds=20 * DAY).history

    tokyo, utc = (
        train(history, PoolPolicy(WDPM.sleep, zone=ZoneInfo(zone)), [ASSUMED_PROFILE] * 4)
        for zone in ("Asia/Tokyo", "UTC")
    )

    assert tokyo.learner.curve.slots[10] == pytest.approx(3, rel=0.05)
    assert describe(tokyo)["weekendFactor"] == 0 < describe(utc)["weekendFactor"]
