import runpy

import numpy as np
import pytest
from dask import delayed

from support.paths import ROOT
from support.reuse_jobs import Approach, Scripted
from wattnap_sdk import BadInputError, ResultStore, ReuseReport, Watts, iterate

pytestmark = pytest.mark.usefixtures("client")


def inputs_used(values, job=Scripted, **options):
    """For one block whose input takes these values: the input behind each round's result."""
    job = job([value] for value in values[1:])
    options = {"reuse_threshold": 1, "max_rounds": len(values), "fixed_rounds": True} | options
    iterate(job, ["block"], [values[0]], **options)
    return [result for (result,) in job.seen]


def test_small_steps_add_up_from_the_round_that_computed_the_result():
    assert inputs_used([0, 0.4, 0.8, 1.2, 1.6]) == [0, 0, 0, 1.2, 1.2]


def test_an_input_without_relevance_may_move_freely():
    class Indifferent(Scripted):
        def relevance(self, result):
            return 0

    assert inputs_used([0, 50, 100], Indifferent) == [0, 0, 0]
    assert inputs_used([0, 50, 100], Indifferent, reuse_threshold=0) == [0, 50, 100]


def test_reuse_starts_only_at_a_matching_round_but_ends_at_any():
    assert inputs_used([0, 0.1, 0.2, 0.3, 0.4, 9], match_every=3) == [0, 0.1, 0.2, 0.2, 0.2, 9]


def test_an_input_that_is_nan_never_matches():
    assert np.isnan(inputs_used([0, np.nan])[1])


def test_a_cleared_store_makes_the_next_round_compute():
    store = ResultStore()
    used = inputs_used(
        [0, 0.1, 0.2, 0.3], store=store, on_round=lambda n, _: n == 2 and store.clear()
    )
    assert used == [0, 0, 0.2, 0.2]


def test_a_store_too_small_for_all_blocks_still_serves_those_that_fit():
    store = ResultStore(max_bytes=40)
    outcome = iterate(
        Approach(), [(0, 1)] * 3, np.zeros(3), max_rounds=3, fixed_rounds=True, store=store
    )
    assert (len(store), store.used_bytes) == (2, 32)
    assert (outcome.report.blocks_computed, outcome.report.blocks_skipped) == (5, 4)


def test_a_state_held_still_by_reuse_is_not_taken_for_converged():
    exact, reusing = (
        iterate(Approach(), [(1, 0.5)], np.zeros(1), reuse_threshold=threshold)
        for threshold in (0, 0.3)
    )
    assert reusing.converged
    assert (reusing.rounds, reusing.state) == (exact.rounds, exact.state)
    assert reusing.report.blocks_skipped == 0


def test_a_frozen_block_is_computed_again_before_the_job_may_end():
    outcome = iterate(Approach(), [(0.1, 0.5), (1, 0.9)], np.zeros(2), reuse_threshold=0.06)
    assert outcome.converged and outcome.report.blocks_skipped
    assert outcome.state == pytest.approx([0.1, 1], abs=1e-3)


def test_blocks_may_be_values_tasks_or_futures(client):
    blocks = [(1, 1), delayed(tuple)([2, 1]), client.submit(tuple, [3, 1])]
    assert iterate(Approach(), blocks, np.zeros(3)).state.tolist() == [1, 2, 3]


def test_an_error_in_map_reaches_the_caller():
    with pytest.raises(ValueError, match="unpack"):
        iterate(Approach(), [(1, 2, 3)], np.zeros(1))


@pytest.mark.parametrize(
    ("blocks", "options", "message"),
    [
        ([], {}, "no blocks"),
        ([(1, 1), np.empty((0, 2))], {}, "block 1 is empty"),
        ([(1, 1)], {"reuse_threshold": np.nan}, "reuse_threshold must be a finite"),
        ([(1, 1)], {"match_every": 0}, "match_every must be a whole"),
        ([(1, 1)], {"break_even_seconds": -1}, "break_even_seconds must"),
        ([(1, 1)], {"client": "tcp://127.0.0.1:1"}, "client must be"),
    ],
)
def test_bad_arguments_are_named(blocks, options, message):
    with pytest.raises(BadInputError, match=message):
        iterate(Approach(), blocks, np.zeros(2), **options)


def test_energy_prices_skipped_time_as_idle_or_asleep_and_charges_for_matching():
    report = ReuseReport(map_seconds=5, reduce_seconds=1, match_seconds=1, skipped_seconds=4)
    energy = report.energy(Watts(busy=100, idle=50, asleep=10))
    assert (energy.without_reuse_joules, energy.idling_joules) == (1000, 850)
    assert energy.saved_sleeping_percent == pytest.approx(27)


def test_the_example_computes_fewer_blocks_for_nearly_the_same_ratings():
    names = runpy.run_path(str(ROOT / "sdk/examples/ratings.py"))
    exact, reused = names["exact"], names["reused"]
    assert reused.converged
    assert reused.report.blocks_computed < 0.7 * exact.report.blocks_computed
    assert reused.state == pytest.approx(exact.state, abs=0.01)
