"""TLS for the operator's port, from files that may be replaced while it runs.

Clients authenticate with a certificate, the only credential that kube-scheduler can present to an
extender. It also needs no API server, so metrics go on while that is down.
"""

import logging
import ssl
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from wattnap.errors import BadInputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TlsFiles:
    """The PEM files of the server, and of the authority that signs its clients, if it asks."""

    certificate: Path
    key: Path
    client_ca: Path | None = None


def server_context(files: TlsFiles) -> ssl.SSLContext:
    """Return a context that gives each new connection the files as they are at that time."""
    seen, current = _contents(files), _load(files)

    def renew(connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _: object) -> None:
        nonlocal seen, current
        if (contents := _contents(files)) != seen:
            seen = contents
            try:
                current = _load(files)
                log.info("loaded the changed TLS files")
            except BadInputError as error:
                log.warning("keeping the earlier TLS files: %s", error)
        connection.context = current

    # OpenSSL calls this in every handshake, whether or not the client names a server.
    current.sni_callback = renew
    return current


def for_known_clients(handler: Handler) -> Handler:
    """Wrap a handler so that it answers only clients that showed a certificate."""

    async def guarded(request: web.Request) -> web.StreamResponse:
        # A certificate that the authority did not sign has failed the handshake already.
        if not request.get_extra_info("peercert"):
            return web.Response(status=403, text="this path needs a client certificate\n")
        return await handler(request)

    return guarded


def _contents(files: TlsFiles) -> list[bytes]:
    try:
        return [
            path.read_bytes() for path in (files.certificate, files.key, files.client_ca) if path
        ]
    except OSError:
        return []


def _load(files: TlsFiles) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # A resumed session would let a client in after its authority was replaced.
    context.options |= ssl.OP_NO_TICKET
    context.num_tickets = 0
    try:
        # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
        context.load_cert_chain(files.certificate, files.key, password="")
    except OSError as error:
        both = f"{files.certificate} and {files.key}"
        raise BadInputError(f"{both}: not a PEM certificate and its key: {error}") from error
    if files.client_ca:
        # Optional, because a kubelet's probes have no certificate.
        context.verify_mode = ssl.CERT_OPTIONAL
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            context.load_verify_locations(files.client_ca)
        except OSError as error:
            raise BadInputError(f"{files.client_ca}: not a PEM certificate: {error}") from error
    return context
