"""The vocabulary of the tests on virtual machines, whose containers tell what happens to them."""

import contextlib
import socket
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.cluster import TEST_LABEL, Cluster, eventually
from wattnap_sim.lab.lab import NAMESPACE
from wattnap_sim.lab.nodes.inventory import credentials_in
from wattnap_sim.lab.nodes.manifests import SECRET
from wattnap_sim.lab.vm import host
from wattnap_sim.lab.vm.images import BUSYBOX
from wattnap_sim.lab.vm.seed import HOST_ADDRESS

NODES = ["node-01", "node-02"]
# A boot under emulation, on a host that has other work.
PATIENCE_SECONDS = 600

_PROGRAM = """
tell() {{ wget -q -O /dev/null {url}/{app}/$NODE/$1; }}
trap 'tell terminated; sleep {linger}; tell finished; exit 0' TERM
echo "{app} runs on $NODE"
tell started
sleep infinity & wait
"""
# ipmi_sim's chassis: a program that it calls with "get power", "set power 1" and the like.
_CHASSIS = """#!{python} -I
import http.client, json, sys

def call(method, path, body=None):
    lab = http.client.HTTPConnection({address!r})
    lab.request(method, "/_lab/machines" + path, body and json.dumps(body), {headers!r})
    return json.load(lab.getresponse())

wishes = {{
    "set power 1": {{"on": True}},
    "set power 0": {{"on": False, "hard": True}},
    "set shutdown 1": {{"on": False}},
}}
asked = " ".join(sys.argv[2:])
if asked == "get power":
    print("power:%d" % (call("GET", "")[{node!r}]["state"] != "Off"))
else:
    call("POST", "/{node}/button", wishes[asked])
"""


def slowly(read, *expected):
    return eventually(read, *expected, patience_seconds=PATIENCE_SECONDS)


class Witness(ThreadingHTTPServer):
    """Hears from the containers: (app, node, "started", "terminated" or "finished")."""

    def __init__(self):
        heard = self.heard = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                heard.append((tuple(self.path.split("/")[1:]), time.time()))
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def times(self, *report):
        return [when for what, when in self.heard if what == report]


class Site(Cluster):
    """Both guests, in a namespace whose pods are real."""

    def __init__(self, lab, witness, runs_image):
        super().__init__(lab, "guests", NODES)
        self.witness, self.runs_image = witness, runs_image
        self.host = HOST_ADDRESS if runs_image else "127.0.0.1"
        for node in NODES:
            self.edit_node(node, labels={TEST_LABEL: self.name})

    def template(self, app, cpu="1", *, linger_seconds=0, **options):
        template = super().template(app, cpu, **options)
        url = f"http://{HOST_ADDRESS}:{self.witness.server_port}"
        node = {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}
        (container,) = template["spec"]["containers"]
        # A limit would throttle an emulated processor to a crawl.
        container["resources"] = {"requests": {"cpu": str(cpu)}}
        program = _PROGRAM.format(url=url, app=app, linger=linger_seconds)
        container |= {"image": BUSYBOX, "command": ["sh", "-c", program], "env": [node]}
        return template

    def reach(self, phase, *nodes):
        slowly(lambda: {node: self.phase(node) for node in nodes}, dict.fromkeys(nodes, phase))

    def console(self, node):
        return (self.lab.dir / "logs" / f"console-{node}.log").read_text(errors="replace")

    def operator_pod(self):
        query = "labelSelector=app.kubernetes.io/component=operator"
        return self.lab.api("GET", f"/api/v1/namespaces/{NAMESPACE}/pods?{query}")["items"][0]

    def in_operator(self, *command, check=True):
        pod = self.operator_pod()["metadata"]["name"]
        return self.lab.kubectl("exec", "-n", NAMESPACE, pod, "--", *command, check=check)

    def operator_killer(self):
        """Return what sends the operator SIGKILL, and is quick about it."""
        if not self.runs_image:
            return self.lab.kill_operator
        # A container's first process can be killed only from outside its PID namespace.
        template = self.template("killer", "10m", hostPID=True, nodeName="control-plane")
        del template["spec"]["nodeSelector"]
        template["metadata"]["name"] = "killer"
        self.lab.api("POST", self.path("pods"), template)
        slowly(lambda: self.witness.times("killer", "control-plane", "started"))
        kill = ("exec", "-n", self.name, "killer", "--", "busybox", "killall", "-KILL", "wattnap")
        return lambda: self.lab.kubectl(*kill)

    @contextlib.contextmanager
    def behind_ipmi_sim(self, node, home):
        """Have the node's PowerDevice name OpenIPMI's BMC, wired to the guest's power button."""
        host.require({"ipmi_sim": "openipmi"})
        secret = self.lab.api("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/{SECRET}")
        chassis = home / "chassis"
        chassis.write_text(
            _CHASSIS.format(
                python=sys.executable,
                address=self.lab.bmc_url(node).split("/")[2],
                headers={"Authorization": credentials_in(secret).basic},
                node=node,
            )
        )
        chassis.chmod(0o700)
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        guid = uuid.UUID(self.lab.machines()[node].uuid).bytes_le.hex()
        login = {"username": "wattnap", "password": uuid.uuid4().hex[:16]}
        lan = ['name "bmc"', "set_working_mc 0x20", "startlan 1", f"addr 127.0.0.1 {port}"]
        lan += ["priv_limit admin", "allowed_auths_operator md5", f"guid {guid}", "endlan"]
        lan += [f'chassis_control "{chassis} 0x20"']
        lan += ['user 2 true "{username}" "{password}" operator 8 md5'.format(**login)]
        board = ["mc_setbmc 0x20", "mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02"]
        board += [f"mc_set_guid 0x20 {guid}", "mc_enable 0x20"]
        for name, lines in (("lan.conf", lan), ("bmc.emu", board)):
            (home / name).write_text("\n".join([*lines, ""]))
        body = {"metadata": {"name": "ipmi"}, "stringData": login}
        self.lab.api("POST", f"/api/v1/namespaces/{NAMESPACE}/secrets", body)
        redfish = self.get("powerdevices", node)["spec"]["redfish"]
        command = ["ipmi_sim", "-n", "-c", "lan.conf", "-f", "bmc.emu", "-s", home]
        with subprocess.Popen(command, cwd=home, stdin=subprocess.DEVNULL) as simulator:
            try:
                ipmi = {"host": self.host, "port": port, "secretName": "ipmi"}
                self.edit("powerdevices", node, redfish=None, ipmi=ipmi)
                yield
            finally:
                simulator.kill()
                self.edit("powerdevices", node, redfish=redfish, ipmi=None)
