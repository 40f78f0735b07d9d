"""Throwaway certificates, each under an authority of its own."""

import ssl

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
