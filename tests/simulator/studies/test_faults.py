"""The fault simulation: a quick part of it, and proof that it finds the faults that it is for."""

from wattnap.core.lifecycle import pending_shutdown
from wattnap_sim.faults.episode import run_episode
from wattnap_sim.studies.benchmarks.faults import replay, run_faults


def first_harm(**options):
    episodes = (run_episode(seed, **options) for seed in range(40))
    return next(episode for episode in episodes if episode.harms)


def test_a_thousand_faults_do_no_harm():
    result = run_faults(1000, 0, print)
    assert result.figures["seedsWithHarm"] == 0, result.notes
    assert result.figures["faults"] >= 1000
    assert min(result.figures[name] for name in ("powerOffs", "evictions", "refusals")) > 0


def test_it_finds_a_late_shutdown_when_none_is_taken_to_be_pending(monkeypatch):
    monkeypatch.setattr(pending_shutdown, "seconds_left", lambda *_, **__: 0)
    episode = first_harm()
    assert "lost power under" in episode.harms[0]
    assert episode.faults["shutdown acted on late"] or episode.faults["command arrives late"]


def test_without_admission_it_finds_a_pod_that_loses_power_and_the_seed_replays_exactly():
    result = run_faults(400, 0, print, admission=False)
    failure = result.notes[1]
    assert "lost power under" in failure
    seed = int(failure.split("--replay ")[1].split()[0])

    first, second = replay(seed, admission=False), replay(seed, admission=False)
    assert first.log == second.log
    assert first.harms[0] in failure
