"""`reproduce elastic`: servers and their switches, powered off after a delay, on two real logs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from wattnap.core.model.dependency_graph import Equipment
from wattnap.core.model.device import DeviceState
from wattnap.core.model.policy import PoolPolicy, Sleep, Strategy
from wattnap.core.model.profile import Profile
from wattnap_sim.replay.cluster.switches import Switches
from wattnap_sim.replay.engine import Outcome, baseline, replay
from wattnap_sim.replay.scenario import Scenario
from wattnap_sim.studies.archive import DAY_SECONDS, NOTE, PAPER_LOGS, choose_logs
from wattnap_sim.studies.result import Result

DELAYS_MINUTES = (0, 5, 20, 60)
SWITCH = Profile(0, 230, 230, 230, 230, boot_seconds=60, shutdown_seconds=1)
_NODES_A_SWITCH = 16
_LATE_SECONDS = 60
_SKIPPED_DAYS = 30
_PUBLISHED = {"SavedPercent": (17, 13), "LatePercent": (11, 8)}
_ASSUMPTIONS = (
    f"The servers' watts and the 10G switch's {SWITCH.idle_watts:g} W are the paper's. It gives no "
    f"boot time for a switch: {SWITCH.boot_seconds:g} s is assumed. A switch goes off with the "
    "last of its nodes.",
    f"A job is late if sleeping adds more than {_LATE_SECONDS} s to its wait, so any job that "
    "waits for a boot is. The paper counts missed deadlines of its own tasks.",
    "The paper replays a Google task trace, and its figures are read from a damaged scan. The "
    "saving depends on how much a log idles, so only the trend can be compared.",
)


def run_elastic(
    data: Path | None, names: Sequence[str], days: int, seed: int, say: Callable[[str], object]
) -> Result:
    """Replay the logs with nodes and switches that power off after a delay."""
    logs = choose_logs(names or ("blue", "atlas"), PAPER_LOGS, data)
    figures: dict[str, float] = {}
    table: list[tuple[str, ...]] = [("", "kWh", "Saved", "Switches' share", "Late jobs")]
    for log in logs:
        scenario = log.scenario(log.read(data), _SKIPPED_DAYS * DAY_SECONDS, days * DAY_SECONDS)
        always_on = baseline(scenario).always_on
        for minutes in DELAYS_MINUTES:
            say(f"{log.name}, {minutes} minutes")
            row = measure(scenario, always_on, 60 * minutes)
            figures |= {f"{log.name}{minutes}Minutes{name}": value for name, value in row.items()}
            kwh, *shares = row.values()
            table.append(
                (f"{log.name}, {minutes} min", f"{kwh:,.0f}", *(f"{s:.1f}%" for s in shares))
            )
    for index, variant in enumerate(("20 min", "20 min, reactive")):
        saved, late = (values[index] for values in _PUBLISHED.values())
        table.append((f"Paper, {variant}", "", f"{saved}%", "", f"{late}%"))
        prefix = "publishedReactive" if index else "published"
        figures |= {prefix + name: values[index] for name, values in _PUBLISHED.items()}
    return Result(
        "elastic",
        f"Servers behind switches, {_NODES_A_SWITCH} to each, against always-on",
        {"logs": " ".join(log.name for log in logs), "days": days, "seed": seed},
        figures,
        table,
        notes=(NOTE, *_ASSUMPTIONS),
    )


def measure(scenario: Scenario, always_on: Outcome, delay_seconds: float) -> dict[str, float]:
    """Return the energy, the saving and the share of late jobs for one delay."""
    links = {m.name: [f"switch/{i // _NODES_A_SWITCH}"] for i, m in enumerate(scenario.machines)}
    names = sorted({needs[0] for needs in links.values()})
    switches = Switches(
        [Equipment(n, DeviceState(), SWITCH, delay_seconds=0) for n in names], links
    )
    policy = PoolPolicy(Sleep(Strategy.TIMEOUT, idle_seconds=delay_seconds))
    outcome = replay(scenario, policy, switches=switches)

    switch_kwh = switches.timeline.kwh(scenario.begin, scenario.end)
    switch_on_kwh = len(names) * SWITCH.idle_watts * (scenario.end - scenario.begin) / 3.6e6
    used, on = outcome.energy_kwh + switch_kwh, always_on.energy_kwh + switch_on_kwh
    added = [ours - theirs for ours, theirs in zip(outcome.waits, always_on.waits, strict=True)]
    return {
        "EnergyKwh": used,
        "SavedPercent": 100 * (1 - used / on),
        "SwitchSharePercent": 100 * (switch_on_kwh - switch_kwh) / (on - used) if on != used else 0,
        "LatePercent": 100 * sum(wait > _LATE_SECONDS for wait in added) / max(len(added), 1),
    }
