"""The image leaves py-rattler out, so nothing that the chart runs may need it."""

import os
import subprocess
import sys

import grimp
import pytest

from support.paths import ROOT

INSTALLER = "wattnap_sim.lab.tools"


def wattnap_without_rattler(tmp_path, *args):
    program = "import sys; sys.modules['rattler'] = None; from wattnap.cli.main import main; main()"
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    command = [sys.executable, "-c", program, *args]
    return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)


def test_the_image_drops_rattler_and_a_plain_install_keeps_it():
    assert "uninstall --yes py-rattler" in (ROOT / "Dockerfile").read_text()
    required, _ = (ROOT / "pyproject.toml").read_text().split("[project.optional-dependencies]")
    assert '"py-rattler' in required


def test_neither_the_operator_nor_the_attached_simulator_can_reach_rattler():
    # The graph also has the imports inside functions, which a short run would not reach.
    graph = grimp.build_graph(
        "wattnap", "wattnap_sim", include_external_packages=True, cache_dir=None
    )
    assert graph.find_modules_that_directly_import("rattler") == {INSTALLER}
    for module in ("wattnap.cli.operate.operator", "wattnap_sim.lab.attach"):
        assert graph.find_shortest_chain(module, INSTALLER) is None


@pytest.mark.parametrize("command", [["operator", "--port=0"], ["lab", "attach"]], ids=" ".join)
def test_the_charts_commands_start_without_rattler(tmp_path, command):
    result = wattnap_without_rattler(tmp_path, *command, "--kubeconfig=missing.yaml")
    assert "missing.yaml" in result.stderr
    assert "rattler" not in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("command", [["lab", "up", "--dir=lab"], ["demo"]], ids=" ".join)
def test_a_command_that_needs_rattler_names_it(tmp_path, command):
    result = wattnap_without_rattler(tmp_path, *command)
    assert result.returncode == 1
    assert "pip install py-rattler" in result.stderr and "Traceback" not in result.stderr
