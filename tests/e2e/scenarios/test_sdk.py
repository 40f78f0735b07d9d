"""The SDK's bookings and elastic cluster, as an application with only the shipped Roles."""

import asyncio
import base64
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from distributed import Client, Event, Security, wait
from distributed.comm import connect

from support.application import relay, sign_in
from support.cluster import GROUP, eventually, stays
from wattnap_sdk import (
    ApiError,
    AsyncBooking,
    BadInputError,
    Booking,
    BookingLostError,
    BookingRefusedError,
    BookingTimeoutError,
    ElasticCluster,
    IterativeJob,
    WorkerStartError,
    iterate,
    kube,
)

PATIENCE_SECONDS = 120
WORKERS = {"image": "dask", "threads": 1, "interval_seconds": 0.2, "idle_seconds": 3600}


@pytest.fixture
def booker(cluster, tmp_path):
    return sign_in(cluster, tmp_path, "wattnap-booking")


@pytest.fixture
def app(cluster, tmp_path):
    return sign_in(cluster, tmp_path, "wattnap-dask")


def bookings(cluster):
    items = cluster.lab.api("GET", cluster.path("bookings", GROUP))["items"]
    return {item["metadata"]["name"]: item for item in items}


def phases(cluster):
    return [each.get("status", {}).get("phase") for each in bookings(cluster).values()]


def joined(elastic):
    """The node of each worker that the scheduler has."""
    workers = dict(elastic.workers)
    names = [name for name in workers if name in elastic.scheduler.aliases]
    return {name: node for name in names for node in workers[name].booking.status.ready_nodes}


async def soon(*arguments):
    return await asyncio.to_thread(eventually, *arguments)


@pytest.mark.machines(3)
def test_a_booking_wakes_nodes_is_resized_and_is_released_by_an_exception(cluster, booker):
    cluster.sleeping_pool()

    with pytest.raises(ZeroDivisionError), Booking(nodes=2, **booker) as booking:
        first = booking.status.ready_nodes
        assert sorted(first) == cluster.powered() and len(first) == 2
        labels = cluster.node(first[0])["metadata"]["labels"]
        assert booking.status.node_selector.items() <= labels.items()
        booking.resize(3)
        assert sorted(booking.wait().ready_nodes) == cluster.nodes
        assert booking.resize(1).nodes == first[:1]
        eventually(cluster.powered, [first[0]])
        raise ZeroDivisionError

    assert not bookings(cluster)
    eventually(cluster.powered, [])


@pytest.mark.machines(2)
def test_a_booking_that_cannot_be_had_says_why_and_leaves_nothing(cluster, booker):
    cluster.pool(bookings={"maxNodes": 1}, minAwake=2)
    eventually(cluster.pool_status)

    def failure(kind, **wishes):
        with pytest.raises(kind) as caught, Booking(**booker | wishes):
            pytest.fail("the block began")
        assert not bookings(cluster)
        return caught.value

    refusal = failure(BookingRefusedError, nodes=2)
    assert refusal.reason == "OverLimit" and "at most 1 nodes" in str(refusal)
    assert failure(BookingRefusedError, nodes=1, pool="other").reason == "PoolNotFound"
    assert "spec.pool" in str(failure(BadInputError, nodes=1, pool="No Name"))
    assert failure(ApiError, nodes=1, namespace="default").status == 403
    assert "no-such" in str(failure(BadInputError, nodes=1, context="no-such"))

    cluster.edit_node(cluster.nodes[0], unschedulable=True)
    eventually(lambda: cluster.reason(cluster.nodes[0]), "Cordoned")
    with Booking(devices=cluster.nodes[:1], wait=False, **booker) as booking:
        with pytest.raises(TimeoutError, match="is cordoned"):
            booking.wait(timeout_seconds=0)
        booking.check()
    assert "not ready after 0.5 s" in str(
        failure(BookingTimeoutError, devices=cluster.nodes[:1], timeout_seconds=0.5)
    )


@pytest.mark.machines(1)
def test_ctrl_c_and_cancellation_release_a_booking_that_is_waited_for(cluster, booker):
    cluster.pool()
    cluster.edit_node(cluster.nodes[0], unschedulable=True)
    eventually(cluster.pool_status)

    def interrupt():
        eventually(lambda: phases(cluster), ["Pending"])
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # A suite that runs in the background inherits a SIGINT that is ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt), Booking(nodes=1, timeout_seconds=100, **booker):
        pytest.fail("the block began")
    signal.signal(signal.SIGINT, before)
    assert not bookings(cluster)

    async def cancel():
        waiting = asyncio.create_task(AsyncBooking(nodes=1, **booker).__aenter__())
        await soon(lambda: phases(cluster), ["Pending"])
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting

    asyncio.run(cancel())
    assert not bookings(cluster)


