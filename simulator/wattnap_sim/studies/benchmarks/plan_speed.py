"""`wattnap bench plan`: `best` beside LocFirst on large batches, with the gap to a lower bound."""

import time
from collections.abc import Callable

from wattnap_sim.batch.instances import large_instance
from wattnap_sim.batch.planner import Solver, gap_percent, make_plan
from wattnap_sim.studies.result import Result, Target


def run_plan_speed(tasks: int, machines: int, seed: int, say: Callable[[str], None]) -> Result:
    """Plan large generated batches with LocFirst and `best`, and time both."""
    figures: dict[str, float] = {}
    table: list[tuple[str, ...]] = [
        ("Batch", "Solver", "Sum of completions", "Lower bound", "Gap", "Rescued", "CPU time")
    ]
    for name in ("small", "varied"):
        batch = large_instance(tasks, machines, seed, varied=name == "varied")
        label, runs = f"{len(batch.jobs):,} {name} jobs", []
        for solver in (Solver.LOCFIRST, Solver.BEST):
            say(f"{label}, {solver}")
            began = time.process_time()
            answer = make_plan(batch, solver, seed=seed, seconds=3600)
            runs.append((solver, answer, time.process_time() - began))
        bound = max(answer.bound for _, answer, _ in runs)
        for solver, answer, seconds in runs:
            gap, key = gap_percent(answer.value, bound), f"{name}{solver.title()}"
            figures |= {f"{key}GapPercent": gap, f"{key}Seconds": seconds}
            cells = f"{answer.value:,}", f"{bound:,}", f"{gap:.1f}%", str(answer.rescued_jobs)
            table.append((label, solver, *cells, f"{seconds:.1f} s"))
    return Result(
        "plan",
        "Planning a large batch",
        {"tasks": tasks, "machines": machines, "seed": seed},
        figures,
        table,
        (Target("smallBestSeconds", 10), Target("variedBestSeconds", 10)),
        (
            "The batches are generated: the machines of `reproduce locfirst` in racks of 20, and "
            "three replicas of each block. Small jobs are the paper's. Varied jobs have 5 to 200 "
            "tasks of up to 30 steps.",
            "Rescued jobs are those that LocFirst left without bandwidth, placed after the others.",
            "Times include the bound and the checker, and those of best a run of LocFirst. The "
            "bound ignores the network, so part of each gap is the bound's.",
        ),
    )
