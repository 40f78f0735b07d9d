"""Compares the history that Prometheus gives with a recording of the same period."""

import asyncio
import json
import random
import subprocess
import sys
import time
from pathlib import Path

from wattnap_sim.lab.hardware.spec import numbered
from wattnap_sim.lab.lab import Lab
from wattnap_sim.lab.nodes.manifests import PROFILE
from wattnap_sim.lab.software.metrics import ensure_kube_state_metrics, scraping_kube_state
from wattnap_sim.studies import harness

_NODES = 8
_SECONDS = 180
_POLICY = {"sleep": {"strategy": "Timeout", "idleTimeout": "5s", "minAwakeTime": "0s"}}


def _submit(lab: Lab, chance: random.Random, number: int) -> None:
    container = {"name": "main", "image": "none"}
    resources = {"resources": {"requests": {"cpu": str(chance.choice((1, 2, 4, 8)))}}}
    notes = {"lab.wattnap.io/run-for": f"{chance.randint(5, 40)}s"}
    spec = {"restartPolicy": "Never", "containers": [container | resources]}
    pod = {"metadata": {"name": f"pod-{number}", "annotations": notes}, "spec": spec}
    lab.api("POST", harness.PODS, pod)


def _saved_kwh(recording: Path) -> tuple[float, int]:
    """Replay with the lab's profile, whose boots are short enough for so short a span."""
    policy = PROFILE | {"kind": "EnergyPolicy", "spec": _POLICY}
    (files := recording.with_suffix(".yaml")).write_text(
        f"{json.dumps(PROFILE)}\n---\n{json.dumps(policy)}"
    )
    result = harness.wattnap_json("simulate", str(recording), f"-f{files}")
    return result["policies"][0]["savedPerYear"]["kwh"], result["jobs"]


def measure_history(seed: int, say: harness.Progress) -> dict[str, float]:
    """Run random pods in a lab, and replay both records of them."""
    ensure_kube_state_metrics()
    chance = random.Random(seed)
    with harness.temporary_lab(numbered(_NODES), say) as lab, scraping_kube_state(lab) as url:
        recorded, rebuilt = lab.dir / "recorded.jsonl", lab.dir / "rebuilt.jsonl"
        record = [
            "record",
            str(recorded),
            f"--duration={_SECONDS}s",
            f"--kubeconfig={lab.kubeconfig}",
        ]
        with subprocess.Popen(
            [sys.executable, "-m", "wattnap", *record], stdout=sys.stderr
        ) as child:
            asyncio.run(harness.wait_until(recorded.exists, "the recorder"))
            began, number = time.time(), 0
            while child.poll() is None:
                _submit(lab, chance, number := number + 1)
                time.sleep(min(chance.expovariate(1 / 4), max(began + _SECONDS - time.time(), 1)))
        since = f"--since={time.time() - began:.0f}s"
        harness.wattnap_json("estimate", f"--prometheus={url}", since, f"--record={rebuilt}")
        (expected, pods), (found, rebuilt_pods) = _saved_kwh(recorded), _saved_kwh(rebuilt)
    return {
        "recordedPods": pods,
        "prometheusPods": rebuilt_pods,
        "recordedSavedKwh": round(expected),
        "prometheusSavedKwh": round(found),
        "prometheusErrorPercent": round(100 * abs(found / expected - 1), 2),
    }
