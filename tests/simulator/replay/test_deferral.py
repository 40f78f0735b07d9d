"""Flexible jobs in the replay, and the plan with hindsight that they are measured against."""

import itertools
import json
import random
import subprocess
import sys
from dataclasses import replace
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.paths import ROOT
from support.views import seeded
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.model.policy import PoolPolicy, Sleep
from wattnap_sim.replay.engine import replay
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.signals import day_ahead, shift_onto
from wattnap_sim.replay.traces.trace import Job, Trace, uniform_machines
from wattnap_sim.studies.benchmarks import hindsight
from wattnap_sim.studies.benchmarks.deferral import run_deferral

HOUR, DAY, NODES = 3600, 86400, 4
DATA = ROOT.parent / "shared" / "data"


def prices(values, start=0, zone="UTC"):
    pieces = ((start + h * HOUR, start + (h + 1) * HOUR, v) for h, v in enumerate(values))
    return Signal.of(SignalKind.PRICE, "EUR/MWh", pieces, zone)


def noise(chance, hours):
    return [chance.uniform(-20, 200) for _ in range(hours)]


def crowded(chance, count):
    """Jobs that just fit the machine as they come."""
    jobs, free_at = [], [DAY] * NODES
    for _ in range(count):
        free_at.sort()
        nodes, seconds = chance.randint(1, NODES), chance.uniform(60, 5 * HOUR)
        start = max(free_at[nodes - 1], jobs[-1].start if jobs else 0) + chance.choice([1, 900])
        free_at[:nodes] = [start + seconds] * nodes
        jobs.append(Job(start, start, seconds, nodes * 1000))
    return jobs


def deferred(jobs, signal):
    trace = Trace("test", "test", jobs, observed=(0, 9 * DAY))
    scenario = prepare(trace, uniform_machines(NODES, 1), Settings(True, slack_seconds=12 * HOUR))
    scenario = replace(scenario, series={"price": day_ahead(signal)})
    return replay(scenario, PoolPolicy(Sleep(idle_seconds=0)))


def test_a_job_starts_in_the_cheap_hour_without_waiting_for_a_boot():
    values = [10 if hour == 30 else 90 for hour in range(240)]
    outcome = deferred([Job(DAY, DAY, HOUR, 2000)], prices(values))
    assert (list(outcome.releases), list(outcome.waits)) == ([30 * HOUR], [0])
    assert outcome.wakes == 2


@seeded(25)
@given(st.integers(0, 10**6), st.integers(30, 240))
def test_no_deadline_is_missed_on_a_full_machine_wherever_the_prices_end(seed, hours):
    chance = random.Random(seed)
    jobs = crowded(chance, 25)
    outcome = deferred(jobs, prices(noise(chance, hours)))
    for job, release, wait in zip(jobs, outcome.releases, outcome.waits, strict=True):
        assert job.start <= release <= release + wait <= job.start + 12 * HOUR


def test_prices_that_are_not_yet_published_change_no_release():
    chance = random.Random(1)
    jobs, values = crowded(chance, 40), noise(chance, 240)
    one, other = (deferred(jobs, prices(v)).releases for v in (values, values[:72] + values[:168]))
    published = 2 * DAY + 13 * HOUR
    early = [(a, b) for a, b in zip(one, other, strict=True) if min(a, b) < published]
    assert early
    assert all(a == b for a, b in early)
    assert one != other


def test_a_days_prices_appear_at_one_on_the_day_before_in_their_own_zone():
    def at(text):
        return datetime.fromisoformat(text).timestamp()

    series = day_ahead(prices(range(120), at("2024-03-29T00:00+01:00"), "Europe/Berlin"))
    before, news = series.known(at("2024-03-30T12:59+01:00"))
    assert (before.ends[-1], news) == (at("2024-03-31T00:00+01:00"), at("2024-03-30T13:00+01:00"))
    assert series.known(news)[0].ends[-1] == at("2024-04-01T00:00+02:00")
    shift = shift_onto(series.whole, at("2000-01-05T00:00Z"), "America/New_York")
    assert series.whole.starts[0] + shift == at("1999-12-31T00:00-05:00")


@seeded(10)
@given(st.integers(0, 10**6))
def test_hindsights_plan_fits_and_its_bound_is_below_every_plan_on_the_hour(seed):
    chance = random.Random(seed)
    jobs = [hindsight.HindsightJob(n * 2 * HOUR, 2 * HOUR, chance.randint(2, 4)) for n in range(4)]
    best = hindsight.Hindsight(jobs, NODES, 5 * HOUR, prices(noise(chance, 24)))

    def fits(starts):
        placed = list(zip(jobs, starts, strict=True))
        uses = (sum(j.nodes for j, s in placed if s <= t < s + j.seconds) for t in starts)
        return max(uses) <= NODES and all(0 <= s - j.arrival <= 5 * HOUR for j, s in placed)

    choices = [[job.arrival + h * HOUR for h in range(6)] for job in jobs]
    optimum = min(best.cost(each) for each in itertools.product(*choices) if fits(each))
    assert best.bound() <= optimum + 1e-3
    assert fits(best.plan(0))


def simulate(*args):
    command = [sys.executable, "-P", "-m", "wattnap", "simulate", "--run=2d", "--slack=12h", *args]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_simulate_defers_by_the_schedule_in_its_files_and_asks_for_one():
    result = simulate("-f", ROOT / "policies" / "flexible.yaml", "-o", "json")
    assert result.returncode == 0, result.stderr
    (entry,) = json.loads(result.stdout)["policies"]
    assert 0 < entry["meanDeferralSeconds"] < 12 * HOUR
    refused = simulate()
    assert (refused.returncode, "--slack needs an EnergySchedule" in refused.stderr) == (2, True)


@pytest.mark.skipif(not DATA.is_dir(), reason="the public data is not beside the checkout")
def test_the_benchmark_stays_under_its_bound_on_a_real_log():
    figures = run_deferral(DATA, ["osc"], 12 * HOUR, 5 * DAY, 0, print).figures
    assert figures["oscMissedDeadlines"] == 0
    saved = figures["oscSavedEur"], figures["oscHindsightSavedEur"]
    assert 0 < min(saved) <= max(saved) <= figures["oscBoundSavedEur"] + 1e-9
