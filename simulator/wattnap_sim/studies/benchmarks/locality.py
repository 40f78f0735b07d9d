"""Measures the cost of keeping replicas awake, and Locality's gain, on generated data sets."""

import math
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize, sparse

from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.model.catalog import Block, Catalog, Dataset
from wattnap.core.model.policy import PoolPolicy, Sleep
from wattnap.core.model.rank import Placement
from wattnap.core.model.snapshot import Snapshot, node_view
from wattnap_sim.replay.engine import baseline, replay
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.traces.trace import POOL, Job, Machine, Trace, uniform_machines
from wattnap_sim.studies.result import Result

_NODES, _CPUS = 200, 8
_BLOCKS = (200, 2000, 100_000)
_MOST_FOR_A_BOUND = 2000
_HOURS, _TASKS = 24, 200


def run_locality(seed: int) -> Result:
    """Measure replica covers and locality on generated data sets."""
    draw, machines = random.Random(seed), uniform_machines(_NODES, _CPUS)
    names = [machine.name for machine in machines]
    figures: dict[str, float] = {}
    rows: list[tuple[str, ...]] = [("Figure", "Value")]

    def report(key: str, label: str, value: float) -> None:
        figures[key] = value
        rows.append((label, f"{value:,.4g}"))

    catalogs = [_scattered(count, names, draw) for count in _BLOCKS]
    for count, catalog in zip(_BLOCKS, catalogs, strict=True):
        awake, first, later = _cover(catalog, machines)
        report(f"blocks{count}AwakeNodes", f"{count:,} blocks: nodes kept awake", awake)
        if count <= _MOST_FOR_A_BOUND:
            report(f"blocks{count}BoundNodes", "  no cover has fewer than", _bound(catalog))
        report(f"blocks{count}FirstMilliseconds", "  a decision that chooses, ms", first)
        report(f"blocks{count}LaterMilliseconds", "  any other decision, ms", later)
    report("noDataMilliseconds", "No Dataset: a decision, ms", _cover(None, machines)[2])

    scenario = replace(prepare(_hourly_batches(draw), machines, Settings()), data=catalogs[0])
    base = baseline(scenario)
    for placement in (Placement.ENERGY, Placement.LOCALITY):
        outcome = replay(scenario, PoolPolicy(Sleep(idle_seconds=300), placement=placement))
        key, saved = placement.lower(), 1 - outcome.energy_kwh / base.always_on.energy_kwh
        local = outcome.local_share or 0
        report(f"{key}LocalPercent", f"{placement}: pods beside their data, %", 100 * local)
        report(f"{key}SavedPercent", "  energy saved, %", 100 * saved)
        report(f"{key}AddedWaitSeconds", "  added wait, s", base.added_wait_seconds(outcome))
    return Result(
        "locality",
        "Replicas kept awake, and pods beside their data",
        {"nodes": _NODES, "seed": seed},
        figures,
        rows,
        notes=(
            "Each block has three replicas on equal nodes drawn at random, and one stays awake.",
            f"The replay is simulated: for {_HOURS} hours, {_TASKS} tasks an hour each take half "
            f"a node for ten minutes, and read one of {_BLOCKS[0]} blocks. Times are CPU time.",
        ),
    )


def _scattered(count: int, names: Sequence[str], draw: random.Random) -> Catalog:
    blocks = [Block(str(n), 128 << 20, frozenset(draw.sample(names, 3))) for n in range(count)]
    return Catalog([Dataset("data", blocks)])


def _cover(catalog: Catalog | None, machines: Sequence[Machine]) -> tuple[int, float, float]:
    """Return the nodes kept awake, and the milliseconds of a first and a later decision."""
    nodes = [node_view(each.name, each.allocatable, pool=POOL) for each in machines]
    snapshot, memory, times = Snapshot(nodes, data=catalog), Memory(), []
    for now in range(20):
        began = time.process_time()
        plan, memory = decide(snapshot, {POOL: PoolPolicy()}, memory, now)
        times.append(1000 * (time.process_time() - began))
    return len(plan.cover.members) if plan.cover else 0, times[0], statistics.median(times[1:])


def _bound(catalog: Catalog) -> int:
    """Return the bound from the linear relaxation, in which a node may be partly awake."""
    held = list(catalog.held.values())
    nodes = np.repeat(np.arange(len(held)), [len(groups) for groups in held])
    holds = sparse.coo_array((np.ones(len(nodes)), (np.concatenate(held), nodes))).toarray()
    least = optimize.linprog(np.ones(len(held)), -holds, -catalog.need, bounds=(0, 1)).fun or 0
    return math.ceil(float(least) - 1e-6)


def _hourly_batches(draw: random.Random) -> Trace:
    starts = [3600 * hour + 1800 for hour in range(_HOURS) for _ in range(_TASKS)]
    jobs = [
        Job(start, start, 600, 500 * _CPUS, blocks=f"data/{draw.randrange(_BLOCKS[0])}")
        for start in starts
    ]
    return Trace("batches", "", jobs, observed=(0, 3600 * _HOURS))
