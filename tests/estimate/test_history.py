"""`wattnap estimate --prometheus`, against a real Prometheus that is given two days of history.

The series are written here. `bench estimate --part history` has the real kube-state-metrics.
"""

import json
import random
import ssl
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.certificates import issue
from support.commands import manifest, wattnap_json, write_manifests
from support.dumps import node, pod, write_dump
from support.prometheus import remote_write
from wattnap.errors import BadInputError, WattnapError
from wattnap_sim.lab.software.metrics import running_prometheus

SCRAPE, SPAN = 120, 2 * 86400
END = int(time.time())
BEGIN = END - SPAN
WORKERS = [f"n{n}" for n in range(6)]
OPEN = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def _pods():
    """Each has a name, a start, an end and CPUs. Every other is deleted unfinished."""
    chance = random.Random(0)
    starts = sorted(chance.randrange(BEGIN + 600, END - 9000) for _ in range(60))
    return [
        (f"p{n}", at, at + chance.randrange(900, 7200), chance.choice((2, 4, 8)))
        for n, at in enumerate(starts)
    ]


PODS = _pods()


def _series():
    """Yield a metric, its labels, the span in which it is scraped, and its value."""
    always = BEGIN, END
    for name in (*WORKERS, "boss"):
        yield "kube_node_status_allocatable", {"node": name, "resource": "cpu"}, always, 8
    yield "kube_node_role", {"node": "boss", "role": "control-plane"}, always, 1
    for name, start, end, cpus in PODS:
        own, kept = {"uid": name, "namespace": "shop"}, name[-1] in "02468"
        life = start, end + 600 * kept
        yield "kube_pod_info", own | {"node": "n0", "created_by_kind": "Job"}, life, 1
        yield "kube_pod_created", own, life, start
        yield "kube_pod_start_time", own, life, start
        yield "kube_pod_status_phase", own | {"phase": "Running"}, (start, end), 1
        if kept:
            yield "kube_pod_status_phase", own | {"phase": "Running"}, (end, life[1]), 0
            yield "kube_pod_completion_time", own, (end, life[1]), end
        for container in ("main", "sidecar"):
            asks = own | {"container": container, "resource": "cpu"}
            yield "kube_pod_container_resource_requests", asks, life, cpus / 2


def _meters():
    yield "ipmi_dcmi_power_consumption_watts", {"node": "n0"}, (BEGIN, END), 200
    yield "node_uname_info", {"nodename": "n1"}, (BEGIN, END), 1
    yield "node_hwmon_power_average_watt", {"chip": "lnxsybus:00_acpi000d:00"}, (BEGIN, END), 150


def _labelled(series, **common):
    return [({"__name__": name} | labels | common, *rest) for name, labels, *rest in series]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    series = [
        *_labelled(_series(), cluster="prod", replica="a"),
        *_labelled(_series(), cluster="prod", replica="b"),
        *_labelled((each for each in _series() if "requests" not in each[0]), cluster="lean"),
        *_labelled([*_series(), *_meters()], cluster="metered"),
    ]
    # Too few samples for a window of six hours.
    flags = "--web.enable-remote-write-receiver", "--query.max-samples=3000"
    with running_prometheus(tmp_path_factory.mktemp("prometheus"), {}, *flags) as address:
        # It takes no sample that is an hour older than its newest.
        for start in range(BEGIN + 5, END, 1800):
            times = range(start, min(start + 1800, END), SCRAPE)
            scraped = (
                (labels, [(at, v) for at in times if a <= at < b]) for labels, (a, b), v in series
            )
            remote_write(address, [each for each in scraped if each[1]])
        yield address


def estimate(address, *flags, cluster="prod", since="2d"):
    chosen = ("--prometheus-selector", f'cluster="{cluster}"') if cluster else ()
    url = address if "://" in address else f"http://{address}"
    return wattnap_json("estimate", "--prometheus", url, "--since", since, *chosen, *flags)


