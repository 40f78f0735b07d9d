"""Starts a lab's supervisor and waits until the lab is ready, or cleans up."""

import json
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import IO

import msgspec

from wattnap.errors import WattnapError
from wattnap_sim.lab.directory import LabDirectory, LabRequest
from wattnap_sim.lab.processes import Process


def launch(
    directory: LabDirectory, request: LabRequest, lock: IO[str], progress: Callable[[str], object]
) -> None:
    """Start the supervisor, and relay its progress until the lab is ready."""
    directory.request.write_bytes(msgspec.json.encode(request))
    with directory.processes.log("supervisor").open("ab") as log:
        # -P: a checkout's operator/ or a user's files must not shadow Python's own modules.
        supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", "wattnap_sim.lab.supervisor", directory.path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
    assert supervisor.stdout
    try:
        directory.processes.add("supervisor", Process.of(supervisor.pid, "supervisor"))
        _follow(directory, supervisor.stdout, progress)
    except BaseException:
        directory.stop()
        supervisor.kill()
        supervisor.wait()
        raise
    finally:
        supervisor.stdout.close()
    # Reaps it whenever it ends, so that it does not linger as a zombie.
    threading.Thread(target=supervisor.wait, daemon=True).start()


def _follow(directory: LabDirectory, lines: IO[bytes], progress: Callable[[str], object]) -> None:
    for line in lines:
        kind, text = json.loads(line)
        if kind == "ready":
            return
        if kind == "error":
            raise WattnapError(f"the lab did not start: {text}\nAll logs are in {directory.logs}")
        progress(text)
    raise WattnapError(directory.processes.failure("supervisor", "the lab's supervisor ended"))
