"""Starts the lab's processes and keeps a record of each, so that only those are ever ended."""

import asyncio
import contextlib
import os
import random
import signal
import socket
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

import msgspec
import psutil

# Below the range from which the kernel numbers outgoing connections, so that none of those
# takes a port between our choosing it and a child's binding it.
_PORTS = range(20000, 32000)
_chosen_ports: set[int] = set()


class Process(msgspec.Struct, frozen=True):
    """A process id with its start time, since ids are reused."""

    pid: int
    started_at: float
    booted_at: float
    role: str = ""
    url: str = ""

    @classmethod
    def of(cls, pid: int, role: str = "", url: str = "") -> "Process":
        """Record the identity of a running process."""
        return cls(pid, psutil.Process(pid).create_time(), psutil.boot_time(), role, url)

    @property
    def alive(self) -> bool:
        """Whether this same process still runs, and not another with its id."""
        try:
            process = psutil.Process(self.pid)
            # A zombie's other threads may still be closing its files and ports.
            if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1:
                return False
            drift = process.create_time() - self.started_at
        except psutil.Error:
            return False
        # On Linux, setting the clock moves the boot time and every start time with it.
        return min(abs(drift), abs(drift - (psutil.boot_time() - self.booted_at))) < 0.005

    def send(self, number: signal.Signals) -> None:
        """Send a signal to the process, if it is still alive."""
        if self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self, timeout_seconds: float) -> None:
        """Wait until the process ends or the timeout passes."""
        deadline = time.monotonic() + timeout_seconds
        while self.alive and time.monotonic() < deadline:
            time.sleep(0.02)


class Processes:
    """A lab's processes on disk: one record and one log for each."""

    def __init__(self, records: Path, logs: Path) -> None:
        self._records = records
        self._logs = logs

    def log(self, name: str) -> Path:
        """Return the path of a process's log."""
        return self._logs / f"{name}.log"

    def add(self, name: str, process: Process) -> None:
        """Write a process's record atomically."""
        unfinished = self._records / f"{name}.tmp"
        unfinished.write_bytes(msgspec.json.encode(process))
        unfinished.replace(self._records / f"{name}.json")

    def recorded(self, role: str | None = None) -> list[Process]:
        """Return the recorded processes, oldest first. Some may have ended."""
        found = []
        for path in self._records.glob("*.json"):
            with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
                found.append(msgspec.json.decode(path.read_bytes(), type=Process))
        return sorted((p for p in found if role in (None, p.role)), key=lambda p: p.started_at)

    def forget(self, name: str) -> None:
        """Delete a process's record, if there is one."""
        (self._records / f"{name}.json").unlink(missing_ok=True)

    @contextlib.asynccontextmanager
    async def run(
        self,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        role: str = "",
        url: str = "",
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        """Run a child, which does not outlive the block."""
        with self.log(name).open("ab") as log:
            child = await asyncio.create_subprocess_exec(
                *command, env=env, stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            with contextlib.suppress(psutil.NoSuchProcess):
                self.add(name, Process.of(child.pid, role or name, url))
            yield child
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()

    def failure(self, name: str, what: str) -> str:
        """Return an error message that names a child's log and quotes its end."""
        tail = self.log(name).read_text(errors="replace").strip().splitlines()[-5:]
        return "\n  ".join((f"{what}; its log is {self.log(name)}", *tail))


def free_port() -> int:
    """Return a free loopback port that this process has not handed out before."""
    while True:
        port = random.SystemRandom().choice(_PORTS)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _chosen_ports:
                _chosen_ports.add(port)
                return port
