"""Times a change from the API server to the live page, in headless Chromium."""

import asyncio
import statistics
import time

from wattnap.kube.client.rest import connect
from wattnap_sim.lab.lab import Lab
from wattnap_sim.lab.page import browser_page, serving_page
from wattnap_sim.studies import harness
from wattnap_sim.studies.benchmarks.scale.cluster import fill, machines

_TRIALS = 20
_PATIENCE_MS = 120_000


async def _fill(lab: Lab, names: list[str], pods: int, seed: int, say: harness.Progress) -> None:
    async with connect(lab.kubeconfig) as client:
        await fill(client, names, pods, seed, say)
        policy = {"sleep": {"strategy": "Timeout", "idleTimeout": "5s"}}
        await harness.enforce(client, policy | {"drain": {"maxEvictionsPerHour": 0}}, len(names))


def measure_page(nodes: int, pods: int, seed: int, say: harness.Progress) -> dict[str, float]:
    """Bind a pod to one node after the other, and wait for that node's button to say so."""
    specs = machines(nodes)
    names, seconds = [spec.name for spec in specs], []
    with harness.temporary_lab(specs, say) as lab:
        asyncio.run(_fill(lab, names, pods, seed, say))
        with serving_page(lab.kubeconfig) as address, browser_page() as page:
            page.goto(address)
            for number, name in enumerate(names[-_TRIALS:]):
                button = f'.node[data-name="{name}"]'
                page.wait_for_selector(f'{button}[title*=" 0 pods"]', timeout=_PATIENCE_MS)
                time.sleep(number % 7 / 7)
                spec = {"nodeName": name, "containers": [{"name": "main", "image": "none"}]}
                began = time.monotonic()
                lab.api("POST", harness.PODS, {"metadata": {"name": name}, "spec": spec})
                shows = "button => document.querySelector(button).title.includes(' 1 pod,')"
                page.wait_for_function(shows, arg=button, polling=20, timeout=_PATIENCE_MS)
                seconds.append(time.monotonic() - began)
    return {
        "pageMedianSeconds": round(statistics.median(seconds), 2),
        "pageLongestSeconds": round(max(seconds), 2),
    }
