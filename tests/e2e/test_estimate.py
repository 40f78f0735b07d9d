"""`wattnap estimate` on a real control plane that has nothing of Wattnap."""

from pathlib import Path

import pytest

from support.accounts import kubeconfig_of, verbs_of
from support.cluster import condition, eventually
from support.commands import wattnap, wattnap_json
from wattnap_sim.lab.lab import NAMESPACE, Lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab.up(tmp_path_factory.mktemp("lab"), nodes=8, operator=False) as lab:
        lab.kubectl("delete", "crds", "--all")
        lab.kubectl("apply", "-f", Path(__file__).parent / "scenarios/platform.yaml")

        def ready():
            pods = lab.api("GET", "/api/v1/pods?labelSelector=resident=true")["items"]
            return sum(condition(pod).get("status") == "True" for pod in pods)

        eventually(ready, 22)
        yield lab


def reader(lab, name, groups, resources):
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
    subject = {"name": name, "namespace": NAMESPACE}
    lab.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": subject},
        rbac
        | {
            "kind": "ClusterRole",
            "rules": [{"apiGroups": groups, "resources": resources, "verbs": ["list"]}],
        },
        rbac
        | {"kind": "ClusterRoleBinding", "subjects": [subject | {"kind": "ServiceAccount"}]}
        | {
            "roleRef": {
                "kind": "ClusterRole",
                "name": name,
                "apiGroup": "rbac.authorization.k8s.io",
            }
        },
    )
    path = kubeconfig_of(lab, name)
    eventually(lambda: wattnap("estimate", "--kubeconfig", path))
    return path


def test_six_of_eight_could_sleep_and_it_only_reads(lab):
    result = wattnap_json("estimate", "--kubeconfig", reader(lab, "reader", ["*"], ["*"]))
    assert (result["nodes"], result["couldSleep"], result["gaps"]) == (8, 6, [])
    assert verbs_of(lab, "reader") == {"list"}


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_the_dump_that_the_help_names_says_the_same(lab, tmp_path, form):
    kinds = next(
        word for word in wattnap("estimate", "--help").split() if word.startswith("nodes,")
    )
    (dump := tmp_path / "dump").write_text(lab.kubectl("get", "-A", "-o", form, kinds).stdout)
    result = wattnap_json("estimate", "-f", dump)
    assert (result["nodes"], result["couldSleep"], result["gaps"]) == (8, 6, [])


def test_kinds_that_may_not_be_listed_are_named_unless_the_cluster_lacks_them(lab):
    narrow = reader(lab, "narrow", [""], ["nodes", "pods"])
    gaps = " ".join(wattnap_json("estimate", "--kubeconfig", narrow)["gaps"])
    assert "You may not list poddisruptionbudgets. Pods that a budget keeps" in gaps
    assert "powerdevices" not in gaps and "kubevirts" not in gaps
