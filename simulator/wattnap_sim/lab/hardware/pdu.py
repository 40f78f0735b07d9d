"""A simulated PDU: /_pdu/NAME gives an outlet's state and watts, and .../on and .../off switch it.

Each machine has the outlet of its own name. Any other name is an outlet that feeds equipment
without a Node, such as a switch. It comes into being, switched on, when it is first asked for.
"""

import time
from collections.abc import Mapping

from aiohttp import web

from wattnap_sim.lab.hardware.bmc import BmcCredentials
from wattnap_sim.lab.hardware.machine import Entry, Machine

EQUIPMENT_WATTS = 150.0
_MAX_OUTLETS = 4096


class Pdu:
    """The lab's switched outlets, served over HTTP."""

    def __init__(
        self, machines: Mapping[str, Machine], record: list[Entry], credentials: BmcCredentials
    ) -> None:
        self.outlets = dict.fromkeys(machines, True)
        """Whether each is on."""
        self._machines = machines
        self._record = record
        self._credentials = credentials

    def switch(self, name: str, on: bool) -> None:
        """Switch an outlet, and update the machines that it feeds or connects to the network."""
        self._record.append(Entry(time.time(), name, "outlet", "On" if on else "Off"))
        self.outlets[name] = on
        if machine := self._machines.get(name):
            machine.set_mains(on)
        for each in self._machines.values():
            each.set_reachable(all(self.outlets.get(switch, True) for switch in each.spec.behind))

    def add_routes(self, app: web.Application) -> None:
        """Serve the outlets under /_pdu in the application."""
        app.router.add_get("/_pdu/{name}", self._handle)
        app.router.add_get("/_pdu/{name}/{command:on|off}", self._handle, allow_head=False)

    async def _handle(self, request: web.Request) -> web.Response:
        if not self._credentials.authorize(request):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="PDU"'})
        name = request.match_info["name"]
        if name not in self.outlets and len(self.outlets) >= _MAX_OUTLETS:
            raise web.HTTPNotFound(text="the PDU has no more outlets")
        if command := request.match_info.get("command"):
            self.switch(name, command == "on")
        on, machine = self.outlets.setdefault(name, True), self._machines.get(name)
        watts = machine.read_meter() if machine else EQUIPMENT_WATTS * on
        return web.json_response({"state": "on" if on else "off", "watts": watts})
