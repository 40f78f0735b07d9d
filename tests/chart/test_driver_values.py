"""What the chart adds for Wake-on-LAN, for Metal3 and for Jobs."""

import json
import subprocess

import pytest
import yaml

from wattnap.assets import asset_dir
from wattnap_sim.lab.tools import ensure_tools


def render(values, kind):
    command = [ensure_tools() / "helm", "template", "wattnap", asset_dir("charts") / "wattnap"]
    command += ["--namespace=power", "--kube-version=1.29.0", "--values=-"]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [each for each in yaml.safe_load_all(done.stdout) if each and each["kind"] == kind]


def test_the_host_network_is_used_only_on_request_and_keeps_the_clusters_dns():
    usual, on_host = (
        render({"hostNetwork": wanted}, "Deployment")[0]["spec"]["template"]["spec"]
        for wanted in (False, True)
    )
    assert "hostNetwork" not in usual
    assert (on_host["hostNetwork"], on_host["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")


def test_bare_metal_hosts_may_be_switched_only_in_the_namespaces_named():
    def grants(namespaces):
        roles = render({"metal3": {"namespaces": namespaces}}, "Role")
        assert len({(r["metadata"]["namespace"], r["metadata"]["name"]) for r in roles}) == len(
            roles
        )
        return {
            role["metadata"]["namespace"]: rule["verbs"]
            for role in roles
            for rule in role["rules"]
            if "metal3.io" in rule["apiGroups"]
        }

    assert grants([]) == {}
    assert grants(["metal3", "power"]) == {"metal3": ["get", "patch"], "power": ["get", "patch"]}


def test_jobs_may_be_made_only_in_the_namespaces_named_and_never_in_the_operators():
    def makers(values):
        return [
            role["metadata"]["namespace"]
            for role in render(values, "Role")
            for rule in role["rules"]
            if "jobs" in rule["resources"] and "create" in rule["verbs"]
        ]

    named = {"powerJobs": {"namespaces": ["a"]}, "metal3": {"namespaces": ["a", "b"]}}
    assert makers(named) == ["a"]
    assert makers({}) == makers(named | {"observeOnly": True}) == []
    with pytest.raises(AssertionError, match="must not have the release's namespace"):
        makers({"powerJobs": {"namespaces": ["power"]}})


def test_the_operator_takes_a_proxy_and_a_private_authority():
    proxy = {"name": "HTTPS_PROXY", "value": "http://proxy.example:3128"}
    volume, mount = {"name": "ca", "configMap": {"name": "ca"}}, {"name": "ca", "mountPath": "/ca"}
    values = {"extraEnv": [proxy], "extraVolumes": [volume], "extraVolumeMounts": [mount]}
    pod = render(values, "Deployment")[0]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    assert container["env"][-1] == proxy
    assert (pod["volumes"][1:], container["volumeMounts"][1:]) == ([volume], [mount])
