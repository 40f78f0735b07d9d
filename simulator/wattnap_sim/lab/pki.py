"""A throwaway certificate authority, so that other users of this host cannot enter the lab."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID


def write_pki(directory: Path, names: Iterable[str] = (), addresses: Iterable[str] = ()) -> None:
    """Write ca.crt, accounts.key, server.key, and server.crt for 127.0.0.1 and the other hosts."""
    ca_key, server_key, accounts_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    issuer, now = x509.Name.from_rfc4514_string("CN=Wattnap lab"), datetime.now(UTC)

    def certify(
        subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        builder = x509.CertificateBuilder(
            issuer_name=issuer,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=365),
        )
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    signs_certificates = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
    numeric = [x509.IPAddress(ipaddress.ip_address(each)) for each in ("127.0.0.1", *addresses)]
    hosts = x509.SubjectAlternativeName([*numeric, *map(x509.DNSName, names)])
    # The API server shows the same certificate to etcd, as a client.
    uses = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
    server = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    files = {
        "ca.crt": certify(issuer, ca_key, x509.BasicConstraints(True, 0), signs_certificates),
        "server.crt": certify(server, server_key, hosts, uses),
        "server.key": _pem(server_key),
        "accounts.key": _pem(accounts_key),
    }
    for name, content in files.items():
        (directory / name).write_bytes(content)


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
