"""Learning and `wattnap top`, against the operator and a real control plane.

The tests share one lab, and each has machines of its own.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.cluster import GROUP, HOSTNAME, TEST_LABEL, Cluster, eventually, stays
from wattnap.kube.client.rest import ApiError
from wattnap_sim.lab.lab import NAMESPACE, Lab, MachineSpec

CURVE = (100, 140, 156, 170, 184, 198, 212, 228, 244, 262, 280)
METRICS = "metrics.k8s.io"


def machine(name, scale=1.0, **spec):
    labels = {TEST_LABEL: name.partition("-")[0]}
    return MachineSpec(name, labels=labels, load_curve=tuple(w * scale for w in CURVE), **spec)


MACHINES = [
    machine("twins-a", 1.05, meter_noise=0.03),
    machine("twins-b", 0.95, meter_noise=0.03),
    machine("boots-a", boot_seconds=4, boot_watts=200, shutdown_seconds=0.2),
    machine("tasks-a"),
    machine("remote-a"),
    machine("remote-b"),
    machine("usage-a", meter_noise=0),
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    values = {"pollInterval": "1s"}
    with Lab.up(tmp_path_factory.mktemp("lab"), machines=MACHINES, values=values) as lab:
        yield lab
        assert "Traceback" not in lab.operator_log()
        assert "forbidden" not in lab.operator_log()


def own(lab, name, **profile):
    """The test's machines, under a profile of their own."""
    cluster = Cluster(lab, name, [m.name for m in MACHINES if m.labels[TEST_LABEL] == name])
    spec = {"offWatts": 6, "idleWatts": 100, "busyWatts": 280, "loadCurve": CURVE} | profile
    cluster.create("PowerProfile", "powerprofiles", name, spec)
    for node in cluster.nodes:
        cluster.edit("powerdevices", node, profile=name)
    return cluster


def learned(cluster, node):
    return cluster.device(node).get("learned", {})


def rank_label(cluster, node):
    return cluster.node(node)["metadata"]["labels"].get("wattnap.io/rank")


def rows(cluster, what, *options):
    result = cluster.wattnap_json("top", what, *options)
    return {row["name"]: row for row in result[what]}, result


def test_twins_a_tenth_apart_are_ordered_from_noisy_meters_and_stay_so_after_a_restart(lab):
    cluster = own(lab, "twins")
    eventually(lambda: all(learned(cluster, node).get("loadCurve") for node in cluster.nodes))
    for node in cluster.nodes:
        cluster.pod(node, "4", nodeSelector={HOSTNAME: node})
    eventually(lambda: all(len(learned(cluster, node)["points"]) > 1 for node in cluster.nodes))
    # From here on the meters are absurd, so nothing can be learned anew.
    for node in cluster.nodes:
        lab.set_faults(node, meter_watts=9000)
    eventually(lambda: all(cluster.device(node).get("meterProblem") for node in cluster.nodes))
    lab.kill_operator()
    before = [learned(cluster, node) for node in cluster.nodes]
    hungry, frugal = (fit["loadCurve"] for fit in before)
    assert all(a > b for a, b in zip(hungry, frugal, strict=True))
    assert (hungry[0], frugal[0]) == pytest.approx((105, 95), rel=0.04)
    assert before[0]["loadSource"] == "Requests"

    # Only the new operator can model the new load, and only from the stored fits.
    for node in cluster.nodes:
        cluster.pod(f"{node}-more", "4", nodeSelector={HOSTNAME: node})
    watts = pytest.approx([hungry[10], frugal[10]], abs=0.2)
    eventually(lambda: [cluster.device(node)["watts"] for node in cluster.nodes], watts)
    assert cluster.device("twins-a")["wattsSource"] == "Modelled"
    stays(lambda: [learned(cluster, node) for node in cluster.nodes], before)
    measured = cluster.get("powerprofiles", "twins")["status"]["measured"]
    assert measured["devices"] == 2
    assert frugal[0] < measured["loadCurve"][0] < hungry[0]

    cluster.pool()
    eventually(lambda: [rank_label(cluster, node) for node in cluster.nodes], ["2", "1"])
    cluster.clear()


