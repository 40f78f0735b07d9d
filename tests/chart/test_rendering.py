"""What `helm template` makes of the values."""

import json
import subprocess

import pytest
import yaml

from wattnap.assets import asset_dir
from wattnap_sim.lab.tools import ensure_tools

SIMULATOR = {"simulator": {"enabled": True, "nodes": 4}}


def template(values, release="wattnap", *flags):
    command = [ensure_tools() / "helm", "template", release, asset_dir("charts") / "wattnap"]
    command += ["--namespace=power", "--kube-version=1.29.0", "--values=-", *flags]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, kind, release="wattnap"):
    result = template(values, release)
    assert result.returncode == 0, result.stderr
    objects = filter(None, yaml.safe_load_all(result.stdout))
    return {item["metadata"]["name"]: item for item in objects if item["kind"] == kind}


def pod(values, name="wattnap"):
    return render(values, "Deployment")[name]["spec"]["template"]["spec"]


def test_the_crds_are_those_of_the_project():
    rendered = render({}, "CustomResourceDefinition")
    sources = [yaml.safe_load(path.read_text()) for path in asset_dir("crds").glob("*.yaml")]
    assert sources
    assert {name: crd["spec"] for name, crd in rendered.items()} == {
        crd["metadata"]["name"]: crd["spec"] for crd in sources
    }


def test_by_default_no_host_is_allowed_and_nothing_is_simulated():
    assert list(render({}, "Deployment")) == list(render({}, "ServiceAccount")) == ["wattnap"]
    (container,) = pod({})["containers"]
    assert container["args"] == ["operator", "--poll-interval=30s", "--log-level=info"]


def test_each_allowed_host_becomes_one_argument():
    hosts = ["bmc-1.example.com", "*.bmc.example.com", "10.0.0.7", "10.1.0.0/16", "fd00::", "*"]
    (container,) = pod({"allowedHosts": hosts})["containers"]
    assert container["args"][3:] == [f"--allow-host={host}" for host in hosts]


def test_the_operator_may_reach_the_simulator_where_it_advertises_itself():
    (simulator,) = pod(SIMULATOR, "wattnap-simulator")["containers"]
    (operator,) = pod(SIMULATOR)["containers"]
    (port,) = render(SIMULATOR, "Service")["wattnap-simulator"]["spec"]["ports"]
    url = f"http://wattnap-simulator.power.svc:{port['port']}"
    assert {"name": "WATTNAP_ADVERTISE_URL", "value": url} in simulator["env"]
    assert simulator["args"] == ["lab", "attach", "--nodes=4", "--namespace=power"]
    assert "--allow-host=wattnap-simulator.power.svc" in operator["args"]


def test_the_charts_pods_avoid_fake_nodes_whatever_their_affinity():
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    racks = [{"key": "rack", "operator": "In", "values": [rack]} for rack in "ab"]
    terms = [{"matchExpressions": [rack]} for rack in racks]
    values = SIMULATOR | {"affinity": {"nodeAffinity": {required: {"nodeSelectorTerms": terms}}}}
    real = {"key": "wattnap.io/lab", "operator": "DoesNotExist"}
    for name in ("wattnap", "wattnap-simulator"):
        rendered = pod(values, name)["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]
        assert rendered == [{"matchExpressions": [rack, real]} for rack in racks]


@pytest.mark.parametrize("enabled", [True, False])
def test_pods_may_be_patched_only_for_flexible_work(enabled):
    roles = render({"flexibleWork": {"enabled": enabled}}, "ClusterRole").values()
    rules = [rule for role in roles for rule in role["rules"] if "pods" in rule["resources"]]
    assert any("patch" in rule["verbs"] for rule in rules) == enabled


def test_a_digest_takes_the_place_of_the_tag():
    digest = "sha256:" + "0" * 64
    (container,) = pod({"image": {"repository": "wattnap", "tag": "v1", "digest": digest}})[
        "containers"
    ]
    assert container["image"] == f"wattnap@{digest}"


def test_an_image_that_is_not_named_is_nobodys():
    (container,) = pod({})["containers"]
    assert container["image"].partition("/")[0].endswith(".invalid")


def test_the_longest_release_name_still_gives_valid_service_names():
    names = render(SIMULATOR, "Service", release="r" * 53)
    assert len(names) == 2
    assert max(map(len, names)) <= 63


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"allowedHost": ["bmc"]}, "allowedHost"),
        ({"allowedHosts": "bmc"}, "allowedHosts"),
        ({"allowedHosts": ["https://bmc"]}, "allowedHosts"),
        ({"allowedHosts": ["bmc:443"]}, "allowedHosts"),
        ({"pollInterval": 30}, "pollInterval"),
        ({"pollInterval": "0s"}, "pollInterval"),
        ({"logLevel": "loud"}, "logLevel"),
        ({"replicas": -1}, "replicas"),
        ({"simulator": {"nodes": 0}}, "nodes"),
    ],
)
def test_a_bad_value_is_refused_by_its_name(values, named):
    result = template(values)
    assert result.returncode != 0
    assert "schema" in result.stderr
    assert named in result.stderr


def test_the_operator_can_leave_port_8080_of_its_node_to_others():
    values = {"hostNetwork": True, "port": 9464}
    (container,) = pod(values)["containers"]
    assert container["ports"] == [{"name": "http", "containerPort": 9464}]
    assert {"name": "WATTNAP_PORT", "value": "9464"} in container["env"]
    (port,) = render(values, "Service")["wattnap-metrics"]["spec"]["ports"]
    assert (port["port"], port["targetPort"]) == (8080, "http")


def test_on_openshift_the_cluster_chooses_the_user():
    assert pod({})["securityContext"]["runAsUser"] == 65532
    rendered = template(SIMULATOR, "wattnap", "--api-versions=security.openshift.io/v1").stdout
    assert "runAsNonRoot: true" in rendered
    assert "runAsUser" not in rendered