@pytest.mark.machines(1)
async def test_a_booking_outlasts_a_blip_and_reports_a_long_outage(cluster, booker, monkeypatch):
    cluster.pool()
    eventually(cluster.pool_status)
    # This machine's clock is an hour behind the cluster's.
    slow = SimpleNamespace(time=lambda: time.time() - 3600, monotonic=time.monotonic)
    monkeypatch.setattr(kube, "time", slow)
    lost = []

    def renewed():
        return bookings(cluster)[booking.name]["spec"].get("renewTime")

    async with relay(booker["kubeconfig"]) as line:
        with pytest.raises(BookingLostError, match="not renewed for 10 s: cannot reach"):
            async with AsyncBooking(
                nodes=1, lease_seconds=10, on_lost=lost.append, **booker
            ) as booking:
                line.cut = True
                await soon(lambda: line.dropped)
                before, line.cut = renewed(), False
                await soon(lambda: renewed() != before)
                await asyncio.to_thread(stays, lambda: phases(cluster), ["Ready"], 0.5)
                booking.check()

                line.cut = True
                await soon(lambda: lost)
                await soon(lambda: phases(cluster), ["Expired"])
                line.cut = False

    assert lost == [booking.error] and not bookings(cluster)


@pytest.mark.machines(1)
def test_in_a_pod_it_books_as_the_pod_and_hears_of_a_deletion(
    cluster, booker, tmp_path, monkeypatch
):
    from kubernetes.aio.config import incluster_config

    config = json.loads(Path(booker["kubeconfig"]).read_text())
    server = config["clusters"][0]["cluster"]
    (tmp_path / "token").write_text(config["users"][0]["user"]["token"])
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(server["certificate-authority-data"]))
    (tmp_path / "namespace").write_text(cluster.name)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", server["server"].rpartition(":")[2])
    cluster.pool()
    eventually(cluster.pool_status)
    lost = []

    with (
        pytest.raises(BookingLostError, match="was deleted"),
        Booking(cluster.name, 1, lease_seconds=12, on_lost=lost.append) as booking,
    ):
        cluster.lab.api("DELETE", cluster.path(f"bookings/{booking.name}", GROUP))
        eventually(lambda: [error.reason for error in lost], ["Deleted"])


@pytest.mark.machines(3)
def test_a_computation_wakes_nodes_grows_and_leaves_them_asleep(cluster, app):
    def square(number):
        Event("go").wait()
        return number * number

    cluster.sleeping_pool()

    with ElasticCluster(maximum=2, **WORKERS, **app) as elastic, Client(elastic) as client:
        client.wait_for_workers(1, PATIENCE_SECONDS)
        assert len(cluster.powered()) == 1
        # It follows the boot time that the operator learns, which depends on this machine's load.
        assert 0 < elastic.break_even_seconds < PATIENCE_SECONDS

        squares = client.map(square, range(60))
        client.wait_for_workers(2, PATIENCE_SECONDS)
        stays(lambda: len(bookings(cluster)), 2, 1)
        nodes = joined(elastic)
        assert sorted(nodes.values()) == cluster.powered()
        assert sorted(pod["spec"]["nodeName"] for pod in cluster.pods()) == cluster.powered()
        Event("go").set()
        assert client.submit(sum, squares).result(PATIENCE_SECONDS) == 70210

        # Scattered data cannot be computed again, so it is there only if it was moved.
        leaving, staying = nodes
        kept = client.scatter("kept", workers=[leaving])
        elastic.scale_down([leaving])
        eventually(cluster.powered, [nodes[staying]])
        assert kept.result(PATIENCE_SECONDS) == "kept"
        elastic.scale(0)
        assert list(joined(elastic)) == [staying]

        del kept, squares
        eventually(lambda: not elastic.scheduler.tasks)
        client.retire_workers([elastic.scheduler.aliases[staying]])
        eventually(cluster.powered, [])
        assert not bookings(cluster)

    eventually(lambda: cluster.lab.processes("dask-worker"), [])
    cluster.reach("Asleep", *cluster.nodes)


