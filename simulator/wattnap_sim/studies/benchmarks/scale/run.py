"""Reports the operator's cost on a large cluster, and how a plan's time grows with the cluster."""

import os

from wattnap.errors import BadInputError
from wattnap_sim.studies import harness
from wattnap_sim.studies.benchmarks.reaction import spread
from wattnap_sim.studies.benchmarks.scale import operator_cost, plan_time
from wattnap_sim.studies.result import Result, Target

_LEAST_LAB_NODES = 5
_PODS_PER_NODE = range(25, 31)
"""With fewer, nodes would be drained, and no controller starts the pods again. More do not fit."""
# From cluster-autoscaler's FAQ, under its service level objectives.
_PUBLISHED_MEAN_SECONDS = 15.0

_TARGETS = (
    Target("planSeconds", below=1),
    Target("planGrowthFactor", below=12),
    Target("drainPlanSeconds", below=1),
    Target("drainPlanGrowthFactor", below=12),
    Target("syncShareOfBaseline", below=1 / 5),
    Target("peakMegabytes", below=400),
    Target("reactionP95Seconds", below=0.5),
    Target("restCorePercent", below=3),
    Target("restOtherWrites", below=1),
)
_LAB_NOTES = (
    "The control plane and the operator are real. The kubelets and the BMCs are simulated, and "
    "the BMCs answer at once and without TLS.",
    "Neither time to be in sync includes imports. The baseline lists only nodes and pods.",
    "cluster-autoscaler was not run. Its FAQ gives this mean for 100 to 1,000 nodes.",
)

_Part = tuple[dict[str, float], list[tuple[str, ...]]]


def _plans(nodes: int, seed: int, say: harness.Progress) -> _Part:
    say(f"Planning for {nodes // 10} and for {nodes} nodes")
    timed = plan_time.time_plans((nodes // 10, nodes), seed)
    figures: dict[str, float] = {}
    rows: list[tuple[str, ...]] = []
    for key, label in (("plan", "A plan with pending pods"), ("drainPlan", "A plan without")):
        tenth, full = timed[key]
        figures |= {
            f"{key}Seconds": full.seconds,
            f"{key}TenthSeconds": tenth.seconds,
            f"{key}GrowthFactor": full.seconds / max(tenth.seconds, 1e-9),
            f"{key}WokenNodes": full.wakes,
            f"{key}DrainedNodes": full.drains,
        }
        beside = f"{tenth.seconds:.3f} at a tenth of the size"
        rows.append((f"{label}, CPU s", f"{full.seconds:.3f}", beside))
    return figures, rows


def _in_the_lab(run: operator_cost.OperatorFigures) -> _Part:
    reaction, writes = spread(run.reaction_seconds), run.rest.writes
    figures = {
        "listedPods": run.pods,
        "sleepingNodes": run.sleepers,
        "sleepSeconds": run.sleep_seconds,
        "syncSeconds": run.sync_seconds,
        "baselineSyncSeconds": run.baseline_sync_seconds,
        "syncShareOfBaseline": run.sync_seconds / run.baseline_sync_seconds,
        "peakMegabytes": run.peak_megabytes,
        "restCorePercent": run.rest.core_percent,
        "publishedClusterAutoscalerMeanSeconds": _PUBLISHED_MEAN_SECONDS,
    }
    figures |= {f"reaction{name}Seconds": value for name, value in reaction.items()}
    figures |= {f"rest{kind.title()}Writes": count for kind, count in writes.items()}
    return figures, [
        (f"{run.sleepers} empty nodes asleep after, s", f"{run.sleep_seconds:.0f}", ""),
        ("In sync, s", f"{run.sync_seconds:.1f}", f"{run.baseline_sync_seconds:.1f} with models"),
        ("Peak memory, MB", f"{run.peak_megabytes:.0f}", ""),
        (
            "Power-on request, mean s",
            f"{reaction['Mean']:.2f}",
            f"{_PUBLISHED_MEAN_SECONDS:g} for cluster-autoscaler",
        ),
        ("Power-on request, p95 s", f"{reaction['P95']:.2f}", ""),
        ("At rest, % of a core", f"{run.rest.core_percent:.1f}", ""),
        ("At rest, writes: Lease, totals, other", ", ".join(map(str, writes.values())), ""),
    ]


def run_scale(
    nodes: int,
    pods: int | None,
    plan_nodes: int,
    trials: int,
    rest_seconds: float,
    seed: int,
    say: harness.Progress,
) -> Result:
    """Time the plans, and measure the operator in a lab unless `nodes` or `pods` is 0."""
    least, most = nodes * _PODS_PER_NODE[0], nodes * _PODS_PER_NODE[-1]
    pods = most if pods is None else pods
    if 0 < nodes < _LEAST_LAB_NODES:
        raise BadInputError(f"--nodes: must be 0, or at least {_LEAST_LAB_NODES}")
    if nodes and pods and not least <= pods <= most:
        raise BadInputError(f"--pods: for {nodes} nodes it must be 0, or from {least} to {most}")
    figures, rows = _plans(plan_nodes, seed, say)
    settings: dict[str, int | float | str] = {
        "planNodes": plan_nodes,
        "planPods": plan_nodes * plan_time.PODS_PER_NODE,
        "planPendingPods": plan_nodes // plan_time.NODES_PER_PENDING_POD,
    }
    if in_lab := bool(nodes and pods):
        run = operator_cost.measure(nodes, pods, trials, rest_seconds, seed, say)
        more_figures, more_rows = _in_the_lab(run)
        figures, rows = figures | more_figures, rows + more_rows
        settings |= {"nodes": nodes, "pods": pods, "restSeconds": rest_seconds}
        settings["trials"] = len(run.reaction_seconds)
    return Result(
        name="scale",
        title="The operator on a large cluster",
        settings=settings | {"seed": seed, "cpus": os.cpu_count() or 0},
        figures=figures,
        table=[("", "Wattnap", "Beside"), *rows],
        targets=tuple(target for target in _TARGETS if target.figure in figures),
        notes=("The workload is generated from the seed.", *(_LAB_NOTES if in_lab else ())),
    )
