"""What a user is told when the lab's tools cannot be installed."""

import os
import platform
import socketserver
import subprocess
import sys
import threading

import pytest

from wattnap.errors import BadInputError, WattnapError
from wattnap_sim.lab.tools import ensure_tools


def test_a_version_that_is_none_is_refused(monkeypatch):
    monkeypatch.setenv("WATTNAP_LAB_KUBERNETES", "latest")
    with pytest.raises(BadInputError, match="WATTNAP_LAB_KUBERNETES: 'latest'"):
        ensure_tools()


def test_an_unsupported_platform_is_named(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(WattnapError, match="riscv64"):
        ensure_tools()


def test_without_a_network_the_first_use_says_so(tmp_path):
    # A proxy that hangs up on every connection stands for the missing network.
    with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        env = {name: value for name, value in os.environ.items() if "PROXY" not in name.upper()}
        env["HTTPS_PROXY"] = f"http://127.0.0.1:{proxy.server_address[1]}"
        env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        command = [sys.executable, "-m", "wattnap", "lab", "up", "--dir", tmp_path / "lab"]
        result = subprocess.run(command, env=env, capture_output=True, text=True)
        proxy.shutdown()
    assert (result.returncode, result.stdout) == (1, "")
    assert "needs the network" in result.stderr
    assert "Traceback" not in result.stderr
