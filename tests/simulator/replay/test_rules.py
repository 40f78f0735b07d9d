"""Rules, money and CO2 in a replay. A node draws 100 W idle and 200 W busy, and next to nothing
otherwise; it takes a second to boot or shut down."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.commands import hourly_schedule, manifest, wattnap, wattnap_json, write_manifests
from wattnap.core.energy.rules import Rule, Rules, Threshold
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import PoolPolicy, Sleep
from wattnap.core.model.profile import Profile
from wattnap_sim.replay.engine import replay
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.signals import PublishedSignal
from wattnap_sim.replay.traces.trace import Job, Trace, uniform_machines

DAY = "2026-03-02T00:00:00Z"
PROFILE = manifest(
    "PowerProfile", "p", offWatts=0, idleWatts=100, busyWatts=200, bootTime="1s", shutdownTime="1s"
)
QUICK = {"strategy": "Timeout", "idleTimeout": "0s", "minAwakeTime": "0s"}
PEAK = {"name": "peak", "when": {"schedule": "spot", "above": 500}, "maxNodes": 1}
SPOT = hourly_schedule("spot", DAY, 1000, 1000, 100, 100, 100, 100, 100)
# Two jobs of an hour at midnight. The last one only marks the end of the span.
TWO_JOBS = (("00:00", "1h", 4), ("00:00", "1h", 4), ("06:00", "1s", 4))


def near(value):
    return pytest.approx(value, abs=0.002)


@pytest.fixture
def simulate(tmp_path):
    def simulate(
        jobs, *manifests, args=(), day="2026-03-02", sleep=QUICK, run=wattnap_json, **spec
    ):
        rows = "".join(f"{day}T{at}:00Z,{length},{cpus}\n" for at, length, cpus in jobs)
        (tmp_path / "log.csv").write_text(f"submit,duration,cpus\n{rows}")
        policy = manifest("EnergyPolicy", "mine", sleep=sleep, **spec)
        file = write_manifests(tmp_path, PROFILE, policy, *manifests)
        size = ("--nodes", 2, "--cpus-per-node", 4)
        return run("simulate", tmp_path / "log.csv", "-f", file, *size, *args)

    return simulate


def split(gain):
    keys = ("alwaysOn", "savedBySleeping", "savedByRules", "savedByDeferral", "total")
    return [gain[key] for key in keys]


def test_a_rule_gains_by_moving_a_job_out_of_the_peak(simulate):
    jobs = (("00:00", "1s", 4), ("01:00", "1h", 4), ("01:00", "1h", 4), ("06:00", "1s", 4))
    grid = hourly_schedule("grid", DAY, *[500] * 6, type="Carbon", unit="gCO2eq/kWh")
    (mine,) = simulate(jobs, SPOT, grid, rules=[PEAK])["policies"]
    # Always on: 0.2 and 0.4 kWh at 1 EUR, and 0.8 kWh at 0.1. The rule moves 0.2 kWh to 0.1 EUR.
    assert split(mine["cost"]) == near([0.68, 0.28, 0.18, 0, 0.22])
    assert split(mine["co2"]) == near([0.7, 0.5, 0, 0, 0.2])
    assert (mine["cost"]["unit"], mine["co2"]["unit"]) == ("EUR", "kg")


def test_deferral_gains_by_moving_both_jobs(simulate):
    (mine,) = simulate(TWO_JOBS, SPOT, args=("--slack", "4h"))["policies"]
    assert split(mine["cost"]) == near([0.68, 0.28, 0, 0.36, 0.04])


def test_over_the_cap_a_job_finishes_and_then_its_node_sleeps(simulate):
    (mine,) = simulate(TWO_JOBS, SPOT, sleep={"strategy": "Never"}, rules=[PEAK])["policies"]
    assert split(mine["energy"]) == near([1.4, 0, 0.1, 0, 1.3])
    assert mine["wakes"] == 1


def test_a_budget_caps_the_pool_once_it_is_spent(simulate):
    budget = {"name": "budget", "when": {"monthlyKwh": 0.59, "paced": False}, "maxNodes": 1}
    (mine,) = simulate(TWO_JOBS, sleep={"strategy": "Never"}, rules=[budget])["policies"]
    # It is spent just before 02:00, and one node then sleeps for four hours.
    assert mine["energy"]["savedByRules"] == near(0.4)


def test_work_that_a_rule_pushes_past_the_end_is_not_passed_off_as_a_saving(simulate):
    jobs = (("00:00", "1s", 4), ("00:30", "1h", 8), ("01:45", "1s", 4))
    notes = simulate(jobs, SPOT, rules=[PEAK])["notes"]
    assert any("mine pushes 100.0% of the work past the end" in note for note in notes)


def test_a_schedule_of_other_dates_is_named_and_used_only_with_shift(simulate):
    result = simulate(TWO_JOBS, SPOT, day="2020-03-02")
    assert "cost" not in result["policies"][0]
    assert any("spot covers 2026-03-02" in note and "--shift" in note for note in result["notes"])
    (mine,) = simulate(TWO_JOBS, SPOT, day="2020-03-02", args=("--shift",))["policies"]
    assert mine["cost"]["total"] == near(0.4)


def test_hours_without_a_price_are_counted_apart(simulate):
    result = simulate(TWO_JOBS, hourly_schedule("spot", DAY, 100), sleep={"strategy": "Never"})
    assert result["policies"][0]["cost"]["unpricedKwh"] == near(1)
    assert any("no value for 5.0 h" in note for note in result["notes"])


def test_the_terminal_and_the_page_show_the_gains(simulate, tmp_path):
    page = tmp_path / "page.html"
    text = simulate(TWO_JOBS, SPOT, rules=[PEAK], args=("--report", page), run=wattnap)
    for shown in (text, page.read_text()):
        assert "Cost in EUR, by the schedule spot" in shown
        assert "0.6800" in shown


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 3000), st.integers(1, 900), st.integers(1, 8)), min_size=1),
    st.lists(st.booleans(), min_size=1, max_size=8),
)
def test_under_a_cap_that_comes_and_goes_every_job_runs_and_no_node_stops_under_one(jobs, dear):
    trace = Trace("case", "", [Job(t, t, run, 1000 * n) for t, run, n in jobs], observed=(0, 4000))
    machines = uniform_machines(4, 4, Profile(10, 100, 200, 150, 120, 100, 20))
    pieces = [(500 * n, 500 * n + 500, each) for n, each in enumerate(dear)]
    series = {"spot": PublishedSignal(Signal.of(SignalKind.PRICE, "ratio", pieces))}
    scenario = replace(prepare(trace, machines, Settings()), series=series)
    rules = Rules((Rule("peak", Threshold("spot", True, 0.5), max_nodes=1),), pool_size=4)
    before = {}

    def watch(now, snapshot, plan, _):
        for node in snapshot.nodes:
            phase, pods = node.state.phase, {pod.uid for pod in node.pods}
            assert phase in (Phase.AWAKE, Phase.DRAINING) or not pods
            assert phase is Phase.AWAKE or pods <= before.get(node.name, set())
            before[node.name] = pods

    outcome = replay(scenario, PoolPolicy(Sleep(idle_seconds=60), rules=rules), watch)
    timeline = outcome.timeline
    assert len(outcome.waits) == len(jobs)
    assert all(busy <= up <= 4 for busy, up in zip(timeline.busy, timeline.awake, strict=True))


def test_the_papers_four_events_give_its_candidates_and_its_waves(tmp_path):
    page = tmp_path / "page.html"
    figures = wattnap_json("reproduce", "thresholds", "--report", page)["figures"]
    stages = ("AtStart", *(f"AfterEvent{n}" for n in range(1, 5)))
    for name in ("publishedCandidates", "candidates", "awakeNodes"):
        assert [figures[name + stage] for stage in stages] == [4, 8, 12, 2, 12]
    assert [figures[f"waves{stage}"] for stage in stages] == [0, 2, 2, 3, 5]
    assert page.read_text().count("<svg") == 2
