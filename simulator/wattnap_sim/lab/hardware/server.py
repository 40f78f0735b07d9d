"""Serves the BMCs and, under /_lab, the controls of an experiment: true state, faults, buttons."""

import contextlib
import functools
import resource
from collections.abc import AsyncIterator, Callable, Mapping
from typing import TYPE_CHECKING

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from wattnap.errors import BadInputError, WattnapError
from wattnap_sim.lab.hardware.bmc import BmcCredentials, bmc_app
from wattnap_sim.lab.hardware.machine import Entry, Machine
from wattnap_sim.lab.hardware.pdu import Pdu
from wattnap_sim.lab.hardware.spec import Faults

if TYPE_CHECKING:
    from wattnap_sim.lab.hardware.host import Hosts

_OPEN_FILES = 10_000


class _Press(msgspec.Struct, forbid_unknown_fields=True):
    on: bool
    hard: bool = False


def _control_app(
    machines: Mapping[str, Machine], record: list[Entry], credentials: BmcCredentials, pdu: Pdu
) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not credentials.authorize(request):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="lab"'})
        try:
            return await handler(request)
        except (msgspec.DecodeError, BadInputError) as error:
            raise web.HTTPBadRequest(text=str(error)) from error

    def named(request: web.Request) -> Machine:
        name = request.match_info["name"]
        if name not in machines:
            raise web.HTTPNotFound(text=f"the lab has no machine {name!r}")
        return machines[name]

    async def reports(_: web.Request) -> web.Response:
        return _json({name: machine.report() for name, machine in machines.items()})

    async def entries(_: web.Request) -> web.Response:
        return _json(record)

    async def set_faults(request: web.Request) -> web.Response:
        machine = named(request)
        machine.set_faults(msgspec.json.decode(await request.read(), type=Faults))
        return _json(machine.faults)

    async def press(request: web.Request) -> web.Response:
        machine, wish = named(request), msgspec.json.decode(await request.read(), type=_Press)
        if wish.on:
            machine.note("button", "On")
            machine.power_on()
        elif wish.hard:
            machine.note("button", "ForceOff")
            machine.cut_power()
        else:
            machine.note("button", "GracefulShutdown")
            machine.shut_down()
        return _json(machine.report())

    async def outlets(_: web.Request) -> web.Response:
        return _json(pdu.outlets)

    app = web.Application(middlewares=[guard])
    app.router.add_get("/outlets", outlets)
    _add_hosts(app, named)
    app.router.add_get("/machines", reports)
    app.router.add_get("/record", entries)
    app.router.add_put("/machines/{name}/faults", set_faults)
    app.router.add_post("/machines/{name}/button", press)
    return app


def _add_hosts(app: web.Application, named: Callable[[web.Request], Machine]) -> None:
    stack = contextlib.AsyncExitStack()

    @functools.cache
    def hosts() -> "Hosts":
        from wattnap_sim.lab.hardware.host import Hosts  # asyncssh is slow to import.

        return Hosts(stack)

    async def host(request: web.Request) -> web.Response:
        return _json(await hosts().describe(named(request)))

    app.on_cleanup.append(lambda _: stack.aclose())
    app.router.add_post("/machines/{name}/host", host)


def _json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


@contextlib.asynccontextmanager
async def serve(
    machines: Mapping[str, Machine],
    record: list[Entry],
    credentials: BmcCredentials,
    address: tuple[str, int],
    is_ready: Callable[[], bool],
) -> AsyncIterator[int]:
    """Listen on the host and port, and yield the port, which is a free one if it was 0."""

    async def probe(request: web.Request) -> web.Response:
        passed = request.path == "/healthz" or is_ready()
        return web.Response(status=200 if passed else 503, text="ok" if passed else "starting")

    _allow_many_connections()
    app = bmc_app(machines.values(), credentials)
    pdu = Pdu(machines, record, credentials)
    pdu.add_routes(app)
    app.add_subapp("/_lab", _control_app(machines, record, credentials, pdu))
    app.router.add_get("/healthz", probe)
    app.router.add_get("/readyz", probe)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, *address, backlog=2048).start()
        except OSError as error:
            raise WattnapError(f"cannot listen on {address[0]}:{address[1]}: {error}") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


def _allow_many_connections() -> None:
    # The operator keeps a connection to each BMC, and a common limit is 1,024 open files.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
