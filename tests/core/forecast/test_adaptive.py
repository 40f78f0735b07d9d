import random

import pytest
from msgspec.structs import replace

from support.traces import (
    DAY,
    LAB_PROFILE,
    MONDAY,
    adaptive,
    job,
    mornings,
    replay_and_learn,
    scenario_of,
    steady,
)
from wattnap.core.forecast.strategies import describe
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import PoolPolicy, Sleep, Strategy
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.core.reasons import Reason
from wattnap.core.scaledown.emptiness import QUIET
from wattnap_sim.replay.engine import baseline, replay


@pytest.mark.parametrize(
    ("profile", "gap_seconds", "target_seconds"),
    [(ASSUMED_PROFILE, 1200, 30), (LAB_PROFILE, 20, 0.5)],
    ids=["servers", "lab"],
)
def test_five_nodes_reach_the_target_from_a_cold_start(profile, gap_seconds, target_seconds):
    scenario = scenario_of(steady(700, gap_seconds), 5, profile=profile)
    base = baseline(scenario)

    outcome = replay(scenario, adaptive(target_seconds))

    assert base.added_wait_seconds(replay(scenario, PoolPolicy())) > 3 * target_seconds
    assert 0.6 < base.added_wait_seconds(outcome) / target_seconds < 1.25
    assert outcome.energy_kwh < 0.85 * base.always_on.energy_kwh


def test_a_target_longer_than_a_boot_spends_nothing_on_spares():
    scenario = scenario_of(steady(200, 1200), 5)

    outcome = replay(scenario, adaptive(600))

    assert outcome.pre_wakes == 0
    assert outcome.energy_kwh < replay(scenario, PoolPolicy()).energy_kwh


def test_nodes_wake_for_queued_jobs_before_they_arrive():
    jobs = steady(500, 1800, sizes=(2, 4, 8), queued_seconds=200)
    settings = {"whole_nodes": True, "train_seconds": 7 * DAY}
    seeing, blind = (scenario_of(jobs, 32, queue=queue, **settings) for queue in (True, False))
    base = baseline(seeing)

    with_queue, without = replay(seeing, adaptive()), replay(blind, adaptive())

    assert base.added_wait_seconds(with_queue) < 35
    assert with_queue.energy_kwh - base.ideal_kwh < (without.energy_kwh - base.ideal_kwh) / 3


def test_the_added_wait_is_estimated_on_a_pool_where_jobs_wait_for_each_other():
    scenario = scenario_of(steady(400, 900, sizes=(1, 2, 3, 5)), 7, whole_nodes=True)
    base = baseline(scenario)

    outcome, learned = replay_and_learn(scenario, adaptive(90))

    added = base.added_wait_seconds(outcome)
    assert base.always_on.mean_wait_seconds > 3 * added
    assert describe(learned)["addedWaitSeconds"] == pytest.approx(added, rel=0.1)


def test_an_explicit_timeout_and_spares_are_lower_bounds():
    scenario = scenario_of(steady(60, 1200), 8)
    busy_at, idle_spans, fewest = {}, [], []

    def watch(now, snapshot, plan, memory):
        up = [n for n in snapshot.nodes if n.state.phase in (Phase.AWAKE, Phase.WAKING)]
        asleep = {name for name, order in plan.orders.items() if not order.awake}
        busy_at.update({name: since for name, (since, _) in memory[QUIET].items()})
        idle_spans.extend(now - busy_at[name] for name in asleep)
        if asleep:
            fewest.append(sum(not n.workload and n.name not in asleep for n in up))

    replay(scenario, adaptive(600, idle_seconds=900, spare_nodes=2), watch)

    assert min(idle_spans) == pytest.approx(900)
    assert min(fewest) == 2


def test_a_cold_start_waits_for_break_even_and_says_why():
    reasons = []

    def watch(now, snapshot, plan, memory):
        reasons.extend(why.reason for why in plan.reasons.values())

    scenario = scenario_of(steady(15, 1200), 5)

    assert replay(scenario, adaptive(), watch).waits == replay(scenario, PoolPolicy()).waits
    assert Reason.NO_HISTORY in reasons


@pytest.mark.parametrize("policy", [adaptive(), PoolPolicy(Sleep(Strategy.WDPM))])
def test_changing_a_traces_future_changes_no_earlier_decision(policy):
    draw, cut = random.Random(1), MONDAY + 2 * DAY + 10 * 3600
    jobs = [
        replace(each, submit=each.start - draw.choice((0, 300, 7200)), requested_seconds=9 * 3600)
        for each in mornings(4, 30)
    ]

    def changed(each):
        """Whatever has not happened by the cut: submissions, starts and ends."""
        if each.submit > cut:
            return job(each.start + 500, 100, 3, user="b")
        if each.start > cut:
            return replace(each, start=each.start + 999, run_seconds=50)
        return replace(each, run_seconds=20 * 3600) if each.start + 8 * 3600 > cut else each

    def decisions(trace):
        seen = []
        scenario = scenario_of(trace, 40, train_seconds=1.8 * DAY)
        replay(scenario, policy, lambda now, _, plan, __: seen.append((now, plan)))
        return [d for d in seen if d[0] <= cut], [d for d in seen if d[0] > cut]

    (before, after), (before_changed, after_changed) = map(decisions, (jobs, map(changed, jobs)))

    assert before == before_changed
    assert after != after_changed
    assert Reason.FORECAST in {o.why.reason for _, plan in before for o in plan.orders.values()}
