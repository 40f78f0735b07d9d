"""What Helm and kustomize make of the monitoring and GitOps files, and their health checks."""

import json
import subprocess

import pytest
import yaml

from support.gitops import DEPLOY, argo_health, flux_is_current
from support.prometheus import MONITORING, groups
from wattnap.api.base.status import readiness
from wattnap.api.v1alpha1.kinds import KINDS
from wattnap.core.reasons import Reason, Why
from wattnap_sim.lab.tools import ensure_tools


def run(tool, *args, stdin=None):
    command = [ensure_tools() / tool, *args]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return list(filter(None, yaml.load_all(result.stdout, yaml.CSafeLoader)))


def render(values):
    args = ("template", "wattnap", MONITORING.parent, "--kube-version=1.29.0", "--values=-")
    objects = run("helm", *args, stdin=json.dumps(values))
    return {(item["kind"], item["metadata"]["name"]): item for item in objects}


def test_each_monitoring_value_adds_its_one_object():
    plain, added = render({}), {}
    for value in ("serviceMonitor", "alerts", "sleeperAlerts", "dashboard"):
        objects = render({"monitoring": {value: True, "labels": {"release": "stack"}}})
        (added[value],) = (item for key, item in objects.items() if key not in plain)
        assert added[value]["metadata"]["labels"]["release"] == "stack"

    assert added["alerts"]["spec"]["groups"] + added["sleeperAlerts"]["spec"]["groups"] == groups()
    dashboard = json.loads(added["dashboard"]["data"]["wattnap.json"])
    assert dashboard == json.loads((MONITORING / "dashboard.json").read_text())
    monitor, service = added["serviceMonitor"]["spec"], plain["Service", "wattnap-metrics"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]


def test_the_chart_takes_the_values_of_the_examples():
    application = next(yaml.safe_load_all((DEPLOY / "argocd" / "applications.yaml").read_text()))
    _, release = yaml.safe_load_all((DEPLOY / "flux" / "operator.yaml").read_text())
    values = release["spec"]["values"]
    assert application["spec"]["source"]["helm"]["valuesObject"] == values
    assert "--allow-host=*.bmc.example.com" in json.dumps(render(values)["Deployment", "wattnap"])


@pytest.mark.parametrize("mode", ["Observe", "Enforce"])
def test_an_overlay_gives_valid_resources_in_its_mode(mode):
    objects = run("kubectl", "kustomize", DEPLOY / "overlays" / mode.lower())
    specs = {
        item["kind"]: KINDS[item["kind"]].spec.model_validate(item["spec"]) for item in objects
    }
    assert specs["PowerPool"].mode == mode


def resource(kind, reason, generation=1):
    status = readiness({}, 1, Why(reason, "why") if reason else None, 0)
    return {"kind": kind, "metadata": {"generation": generation}, "status": status}


@pytest.mark.parametrize(
    ("item", "health"),
    [
        *((resource(kind, None), "Healthy") for kind in KINDS),
        *((resource(kind, Reason.INVALID_SPEC), "Degraded") for kind in KINDS),
        *((resource(kind, None, generation=2), "Progressing") for kind in KINDS),
        (resource("Booking", Reason.EXPIRED), "Healthy"),
        (resource("Booking", Reason.NOT_STARTED), "Healthy"),
        (resource("PowerDevice", Reason.BOOT_TIMEOUT), "Healthy"),
        (resource("PowerPool", Reason.BRAKE), "Healthy"),
        (resource("PowerPool", Reason.POLICY_NOT_FOUND), "Degraded"),
    ],
)
def test_only_what_a_commit_can_mend_holds_up_a_sync(item, health):
    assert argo_health(item) == health
    assert flux_is_current(item) is (health == "Healthy")


def test_a_resource_without_status_is_progressing():
    assert argo_health({"metadata": {"generation": 1}}) == "Progressing"


def test_argo_and_flux_agree_on_every_reason():
    items = [resource("PowerPool", reason) for reason in Reason]
    assert [argo_health(item) == "Healthy" for item in items] == list(map(flux_is_current, items))
