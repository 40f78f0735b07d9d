"""`bench faults`: the fault simulation over many seeds, and the replay of one."""

import math
import os
from collections import Counter
from functools import partial

from wattnap_sim.faults.episode import FAULTS, Episode, run_episode
from wattnap_sim.faults.world import NODES
from wattnap_sim.studies.harness import Progress
from wattnap_sim.studies.result import Result, Target
from wattnap_sim.studies.workers import in_processes

_SEEDS_PER_REPORT = 50
_COUNTS = {
    "pods": "Pods run",
    "powerOffs": "Power-offs",
    "evictions": "Evictions",
    "refusals": "Pods that admission refused",
}


def replay(seed: int, *, admission: bool = True) -> Episode:
    """Run one seed exactly as `run_faults` does."""
    with in_processes([partial(run_episode, seed, admission=admission)], 1) as episodes:
        return next(episodes)


def run_faults(faults: int, seed: int, progress: Progress, *, admission: bool = True) -> Result:
    """Run as many seeds as it takes for this many faults, and name each that did harm."""
    seeds = range(seed, seed + math.ceil(faults / FAULTS))
    kinds: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    failures = []
    jobs = [partial(run_episode, each, admission=admission) for each in seeds]
    with in_processes(jobs, os.cpu_count() or 1) as episodes:
        for done, episode in enumerate(episodes, 1):
            kinds.update(episode.faults)
            counts.update(episode.counts)
            if episode.harms:
                flags = f"--replay {episode.seed}" + " --no-admission" * (not admission)
                failures.append(f"Seed {episode.seed}: {episode.harms[0]}. See it with {flags}.")
                progress(failures[-1])
            if done % _SEEDS_PER_REPORT == 0:
                progress(f"{done} of {len(seeds)} seeds")
    rows = [*sorted(kinds.items()), *((label, counts[name]) for name, label in _COUNTS.items())]
    rows.append(("Seeds that did harm", len(failures)))
    figures = {name: counts[name] for name in (*_COUNTS, "seconds")}
    return Result(
        "faults",
        "Faults on a virtual clock, and the harm that they did",
        {"nodes": NODES, "seed": seed, "seeds": len(seeds), "admission": str(admission).lower()},
        {"faults": kinds.total(), **figures, "seedsWithHarm": len(failures)},
        [("", "Count"), *((label, str(count)) for label, count in rows)],
        (Target("seedsWithHarm", 1),),
        ("The operator is real. The cluster, its machines and time are simulated.", *failures),
    )
