"""A BareMetalHost on a lab's API server, with the little of Metal3's controller that we need."""

import contextlib
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

from support.power_peers import Base
from wattnap.kube.client.rest import connect

HOSTS = "/apis/metal3.io/v1alpha1/namespaces/default/baremetalhosts"


def _object(**properties):
    return {"type": "object", "properties": properties}


_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_SCHEMA = _object(
    spec=_object(
        online=_FLAG, disablePowerOff=_FLAG, description=_TEXT, consumerRef=_object(kind=_TEXT)
    )
    | {"required": ["online"]},
    status=_object(poweredOn=_FLAG, provisioning=_object(state=_TEXT)),
)
_VERSION = {"name": "v1alpha1", "served": True, "storage": True, "subresources": {"status": {}}}
_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "baremetalhosts.metal3.io"},
    "spec": {
        "group": "metal3.io",
        "scope": "Namespaced",
        "names": {"kind": "BareMetalHost", "plural": "baremetalhosts"},
        "versions": [_VERSION | {"schema": {"openAPIV3Schema": _SCHEMA}}],
    },
}


def install_metal3(lab):
    lab.apply(_CRD)
    lab.kubectl("wait", "--for=condition=Established", "crd/baremetalhosts.metal3.io")


@contextlib.contextmanager
def managed_by_metal3(lab, node):
    """Drive a lab machine towards its host's `online`. Yields an Event that jams the power-offs."""
    head = {"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost"}
    lab.api("POST", HOSTS, head | {"metadata": {"name": node}, "spec": {"online": True}})
    done, jammed = threading.Event(), threading.Event()

    def reconcile():
        while not done.wait(0.2):
            online = lab.api("GET", f"{HOSTS}/{node}")["spec"]["online"]
            on = lab.machines()[node].state != "Off"
            status = {"poweredOn": on, "provisioning": {"state": "provisioned"}}
            lab.api("PATCH", f"{HOSTS}/{node}/status", {"status": status})
            if online != on and (online or not jammed.is_set()):
                lab.press_power(node, online)

    with ThreadPoolExecutor(1) as thread:
        controller = thread.submit(reconcile)
        try:
            yield jammed
        finally:
            done.set()
        controller.result()


class Metal3(Base):
    async def start(self, lab):
        self.api = await self.stack.enter_async_context(connect(lab.kubeconfig))
        name = f"host-{uuid.uuid4().hex[:8]}"
        head = {"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost"}
        spec = {"online": True, "description": "not Wattnap's"}
        await self.api.create(HOSTS, head | {"metadata": {"name": name}, "spec": spec})
        self.path, self._commands = f"{HOSTS}/{name}", []
        self.spec = {"metal3": {"namespace": "default", "name": name}}
        await self.set_on(True)

    async def set_on(self, on):
        await self.api.patch(self.path, {"spec": {"online": on}})
        status = {"poweredOn": on, "provisioning": {"state": "provisioned"}}
        await self.api.patch(f"{self.path}/status", {"status": status})

    async def commands(self):
        host = await self.api.get(self.path)
        if (online := host["spec"]["online"]) != host["status"]["poweredOn"]:
            self._commands.append("on" if online else "shutdown")
            await self.set_on(online)
        return self._commands