@pytest.mark.machines(2)
async def test_a_worker_that_loses_power_or_its_node_is_replaced_and_an_idle_one_goes(cluster, app):
    def slow_sum(numbers):
        Event("began").set()
        Event("go").wait()
        return sum(numbers)

    cluster.sleeping_pool()
    options = WORKERS | app | {"nodes": 0, "maximum": 1, "idle_seconds": 1, "asynchronous": True}
    options["lease_seconds"] = 20

    async with ElasticCluster(**options) as elastic, Client(elastic, asynchronous=True) as client:
        with pytest.raises(OSError):
            stranger = Security.temporary().get_connection_args("client")
            await connect(elastic.scheduler_address, timeout=0.5, **stranger)
        total = client.submit(slow_sum, range(100))
        assert await Event("began").wait(PATIENCE_SECONDS)
        [node] = joined(elastic).values()
        [process] = cluster.lab.processes("dask-worker")

        cluster.crashed.add(node)
        cluster.lab.press_power(node, on=False, hard=True)
        await soon(lambda: process.alive, False)
        await Event("go").set()
        assert await total.result(PATIENCE_SECONDS) == 4950

        cluster.edit_node(node, unschedulable=True)
        await soon(lambda: set(joined(elastic).values()), set(cluster.nodes) - {node})
        assert await total.result(PATIENCE_SECONDS) == 4950

        await asyncio.sleep(2)
        assert joined(elastic), "the only worker holds a result"
        del total
        await soon(lambda: bookings(cluster), {})


@pytest.mark.machines(1)
async def test_dasks_own_adaptive_rule_books_and_releases(cluster, app):
    cluster.sleeping_pool()
    options = WORKERS | app | {"nodes": 0, "maximum": 1, "asynchronous": True}

    async with ElasticCluster(**options) as elastic, Client(elastic, asynchronous=True) as client:
        elastic.adapt(interval="100ms", maximum=50)
        powers = client.map(pow, range(20), [2] * 20)
        await wait(powers, PATIENCE_SECONDS)
        assert sum(await client.gather(powers)) == 2470
        del powers
        await soon(cluster.powered, [])
        assert not bookings(cluster)


@pytest.mark.machines(1)
def test_a_cluster_that_can_have_no_worker_fails_and_says_why(cluster, app):
    cluster.pool()
    eventually(cluster.pool_status)

    with pytest.raises(BookingRefusedError, match="there is no PowerPool other"):
        ElasticCluster(maximum=1, **WORKERS, **app | {"pool": "other"})
    with (
        pytest.raises(WorkerStartError, match=r"--preload=x is not one.*exit code 128"),
        ElasticCluster(maximum=1, container={"args": ["--preload=x"]}, **WORKERS, **app) as elastic,
        Client(elastic) as client,
    ):
        client.submit(abs, -1).result(PATIENCE_SECONDS)

    assert not bookings(cluster)


@pytest.mark.machines(2)
def test_a_job_that_reuses_results_lets_a_node_sleep_and_wakes_it_for_more_work(cluster, app):
    class Steps(IterativeJob):
        """Both blocks' inputs stand still in the second round, and move again after it."""

        def map(self, block, step):
            return block * step

        def reduce(self, results, step):
            return next(steps, results)

        def difference(self, stored, current):
            return abs(current - stored)

    def watch(number, state):
        if number > 1:
            eventually(lambda: len(cluster.powered()), min(number - 1, 2))

    cluster.sleeping_pool()
    steps = iter([1, 2, 3])
    with (
        ElasticCluster(nodes=2, maximum=2, break_even_seconds=0, **WORKERS, **app) as elastic,
        Client(elastic) as client,
    ):
        client.wait_for_workers(2, PATIENCE_SECONDS)
        outcome = iterate(Steps(), [10, 100], 1, max_rounds=4, fixed_rounds=True, on_round=watch)
    assert outcome.state == [30, 300]
    assert outcome.report.blocks_skipped == 2 and outcome.report.workers_released


CLIENT = """
import json, sys
from distributed import Client
from wattnap_sdk import ElasticCluster

with ElasticCluster(**json.loads(sys.argv[1])) as cluster, Client(cluster) as client:
    client.wait_for_workers(2, 120)
    print("joined", flush=True)
    sys.stdin.read()
"""


@pytest.mark.machines(2)
def test_a_killed_client_leaves_its_nodes_asleep_even_if_a_worker_hangs(cluster, app):
    cluster.sleeping_pool()
    options = {"nodes": 2, "maximum": 2, "lease_seconds": 10}
    options["pod"] = {"terminationGracePeriodSeconds": 1}
    command = [sys.executable, "-c", CLIENT, json.dumps(WORKERS | app | options)]

    def deadlines():
        jobs = cluster.lab.api("GET", cluster.path("jobs", "/apis/batch/v1"))["items"]
        return [job["spec"]["activeDeadlineSeconds"] for job in jobs]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        try:
            assert client.stdout.readline() == b"joined\n"
            eventually(lambda: min(deadlines()) > 10)
            assert cluster.powered() == cluster.nodes
            os.kill(cluster.lab.processes("dask-worker")[0].pid, signal.SIGSTOP)
        finally:
            client.kill()

    eventually(lambda: set(phases(cluster)), {"Expired"})
    cluster.reach("Asleep", *cluster.nodes)
    assert not cluster.lab.processes("dask-worker")
