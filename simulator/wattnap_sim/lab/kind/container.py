"""One node's container, through the command line that docker, podman and nerdctl share."""

import asyncio
import contextlib
from dataclasses import dataclass

from wattnap.errors import BadInputError, WattnapError

ENGINES = ("docker", "nerdctl", "podman")

# The engine kills what has not stopped by then. That is the operator's to decide, by a hard cut.
_STOP_SECONDS = 24 * 3600
_DROP_IN = "/etc/systemd/system/kubelet.service.d/20-wattnap-boot-id.conf"
# /run is a tmpfs, so the ID lasts for one start of the container.
_NEW_BOOT_ID = """[Service]
ExecStartPre=/bin/sh -c 'test -e /run/boot_id || (cat /proc/sys/kernel/random/uuid >/run/boot_id \
&& mount --bind /run/boot_id /proc/sys/kernel/random/boot_id)'
"""


@dataclass(frozen=True)
class Container:
    """A container, by its engine's program and its name."""

    engine: str
    name: str

    async def is_running(self) -> bool:
        """Return whether it runs."""
        state = await self._call("inspect", "--format", "{{.State.Running}}", self.name)
        return state.strip() == "true"

    async def start(self) -> None:
        """Start it."""
        await self._call("start", self.name)

    async def stop(self) -> None:
        """Send its stop signal, on which a node's systemd shuts down, and wait for its end."""
        await self._call("stop", "-t", str(_STOP_SECONDS), self.name)

    async def kill(self) -> None:
        """End it at once."""
        await self._call("kill", self.name)

    async def renew_boot_id_at_each_start(self) -> None:
        """Have its kubelet report a new boot ID after each start, as a machine's does.

        A container otherwise has its host's, and the operator could not tell that it is back.
        """
        write = 'mkdir -p "${2%/*}" && printf %s "$1" >"$2"'
        await self._call("exec", self.name, "sh", "-c", write, "sh", _NEW_BOOT_ID, _DROP_IN)

    async def _call(self, *words: str) -> str:
        pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        try:
            child = await asyncio.create_subprocess_exec(
                self.engine, *words, stdin=nothing, stdout=pipe, stderr=pipe
            )
        except FileNotFoundError as error:
            raise BadInputError(
                f"--machines kind: cannot find {self.engine}, which runs {self.name}; "
                "run this where kind made the cluster"
            ) from error
        try:
            output, complaint = await child.communicate()
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        if child.returncode:
            cause = complaint.decode(errors="replace").strip()
            raise WattnapError(f"{self.engine} {words[0]} {self.name}: {cause}")
        return output.decode(errors="replace")
