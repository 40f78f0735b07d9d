"""Watches one operator process for leaks: of memory, tasks, connections and BMC sessions."""

import contextlib
import math
import statistics
import threading
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import msgspec
import psutil
from prometheus_client.parser import text_string_to_metric_families

from wattnap_sim.lab.hardware.redfish import SESSIONS
from wattnap_sim.lab.lab import Lab
from wattnap_sim.studies.harness import bmc_credentials
from wattnap_sim.studies.result import Target

PARTS = 6
MEASURES = {
    "memoryMb": "Memory, MB (median)",
    "tasks": "Tasks (lowest)",
    "openFiles": "Connections and files (lowest)",
    "bmcSessions": "BMC sessions (lowest)",
}
LIMITS = (
    Target("memoryGrowthPercent", 3),
    Target("tasksGained", 1),
    # Idle connections are kept for reuse, and how many are open varies by about 7 with the load.
    Target("openFilesGained", 10),
    Target("bmcSessionsGained", 1),
)
_SAMPLES_PER_PART = 100


def growth(levels: dict[str, list[float]]) -> dict[str, float]:
    """Return by how much the last part of the run exceeds the second. The first warms up."""
    ends = {
        name: (each[1], each[-1]) if each[1:] else (1, math.inf) for name, each in levels.items()
    }
    before, after = ends.pop("memoryMb")
    gained = {f"{name}Gained": last - first for name, (first, last) in ends.items()}
    return {"memoryGrowthPercent": 100 * (after / before - 1), **gained}


class LeakWatch:
    """Samples the only operator of a lab. Work in progress comes and goes, and a leak stays."""

    def __init__(self, lab: Lab, seconds: float) -> None:
        self._lab, self._seconds = lab, seconds
        self._operator = lab.processes("operator")[0]
        self._login = {"Authorization": bmc_credentials(lab).basic}
        self._nodes = list(lab.machines())
        self._samples: list[dict[str, list[float]]] = [{} for _ in range(PARTS)]
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    @property
    def restarted(self) -> bool:
        """Whether the process has ended, which would hide a leak."""
        return not self._operator.alive

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Take samples in a thread during a `with` block."""
        stop = threading.Event()
        with ThreadPoolExecutor(1) as thread:
            task = thread.submit(self._run, stop)
            try:
                yield
            finally:
                stop.set()
            task.result()

    def levels(self) -> dict[str, list[float]]:
        """Return each measure for each part of the run in which it was sampled."""
        return {
            name: [
                statistics.median(part[name]) if name == "memoryMb" else min(part[name])
                for part in self._samples
                if name in part
            ]
            for name in MEASURES
        }

    def _run(self, stop: threading.Event) -> None:
        began, span = time.monotonic(), self._seconds / PARTS
        while not stop.wait(max(span / _SAMPLES_PER_PART, 0.5)):
            part = self._samples[min(int((time.monotonic() - began) / span), PARTS - 1)]
            with contextlib.suppress(OSError, psutil.Error):
                for name, value in self._sample():
                    part.setdefault(name, []).append(value)

    def _sample(self) -> Iterator[tuple[str, float]]:
        process = psutil.Process(self._operator.pid)
        yield "memoryMb", process.memory_info().rss / 1e6
        yield "openFiles", process.num_fds()
        families = text_string_to_metric_families(self._get(f"{self._operator.url}/metrics", {}))
        yield "tasks", next(f.samples[0].value for f in families if f.name == "wattnap_tasks")
        # A BMC that does not answer just now leaves this sample out.
        lists = (f"{self._lab.bmc_url(node)}/redfish/v1{SESSIONS}" for node in self._nodes)
        members = (msgspec.json.decode(self._get(url, self._login))["Members"] for url in lists)
        yield "bmcSessions", sum(map(len, members))

    def _get(self, url: str, headers: dict[str, str]) -> str:
        with self._opener.open(urllib.request.Request(url, headers=headers), None, 2) as response:
            return str(response.read().decode())
