"""Throwaway certificates, each under an authority of its own."""

import ssl
import subprocess

from wattnap_sim.lab.pki import write_pki


def issue(folder, *names):
    """Writes the keys of a TLS Secret as files, for 127.0.0.1 and the names. Returns the folder."""
    folder.mkdir(exist_ok=True)
    write_pki(folder, names)
    (folder / "accounts.key").unlink()
    for suffix in ("crt", "key"):
        (folder / f"server.{suffix}").replace(folder / f"tls.{suffix}")
    return folder


def client_context(server, client=None):
    """Trusts the server's authority, and shows the client's certificate."""
    context = ssl.create_default_context(cafile=server / "ca.crt")
    if client:
        context.load_cert_chain(client / "tls.crt", client / "tls.key")
    return context


def plain_authority(folder):
    """Like `issue`, with RSA keys and the few extensions that openssl's own commands give."""
    (folder / "names").write_text("subjectAltName=IP:127.0.0.1")
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.crt",
        "req -newkey rsa:2048 -nodes -subj /CN=server -keyout tls.key -out request",
        "x509 -req -in request -CA ca.crt -CAkey ca.key -set_serial 2 -extfile names -out tls.crt",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


def strict_by_default(monkeypatch):
    """Makes this Python verify as 3.13 does, which is the image's."""
    usual = ssl.create_default_context

    def strict(*args, **options):
        context = usual(*args, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
