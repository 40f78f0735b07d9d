"""Shuts a Talos machine down through its API. Like SSH, it cannot tell off from silent.

It uses grpclib, which takes Python's TLS and so Talos' Ed25519 certificates. The three requests are
so small that they are written as protobuf's bytes.
"""

import asyncio
import contextlib
import re
import socket
import ssl
import tempfile
from typing import Any

from grpclib.client import Channel, UnaryStreamMethod
from grpclib.const import Status
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError

from wattnap.api.v1alpha1.drivers import TalosSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import (
    TIMEOUT_SECONDS,
    DeclinedError,
    DriverError,
    DriverInputs,
    Reading,
    Secret,
)
from wattnap.drivers.tls import Trust

_SILENCE_SECONDS = 4
_BOOT_ID_FILE = b"/proc/sys/kernel/random/boot_id"
_READ_BOOT_ID = bytes((0x0A, len(_BOOT_ID_FILE))) + _BOOT_ID_FILE  # ReadRequest.path, field 1
# ShutdownRequest.force, field 1. It skips Talos' own cordon and drain, not its orderly stop.
_WITHOUT_DRAIN = b"\x08\x01"
_BOOT_ID = re.compile(rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_REFUSALS = (Status.PERMISSION_DENIED, Status.UNAUTHENTICATED, Status.UNIMPLEMENTED)


class _Bytes(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: bytes, message_type: Any) -> bytes:
        return message

    def decode(self, data: bytes, message_type: Any) -> bytes:
        return data


class TalosDriver:
    """The driver for a machine's own Talos API. It connects for each call."""

    def __init__(self, spec: TalosSpec, secret: Secret) -> None:
        self._spec = spec
        self._secret = secret
        self._context: ssl.SSLContext | None = None
        self._reads_files = True

    async def read(self, *, meters: bool = True) -> Reading:
        """Ask for a sign of life, and for the boot ID if the certificate's role may read it."""
        if not await self._listens():
            return Reading(Power.OFF, silent=True)
        if self._reads_files:
            try:
                found = _BOOT_ID.search(await self._call("Read", _READ_BOOT_ID))
                return Reading(Power.ON, boot_id=found[0].decode() if found else None)
            except DeclinedError:
                self._reads_files = False
        await self._call("Version", b"")
        return Reading(Power.ON)

    async def power_on(self) -> None:
        """Raise unless the machine answers already, since Talos cannot start it."""
        if not await self._listens():
            raise DriverError("Talos cannot power a machine on")

    async def power_off(self, *, hard: bool = False) -> None:
        """Ask Talos to shut down. `hard` is refused."""
        if hard:
            raise DeclinedError("Talos cannot cut the power")
        if await self._listens():
            await self._call("Shutdown", _WITHOUT_DRAIN)

    async def close(self) -> None:
        """Do nothing, since there is no lasting connection."""

    async def _listens(self) -> bool:
        """Return whether the port is open, so that a refused certificate is not taken for off."""
        host = self._spec.host
        try:
            async with asyncio.timeout(_SILENCE_SECONDS):
                _, writer = await asyncio.open_connection(host, self._spec.port)
        except (socket.gaierror, ValueError):
            raise DriverError(f"Talos at {host}: the name cannot be resolved") from None
        except OSError:
            return False
        writer.close()
        return True

    async def _call(self, method: str, request: bytes) -> bytes:
        spec, kind = self._spec, DriverError
        channel = Channel(spec.host, spec.port, ssl=self._tls(), codec=_Bytes())
        # On the wire, a single reply is a stream of one.
        call = UnaryStreamMethod(channel, f"/machine.MachineService/{method}", bytes, bytes)
        try:
            with contextlib.closing(channel):
                async with asyncio.timeout(TIMEOUT_SECONDS - _SILENCE_SECONDS):
                    return b"".join(await call(request))
        except GRPCError as error:
            problem = f"it answered {method} with {error.status.name}"
            if error.status in _REFUSALS:
                kind, problem = DeclinedError, f"{problem}; check the role of the Secret's tls.crt"
        except ssl.SSLCertVerificationError as error:
            problem = f"its certificate is not trusted ({error.verify_message})"
        except TimeoutError:
            problem = "it did not answer in time"
        except (OSError, ProtocolError, StreamTerminatedError):
            problem = "it hung up; does it accept the Secret's tls.crt?"
        raise kind(f"Talos at {spec.host}: {problem}")

    def _tls(self) -> ssl.SSLContext:
        if self._context is None:
            context = Trust(self._secret["ca.crt"] or "none").new_context()
            context.set_alpn_protocols(["h2"])
            # talosctl writes PKCS #8 under a label that OpenSSL does not know.
            key = self._secret["tls.key"].replace("ED25519 PRIVATE KEY", "PRIVATE KEY")
            try:
                # ssl takes a client's key only from a file.
                with tempfile.NamedTemporaryFile("w") as file:
                    print(self._secret["tls.crt"], key, sep="\n", file=file, flush=True)
                    context.load_cert_chain(file.name, password="")
            except (OSError, ValueError):
                raise DriverError("the Secret's tls.crt and tls.key are no PEM pair") from None
            self._context = context
        return self._context


def build(spec: TalosSpec, inputs: DriverInputs) -> TalosDriver:
    """Return the driver for a device's Talos API."""
    return TalosDriver(spec, inputs.secret)
