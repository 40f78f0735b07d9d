"""The commands of the tutorials that use the lab, run in one shell as a reader runs them."""

import os
import re
import subprocess
import sys

import pytest

from support.lab_checks import processes_in
from support.paths import ROOT
from wattnap_sim.lab.directory import LabDirectory

# What a reader relies on in the output that each tutorial shows. Watts, ages and names vary.
FIRST_POOL = (
    r"Awake +Unmanaged",
    r"under Enforce 3 nodes would sleep",
    r"Asleep +Empty",
    r"node-04 is Awake: the pool needs it for minAwake",
    r"Released node-01, node-02, node-03, node-04",
    r"The lab is down",
)
FLEET = (
    r"no BMC address, the machines 'tor-1'",
    r"from a table: 20\.",
    r"node-20 +Passed",
    "condition met",
)


def blocks(name, language):
    pattern = rf"^```{language}\n(.*?)^```"
    return "".join(
        re.findall(
            pattern, (ROOT / "docs/tutorials" / name).read_text("utf-8"), re.MULTILINE | re.DOTALL
        )
    )


@pytest.mark.parametrize(
    ("name", "folder", "shown"),
    [("first-pool.md", "one", FIRST_POOL), ("onboard-a-fleet.md", "fleet", FLEET)],
)
def test_a_tutorial_runs_and_prints_what_it_shows(tmp_path, name, folder, shown):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "policies").symlink_to(ROOT / "policies")
    lab = LabDirectory(tmp_path / ".lab" / folder)
    try:
        result = subprocess.run(
            ["bash", "-euxo", "pipefail", "-c", blocks(name, "sh")],
            cwd=tmp_path,
            # Until the tutorial exports the lab's kubeconfig, no command can reach a cluster.
            env=os.environ | {"KUBECONFIG": str(tmp_path / "none"), "COLUMNS": "120"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )
    finally:
        if lab.is_lab:
            lab.stop()
    assert result.returncode == 0, result.stdout + result.stderr
    for pattern in shown:
        assert re.search(pattern, blocks(name, "text")), "the tutorial no longer shows this"
        assert re.search(pattern, result.stdout + result.stderr), result.stdout
    assert not processes_in(lab.path)
