"""What `wattnap validate` says of the rules in drain.pods."""

import json

import pytest
from typer.testing import CliRunner

from support.commands import manifest, write_manifests
from wattnap.cli.main import build


def other(kind, name, **spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def template(app, annotations=None, **spec):
    spec["containers"] = [{"name": "main", "resources": {"requests": {"cpu": 1}}}]
    return {"metadata": {"labels": {"app": app}, "annotations": annotations}, "spec": spec}


def rule(action="Evict", labels=None, **keys):
    return keys | {"action": action} | ({"selector": {"matchLabels": labels}} if labels else {})


@pytest.fixture
def validate(tmp_path):
    def run(rules, *objects):
        policy = manifest("EnergyPolicy", "main", drain={"preset": "Standard", "pods": rules})
        path = write_manifests(tmp_path, policy, *objects)
        arguments = ["validate", "-o", "json", "-f", str(path)]
        result = CliRunner().invoke(build(("validate",)), arguments, catch_exceptions=False)
        found = json.loads(result.stdout)
        assert result.exit_code == (2 if found["errors"] else 0)
        return [{e["field"]: e["cause"] for e in found[key]} for key in ("errors", "warnings")]

    return run


NO_APP = {"matchLabels": {"app": "a"}}
NO_APP["matchExpressions"] = [{"key": "app", "operator": "DoesNotExist"}]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (rule(namespaces=["a"], labels={"app": "web"}), "drain.pods[0] matches all its pods first"),
        (rule(selector=NO_APP), "no value of the label app"),
        (rule(ownerKinds=["DaemonSet"]), "DaemonSet pods and static pods stay"),
        (rule(labels={"app": "rook-ceph-osd"}), "serves storage"),
        (rule(labels={"app.kubernetes.io/part-of": "wattnap"}), "is part of Wattnap"),
        (rule(namespaces=["kube-system"], labels={"component": "etcd"}), "control plane"),
    ],
)
def test_a_rule_that_can_work_in_no_cluster_is_an_error(validate, second, cause):
    errors, warnings = validate([rule("Keep", namespaces=["a", "b"]), second])
    assert (list(errors), warnings) == (["spec.drain.pods[1]"], {})
    assert cause in errors["spec.drain.pods[1]"]


def test_rules_are_tried_on_the_workloads_in_the_files(validate):
    claim = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    errors, warnings = validate(
        [
            rule(ownerKinds=["CronJob"]),
            rule(labels={"app": "wbe"}),
            rule(labels={"app": "web"}, ownerKinds=["Deployment"]),
            rule(labels={"app": "db"}),
            rule(ownerKinds=["StrimziPodSet"]),
            rule(ownerKinds=["Statefulsets"]),
        ],
        other("CronJob", "nightly", jobTemplate={"spec": {"template": template("nightly")}}),
        other("Deployment", "web", template=template("web", {"wattnap.io/do-not-evict": "true"})),
        other("StatefulSet", "db", template=template("db", volumes=claim)),
        other("PersistentVolumeClaim", "data", volumeName="disk"),
        other("PersistentVolume", "disk", local={"path": "/data"}),
        other("Deployment", "malformed", template=["no", "template"]),
        other("Pod", "odd", volumes=7),
    )
    assert errors == {}
    assert {int(field[-2]): cause for field, cause in warnings.items()} == {
        1: "matches no pod of the workloads in these files",
        2: "cannot waive this: pod default/web is annotated wattnap.io/do-not-evict",
        3: "cannot waive this: pod default/db keeps data in the local volume disk",
        5: "names the owner kind Statefulsets; did you mean StatefulSet?",
    }


def test_without_workloads_a_sound_rule_draws_no_warning(validate):
    assert validate([rule(namespaces=["kafka"]), rule("Keep")]) == [{}, {}]
