"""Result reuse in k-means and PageRank, at the sizes of Wang, Yi and Zhang (2014).

The jobs run on Dask worker processes, and their CPU time is measured. Energy is modelled from it.
"""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from sklearn.base import clone

from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.errors import BadInputError
from wattnap_sdk import KMeans, PageRank, Watts, errors
from wattnap_sim.studies.papers.reuse_data import clouds, find_public, random_links, read_letters
from wattnap_sim.studies.papers.reuse_trials import Race, ReuseComparison, compare, fit_both, race
from wattnap_sim.studies.result import Result, Target

_POINTS, _DIMENSIONS, _CLUSTERS, _POINT_BLOCKS, _KMEANS_ROUNDS = 530_000, 60, 40, 15, 20
_VERTICES, _LINKS, _LINK_BLOCKS, _PAGERANK_ROUNDS = 400_000, 30, 7, 10
_TOL = 1e-4
_WORKERS = 2
_WATTS = Watts()
_SERVER = Watts(ASSUMED_PROFILE.busy_watts, ASSUMED_PROFILE.idle_watts, ASSUMED_PROFILE.off_watts)
# Saved idling and sleeping, in percent, and the largest error.
_PUBLISHED = {"kmeans": (7, 23, 1.64e-4), "pagerank": (5, 17, 8.92e-5)}
_ASSUMPTIONS = (
    "Published: Wang, Yi and Zhang (2014), on Hadoop. Their accounting: a node draws "
    f"{_WATTS.busy:g} W for each CPU second, and spared time is priced at {_WATTS.idle:g} W idle, "
    f"or asleep, with sleep instant and free. Assumed: {_WATTS.asleep:g} W asleep. CPU seconds are "
    "measured, for map, reduce and matching; Dask's own work and loading the data are left out. "
    "No saving counts beyond the share of blocks spared. Small losses may be timing noise.",
    "'Fixed rounds' is the paper's baseline: neither run stops early. 'To convergence' lets both "
    "stop. 'Against stopping' sets reuse over the fixed rounds against an exact run that stops at "
    "convergence. The error is against that row's exact run: the largest shift of a centre over "
    "the centres' mean distance, or the largest relative change of a rank.",
    f"Assumed: a convergence limit of tol={_TOL:g}, scikit-learn's default, for both. The "
    "threshold is the paper's 0.05, but as a share of the limit, by distance: the paper ignores "
    "any movement under the limit, which 'threshold 1' approximates. Matching runs in every round; "
    "for PageRank the paper matches in every fifth, and so does its 'threshold 1' row.",
    "Assumed for k-means: centres even in -10 to 10 with noise of variance 1, as in GraphLab's "
    "generator, which the paper used, and random points as first centres. The points are stored "
    "by cluster, since the paper reports blocks that hold converged clusters only. The generator "
    "itself mixes them, as in 'shuffled'.",
    "Assumed for PageRank: a Poisson number of links from each vertex, and a damping of 0.85.",
)
_CREDIT = (
    "Letter Recognition is David J. Slate's, from the UCI repository: 26 clusters, k-means++. "
    "Wiki-Vote is from Stanford's SNAP. Both run with the default tol, in the paper's blocks."
)

# The stem of a row's figures, its label and its runs.
_Row = tuple[str, str, ReuseComparison]


def run_reuse(
    data: Path | None, scale: float, repeats: int, seed: int, say: Callable[[str], None]
) -> Result:
    """Run k-means and PageRank with and without reuse, and report savings and errors."""
    public = find_public(data) if data else None
    letters = read_letters(public[0]) if public else None
    rng = np.random.default_rng(seed)
    points = clouds(round(_POINTS * scale), _DIMENSIONS, _CLUSTERS, rng)
    init = points[rng.choice(len(points), _CLUSTERS, replace=False)]
    links = random_links(round(_VERTICES * scale), _LINKS, rng)

    say("Timing KMeans against scikit-learn's")
    speed = race(points, init, _KMEANS_ROUNDS, _POINT_BLOCKS, CPU_COUNT, repeats)
    with _cluster() as cluster, Client(cluster, set_as_default=False) as client:
        kmeans = KMeans(
            _CLUSTERS, init, _KMEANS_ROUNDS, _TOL, n_blocks=_POINT_BLOCKS, client=client
        )
        pagerank = PageRank(
            max_iter=_PAGERANK_ROUNDS, tol=_TOL, n_blocks=_LINK_BLOCKS, client=client
        )
        say("Running k-means")
        rows = list(_rows("kmeans", "k-means", kmeans, points, repeats, loose_every=1))
        shuffled = fit_both(kmeans.set_params(fixed_rounds=True), rng.permutation(points), repeats)
        rows.append(("kmeansShuffled", "  shuffled, fixed rounds", compare(*shuffled)))
        say("Running PageRank")
        rows += _rows("pagerank", "PageRank", pagerank, links, repeats, loose_every=5)
        if public:
            say("Running both on the public data")
            kmeans = KMeans(26, random_state=seed, n_blocks=_POINT_BLOCKS, client=client)
            pagerank = PageRank(n_blocks=_LINK_BLOCKS, client=client)
            rows += _public_rows("letter", "Letter", kmeans, letters, _KMEANS_ROUNDS, repeats)
            rows += _public_rows(
                "wikiVote", "Wiki-Vote", pagerank, public[1], _PAGERANK_ROUNDS, repeats
            )
    settings: dict[str, Any] = {"points": len(points), "vertices": round(_VERTICES * scale)}
    settings |= {"workers": _WORKERS, "cores": CPU_COUNT, "repeats": repeats, "seed": seed}
    return _summarise(rows, speed, settings, (_CREDIT,) if public else ())


