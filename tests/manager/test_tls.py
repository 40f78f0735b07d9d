"""The operator's TLS, between a real server and a real client on loopback."""

import aiohttp
import pytest
from aiohttp import web
from typer.testing import CliRunner

from support.certificates import client_context, issue
from wattnap.cli.main import build
from wattnap.errors import BadInputError
from wattnap.manager.tls import TlsFiles, for_known_clients, server_context


@pytest.fixture
def server(tmp_path):
    return issue(tmp_path / "server")


@pytest.fixture
def client(tmp_path):
    return issue(tmp_path / "client")


@pytest.fixture
async def get(server, client):
    """Gives the status of a GET on a new connection, or None if the handshake fails."""

    async def answer(_):
        return web.Response()

    async def get(path, context):
        url = f"https://127.0.0.1:{runner.addresses[0][1]}{path}"
        try:
            async with aiohttp.request("GET", url, ssl=context) as response:
                return response.status
        except aiohttp.ClientError:
            return None

    app = web.Application()
    app.add_routes([web.get("/open", answer), web.get("/guarded", for_known_clients(answer))])
    runner = web.AppRunner(app)
    await runner.setup()
    tls = server_context(TlsFiles(server / "tls.crt", server / "tls.key", client / "ca.crt"))
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    yield get
    await runner.cleanup()


async def test_only_a_guarded_path_needs_a_client_certificate(get, server, client):
    assert await get("/open", client_context(server)) == 200
    assert await get("/guarded", client_context(server)) == 403
    assert await get("/guarded", client_context(server, client)) == 200


async def test_a_certificate_from_another_authority_is_refused(get, server):
    assert await get("/guarded", client_context(server, server)) is None


async def test_a_renewed_certificate_is_served_at_once(get, server):
    earlier = client_context(server)
    assert await get("/open", earlier) == 200
    issue(server)
    assert [await get("/open", each) for each in (earlier, client_context(server))] == [None, 200]


async def test_a_replaced_authority_admits_its_own_clients_and_no_earlier_one(get, server, client):
    earlier = client_context(server, client)
    assert await get("/guarded", earlier) == 200
    later = client_context(server, issue(client))
    assert [await get("/guarded", each) for each in (earlier, later)] == [None, 200]


@pytest.mark.parametrize("damage", [lambda key: key.write_text("half a"), lambda key: key.unlink()])
async def test_a_broken_renewal_leaves_the_earlier_files_in_use(get, server, damage, caplog):
    damage(server / "tls.key")
    assert [await get("/open", client_context(server)) for _ in range(2)] == [200, 200]
    assert caplog.text.count("keeping the earlier TLS files") == 1
    assert await get("/open", client_context(issue(server))) == 200


def test_a_bad_file_is_named_at_the_start(server, client):
    with pytest.raises(BadInputError, match=r"client/tls\.key: not a PEM certificate and its key"):
        server_context(TlsFiles(server / "tls.crt", client / "tls.key"))
    with pytest.raises(BadInputError, match=r"missing\.crt: not a PEM certificate"):
        server_context(TlsFiles(server / "tls.crt", server / "tls.key", client / "missing.crt"))


@pytest.mark.parametrize("flag", ["--tls-cert-file", "--tls-key-file", "--client-ca-file"])
def test_the_operator_does_not_start_in_plain_text_with_half_of_the_flags(flag, tmp_path):
    arguments = ["operator", f"{flag}=some.pem", f"--kubeconfig={tmp_path}/none"]
    with pytest.raises(BadInputError, match="TLS needs both"):
        CliRunner().invoke(build(["operator"]), arguments, catch_exceptions=False)
