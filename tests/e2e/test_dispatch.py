"""Which of a plan's Jobs are resumed."""

import msgspec
import pytest

from wattnap.errors import BadInputError
from wattnap.kube.types.jobs import Job
from wattnap_sim.batch.dispatch import progress


def job(name, second, state="Suspended", **notes):
    notes = {"start": f"1970-01-01T00:00:{second:02}Z", "group": name[0]} | notes
    notes = {f"wattnap.io/{key}": text for key, text in notes.items()}
    raw = {
        "metadata": {"name": name, "annotations": notes},
        "spec": {"suspend": state == "Suspended", "template": {"spec": {}}},
        "status": {"conditions": [{"type": state, "status": "True"}]},
    }
    return msgspec.convert(raw, Job)


def test_a_job_waits_for_its_time_even_if_all_else_is_done():
    jobs = [job("m1", 0, "Complete"), job("r1", 30, after="m=1")]
    early = progress(jobs, 29)
    assert (early.waiting, early.next_start) == (["r1"], 30)
    assert progress(jobs, 30).due == ["r1"]


def test_a_job_that_overruns_holds_back_its_successors_and_the_next_in_its_slot():
    maps = [job("m1", 0, "Complete"), job("m2", 0, "Running")]
    later = [job("r1", 9, after="m=2"), job("x1", 9, follows="m2"), job("x2", 9, follows="m1")]
    state = progress(later + maps, 50)
    assert (state.waiting, state.due) == (["r1", "x1"], ["x2"])


@pytest.mark.parametrize("second_map", [[job("m2", 0, "Failed")], []])
def test_a_failed_or_missing_job_blocks_all_behind_it_but_frees_their_slots(second_map):
    behind = [job("r1", 5, after="m=2"), job("s1", 9, after="r=1"), job("x1", 9, follows="r1")]
    state = progress([job("m1", 0, "Complete"), *second_map, *behind], 50)
    assert (state.blocked, state.due) == (["r1", "s1"], ["x1"])


def test_a_blocked_job_does_not_give_away_a_slot_that_is_in_use():
    jobs = [job("a1", 0, "Running"), job("r1", 5, after="m=1", follows="a1")]
    assert progress([*jobs, job("x1", 9, follows="r1")], 50).waiting == ["x1"]


def test_an_edited_annotation_is_named():
    with pytest.raises(BadInputError, match=r"Job r1: its wattnap\.io/start"):
        progress([job("r1", 0, start="soon")], 0)
