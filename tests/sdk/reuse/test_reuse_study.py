import pytest

from support.commands import wattnap_json
from wattnap.errors import BadInputError
from wattnap_sim.studies.papers.reuse import run_reuse


def test_the_study_spares_blocks_over_fixed_rounds_but_not_against_a_pagerank_that_stops():
    figures = wattnap_json("reproduce", "reuse", "--scale", 0.005, "--repeats", 1)["figures"]
    assert figures["gapToScikitLearn"] < 1e-9
    assert figures["kmeansBlocksSparedPercent"] > 0
    assert (
        figures["pagerankBlocksSparedPercent"]
        > 0
        > figures["pagerankAgainstStoppingBlocksSparedPercent"]
    )
    assert 0 < figures["pagerankError"] < figures["pagerankLooseError"] < 1e-3


def test_missing_public_data_is_named_before_anything_runs(tmp_path):
    with pytest.raises(BadInputError, match=r"letter\.arff is not in .* Get it from"):
        run_reuse(tmp_path, 1, 1, 0, pytest.fail)