def test_the_estimate_is_that_of_a_replay_of_the_true_history(address, tmp_path):
    lines = [{"format": "wattnap-recording", "version": 1}]
    lines += [
        {"event": "node", "time": BEGIN, "name": n, "allocatable": {"cpu": 8000}} for n in WORKERS
    ]
    for name, start, end, cpus in PODS:
        asks = {"namespace": "shop", "requests": {"cpu": cpus * 1000}}
        lines.append({"event": "arrived", "time": start, "uid": name} | asks)
        lines += [
            {"event": e, "time": t, "uid": name} for e, t in (("started", start), ("finished", end))
        ]
    (true := tmp_path / "true.jsonl").write_text(
        "\n".join(map(json.dumps, [*lines, {"event": "tick", "time": END}]))
    )
    watts = {"offWatts": 5.8, "idleWatts": 26.3, "busyWatts": 88.7, "bootWatts": 38.8}
    files = write_manifests(
        tmp_path,
        manifest("PowerProfile", "guessed", **watts),
        manifest("EnergyPolicy", "workers", sleep={"strategy": "Timeout"}),
        manifest("PowerPool", "workers", nodeSelector={}, policy="workers"),
    )

    result = estimate(address, "--record", tmp_path / "rebuilt.jsonl")

    assert (result["nodes"], result["history"]["pods"], result["basis"]) == (6, 60, "History")
    assert result["gaps"] == [result["gaps"][0]] and "do not show blockers" in result["gaps"][0]
    for recording in (true, tmp_path / "rebuilt.jsonl"):
        (replayed,) = wattnap_json("simulate", recording, "-f", files)["policies"]
        kwh = replayed["savedPerYear"]["kwh"]
        assert result["savedKwhPerYear"]["expected"] == pytest.approx(kwh, rel=0.01)


def test_time_before_the_oldest_metric_does_not_count_as_idle(address):
    whole, longer = estimate(address), estimate(address, since="4d")
    assert longer["savedWatts"] == pytest.approx(whole["savedWatts"], rel=0.01)
    assert "cover only 50% of --since" in " ".join(longer["gaps"])


def test_meters_take_the_place_of_guesses(address):
    result = estimate(address, cluster="metered", since="6h")
    assert result["wattsSources"] == {"Measured": 2, "Guessed": 4}
    assert result["alwaysOnWatts"] > 200 + 150 + 4 * 26


def test_nodes_that_a_dump_shows_to_be_blocked_stay_awake(address, tmp_path):
    bare = [pod(f"bare-{name}", name, owner=None) for name in WORKERS[:4]]
    result = estimate(address, "-f", write_dump(tmp_path, *map(node, WORKERS), *bare), since="6h")
    assert (result["couldSleep"], len(result["blockers"])) == (2, 4)


@pytest.mark.parametrize(
    ("cluster", "flags", "cause"),
    [
        (None, (), "has the clusters lean, metered, prod; choose one with --prometheus-selector"),
        ("lean", (), "no kube_pod_container_resource_requests, without which every pod"),
        ("other", (), "does it scrape kube-state-metrics"),
        ("prod", ("--watts-query", "up"), "gives no watts whose label node names a worker"),
        ("prod", ("--watts-query", "up{"), "--watts-query: .*parse error"),
    ],
)
def test_what_is_missing_or_unclear_is_refused_by_name(address, cluster, flags, cause):
    with pytest.raises(BadInputError, match=cause):
        estimate(address, *flags, cluster=cluster, since="6h")


def test_a_gateway_with_a_private_ca_a_token_a_tenant_and_a_rate_limit(address, tmp_path):
    refusals = [429]

    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.headers["Authorization"], self.headers["X-Scope-OrgID"]
            status, body = refusals.pop() if refusals else 401, b""
            if status != 429 and sent == ("Bearer top-secret", "team"):
                try:
                    reply = OPEN(f"http://{address}{self.path.removeprefix('/prometheus')}")
                except urllib.error.HTTPError as error:
                    reply = error
                with reply:
                    status, body = reply.status, reply.read()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    keys, context = issue(tmp_path / "keys"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys / "tls.crt", keys / "tls.key")
    (token := tmp_path / "token").write_text("top-secret\n")
    trusting = "--prometheus-ca-file", keys / "ca.crt", "--prometheus-tenant", "team"
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/prometheus"
        try:
            result = estimate(url, *trusting, "--prometheus-token-file", token, since="6h")
            with pytest.raises(WattnapError, match="HTTP 401"):
                estimate(url, *trusting)
            with pytest.raises(WattnapError, match="is not trusted"):
                estimate(url)
        finally:
            server.shutdown()
    assert result["nodes"] == 6
