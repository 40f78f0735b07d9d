"""Puts a machine to sleep from inside. It sends only the commands below, to a pinned host key.

SSH cannot start a machine, and cannot tell one that is off from one that does not answer.
"""

import asyncio
import logging
import re
import socket
from enum import StrEnum

import asyncssh

from wattnap.api.v1alpha1.drivers import SshSpec
from wattnap.core.model.depths import Depth
from wattnap.core.model.profile import Power
from wattnap.drivers.base import TIMEOUT_SECONDS, DeclinedError, DriverError, DriverInputs, Reading

_SILENCE_SECONDS = 4
_MAX_REPLY_BYTES = 4096
_BOOT_ID = re.compile(r"^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$", re.MULTILINE)

# It would log several lines for each poll.
asyncssh.set_log_level(logging.WARNING)


class Fixed(StrEnum):
    """The only commands that are ever sent to a machine."""

    BOOT_ID = "cat /proc/sys/kernel/random/boot_id"
    POWER_OFF = "sudo -n systemctl poweroff"
    HIBERNATE = "sudo -n systemctl hibernate"
    SUSPEND = "sudo -n systemctl suspend"
    THROTTLE = "sudo -n systemctl start wattnap-throttle.service"
    UNTHROTTLE = "sudo -n systemctl stop wattnap-throttle.service"
    IS_THROTTLED = "systemctl is-active wattnap-throttle.service"


_DID_NOT_RUN = (1, 126, 127)
"""The statuses of a command that sudo or systemctl refused, or that the shell could not start."""
_ENDS_THE_SESSION = (Fixed.POWER_OFF, Fixed.HIBERNATE, Fixed.SUSPEND)


class _SilentError(DriverError):
    """No SSH server answers there."""


