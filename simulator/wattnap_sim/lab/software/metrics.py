"""Runs the real Prometheus, and beside a lab the real kube-state-metrics, which Go builds."""

import contextlib
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from wattnap.errors import WattnapError
from wattnap.kube.client.rest import Json
from wattnap_sim.lab.lab import Lab
from wattnap_sim.lab.processes import free_port
from wattnap_sim.lab.software.stand_in import wait_for
from wattnap_sim.lab.tools import cache_dir, ensure_prometheus, run_go

VERSION = "v2.19.1"


def ensure_kube_state_metrics() -> Path:
    """Return kube-state-metrics, built on first use."""
    program = cache_dir() / f"kube-state-metrics-{VERSION}" / "kube-state-metrics"
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        module = f"k8s.io/kube-state-metrics/v2@{VERSION}"
        run_go("kube-state-metrics", program.parent, "install", "-ldflags=-s -w", module)
    return program


@contextlib.contextmanager
def _running(home: Path, ready: str, *command: str | Path) -> Iterator[None]:
    log = home / f"{Path(command[0]).name}.log"
    with log.open("w") as file, subprocess.Popen(command, cwd=home, stderr=file) as child:
        try:
            wait_for(log.stem, lambda: ready in log.read_text() or child.poll() is not None)
            if child.returncode is not None:
                raise WattnapError(f"{log.stem} has ended: {log.read_text()[-500:]}")
            yield
        finally:
            child.kill()


@contextlib.contextmanager
def running_prometheus(home: Path, config: Json, *flags: str) -> Iterator[str]:
    """Run Prometheus on loopback during a `with` block, and yield its host and port."""
    (home / "prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    program = ensure_prometheus() / "prometheus"
    with _running(home, "Server is ready", program, f"--web.listen-address={address}", *flags):
        yield address


@contextlib.contextmanager
def scraping_kube_state(lab: Lab) -> Iterator[str]:
    """Have Prometheus scrape the lab's kube-state-metrics each second, and yield its URL."""
    (home := lab.dir / "metrics").mkdir()
    port = free_port()
    flags = ["--host=127.0.0.1", f"--port={port}", f"--kubeconfig={lab.kubeconfig}"]
    flags += ["--telemetry-host=127.0.0.1", f"--telemetry-port={free_port()}"]
    flags += ["--resources=nodes,pods"]
    job = {"job_name": "kube-state-metrics", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
    with (
        _running(home, "Started metrics server", ensure_kube_state_metrics(), *flags),
        running_prometheus(home, config) as address,
    ):
        yield f"http://{address}"
