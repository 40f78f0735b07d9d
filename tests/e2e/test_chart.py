"""What a real API server makes of the chart."""

import json

import pytest
import yaml

from wattnap.api.v1alpha1.kinds import KINDS
from wattnap.assets import asset_dir
from wattnap_sim.lab.lab import NAMESPACE, Lab

CHART = asset_dir("charts") / "wattnap"
STATUSES = ("powerpools", "powerdevices", "powerprofiles", "energypolicies")
WATCHED = {
    "": "persistentvolumes persistentvolumeclaims namespaces limitranges resourcequotas "
    "replicationcontrollers podtemplates",
    ".apps": "daemonsets replicasets statefulsets",
    ".batch": "jobs cronjobs",
    ".storage.k8s.io": "storageclasses csinodes csidrivers csistoragecapacities volumeattachments",
    ".resource.k8s.io": "deviceclasses resourceslices resourceclaims resourceclaimtemplates",
    ".node.k8s.io": "runtimeclasses",
    ".policy": "poddisruptionbudgets",
    ".longhorn.io": "replicas volumes",
    ".kubevirt.io": "virtualmachineinstances kubevirts",
    ".scheduling.volcano.sh": "podgroups",
    ".scheduling.x-k8s.io": "podgroups",
    ".autoscaling.x-k8s.io": "provisioningrequests capacitybuffers",
    ".kueue.x-k8s.io": "workloads clusterqueues localqueues resourceflavors",
}
EVERYWHERE = {
    **{name + group: "list watch" for group, names in WATCHED.items() for name in names.split()},
    "nodes": "get list watch patch",
    "pods": "list watch patch",
    "pods/eviction": "create",
    "nodes.metrics.k8s.io": "list",
    "events": "create",
    "provisioningrequests/status.autoscaling.x-k8s.io": "patch",
    "capacitybuffers/status.autoscaling.x-k8s.io": "patch",
    "powerpools.wattnap.io": "get list watch",
    "powerdevices.wattnap.io": "get list watch patch",
    "powerprofiles.wattnap.io": "list watch",
    "energypolicies.wattnap.io": "list watch",
    "workloadmodels.wattnap.io": "list watch",
    "workloadmodels/status.wattnap.io": "patch",
    "bookings.wattnap.io": "list watch",
    "bookings/status.wattnap.io": "patch",
    "datasets.wattnap.io": "list watch",
    "datasets/status.wattnap.io": "patch",
    "energyschedules.wattnap.io": "list watch",
    "energyschedules/status.wattnap.io": "patch",
} | {f"{plural}/status.wattnap.io": "patch" for plural in STATUSES}
AT_HOME = {
    "secrets": "get",
    "configmaps": "get create patch",
    "leases.coordination.k8s.io": "create",
    "leases.coordination.k8s.io wattnap": "get update",
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab.up(tmp_path_factory.mktemp("lab"), operator=False) as lab:
        yield lab


def rights(lab, account, namespace):
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectRulesReview",
        "spec": {"namespace": namespace},
    }
    path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
    user = f"--as=system:serviceaccount:{NAMESPACE}:{account}"
    reply = lab.kubectl("create", user, "--raw", path, "-f", "-", stdin=json.dumps(review))
    return {
        (f"{resource}.{group}".rstrip(".") + f" {name}".rstrip(), verb)
        for rule in json.loads(reply.stdout)["status"]["resourceRules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
        for verb in rule["verbs"]
    }


@pytest.mark.parametrize(
    ("namespace", "expected"), [("default", EVERYWHERE), (NAMESPACE, EVERYWHERE | AT_HOME)]
)
def test_the_operator_has_exactly_these_rights(lab, namespace, expected):
    granted = rights(lab, "wattnap", namespace) - rights(lab, "default", namespace)
    assert granted == {(what, verb) for what, verbs in expected.items() for verb in verbs.split()}


def test_every_pod_meets_the_restricted_security_standard(lab):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    lab.api("POST", "/api/v1/namespaces", {"metadata": {"name": "strict", "labels": labels}})
    lab.kubectl("create", "serviceaccount", "probe", "--namespace=strict")
    manifests = lab.helm("template", "wattnap", CHART, "--set=simulator.enabled=true").stdout
    objects = filter(None, yaml.safe_load_all(manifests))
    pods = [item["spec"]["template"] for item in objects if item["kind"] == "Deployment"]
    assert len(pods) == 2
    for pod in pods:
        pod["metadata"]["name"] = pod["spec"]["serviceAccountName"] = "probe"
        admitted = lab.api("POST", "/api/v1/namespaces/strict/pods?dryRun=All", pod)
        assert admitted["metadata"]["labels"]["app.kubernetes.io/part-of"] == "wattnap"
        (container,) = admitted["spec"]["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]


def test_resources_outlive_an_uninstall_and_are_there_after_a_new_install(lab):
    head = {"apiVersion": "wattnap.io/v1alpha1", "kind": "EnergyPolicy"}
    lab.apply(head | {"metadata": {"name": "mine"}, "spec": {}})
    lab.helm("uninstall", "wattnap", f"--namespace={NAMESPACE}", "--wait")
    assert lab.kubectl("get", "clusterrole", "wattnap", "--ignore-not-found").stdout == ""
    assert len(lab.kubectl("get", "crds", "-o", "name").stdout.split()) == len(KINDS)
    install = ("install", "wattnap", CHART, f"--namespace={NAMESPACE}", "--set=replicas=0")
    assert "image.repository is not set" in lab.helm(*install, check=False).stderr
    assert not lab.helm("list", "-q", f"--namespace={NAMESPACE}").stdout
    lab.helm(*install, "--set=image.repository=wattnap")
    assert "energypolicy.wattnap.io/mine" in lab.kubectl("get", "wattnap", "-o", "name").stdout
