from wattnap_sim.studies.benchmarks.chaos.run import run_chaos


def test_a_short_run_of_faults_harms_no_pod_and_strands_no_node():
    result = run_chaos(faults=10, seeds=1, seed=0, progress=print)
    assert result.figures["powerOffs"] > 0 < result.figures["pods"]
    assert [target.figure for target in result.targets if not result.meets(target)] == []
