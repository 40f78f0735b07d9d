"""The reaction benchmark works. How fast the operator is, is for the benchmark to say."""

import json
import subprocess
import sys

from rich.console import Console

from wattnap_sim.studies.benchmarks.reaction import spread
from wattnap_sim.studies.result import Result, Target


def test_a_small_run_times_the_operator_beside_the_baseline():
    # More trials than sleeping nodes, so that the nodes have to be used again.
    command = ["bench", "reaction", "--nodes=3", "--trials=3", "--seed=7", "-o", "json"]
    run = subprocess.run([sys.executable, "-m", "wattnap", *command], capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    result = json.loads(run.stdout)
    figures = result["figures"]
    for who in ("reaction", "baseline"):
        assert figures[f"{who}P50Seconds"] < figures[f"{who}MaxSeconds"]
        assert 0 < figures[f"{who}MeanSeconds"] < figures[f"{who}FromCreationMeanSeconds"]
    assert result["settings"]["seed"] == 7
    assert [target["figure"] for target in result["targets"]] == ["reactionP95Seconds"]


def test_percentiles_are_by_nearest_rank():
    assert spread(range(40, 0, -1)) == {"Mean": 20.5, "P50": 20, "P95": 38, "Max": 40}


def test_a_missed_target_is_reported_as_missed():
    table = [("Case", "p95"), ("[slow]", "1.5")]
    result = Result("x", "X", {}, {"p95Seconds": 1.5}, table, (Target("p95Seconds", below=1),))
    console = Console(width=100)
    with console.capture() as shown:
        console.print(result.render())
    assert "Missed, at 1.5" in shown.get()
    assert "[slow]" in shown.get()
    assert result.as_json()["targets"] == [{"figure": "p95Seconds", "below": 1, "met": False}]