def test_a_boot_is_timed_and_metered(lab):
    cluster = own(lab, "boots", bootTime="10s", bootWatts=100)
    cluster.sleeping_pool()
    cluster.hold("boots-a")
    fit = eventually(lambda: (fit := learned(cluster, "boots-a")).get("bootJoules") and fit)
    assert 4 <= fit["recentBootSeconds"][0] < 10
    assert fit["recentBootSeconds"][0] < fit["bootSeconds"] < 10
    assert fit["recentBootWatts"] == [pytest.approx(200, rel=0.3)]


def test_only_pods_that_succeed_count_as_tasks(lab):
    cluster = own(lab, "tasks")
    brief = {"lab.wattnap.io/run-for": "3s"}
    for n in range(4):
        cluster.pod(f"fails-{n}", "100m")
        cluster.pod(f"deleted-{n}", "100m")
    eventually(lambda: [pod["status"]["phase"] for pod in cluster.pods()], ["Running"] * 8)
    for n in range(4):
        lab.api("PATCH", cluster.path(f"pods/fails-{n}/status"), {"status": {"phase": "Failed"}})
    lab.api("DELETE", cluster.path("pods"))
    for n in range(11):
        cluster.pod(f"succeeds-{n}", "100m", annotations=brief)
    eventually(lambda: learned(cluster, "tasks-a").get("joulesPerTask"))
    fit = learned(cluster, "tasks-a")
    assert 10 <= fit["tasks"] <= 11
    assert 100 < fit["joulesPerTask"] * fit["tasksPerSecond"] < 180


@pytest.fixture
def prometheus():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            server.authorization = self.headers["Authorization"]
            result = [{"metric": {"host": k}, "value": [0, v]} for k, v in server.series]
            data = {"status": "success", "data": {"resultType": "vector", "result": result}}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(data).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.series, server.requests = [], 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_one_prometheus_query_meters_many_machines(lab, prometheus):
    def field(key):
        return [cluster.device(node).get(key, "") for node in cluster.nodes]

    prometheus.series = [("remote-a", "131"), ("outlet 7", "77")]
    url = f"http://127.0.0.1:{prometheus.server_port}"
    secret = {"metadata": {"name": "meter"}, "stringData": {"token": "for-a-test\n"}}
    lab.api("POST", f"/api/v1/namespaces/{NAMESPACE}/secrets", secret)
    meter = {"url": url, "query": "watts", "label": "host", "token": {"secretName": "meter"}}
    cluster = own(lab, "remote", prometheus=meter)
    eventually(lambda: 'no series with host="remote-b"' in field("meterProblem")[1])
    cluster.edit("powerdevices", "remote-b", prometheusSeries="outlet 7")
    eventually(lambda: field("watts") + field("meterProblem"), [131, 77, "", ""])
    idle = [pytest.approx(131, rel=0.03)]
    eventually(lambda: learned(cluster, "remote-a").get("loadCurve", [])[:1], idle)

    assert prometheus.authorization == "Bearer for-a-test"
    requests = prometheus.requests
    stays(lambda: field("wattsSource"), ["Measured", "Measured"], 3)
    assert prometheus.requests - requests <= 5

    prometheus.series = [("remote-a", "60"), ("remote-a", "71"), ("outlet 7", "NaN")]
    eventually(lambda: field("wattsSource"), ["Modelled", "Modelled"])
    assert "2 series" in field("meterProblem")[0]
    cluster.edit("powerprofiles", "remote", prometheus={"url": "http://prometheus.invalid"})
    eventually(lambda: "allowedHosts" in field("meterProblem")[0])


