import json
import subprocess
import sys

from support.paths import ROOT


def bench(*arguments):
    command = [sys.executable, "-m", "wattnap", "bench", "stream", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_operator_of_each_checkout_sleeps_and_wakes_nodes_of_a_generated_cluster():
    run = bench("--nodes", 5, "--trials", 1, "--rest", "1s", "--beside", ROOT, "-o", "json")

    figures = json.loads(run.stdout)["figures"]
    assert min(figures["reactionP95Seconds"], figures["besideReactionP95Seconds"]) > 0
    assert min(figures["peakMegabytes"], figures["besidePeakMegabytes"]) > 20


def test_a_folder_that_is_no_checkout_is_refused_before_anything_runs(tmp_path):
    run = bench("--beside", tmp_path)

    assert (run.returncode, "Generating" in run.stderr) == (2, False)
    assert "--beside" in run.stderr
