"""Measures how a replay's time and memory grow with its jobs, and the time for a real log."""

import gc
import platform
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

from wattnap.errors import BadInputError
from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.traces.sample import CPUS_PER_NODE, NODES, sample_trace
from wattnap_sim.replay.traces.trace import Trace, uniform_machines
from wattnap_sim.studies import checkout
from wattnap_sim.studies.archive import DAY_SECONDS, PAPER_LOGS, SOURCE, policy_for
from wattnap_sim.studies.harness import wattnap_json
from wattnap_sim.studies.result import Result, Target

_BLUE = next(log for log in PAPER_LOGS if log.name == "blue")
_TIMEOUT = {"strategy": "Timeout", "idleTimeout": "10m", "minAwakeTime": "0s"}
_REPEATS = 3
_FEWEST_JOBS_A_DAY = 40


def run_replay_speed(
    jobs: int,
    data: Path | None,
    seed: int,
    progress: Callable[[str], object],
    beside: Path | None = None,
) -> Result:
    """Time replays of `jobs` generated jobs, of ten times as many, and of any real log."""
    blue = data and _BLUE.path(data)
    other = checkout.environment(beside) if beside else None
    if other and not blue:
        raise BadInputError("--beside: it is compared on a real log, so give --data too")
    progress(f"Replaying {jobs:,} and {10 * jobs:,} generated jobs")
    log = sample_trace(7 + 10 * jobs / _FEWEST_JOBS_A_DAY, seed)
    runs = [partial(_replay_first, log, count) for count in (jobs, 10 * jobs)]
    # Taking turns exposes both sizes to the same load on the machine.
    rounds = [[_cpu_seconds(run) for run in runs] for _ in range(_REPEATS)]
    small, large = map(min, zip(*rounds, strict=True))
    small_mib, large_mib = map(_peak_mib, runs)
    figures = {
        "smallSeconds": small,
        "largeSeconds": large,
        "timeRatio": large / small,
        "smallMib": small_mib,
        "largeMib": large_mib,
        "memoryRatio": large_mib / small_mib,
    }
    table: list[tuple[str, ...]] = [
        ("Replay", "CPU seconds", "Peak MiB"),
        (f"{jobs:,} generated jobs, Timeout", f"{small:.2f}", f"{small_mib:.1f}"),
        (f"{10 * jobs:,} generated jobs, Timeout", f"{large:.2f}", f"{large_mib:.1f}"),
    ]
    targets = [Target("timeRatio", 12), Target("memoryRatio", 12)]
    notes = [
        f"The generated jobs' times are the least of {_REPEATS}; memory is what Python allocates."
    ]
    if blue:
        for name, label, seconds in _real_log(data, progress):
            figures[name] = seconds
            table.append((f"SDSC-BLUE, {label}", f"{seconds:.2f}", "-"))
        if other:
            progress(f"Replaying SDSC-BLUE with {beside}")
            theirs = wattnap_json("bench", "replay", "--jobs=10", f"--data={data}", env=other)
            for name in ("Timeout", "Adaptive"):
                seconds = figures[f"besideBlue{name}Seconds"] = theirs["figures"][
                    f"blue{name}Seconds"
                ]
                table.append((f"Beside: SDSC-BLUE, 90 days, {name}", f"{seconds:.2f}", "-"))
        targets += [Target("blueTimeoutSeconds", 10), Target("blueAdaptiveSeconds", 10)]
        notes.append("SDSC-BLUE is from the Parallel Workloads Archive. 30 days of it are history.")
    else:
        notes.append(
            f"To time a real log, give --data a directory with {_BLUE.file}.gz from {SOURCE}"
        )
    settings: dict[str, int | float | str] = {
        "jobs": jobs,
        "seed": seed,
        "python": platform.python_version(),
    }
    return Result(
        "replay", "The cost of a replay", settings, figures, table, tuple(targets), tuple(notes)
    )


def _replay_first(log: Trace, count: int) -> None:
    trace = Trace(log.name, log.format, log.jobs[:count])
    scenario = prepare(trace, uniform_machines(NODES, CPUS_PER_NODE), Settings())
    baseline(scenario)
    replay(scenario, policy_for(trace, **_TIMEOUT))


def _real_log(data: Path | None, progress: Callable[[str], object]) -> list[tuple[str, str, float]]:
    progress("Replaying SDSC-BLUE")
    began = time.process_time()
    trace = _BLUE.read(data)
    scenario = _BLUE.scenario(trace, 30 * DAY_SECONDS, 90 * DAY_SECONDS)
    rows = [("blueReadSeconds", "reading the log", time.process_time() - began)]
    timeout, adaptive = policy_for(trace, **_TIMEOUT), policy_for(trace, strategy="Adaptive")
    for name, label, run in (
        ("blueAlwaysOnSeconds", "always on, without the core", partial(baseline, scenario)),
        ("blueTimeoutSeconds", "Timeout", partial(replay, scenario, timeout)),
        ("blueAdaptiveSeconds", "Adaptive", partial(replay, scenario, adaptive)),
    ):
        rows.append((name, f"90 days, {label}", _cpu_seconds(run)))
    return rows


def _cpu_seconds(run: Callable[[], object]) -> float:
    gc.collect()
    began = time.process_time()
    run()
    return time.process_time() - began


def _peak_mib(run: Callable[[], object]) -> float:
    gc.collect()
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
