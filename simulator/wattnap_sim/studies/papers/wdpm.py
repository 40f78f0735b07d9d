"""`reproduce wdpm`: Tables 3 and 4 of Liang, Xiao, Pang, Li and Ruan, WDPM against Timeout."""

from collections.abc import Callable, Sequence
from pathlib import Path

from wattnap.core.model.policy import DailyModel
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.replay.scenario import Scenario
from wattnap_sim.studies.archive import DAY_SECONDS, NOTE, PAPER_LOGS, choose_logs, policy_for
from wattnap_sim.studies.result import Result, Target

_TRAIN_DAYS = 30
_MEASURES = ("Energy", "Wait", "Switches")
_PUBLISHED_PERCENT = {
    30: {
        "osc": (4.3, -35, -3.2),
        "blue": (0.5, -71.6, -11),
        "ctc": (0.7, -65.5, -12.7),
        "atlas": (2.2, -30.8, -2.8),
    },
    90: {
        "osc": (4.2, -44.4, -3.9),
        "blue": (0.0, -73, -18.9),
        "ctc": (0.66, -60.1, -13.1),
        "atlas": (2.0, -48.6, -3.0),
    },
}
_ASSUMPTIONS = (
    "The paper gives neither its watts nor its period; the period here is the default, "
    f"{DailyModel().period_seconds / 60:g} minutes. Its sleep is free to enter, and ours is not.",
    f"Both strategies time out at break-even, {ASSUMED_PROFILE.break_even_seconds:.0f} s, which "
    "counts the shutdown and the watts of a node that is off. The paper's counts only the boot.",
    "The wait is what sleeping adds to the mean wait of an always-on machine. Switches are wakes.",
    "The paper counts OSC as 57 nodes and CTC as 430, and has other job counts. Here each of "
    "OSC's 178 and CTC's 338 processors is a node, as the cleaned logs size jobs in processors.",
    "The paper fits the gamma curve to 24 hourly loads, which loses the time of day. Here it is "
    "fitted to the times of arrival, weighted by demand. Spares are made up at once, not once a "
    "period.",
)


def run_wdpm(
    data: Path | None, names: Sequence[str], seed: int, say: Callable[[str], object]
) -> Result:
    """Replay the logs under WDPM and Timeout, and set the changes beside the paper's."""
    logs = choose_logs(names, PAPER_LOGS, data)
    figures: dict[str, float] = {}
    rows: dict[int, list[tuple[str, ...]]] = {days: [] for days in _PUBLISHED_PERCENT}
    for log in logs:
        trace = log.read(data)
        for days, published in _PUBLISHED_PERCENT.items():
            say(f"{log.name}, {days} days")
            ours = changes(log.scenario(trace, _TRAIN_DAYS * DAY_SECONDS, days * DAY_SECONDS))
            cells = []
            for measure, our, their in zip(_MEASURES, ours, published[log.name], strict=True):
                figures[f"{log.name}{days}Days{measure}Percent"] = our
                figures[f"published{log.name.title()}{days}Days{measure}Percent"] = their
                cells += [f"{our:+.1f}%", f"{their:+.1f}%"]
            rows[days].append((f"{log.name}, {days} days", *cells))
    for measure in _MEASURES:
        each = (figures[f"{log.name}{d}Days{measure}Percent"] for log in logs for d in rows)
        figures[f"worst{measure}Percent"] = max(each)
    headings = ("", *(title for measure in _MEASURES for title in (measure, "Paper")))
    return Result(
        "wdpm",
        "WDPM against the same timeout without pre-waking",
        {"logs": " ".join(log.name for log in logs), "trainDays": _TRAIN_DAYS, "seed": seed},
        figures,
        [headings, *(row for table in rows.values() for row in table)],
        (Target("worstWaitPercent", -30), Target("worstEnergyPercent", 4.3)),
        (NOTE, *_ASSUMPTIONS),
    )


def changes(scenario: Scenario) -> list[float]:
    """Return by how many percent WDPM changes Timeout's energy, added wait and wakes."""
    base, measured = baseline(scenario), []
    for strategy in ("Timeout", "WDPM"):
        outcome = replay(scenario, policy_for(scenario.trace, strategy=strategy, minAwakeTime="0s"))
        measured.append((outcome.energy_kwh, base.added_wait_seconds(outcome), outcome.wakes))
    return [100 * (wdpm / plain - 1) if plain else 0 for plain, wdpm in zip(*measured, strict=True)]
