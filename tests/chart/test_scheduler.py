"""What the chart makes of the values for the second scheduler."""

import subprocess

import yaml

from wattnap.assets import asset_dir
from wattnap_sim.lab.tools import ensure_tools

ENABLED = ("scheduler.enabled=true", "scheduler.image=kube-scheduler:v1.29.0")


def template(*values):
    command = [ensure_tools() / "helm", "template", "wattnap", asset_dir("charts") / "wattnap"]
    command += ["--namespace=power", "--kube-version=1.29.0", *(f"--set={v}" for v in values)]
    return subprocess.run(command, capture_output=True, text=True)


def render(*values):
    items = filter(None, yaml.load_all(template(*values).stdout, yaml.CSafeLoader))
    found = {(item["kind"], item["metadata"]["name"]): item for item in items}
    return found, yaml.safe_load(found["ConfigMap", "wattnap-scheduler"]["data"]["config.yaml"])


def test_the_scheduler_calls_a_service_that_selects_the_operator():
    found, config = render(*ENABLED)
    service = found["Service", "wattnap-extender"]["spec"]
    operator = found["Deployment", "wattnap"]["spec"]
    url = f"http://wattnap-extender.power.svc:{service['ports'][0]['port']}/extender"
    assert [extender["urlPrefix"] for extender in config["extenders"]] == [url]
    assert service["selector"] == operator["selector"]["matchLabels"]


def test_without_the_extender_it_still_scores_every_node():
    config = render(*ENABLED, "scheduler.extender=false")[1]
    assert (config["percentageOfNodesToScore"], "extenders" in config) == (100, False)


def test_the_call_that_lets_pods_wait_for_their_data_can_be_left_out():
    assert render(*ENABLED)[1]["extenders"][0]["filterVerb"] == "choose"
    assert "filterVerb" not in render(*ENABLED, "scheduler.waitForData=false")[1]["extenders"][0]


def test_its_image_has_to_be_named():
    result = template("scheduler.enabled=true")
    assert (result.returncode, "scheduler.image" in result.stderr) == (1, True)
