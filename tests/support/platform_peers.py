"""Imitations of web APIs that switch machines, on loopback. They are peers as in `power_peers`."""

from hashlib import md5
from urllib.request import parse_http_list, parse_keqv_list
from xml.etree import ElementTree

from aiohttp import web
from oauthlib.oauth1.rfc5849 import signature

from support.power_peers import LOOPBACK, PASSWORD, USERNAME, UUID, Base

CIM = "http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2"


class Service(Base):
    token = "t0ken-of-the-peer"

    async def start(self):
        self.on, self._commands, self.refusals, self.garbage = True, [], 0, None
        self.secret["token"] = self.token
        runner = web.ServerRunner(web.Server(self._handle))
        await runner.setup()
        self.stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, LOOPBACK, 0).start()
        self.spec = {self.field: self.fields(f"http://{LOOPBACK}:{runner.addresses[0][1]}")}
        self.spec[self.field]["secretName"] = "s"

    async def _handle(self, request):
        if not self.admits(request):
            self.refusals += "Authorization" in request.headers
            challenge = {"WWW-Authenticate": 'Digest realm="r", nonce="n", qop="auth"'}
            return web.Response(status=401, text=str(request.headers), headers=challenge)
        if self.garbage is not None:
            return web.Response(text=self.garbage)
        reply = self.answer(request.method, request.path_qs, await request.text())
        if reply is None:
            return web.Response(status=404)
        return web.Response(text=reply) if isinstance(reply, str) else web.json_response(reply)

    def do(self, command):
        self._commands.append(command)
        self.on = command == "on"
        return {}

    async def set_on(self, on):
        self.on = on

    async def commands(self):
        return self._commands


class HomeAssistant(Service):
    field, watts, state = "homeAssistant", 62.5, None

    def fields(self, url):
        return {"url": url, "entity": "switch.node", "wattsEntity": "sensor.node"}

    def admits(self, request):
        return request.headers["Authorization"] == f"Bearer {self.token}"

    def answer(self, method, path, body):
        match method, path, body:
            case "GET", "/api/states/switch.node", _:
                return {"state": self.state or ("on" if self.on else "off")}
            case "GET", "/api/states/sensor.node", _:
                kilowatts = str(self.watts * self.on / 1000)
                return {"state": kilowatts, "attributes": {"unit_of_measurement": "kW"}}
            case "POST", "/api/services/switch/turn_on", '{"entity_id": "switch.node"}':
                return self.do("on")
            case "POST", "/api/services/switch/turn_off", '{"entity_id": "switch.node"}':
                return self.do("cut")
        return None


class ProxmoxGuest(Service):
    field, token = "proxmox", "wattnap@pve!power=0123-4567"
    host, managed, guest_runs = "pve2", 0, None

    def fields(self, url):
        return {"url": url, "vmid": 101}

    def admits(self, request):
        return request.headers["Authorization"] == f"PVEAPIToken={self.token}"

    def answer(self, method, path, body):
        data = self.data(method, path.removeprefix("/api2/json"), body)
        return None if data is None else {"data": data}

    def data(self, method, path, body):
        state = "running" if self.on else "stopped"
        match method, path.removeprefix(f"/nodes/{self.host}/qemu/101"):
            case "GET", "/cluster/resources?type=vm":
                return [{"type": "qemu", "vmid": 101, "node": self.host, "status": state}]
            case "GET", "/status/current":
                return {"status": state, "ha": {"managed": self.managed}}
            case "GET", "/config":
                return {"smbios1": f"base64=1,uuid={UUID}"}
            case "POST", "/status/start" | "/status/shutdown" | "/status/stop" as action:
                verb = action.rpartition("/")[2]
                return self.do({"start": "on", "stop": "cut"}.get(verb, verb))
        return None


class ProxmoxHost(ProxmoxGuest):
    def fields(self, url):
        return {"url": url, "host": "pve2"}

    def data(self, method, path, body):
        match method, path, body:
            case "GET", "/cluster/status", _:
                return [
                    {"type": "node", "name": "pve1", "online": 1, "local": 1},
                    {"type": "node", "name": "pve2", "online": int(self.on), "local": 0},
                ]
            case "GET", "/cluster/resources?type=vm", _:
                here = {"node": "pve2", "status": "running" if self.guest_runs else "stopped"}
                return [here, {"node": "pve1", "status": "running"}]
            case "POST", "/nodes/pve2/wakeonlan", _:
                return self.do("on")
            case "POST", "/nodes/pve2/status", "command=shutdown":
                return self.do("shutdown")
        return None


class Maas(Service):
    field, token = "maas", "consumer:key:s3cret"
    power_type, status = "ipmi", "Deployed"

    def fields(self, url):
        return {"url": f"{url}/MAAS", "systemID": "abc123"}

    def admits(self, request):
        sent = dict(
            signature.collect_parameters(headers=request.headers, exclude_oauth_signature=False)
        )
        wanted = {
            "oauth_consumer_key": "consumer",
            "oauth_token": "key",
            "oauth_signature_method": "PLAINTEXT",
            "oauth_signature": signature.sign_plaintext("", "s3cret"),
        }
        return wanted.items() <= sent.items()

    def answer(self, method, path, body):
        match method, path.removeprefix("/MAAS/api/2.0/machines/abc123/"):
            case "GET", "":
                kind = {"power_type": self.power_type, "status_name": self.status}
                return kind | {"hardware_uuid": UUID}
            case "GET", "?op=query_power_state":
                return {"state": "on" if self.on else "off"}
            case "POST", "?op=power_on":
                return self.do("on")
            case "POST", "?op=power_off":
                soft = body == "stop_mode=soft" and self.power_type == "ipmi"
                return self.do("shutdown" if soft else "cut")
        return None


class Amt(Service):
    field, offered = "amt", (2, 8, 12)

    def fields(self, url):
        return {"url": url}

    def admits(self, request):
        def digest(*parts):
            return md5(":".join(parts).encode()).hexdigest()

        header = request.headers.get("Authorization", "").removeprefix("Digest ")
        sent = parse_keqv_list(parse_http_list(header))
        return sent and sent["response"] == digest(
            digest(USERNAME, "r", PASSWORD),
            *("n", sent["nc"], sent["cnonce"], "auth"),
            digest("POST", "/wsman"),
        )

    def answer(self, method, path, body):
        envelope = ElementTree.fromstring(body)
        resource = envelope.findtext("{*}Header/{*}ResourceURI")
        match resource.removeprefix(f"{CIM}/"):
            case "CIM_AssociatedPowerManagementService":
                values = [("AvailableRequestedPowerStates", state) for state in self.offered]
                values += [("PowerState", 2 if self.on else 8)]
            case "CIM_ComputerSystemPackage":
                values = [("PlatformGUID", "44454C4C420010308052B4C04F4E3432")]
            case "CIM_PowerManagementService":
                state = envelope.findtext(f"{{*}}Body/*/{{{resource}}}PowerState")
                self.do({"2": "on", "8": "cut", "12": "shutdown"}[state])
                values = [("ReturnValue", 0)]
        inner = "".join(f"<g:{name}>{value}</g:{name}>" for name, value in values)
        return f'<Envelope xmlns:g="{resource}"><Body><g:Reply>{inner}</g:Reply></Body></Envelope>'
