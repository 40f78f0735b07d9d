import json
import math
import subprocess
import sys

import pytest

from support.paths import SHARED
from support.traces import scenario_of, steady
from wattnap.core.model.policy import PoolPolicy, Sleep
from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.studies.archive import PAPER_LOGS
from wattnap_sim.studies.benchmarks.tuned import (
    SPARES,
    TIMEOUTS_MINUTES,
    count_replay,
    lower_hull,
    tune,
    waste_at,
)

DATA = SHARED / "data"
needs_logs = pytest.mark.skipif(not DATA.is_dir(), reason="the archive's logs are not at hand")


def wattnap(*arguments):
    command = [sys.executable, "-m", "wattnap", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def scenario():
    return scenario_of(steady(150, 600, sizes=(1, 2, 4, 9)), 16, whole_nodes=True)


@pytest.mark.parametrize(("timeout_seconds", "spare_nodes"), [(0, 0), (600, 0), (0, 3)])
def test_counting_nodes_agrees_with_the_full_replay(scenario, timeout_seconds, spare_nodes):
    sleep = Sleep(idle_seconds=timeout_seconds, spare_nodes=spare_nodes)

    counted = count_replay(scenario, timeout_seconds, spare_nodes)

    full = replay(scenario, PoolPolicy(sleep))
    assert counted.energy_kwh == pytest.approx(full.energy_kwh, rel=0.002)
    assert counted.mean_wait_seconds == pytest.approx(full.mean_wait_seconds, rel=0.02)
    assert counted.wakes == pytest.approx(full.wakes, rel=0.02)


def test_the_hull_interpolates_and_ignores_what_lies_above_it():
    hull = lower_hull([(10, 100), (20, 90), (30, 40), (50, 20), (60, 25)])

    assert [waste_at(hull, wait) for wait in (5, 20, 40, 99)] == [math.inf, 70, 30, 20]


def test_tuning_skips_no_setting_that_would_lower_the_hull(scenario):
    base = baseline(scenario)
    runs = [count_replay(scenario, 60 * m, spare) for m in TIMEOUTS_MINUTES for spare in SPARES]
    least = base.always_on.mean_wait_seconds
    whole = lower_hull((r.mean_wait_seconds - least, r.energy_kwh - base.ideal_kwh) for r in runs)

    hull = tune(scenario, base, 30)

    for wait in (30, 45, 60, 120):
        assert waste_at(hull, wait) == pytest.approx(waste_at(whole, wait))


@needs_logs
def test_the_benchmark_shows_adaptive_beside_the_tuned_baseline():
    spans = "--train", "28d", "--run", "7d", "--only-adaptive"
    run = wattnap("bench", "strategies", "--data", DATA, "--log", "osc", *spans, "-o", "json")

    figures = json.loads(run.stdout)["figures"]
    assert figures["oscAdaptive30AddedWaitSeconds"] < figures["oscAdaptive60AddedWaitSeconds"]
    assert figures["oscAdaptive30WasteKwh"] > figures["oscAdaptive60WasteKwh"]
    assert 0 < figures["adaptiveWasteRatio"] < 1.2


@needs_logs
def test_wdpm_cuts_the_wait_on_the_papers_smallest_log():
    run = wattnap("reproduce", "wdpm", "--data", DATA, "--log", "osc", "-o", "json")

    result = json.loads(run.stdout)
    assert [target["met"] for target in result["targets"]] == [True, True]
    assert result["figures"]["publishedOsc90DaysWaitPercent"] == -44.4


@pytest.mark.parametrize("study", [("bench", "strategies"), ("reproduce", "wdpm")])
def test_a_missing_log_is_named_with_where_to_get_it(study, tmp_path):
    run = wattnap(*study, "--data", tmp_path)

    assert run.returncode == 2
    assert PAPER_LOGS[0].file in run.stderr
    assert "https://" in run.stderr
