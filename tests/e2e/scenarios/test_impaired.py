"""An operator in which a feature is broken, or a watch is deaf."""

import asyncio
import contextlib
import subprocess
import sys

import pytest
import yaml

from support.api_proxy import ApiProxy
from support.cluster import ON, SHUTDOWN, eventually, fetch, install_crd, stays
from wattnap.kube.cache import Cache
from wattnap.kube.client import watch
from wattnap.kube.client.rest import connect
from wattnap.kube.types.objects import Custom
from wattnap.kube.types.pods import PODS
from wattnap_sim.lab.lab import NAMESPACE
from wattnap_sim.lab.processes import free_port

BROKEN_FEATURE = "from wattnap.controllers.data.catalog import CatalogReader as C; C.read = None"
SHORT_WAITS = (
    "from wattnap.kube.client import watch; watch._WATCH_SECONDS, watch._OVERDUE_SECONDS = 2, 4; "
    "from wattnap.manager import loop; loop._STUCK_SECONDS = 12"
)


@contextlib.contextmanager
def changed_operator(lab, change, kubeconfig, log):
    """Runs in place of the chart's operator. Yields its address."""
    scale = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments/wattnap"
    lab.api("PATCH", scale, {"spec": {"replicas": 0}})
    eventually(lambda: lab.processes("operator"), [])
    program, port = f"{change}; from wattnap.cli.main import main; main()", free_port()
    command = [sys.executable, "-P", "-c", program, "operator", "--allow-host=127.0.0.1"]
    command += [f"--port={port}", "--poll-interval=2s", "--kubeconfig", kubeconfig]
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as operator:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            operator.terminate()
    lab.api("PATCH", scale, {"spec": {"replicas": 1}})
    eventually(lambda: lab.processes("operator"))


@pytest.fixture
def deaf(cluster, tmp_path):
    """A proxy, and the address of an operator that sees the cluster through it."""
    with ApiProxy(cluster.lab) as proxy:
        config = yaml.safe_load(cluster.lab.kubeconfig.read_text())
        config["clusters"][0]["cluster"] = {"server": proxy.url}
        (tmp_path / "config").write_text(yaml.safe_dump(config))
        with changed_operator(
            cluster.lab, SHORT_WAITS, tmp_path / "config", tmp_path / "log"
        ) as url:
            yield proxy, url
    assert "Traceback" not in (tmp_path / "log").read_text()


@pytest.mark.machines(2)
def test_with_a_broken_feature_it_still_wakes_nodes_and_puts_none_to_sleep(cluster, tmp_path):
    cluster.sleeping_pool()
    with changed_operator(cluster.lab, BROKEN_FEATURE, cluster.lab.kubeconfig, tmp_path / "log"):
        cluster.pod("web")
        (home,) = eventually(lambda: cluster.homes("web"))
        cluster.lab.api("DELETE", cluster.path("pods/web"))
        eventually(lambda: cluster.reason(home), "CheckFailed")
        stays(cluster.powered, [home])
    assert "DataController failed" in (tmp_path / "log").read_text()


@pytest.mark.machines(3)
def test_a_silent_watch_stops_sleeping_fails_the_probe_and_is_mended_by_a_relist(cluster, deaf):
    proxy, url = deaf
    emptied, filled, sleeper = cluster.nodes
    cluster.pod("vanishes", nodeName=emptied)
    cluster.hold(filled)
    cluster.pool()
    cluster.reach("Asleep", sleeper)

    proxy.muted = proxy.refused = PODS
    cluster.pod("unseen", nodeName=filled)
    cluster.edit_node(filled, annotations={"wattnap.io/hold": None})
    cluster.lab.api("DELETE", cluster.path("pods/vanishes"))
    eventually(lambda: "\nwattnap_cache_fresh 0" in fetch(f"{url}/metrics")[1])
    cluster.hold(sleeper)
    cluster.reach("Awake", sleeper)
    cluster.edit_node(sleeper, annotations={"wattnap.io/hold": None})
    eventually(lambda: fetch(f"{url}/healthz")[0], 503)
    stays(cluster.resets, [SHUTDOWN, ON])

    # The watches stay silent, so only a list can tell it what it missed.
    proxy.refused = None
    cluster.reach("Asleep", emptied, sleeper)
    eventually(lambda: fetch(f"{url}/healthz")[0], 200)
    assert cluster.resets(filled) == []


@pytest.mark.machines(1)
async def test_a_watch_on_a_missing_crd_syncs_and_sees_the_crd_once_it_comes(cluster, monkeypatch):
    monkeypatch.setattr(watch, "_INSTALLED_YET_SECONDS", 0.1)
    path, changed = "/apis/example.org/v1/widgets", asyncio.Event()
    async with connect(cluster.lab.kubeconfig) as client, asyncio.TaskGroup() as tasks:
        cache = Cache(client, lambda: None)
        widgets = cache.watch(path, Custom, lambda *_: changed.set(), optional=True)
        running = tasks.create_task(cache.run())
        await asyncio.to_thread(eventually, lambda: cache.synced and cache.fresh)
        assert (widgets.served, widgets.items) == (False, {})

        install_crd(cluster.lab, "example.org", "v1", "Widget")
        widget = {"apiVersion": "example.org/v1", "kind": "Widget", "metadata": {"name": "one"}}
        collection = cluster.path("widgets", "/apis/example.org/v1")
        eventually(lambda: cluster.lab.api("POST", collection, widget))
        await asyncio.wait_for(changed.wait(), 30)
        assert list(widgets.items) == [f"{cluster.name}/one"]
        running.cancel()
