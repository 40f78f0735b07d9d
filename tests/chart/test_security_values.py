"""What the chart makes of the values for admission, TLS and the NetworkPolicy."""

import json
import subprocess

import pytest
import yaml

from wattnap.assets import asset_dir
from wattnap_sim.lab.tools import ensure_tools

SCHEDULER = {"enabled": True, "image": "kube-scheduler"}
MUTUAL = {"secretName": "server", "clientSecretName": "client"}


def template(version="1.30.0", **values):
    command = [ensure_tools() / "helm", "template", "wattnap", asset_dir("charts") / "wattnap"]
    command += ["--namespace=power", f"--kube-version={version}", "--values=-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(kind, **values):
    result = template(**values)
    assert result.returncode == 0, result.stderr
    items = filter(None, yaml.load_all(result.stdout, yaml.CSafeLoader))
    return {item["metadata"]["name"]: item["spec"] for item in items if item["kind"] == kind}


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ({}, 4),
        ({"admission": None}, 4),
        ({"admission": {"secrets": False}}, 0),
        ({"version": "1.29.0"}, 0),
    ],
)
def test_secrets_are_guarded_by_default_where_the_cluster_can(values, count):
    bindings = render("ValidatingAdmissionPolicyBinding", **values)
    assert sum("-secrets-" in name for name in bindings) == count


def test_each_pod_gets_only_its_own_key_and_the_other_sides_authority():
    mounted = {
        name: {
            (volume["secret"]["secretName"], item["key"])
            for volume in spec["template"]["spec"]["volumes"]
            for item in volume.get("secret", {}).get("items", ())
        }
        for name, spec in render("Deployment", tls=MUTUAL, scheduler=SCHEDULER).items()
    }
    assert mounted == {
        "wattnap": {("server", "tls.crt"), ("server", "tls.key"), ("client", "ca.crt")},
        "wattnap-scheduler": {("client", "tls.crt"), ("client", "tls.key"), ("server", "ca.crt")},
    }


@pytest.mark.parametrize(("tls", "scheme"), [({}, None), ({"secretName": "server"}, "HTTPS")])
def test_every_probe_speaks_what_the_port_does(tls, scheme):
    (container,) = render("Deployment", tls=tls)["wattnap"]["template"]["spec"]["containers"]
    probes = [container[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness")]
    assert [probe["httpGet"].get("scheme") for probe in probes] == [scheme] * 3


def test_the_service_monitor_checks_the_operator_and_shows_the_clients_certificate():
    monitor = render("ServiceMonitor", tls=MUTUAL, monitoring={"serviceMonitor": True})["wattnap"]
    tls = {
        "serverName": "wattnap-metrics.power.svc",
        "ca": {"secret": {"name": "server", "key": "ca.crt"}},
        "cert": {"secret": {"name": "client", "key": "tls.crt"}},
        "keySecret": {"name": "client", "key": "tls.key"},
    }
    assert monitor["endpoints"] == [{"port": "metrics", "scheme": "https", "tlsConfig": tls}]


def test_authentication_without_tls_is_refused():
    result = template(tls={"clientSecretName": "client"})
    assert (result.returncode, "needs tls.secretName" in result.stderr) == (1, True)


def test_a_network_policy_is_off_by_default_and_without_peers_lets_nobody_in():
    assert render("NetworkPolicy") == {}
    policy = render("NetworkPolicy", networkPolicy={"enabled": True})["wattnap"]
    selector = render("Deployment")["wattnap"]["selector"]
    assert policy == {"podSelector": selector, "policyTypes": ["Ingress"]}


def test_a_network_policy_keeps_the_charts_own_pods_connected():
    peer, rule = {"namespaceSelector": {}}, {"to": [{"ipBlock": {"cidr": "10.30.0.0/24"}}]}
    values = {"scheduler": SCHEDULER, "simulator": {"enabled": True}}
    pods = {
        name: {"podSelector": d["selector"]} for name, d in render("Deployment", **values).items()
    }
    wishes = {"enabled": True, "from": [peer], "egress": [rule]}
    policy = render("NetworkPolicy", networkPolicy=wishes, **values)["wattnap"]
    assert [each["from"] for each in policy["ingress"]] == [[peer, pods["wattnap-scheduler"]]]
    assert policy["egress"] == [rule, {"to": [pods["wattnap-simulator"]]}]
    assert policy["policyTypes"] == ["Ingress", "Egress"]
