"""Fetching from servers on the loopback, one of them a real Prometheus."""

import gzip
import socket
import ssl
import subprocess

import pytest

from support.certificates import plain_authority, strict_by_default
from support.cluster import eventually
from support.provider import Provider
from wattnap.drivers.hosts import AllowedHosts
from wattnap.signals import fetch as fetch_module
from wattnap.signals.fetch import MAX_BODY_BYTES, Credential, FetchError, HostNotAllowedError, fetch
from wattnap.signals.prometheus import QuerySample, instant_query
from wattnap_sim.lab.tools import ensure_prometheus

LOOPBACK = AllowedHosts(["127.0.0.1"]).allows
TOKEN = "s3cret/t0ken+"


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.mark.parametrize(
    ("where", "path", "header"),
    [
        ({}, "/?a=1", ("Authorization", f"Bearer {TOKEN}")),
        ({"header": "auth-token"}, "/?a=1", ("auth-token", TOKEN)),
        ({"query_parameter": "key"}, "/?a=1&key=s3cret/t0ken%2B", ("Authorization", None)),
    ],
)
async def test_the_token_goes_where_the_provider_wants_it(provider, where, path, header):
    provider.answer = lambda _: (200, f"you sent {TOKEN}")
    body = await fetch(f"{provider.url}/?a=1", LOOPBACK, credential=Credential(TOKEN, **where))
    ((sent_path, headers),) = provider.requests
    assert (sent_path, headers[header[0]], body) == (path, header[1], b"you sent ***")


async def test_a_host_that_is_not_allowed_is_not_contacted(provider):
    with pytest.raises(HostNotAllowedError, match="allowedHosts"):
        await fetch(provider.url, AllowedHosts([]).allows)
    assert provider.requests == []


async def test_a_redirect_is_followed_only_on_the_same_server(provider):
    with Provider() as other:
        places = {"/old": "/new", "/away": other.url}
        provider.answer = lambda p: (302, "", ("Location", places[p])) if p in places else (200, p)
        assert await fetch(f"{provider.url}/old", LOOPBACK) == b"/new"
        with pytest.raises(FetchError, match="redirects to another host or port"):
            await fetch(f"{provider.url}/away", LOOPBACK, credential=Credential(TOKEN))
        assert other.requests == []


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, TOKEN), "answered HTTP 401"),
        (None, "did not answer within 0.2s"),
        ((302, "", ("Location", "/again")), "redirects more than 3 times"),
        ((200, "plain", ("Content-Encoding", "gzip")), "is broken"),
        ((200, gzip.compress(b" " * (MAX_BODY_BYTES + 1)), ("Content-Encoding", "gzip")), "4 MiB"),
    ],
    ids=["refused", "slow", "circle", "broken", "large"],
)
async def test_a_failure_is_named_without_the_token(provider, answer, cause):
    provider.answer = lambda _: answer
    credential = Credential(TOKEN, query_parameter="key")
    with pytest.raises(FetchError, match=cause) as caught:
        await fetch(
            provider.url, LOOPBACK, credential=credential, timeout_seconds=30 if answer else 0.2
        )
    assert "s3cret" not in f"{caught.value} {caught.value.body} {credential}"


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    home = tmp_path_factory.mktemp("prometheus")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (home / "prometheus.yml").write_text("{}")
    command = [ensure_prometheus() / "prometheus", f"--web.listen-address={address}"]
    with (home / "log").open("w") as log, subprocess.Popen(command, cwd=home, stderr=log) as server:
        try:
            eventually(lambda: "Server is ready" in (home / "log").read_text())
            yield f"http://{address}"
        finally:
            server.kill()


async def test_prometheus_gives_vectors_and_scalars(prometheus):
    two = 'label_replace(vector(21.5), "rack", "a&b", "", "") or vector(-1 + 0)'
    assert await instant_query(prometheus, two, LOOPBACK) == [
        QuerySample({"rack": "a&b"}, 21.5),
        QuerySample({}, -1),
    ]
    assert await instant_query(f"{prometheus}/", "1 + 1", LOOPBACK) == [QuerySample({}, 2)]
    assert await instant_query(prometheus, "no_such_metric", LOOPBACK) == []


@pytest.mark.parametrize(
    ("query", "cause"), [("max(", "HTTP 400: .*parse error"), ("up[5m]", "gives a matrix")]
)
async def test_a_query_that_prometheus_cannot_answer_so_is_named(prometheus, query, cause):
    with pytest.raises(FetchError, match=cause):
        await instant_query(prometheus, query, LOOPBACK)


@pytest.mark.parametrize("exempt", ["", "127.0.0.1"])
async def test_the_environments_proxy_is_used_but_for_exempt_hosts(provider, monkeypatch, exempt):
    with Provider() as proxy:
        proxy.answer, provider.answer = (lambda _: (200, "relayed")), (lambda _: (200, "direct"))
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", exempt)
        assert await fetch(f"{provider.url}/a", LOOPBACK) == (b"direct" if exempt else b"relayed")
        assert [path for path, _ in proxy.requests] == ([] if exempt else [f"{provider.url}/a"])


async def test_a_proxys_refusal_is_reported_without_its_password(provider, monkeypatch):
    monkeypatch.setenv("https_proxy", provider.url.replace("//", "//user:hunter2@"))
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(FetchError, match=r"^the proxy answered HTTP 501 for 127.0.0.1:\d+$"):
        await fetch(provider.url.replace("http:", "https:"), LOOPBACK)


async def test_a_private_authority_is_trusted_once_the_environment_names_it(tmp_path, monkeypatch):
    strict_by_default(monkeypatch)
    monkeypatch.setattr(fetch_module, "trust", fetch_module.trust.__wrapped__)
    keys, context = plain_authority(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(keys / "tls.crt", keys / "tls.key")
    server = Provider()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with server:
        server.answer, url = (lambda _: (200, "1")), server.url.replace("http:", "https:")
        with pytest.raises(FetchError, match="not trusted"):
            await fetch(url, LOOPBACK)
        monkeypatch.setenv("SSL_CERT_FILE", str(keys / "ca.crt"))
        assert await fetch(url, LOOPBACK) == b"1"
