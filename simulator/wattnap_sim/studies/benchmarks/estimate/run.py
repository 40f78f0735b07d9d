"""Runs the parts of `bench estimate`, and puts their figures together."""

from collections.abc import Callable, Sequence
from functools import partial

from wattnap.errors import BadInputError
from wattnap_sim.studies import harness
from wattnap_sim.studies.benchmarks.estimate.history import measure_history
from wattnap_sim.studies.benchmarks.estimate.page import measure_page
from wattnap_sim.studies.benchmarks.estimate.size import PODS_PER_NODE, measure_size
from wattnap_sim.studies.benchmarks.resident.run import run_site
from wattnap_sim.studies.benchmarks.resident.sites import SITES
from wattnap_sim.studies.result import Result, Target

_BOUNDS = {"ErrorPercent": 5, "estimateSeconds": 15, "estimateMegabytes": 500, "LongestSeconds": 2}
_NOTES = (
    "The control plane, the operator, Prometheus, kube-state-metrics and Chromium are real. "
    "The machines and their watts are simulated, and the large cluster is generated.",
)


def _measure_sites(say: harness.Progress) -> dict[str, float]:
    figures: dict[str, float] = {}
    for name, site in SITES.items():
        end = run_site(site, "Standard", say)
        saved = end.always_on_watts - end.watts
        figures[f"{name}EstimatedWatts"] = end.estimated_saved_watts
        figures[f"{name}SavedWatts"] = round(saved, 1)
        figures[f"{name}ErrorPercent"] = round(100 * abs(end.estimated_saved_watts / saved - 1), 2)
    return figures


def run_estimate(
    parts: Sequence[str], nodes: int, pods: int | None, seed: int, say: harness.Progress
) -> Result:
    """Run the named parts, or all of them."""
    pods = nodes * PODS_PER_NODE if pods is None else pods
    if not nodes <= pods <= nodes * PODS_PER_NODE:
        raise BadInputError(f"--pods: must be from {nodes} to {nodes * PODS_PER_NODE}")
    known: dict[str, Callable[[], dict[str, float]]] = {
        "sites": partial(_measure_sites, say),
        "history": partial(measure_history, seed, say),
        "size": partial(measure_size, nodes, seed),
        "page": partial(measure_page, nodes, pods, seed, say),
    }
    if unknown := [part for part in parts if part not in known]:
        raise BadInputError(f"--part: {unknown[0]!r} is none of {', '.join(known)}")
    figures: dict[str, float] = {}
    for part in dict.fromkeys(parts or known):
        figures |= known[part]()
    return Result(
        "estimate",
        "The estimate and the live page",
        {"nodes": nodes, "pagePods": pods, "seed": seed},
        figures,
        [("Figure", "Value"), *((name, f"{value:g}") for name, value in figures.items())],
        tuple(Target(f, n) for f in figures for end, n in _BOUNDS.items() if f.endswith(end)),
        _NOTES,
    )
