"""The parts of `bench queue` that need no lab."""

from wattnap_sim.lab.lab import Entry, State
from wattnap_sim.studies.benchmarks.queue import choose_jobs, count_wakes


def test_a_wake_is_unused_if_no_pod_starts_on_the_node_before_its_next_boot():
    boots = [(10, "a"), (50, "a"), (90, "a"), (10, "b")]
    record = [Entry(time, node, "state", State.BOOTING) for time, node in boots]
    record.append(Entry(30, "a", "state", State.OFF))
    assert count_wakes(record, {"a": [15, 16, 95], "b": [5]}) == (4, 2)


def test_a_tenth_of_the_jobs_in_the_span_is_taken_and_long_ones_are_cut(tmp_path):
    rows = (f"{1000 + n},{100_000 if n % 2 else 60},4,{(0, 12, 128)[n % 3]}" for n in range(6000))
    (log := tmp_path / "philly.csv").write_text("\n".join(["submit,duration,cpus,gpus", *rows]))
    jobs = choose_jobs(log, 3000, seed=1)
    assert 70 < len(jobs) < 130
    assert max(job.submit for job in jobs) < 3000
    assert {(job.run_seconds, job.gpus, job.pods) for job in jobs} == {(60, 12, 2), (7200, 12, 2)}