def serve_metrics(lab, plural, kind, scope):
    """The API server serves a CRD of this name just as it would metrics-server's API."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": METRICS, "scope": scope, "names": {"plural": plural, "kind": kind}}
    spec["versions"] = [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}]
    metadata = {"name": f"{plural}.{METRICS}"}
    metadata["annotations"] = {"api-approved.kubernetes.io": "unapproved, for a test"}
    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    lab.api("POST", crds, {"metadata": metadata, "spec": spec})
    lab.kubectl("wait", "--for=condition=Established", f"crd/{plural}.{METRICS}")


def test_top_divides_the_watts_by_requests_and_then_by_the_metrics_api(lab):
    cluster = own(lab, "usage", speed=1000)
    tariff = {"start": "2020-01-01T00:00:00Z", "step": "36500d", "values": [250]}
    spec = {"type": "Price", "unit": "EUR/MWh", "series": [tariff]}
    cluster.create("EnergySchedule", "energyschedules", "flat", spec)
    cluster.pod("small", "1")
    eventually(lambda: cluster.device("usage-a")["watts"], 144)
    cluster.pod("large", "3")
    eventually(lambda: cluster.device("usage-a")["watts"], 198)

    pods, result = rows(cluster, "pods", "-n", "usage", "--price", "0.5", "--period", "10h")
    assert (result["loadSource"], pods["large"]["wattsSource"]) == ("Requests", "Measured")
    assert [pods[name]["watts"] for name in pods] == pytest.approx([73.5, 24.5], rel=0.02)
    assert pods["large"]["cost"] == pytest.approx(pods["large"]["watts"] / 100 * 0.5)
    metered = [d["status"]["watts"] for d in lab.api("GET", f"{GROUP}/powerdevices")["items"]]
    assert result["totals"]["total"]["watts"] == pytest.approx(sum(metered), rel=0.05)
    eventually(lambda: cluster.get("energyschedules", "flat").get("status", {}).get("value"))
    text = cluster.wattnap("top", "nodes").stdout
    for said in ("from requests", "0.25 EUR (flat) a kWh", "gives their watts: control-plane"):
        assert said in text
    row = next(line for line in text.splitlines() if line.startswith("usage-a"))
    assert {"198.0", "4.75", "1.19", "49.5"} <= set(row.split())

    serve_metrics(lab, "nodes", "NodeMetrics", "Cluster")
    serve_metrics(lab, "pods", "PodMetrics", "Namespaced")
    head = {"apiVersion": f"{METRICS}/v1beta1", "kind": "PodMetrics"}
    containers = [{"usage": {"cpu": "400000000n"}}, {"usage": {"cpu": "600m"}}]
    lab.apply(
        head | {"metadata": {"name": "small", "namespace": "usage"}, "containers": containers},
        head | {"metadata": {"name": "usage-a"}, "kind": "NodeMetrics", "usage": {"cpu": "2"}},
    )
    namespaces, result = rows(cluster, "namespaces")
    namespace = namespaces["usage"]
    assert (namespace["loadSource"], namespace["cpus"]) == ("Metrics", 1)
    # Half of the node's use is the pod's. Its idle watts move as soon as the new load is learned.
    assert 0 < namespace["watts"] == pytest.approx(result["totals"]["system"]["watts"])
    eventually(lambda: learned(cluster, "usage-a").get("loadSource"), "Metrics")
    points = eventually(lambda: learned(cluster, "usage-a")["points"])
    assert [(point["load"], point["watts"]) for point in points] == [(0.25, 198)]


@pytest.mark.parametrize(
    ("curve", "cause"),
    [
        ((100, 90, *CURVE[2:]), "must never fall"),
        ((99.5, *CURVE[1:]), "must start at idleWatts"),
        (CURVE[:10], "at least 11"),
    ],
)
def test_the_api_server_refuses_a_load_curve_that_cannot_be(lab, curve, cause):
    head = {"apiVersion": "wattnap.io/v1alpha1", "kind": "PowerProfile", "metadata": {"name": "x"}}
    spec = {"idleWatts": 100, "busyWatts": 280, "loadCurve": curve}
    with pytest.raises(ApiError, match=cause):
        lab.api("POST", f"{GROUP}/powerprofiles", head | {"spec": spec})
