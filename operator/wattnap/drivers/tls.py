"""The TLS trust of the drivers, and their connection errors in words without credentials."""

import hashlib
import ssl
from dataclasses import dataclass
from functools import lru_cache

import aiohttp

from wattnap.drivers.base import DriverError

_LEGACY_SERVER_CONNECT = 0x4  # The ssl module names it only from Python 3.12.


class _NotPinnedError(ssl.SSLCertVerificationError):
    """Its one argument is the SHA-256 of the certificate that was shown."""


@dataclass(frozen=True)
class Trust:
    """Whom to trust: a pinned certificate, else the given CA, else the system's."""

    ca_pem: str | None = None
    certificate_sha256: str | None = None
    legacy: bool = False

    def context(self) -> ssl.SSLContext:
        """Return a context that is shared, and so must not be changed."""
        return _shared_context(self)

    def new_context(self) -> ssl.SSLContext:
        """Return a context of the caller's own."""
        pin = self.certificate_sha256
        context = _pinning(pin) if pin else _verifying(self.ca_pem)
        if self.legacy:
            context.set_ciphers("HIGH:!aNULL:!PSK:!SRP:@SECLEVEL=0")
            context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
            context.options |= _LEGACY_SERVER_CONNECT
        return context


_shared_context = lru_cache(maxsize=64)(Trust.new_context)


def _verifying(ca_pem: str | None) -> ssl.SSLContext:
    # Bundles carry comments in any script, and ssl takes only ASCII.
    ascii_pem = (ca_pem.encode("ascii", errors="ignore").decode() or "none") if ca_pem else None
    try:
        context = ssl.create_default_context(cadata=ascii_pem)
    except (ssl.SSLError, ValueError):
        raise DriverError("ca.crt holds no PEM certificate") from None
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # Python 3.13 sets it, and would refuse a CA from a plain `openssl req -x509`.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _pinning(certificate_sha256: str) -> ssl.SSLContext:
    """Return a context for asyncio. aiohttp's own pinning allows no choice of ciphers."""
    pin = certificate_sha256.replace(":", "").lower()
    if len(pin) != 64 or pin.strip("0123456789abcdef"):
        raise DriverError("certificateSha256 is not 64 hexadecimal digits")

    class Pinned(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            shown = hashlib.sha256(self.getpeercert(binary_form=True) or b"").hexdigest()
            if shown != pin:
                raise _NotPinnedError(shown)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.sslobject_class = Pinned
    return context


def describe(error: Exception) -> str:
    """Say why a connection failed, without quoting the URL or a credential."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = error.certificate_error
        if isinstance(cause, _NotPinnedError):
            return f"its certificate has the SHA-256 {cause.args[0]}, not the pinned one"
        why = getattr(cause, "verify_message", "verification failed")
        return f"its certificate is not trusted ({why}); give ca.crt or certificateSha256"
    if isinstance(error, aiohttp.ClientConnectorError):
        # A server with no cipher in common may hang up without saying so.
        if error.ssl and isinstance(error.os_error, ssl.SSLError | ConnectionResetError):
            why = getattr(error.os_error, "reason", None) or "it hung up"
            return f"the TLS handshake failed ({why}); old firmware may need legacyTLS"
        return f"cannot connect: {error.os_error}"
    return f"the connection broke or the reply was not HTTP ({type(error).__name__})"
