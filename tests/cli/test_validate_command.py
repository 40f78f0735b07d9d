import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from support.paths import ROOT
from wattnap.api.v1alpha1.pool import POOL
from wattnap.cli.main import build
from wattnap.manifests.load import read_manifests

POLICIES = sorted((ROOT / "policies").glob("*.yaml"))


def manifest(kind, name, **spec):
    body = {"apiVersion": "wattnap.io/v1alpha1", "kind": kind, "metadata": {"name": name}}
    return json.dumps(body | {"spec": spec}) + "\n"


def device(name, url, node=None, **redfish):
    redfish |= {"url": url, "secretName": "bmc"}
    return manifest("PowerDevice", name, nodeName=node or name, redfish=redfish)


def validate(*arguments, stdin=None):
    arguments = ["validate", "-o", "json", *map(str, arguments)]
    result = CliRunner().invoke(build(("validate",)), arguments, stdin, catch_exceptions=False)
    report = json.loads(result.stdout)
    assert result.exit_code == (0 if report["valid"] else 2)
    return report


def causes(*arguments, **options):
    return [error["cause"] for error in validate(*arguments, **options)["errors"]]


@pytest.mark.parametrize("path", [*POLICIES, ROOT / "policies"], ids=lambda path: path.name)
def test_the_examples_are_valid_alone_and_together(path):
    assert causes("-f", path) == []


def test_only_the_labs_example_switches_machines():
    pools = [one for one in read_manifests(POLICIES).resources if one.kind is POOL]
    assert [Path(p.file).name for p in pools if p.spec.mode == "Enforce"] == ["lab-enforce.yaml"]


def test_references_resolve_across_files_however_they_are_named(tmp_path):
    pool, policy = tmp_path / "pool.json", tmp_path / "more/policy.yml"
    policy.parent.mkdir()
    pool.write_text(manifest("PowerPool", "a", nodeSelector={}, policy="quick"))
    policy.write_text(manifest("EnergyPolicy", "quick"))
    assert causes("-f", pool, policy) == causes("-f", pool, "-f", policy, "-f", pool) == []
    assert causes("-R", "-f", tmp_path) == causes("--partial", "-f", pool) == []
    assert "no EnergyPolicy 'quick'" in causes("-f", tmp_path)[0]
    (cause,) = causes("-f", pool, "-", stdin=manifest("EnergyPolicy", "quik"))
    assert "did you mean quik?" in cause


def test_a_dangling_profile_is_named():
    text = device("a", "https://a").replace('"nodeName"', '"profile": "r610", "nodeName"')
    assert "no PowerProfile 'r610'" in causes("-f", "-", stdin=text)[0]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (device("a", "https://b"), "is also defined at <stdin>:1"),
        (device("b", "https://b", node="a"), "is also the node of PowerDevice/a at <stdin>:1"),
        (device("b", "https://A:443/"), "is also the BMC of PowerDevice/a at <stdin>:1"),
        (device("b", "https://a", system="1"), "is also the BMC of PowerDevice/a at <stdin>:1"),
        (device("b", "https://a", system="2"), None),
        (device("b", "https://a/other"), None),
    ],
)
def test_two_devices_may_not_share_a_name_a_node_or_a_system(second, cause):
    first = device("a", "https://a/redfish/v1/Systems/1")
    assert causes("-f", "-", stdin=first + second) == ([cause] if cause else [])


def test_nothing_to_check_is_an_error(tmp_path):
    assert causes("-f", "-", stdin="") == ["no Wattnap resource found"]
    assert "has no .yaml" in causes("-f", tmp_path)[0]


def test_the_program_reports_every_error_in_one_run_and_no_password(tmp_path):
    text = device("a", "https://root:hunter2@a") + manifest(
        "PowerProfile", "p", offWatts=9, idleWatts=5, busyWatts=4
    )
    command = [sys.executable, "-m", "wattnap", "validate", "-f", "-", "absent.yaml"]
    done = subprocess.run(command, input=text, text=True, capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "2 resources: 4 errors\n")
    assert "error: <stdin>:1: PowerDevice/a: spec.redfish.url: must be" in done.stderr
    assert "spec.idleWatts: must be more than offWatts" in done.stderr
    assert "spec.busyWatts: must be at least idleWatts" in done.stderr
    assert "error: absent.yaml: cannot be read" in done.stderr
    assert "hunter2" not in done.stderr
