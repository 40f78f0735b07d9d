"""The in-memory part of the scale benchmark. Its lab takes minutes even at the smallest size."""

import random

import pytest

from support.commands import wattnap_json
from wattnap.errors import BadInputError
from wattnap_sim.studies.benchmarks.scale.load import BUSY_SHARE, NODE_CPUS, deal
from wattnap_sim.studies.benchmarks.scale.plan_time import cluster
from wattnap_sim.studies.benchmarks.scale.run import run_scale


def test_the_timed_plans_both_wake_and_drain():
    result = wattnap_json("bench", "scale", "--nodes=0", "--plan-nodes=500")
    figures = result["figures"]
    assert figures["planWokenNodes"] > 0
    assert figures["drainPlanDrainedNodes"] > 0
    assert figures["planGrowthFactor"] == figures["planSeconds"] / figures["planTenthSeconds"]
    assert "peakMegabytes" not in [target["figure"] for target in result["targets"]]


def test_the_cluster_has_the_pods_that_the_result_states():
    snapshot, _ = cluster(200, seed=1)
    assert sum(len(node.pods) for node in snapshot.nodes) == 6000
    assert len(snapshot.pending) == 40
    assert all(node.free["cpu"] >= 0 for node in snapshot.nodes)


@pytest.mark.parametrize("pods", [24_000, 29_000])
def test_no_busy_node_of_the_lab_is_light_enough_to_drain(pods):
    dealt = deal(random.Random(0), pods, int(1000 * BUSY_SHARE))
    assert min(sum(app.pod_millicpus for app in node) for node in dealt) > NODE_CPUS * 500


def test_more_pods_than_fit_are_refused_before_anything_starts():
    with pytest.raises(BadInputError, match="--pods: for 10 nodes"):
        run_scale(10, 1000, 100, 1, 10, 0, pytest.fail)
