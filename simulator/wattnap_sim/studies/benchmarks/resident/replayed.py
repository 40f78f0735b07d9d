"""`bench moves`: the energy of a site in the lab while it settles, beside its replay's."""

import asyncio
import json
import time
from collections.abc import Sequence
from pathlib import Path

from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap_sim.lab.lab import Lab
from wattnap_sim.lab.nodes.manifests import GROUP
from wattnap_sim.replay.traces.readers import read_trace
from wattnap_sim.studies import harness
from wattnap_sim.studies.benchmarks.resident.run import following_site, site_lab
from wattnap_sim.studies.benchmarks.resident.sites import Site, choose_sites
from wattnap_sim.studies.result import Result, Target

_KINDS = ("powerprofiles", "powerdevices", "powerpools", "energypolicies")
_SPAN_SECONDS = 180
_TARGET_PERCENT = 3
_NOTES = (
    "The control plane, the scheduler and the operator are real. The machines are simulated.",
    "The recording ends before the pool is made, so it holds none of the operator's moves.",
)


def _joules(lab: Lab) -> float:
    return sum(machine.joules for machine in lab.machines().values())


async def _measure(lab: Lab, site: Site, recording: Path) -> tuple[float, int]:
    async with following_site(lab, site) as run:
        await run.started()
        asking = "record", str(recording), "--duration=2s", f"--kubeconfig={lab.kubeconfig}"
        await asyncio.to_thread(harness.wattnap_json, *asking)
        before, ends_at = _joules(lab), time.monotonic() + _SPAN_SECONDS
        await run.enforce("Standard")
        await asyncio.sleep(ends_at - time.monotonic())
        return (_joules(lab) - before) / JOULES_PER_KWH, run.evictions


def _replay(lab: Lab, recording: Path) -> dict[str, float]:
    """Let the recorded pods go on for the span, under the lab's own resources."""
    began, _ = read_trace(recording).observed or (0, 0)
    with recording.open("a") as file:
        print(json.dumps({"event": "tick", "time": began + _SPAN_SECONDS}), file=file)
    items = [item for kind in _KINDS for item in lab.api("GET", f"{GROUP}/{kind}")["items"]]
    (manifests := lab.dir / "resources.json").write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    )
    # The control plane has no PowerDevice to name its profile, and its energy is not counted.
    flags = f"-f{manifests}", "--steering=taints", f"--profile={items[0]['metadata']['name']}"
    result = harness.wattnap_json("simulate", str(recording), *flags)
    return {"alwaysOn": result["alwaysOn"]["energyKwh"]} | dict(result["policies"][0])


def run_moves(names: Sequence[str], seed: int, say: harness.Progress) -> Result:
    """Run and replay the named sites, or all whose blockers a recording can show."""
    sites = [site for site in choose_sites(names) if names or not site.longhorn_holders]
    figures: dict[str, float] = {}
    table: list[tuple[str, ...]] = [
        ("Site", "Always on, Wh", "Lab, Wh", "Replay, Wh", "Error", "Evicted", "In the replay")
    ]
    for site in sites:
        say(site.name)
        with site_lab(site) as lab:
            kwh, evictions = asyncio.run(_measure(lab, site, lab.dir / "site.jsonl"))
            replayed = _replay(lab, lab.dir / "site.jsonl")
        error = 100 * (replayed["energyKwh"] / kwh - 1)
        figures |= {
            f"{site.name}LabKwh": kwh,
            f"{site.name}ReplayKwh": replayed["energyKwh"],
            f"{site.name}ErrorPercent": round(abs(error), 2),
        }
        energies = (f"{1000 * n:.1f}" for n in (replayed["alwaysOn"], kwh, replayed["energyKwh"]))
        counts = str(evictions), str(replayed["evictions"])
        table.append((site.name, *energies, f"{error:+.1f}%", *counts))
    return Result(
        "moves",
        "A replay that moves pods, beside the lab",
        {"sites": " ".join(site.name for site in sites), "seconds": _SPAN_SECONDS, "seed": seed},
        figures,
        table,
        tuple(Target(f"{site.name}ErrorPercent", _TARGET_PERCENT) for site in sites),
        _NOTES,
    )