def _cluster() -> LocalCluster:
    return LocalCluster(
        n_workers=_WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )


def _rows(
    stem: str, label: str, model: Any, data: Any, repeats: int, loose_every: int
) -> Iterator[_Row]:
    fixed = clone(model).set_params(fixed_rounds=True)
    exact, reusing = fit_both(fixed, data, repeats)
    yield stem, f"{label}, fixed rounds", compare(exact, reusing)
    stopped, stopped_reusing = fit_both(model, data, repeats)
    yield f"{stem}Converging", "  to convergence", compare(stopped, stopped_reusing)
    yield f"{stem}AgainstStopping", "  against stopping", compare(stopped, reusing)
    loose = fixed.set_params(reuse_threshold=1, match_every=loose_every).fit(data)
    yield f"{stem}Loose", "  threshold 1, fixed rounds", compare(exact, loose)


def _public_rows(
    stem: str, label: str, model: Any, data: Any, rounds: int, repeats: int
) -> Iterator[_Row]:
    fixed = clone(model).set_params(fixed_rounds=True, max_iter=rounds)
    try:
        yield stem, f"{label}, fixed rounds", compare(*fit_both(fixed, data, repeats))
    except errors.BadInputError as error:
        raise BadInputError(f"--data: {error}") from error
    yield f"{stem}Converging", "  to convergence", compare(*fit_both(model, data, repeats))


def _summarise(
    rows: list[_Row], speed: Race, settings: dict[str, Any], credits: tuple[str, ...]
) -> Result:
    table = [("", "Rounds", "Blocks computed", "CPU s", "Saved, idle", "Saved, asleep", "Error")]
    figures = {
        "kmeansSeconds": speed.ours_seconds,
        "scikitLearnSeconds": speed.theirs_seconds,
        "timesScikitLearn": speed.ours_seconds / speed.theirs_seconds,
        "gapToScikitLearn": speed.largest_gap,
    }
    targets = [Target("timesScikitLearn", 2)]
    notes = [
        f"With reuse off, {speed.rounds} rounds of KMeans took {speed.ours_seconds:.2f} s on its "
        "default cluster of threads, start-up and shutdown included, and scikit-learn's Lloyd "
        f"{speed.theirs_seconds:.2f} s from the same centres, on the same cores. Their results "
        f"differ by {speed.largest_gap:.1e}."
    ]
    for stem, label, trial in rows:
        exact, reusing, energy = trial.exact, trial.reusing, trial.energy(_WATTS)
        figures |= {
            f"{stem}SavedIdlePercent": energy.saved_idling_percent,
            f"{stem}SavedSleepPercent": energy.saved_sleeping_percent,
            f"{stem}BlocksSparedPercent": trial.spared_percent,
            f"{stem}CpuSeconds": reusing.cpu_seconds,
            f"{stem}ExactCpuSeconds": exact.cpu_seconds,
            f"{stem}Error": trial.error,
        }
        table.append(
            (
                label,
                f"{reusing.rounds} / {exact.rounds}",
                f"{reusing.blocks_computed} / {exact.blocks_computed}",
                f"{reusing.cpu_seconds:.2f} / {exact.cpu_seconds:.2f}",
                f"{energy.saved_idling_percent:.1f}%",
                f"{energy.saved_sleeping_percent:.1f}%",
                f"{trial.error:.2e}",
            )
        )
        if stem in _PUBLISHED:
            idle, asleep, error = _PUBLISHED[stem]
            table.append(("  published", "", "", "", f"{idle}%", f"{asleep}%", f"{error:.2e}"))
            for name, value in (("SavedIdlePercent", idle), ("SavedSleepPercent", asleep)):
                figures[f"published{stem.title()}{name}"] = value
                figures[f"{stem}{name}ShortBy"] = value - figures[f"{stem}{name}"]
                targets.append(Target(f"{stem}{name}ShortBy", 0))
            figures[f"published{stem.title()}Error"] = error
            targets.append(Target(f"{stem}Error", error))
            figures[f"{stem}SavedOnServersPercent"] = saved = _saved_on_servers(trial)
            notes.append(
                f"{label}, on servers that draw {_SERVER.busy:g} W busy and {_SERVER.idle:g} W "
                f"idle and boot in {ASSUMED_PROFILE.boot_seconds:g} s: {saved:.1f}% saved. A sleep "
                f"pays from {ASSUMED_PROFILE.break_even_seconds:.0f} s, and the longest idle spell "
                f"was {reusing.longest_idle_seconds:.2f} s."
            )
    title = "Result reuse in k-means and PageRank (with reuse / exact)"
    return Result(
        "reuse",
        title,
        settings,
        figures,
        list(table),
        tuple(targets),
        (*notes, *_ASSUMPTIONS, *credits),
    )


def _saved_on_servers(trial: ReuseComparison) -> float:
    """Spared time is idle, less what the longest idle spell would gain by a real sleep."""
    energy = trial.energy(_SERVER)
    spared_seconds = trial.exact.cpu_seconds - trial.reusing.cpu_seconds
    spell_seconds = min(trial.reusing.longest_idle_seconds, spared_seconds)
    gain = max(spell_seconds - ASSUMED_PROFILE.break_even_seconds, 0) * (
        _SERVER.idle - _SERVER.asleep
    )
    return energy.saved_idling_percent + 100 * gain / energy.without_reuse_joules