class SshDriver:
    """The driver for a machine's own SSH server.

    It logs in for each call, since a connection that is kept would outlive a suspend, and hang.
    """

    def __init__(
        self,
        spec: SshSpec,
        username: str,
        private_key: str,
        *,
        timeout_seconds: float = TIMEOUT_SECONDS,
    ) -> None:
        self._spec = spec
        self._username = username
        self._private_key = private_key
        self._timeout_seconds = timeout_seconds
        self._options: asyncssh.SSHClientConnectionOptions | None = None
        self._turn = asyncio.Lock()

    async def read(self, *, meters: bool = True) -> Reading:
        """Read the boot ID. A machine that does not answer reads as off and silent."""
        try:
            _, output = await self._run(Fixed.BOOT_ID)
        except _SilentError:
            return Reading(Power.OFF, silent=True)
        found = _BOOT_ID.search(output)
        return Reading(Power.ON, boot_id=found[0] if found else None)

    async def power_on(self) -> None:
        """Raise unless the machine answers already, since SSH cannot start it."""
        if (await self.read()).silent:
            raise DriverError("SSH cannot power a machine on")

    async def power_off(self, *, hard: bool = False) -> None:
        """Ask the operating system to power off. `hard` is refused."""
        if hard:
            raise DriverError("SSH cannot cut the power")
        await self._send(Fixed.POWER_OFF)

    async def _send(self, command: Fixed) -> None:
        try:
            status, _ = await self._run(command)
        except _SilentError:
            if command in _ENDS_THE_SESSION:
                return
            raise
        # A machine that obeys may be gone before it can report the command's status.
        if status != 0 and not (status in (None, -1) and command in _ENDS_THE_SESSION):
            kind = DeclinedError if status in _DID_NOT_RUN else DriverError
            raise kind(f"`{command}` ended with status {status} on {self._spec.host}")

    async def suspend(self, depth: Depth) -> None:
        """Ask the operating system to suspend or to hibernate."""
        await self._send(Fixed.SUSPEND if depth is Depth.SUSPEND else Fixed.HIBERNATE)

    async def throttled(self) -> bool:
        """Return whether the machine's CPUs are throttled."""
        return (await self._run(Fixed.IS_THROTTLED))[0] == 0

    async def set_throttled(self, wanted: bool) -> None:
        """Throttle the machine's CPUs, or end the throttling."""
        await self._send(Fixed.THROTTLE if wanted else Fixed.UNTHROTTLE)

    async def close(self) -> None:
        """Do nothing, since there is no lasting connection."""

    async def _run(self, command: Fixed) -> tuple[int | None, str]:
        host, sent = self._spec.host, False
        try:
            async with (
                asyncio.timeout(self._timeout_seconds),
                self._turn,
                await self._connect() as connection,
            ):
                process = await connection.create_process(
                    command.value, stdin=asyncssh.DEVNULL, stderr=asyncssh.DEVNULL, encoding=None
                )
                sent, output = True, b""
                while chunk := await process.stdout.read(_MAX_REPLY_BYTES):
                    output = (output + chunk)[-_MAX_REPLY_BYTES:]
                await process.wait_closed()
                return process.exit_status, output.decode(errors="replace")
        except asyncssh.HostKeyNotVerifiable:
            problem = "its host key is not the pinned hostKey"
        except asyncssh.KeyExchangeFailed:
            problem = "it has no host key of the pinned hostKey's type, or no cipher in common"
        except asyncssh.PermissionDenied:
            problem = "it refused the Secret's username and key"
        except (asyncssh.Error, OSError, ValueError) as error:
            if sent and command in _ENDS_THE_SESSION:
                return None, ""
            late = f"it did not answer within {self._timeout_seconds:g}s"
            problem = (
                late if isinstance(error, TimeoutError) else f"it failed ({type(error).__name__})"
            )
        raise DriverError(f"SSH to {host}: {problem}")

    async def _connect(self) -> asyncssh.SSHClientConnection:
        spec, client, options = self._spec, _Client(), self._settings()
        try:
            async with asyncio.timeout(min(_SILENCE_SECONDS, self._timeout_seconds / 2)) as limit:
                client.silence = limit
                return await asyncssh.connect(
                    spec.host,
                    spec.port,
                    config=None,
                    options=options,
                    client_factory=lambda: client,
                )
        except socket.gaierror:
            raise DriverError(f"SSH to {spec.host}: the name cannot be resolved") from None
        except (OSError, asyncssh.ConnectionLost):
            if client.connection and client.connection.get_extra_info("server_version"):
                # OpenSSH gives no reason when it has no key of the type that was asked for.
                raise DriverError(
                    f"SSH to {spec.host}: it hung up; has it a key of the pinned hostKey's type?"
                ) from None
            raise _SilentError(f"SSH to {spec.host}: it does not answer") from None

    def _settings(self) -> asyncssh.SSHClientConnectionOptions:
        if self._options is None:
            try:
                host_key = asyncssh.import_public_key(self._spec.host_key)
            except ValueError:
                raise DriverError("ssh.hostKey is not a public key") from None
            try:
                key = asyncssh.import_private_key(self._private_key)
            except ValueError:
                raise DriverError("ssh-privatekey is not a key without a passphrase") from None
            # Nothing is taken from ~/.ssh or an agent.
            self._options = asyncssh.SSHClientConnectionOptions(
                config=None,
                username=self._username,
                client_keys=[key],
                known_hosts=([host_key], [], []),
                preferred_auth="publickey",
                agent_path=None,
                gss_host=None,
                x509_trusted_certs=None,
            )
        return self._options


class _Client(asyncssh.SSHClient):
    silence: asyncio.Timeout | None = None
    connection: asyncssh.SSHClientConnection | None = None

    def connection_made(self, conn: asyncssh.SSHClientConnection) -> None:
        self.connection = conn
        # A machine that accepts the connection is on, however slow its login.
        if self.silence and not self.silence.expired():
            self.silence.reschedule(None)


def build(spec: SshSpec, inputs: DriverInputs) -> SshDriver:
    """Return the driver for a device's SSH server."""
    secret = inputs.secret
    return SshDriver(spec, secret["username"], secret["ssh-privatekey"])
