"""The TLS trust of the HTTPS drivers, and their connection errors in words without credentials."""

import ssl

import aiohttp

from wattnap.drivers.base import DriverError


def trust(
    ca_pem: str | None, certificate_sha256: str | None
) -> aiohttp.Fingerprint | ssl.SSLContext | bool:
    """Return aiohttp's `ssl`: a pinned certificate, else the given CA, else the system's."""
    if certificate_sha256:
        try:
            return aiohttp.Fingerprint(bytes.fromhex(certificate_sha256.replace(":", "")))
        except ValueError:
            raise DriverError("certificateSha256 is not 64 hexadecimal digits") from None
    if not ca_pem:
        return True
    try:
        # Bundles carry comments in any script, and ssl takes only ASCII.
        ascii_pem = ca_pem.encode("ascii", errors="ignore").decode() or "none"
        context = ssl.create_default_context(cadata=ascii_pem)
    except (ssl.SSLError, ValueError):
        raise DriverError("ca.crt holds no PEM certificate") from None
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context


def describe(error: Exception) -> str:
    """Say why a connection failed, without quoting the URL or a credential."""
    if isinstance(error, aiohttp.ServerFingerprintMismatch):
        return f"its certificate has the SHA-256 {error.got.hex()}, not the pinned one"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "verification failed")
        return f"its certificate is not trusted ({why}); give ca.crt or certificateSha256"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot connect: {error.os_error}"
    return f"the connection broke or the reply was not HTTP ({type(error).__name__})"
