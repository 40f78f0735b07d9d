"""Whom the HTTPS drivers trust, among servers with home-made certificates and old ciphers."""

import contextlib
import hashlib
import ssl

import pytest
from aiohttp import web

from support.certificates import plain_authority, strict_by_default
from wattnap.drivers.base import DriverError
from wattnap.drivers.tls import Trust
from wattnap.drivers.web import Web


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return plain_authority(tmp_path_factory.mktemp("keys"))


def trusted(keys, how, **options):
    if how == "ca":
        return Trust((keys / "ca.crt").read_text(), **options)
    der = ssl.PEM_cert_to_DER_cert((keys / "tls.crt").read_text())
    return Trust(None, hashlib.sha256(der).hexdigest(), **options)


async def ask(keys, trust, ciphers=None):
    async def answer(_request):
        return web.Response(text="on")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys / "tls.crt", keys / "tls.key")
    if ciphers:
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.set_ciphers(ciphers)
    async with contextlib.AsyncExitStack() as stack:
        await (runner := web.ServerRunner(web.Server(answer))).setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
        url = f"https://127.0.0.1:{runner.addresses[0][1]}/"
        stack.push_async_callback((client := Web(url, trust)).close)
        return await client.text("GET", url)


async def test_an_authority_from_plain_openssl_is_trusted_on_every_python(tmp_path, monkeypatch):
    strict_by_default(monkeypatch)
    own = plain_authority(tmp_path)
    assert await ask(own, trusted(own, "ca")) == "on"


@pytest.mark.parametrize("how", ["ca", "pin"])
async def test_rsa_key_exchange_is_used_only_on_request(keys, how):
    with pytest.raises(DriverError, match="legacyTLS"):
        await ask(keys, trusted(keys, how), "AES256-SHA")
    assert await ask(keys, trusted(keys, how, legacy=True), "AES256-SHA") == "on"


@pytest.mark.parametrize(("pin", "why"), [(None, "not trusted"), ("ab" * 32, "not the pinned")])
async def test_legacy_tls_still_verifies_the_certificate(keys, pin, why):
    with pytest.raises(DriverError, match=why):
        await ask(keys, Trust(None, pin, legacy=True), "AES256-SHA")
