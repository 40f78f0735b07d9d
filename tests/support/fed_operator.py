"""The operator's real loop with no I/O: a test feeds its watches, and none of its tasks runs."""

import itertools
import json
import math
import time
from types import SimpleNamespace

import msgspec

from wattnap.controllers.metrics.registry import Metrics
from wattnap.controllers.state.driver_poller import Access
from wattnap.controllers.state.statuses import Statuses
from wattnap.core.model.profile import Power
from wattnap.drivers.base import Reading
from wattnap.drivers.hosts import AllowedHosts
from wattnap.kube.client.rest import Client
from wattnap.kube.client.watch import _Event
from wattnap.manager.loop import Loop

POOLS = {"a1": "a", "a2": "a", "b1": "b"}
YEAR_0 = "0000-01-01T00:00:00Z"
SLEEP = {"strategy": "Timeout", "idleTimeout": "0s", "minAwakeTime": "0s"}


def uuid(node):
    return f"4c4c4544-0042-3510-8052-b4c04f3856{node}"


def pod_spec(cpu="1", **more):
    return {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]} | more


def pool_spec(name):
    selector = {"matchLabels": {"pool": name}}
    limits = {"minAwake": 0, "maxConcurrentSleeps": "100%"}
    return {"nodeSelector": selector, "policy": name, "mode": "Enforce"} | limits


def device_spec(node):
    return {"nodeName": node, "redfish": {"url": f"https://{node}.test", "secretName": "bmc"}}


class _NoTasks:
    def create_task(self, work):
        work.close()
        return SimpleNamespace(cancel=lambda: None, done=lambda: False)


class FedOperator:
    """Has the empty nodes a1 and a2 in the pool a, and b1 in b. All would sleep at once."""

    def __init__(self):
        client, self.metrics = Client("", None), Metrics()
        access = Access(None, AllowedHosts(()), 2, client)
        lease = SimpleNamespace(namespace="wattnap", held=True)
        self.loop = Loop(client, lease, access, self.metrics, "")
        self.cache, self.fleet = self.loop.cache, self.loop._fleet
        self.reconciler, self.now = self.loop._reconciler, time.time()
        self.statuses, self.events, self.plan = {}, [], None
        self._versions = itertools.count(1)
        for watch in self.cache.watches:
            watch.synced = watch.served = True
            watch.heard_at = math.inf
        self.controllers = controllers = self.reconciler._controllers
        for controller in (*controllers.features, *controllers.actuators):
            if isinstance(statuses := getattr(controller, "_statuses", None), Statuses):
                statuses._writer.write = self._write
            if executor := getattr(controller, "_executor", None):
                executor.start = lambda *_, **__: None
        for name in "ab":
            self.put("energypolicies", name, spec={"sleep": SLEEP})
            self.put("powerpools", name, spec=pool_spec(name))
        for name in POOLS:
            self.node(name)
            self.put("powerdevices", name, spec=device_spec(name))

    def _write(self, _, path, status):
        # The API server takes no infinite number.
        self.statuses[path.rpartition("v1alpha1/")[2]] = json.loads(
            json.dumps(status, allow_nan=False)
        )
        return True

    def watch(self, plural):
        return next(each for each in self.cache.watches if each.path.endswith(f"/{plural}"))

    def put(self, plural, key, metadata=(), *, event="MODIFIED", **body):
        namespace, _, name = key.rpartition("/")
        version = next(self._versions)
        meta = {"name": name, "namespace": namespace, "uid": f"{plural}/{key}"}
        meta |= {"resourceVersion": str(version), "generation": version, **dict(metadata)}
        text = json.dumps({"metadata": meta} | body).encode()
        self.watch(plural)._apply(_Event(event, msgspec.Raw(text)))

    def delete(self, plural, key):
        self.put(plural, key, event="DELETED")

    def node(self, name, metadata=(), ready=(), allocatable=()):
        status = {
            "allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110", **dict(allocatable)},
            "conditions": [{"type": "Ready", "status": "True", **dict(ready)}],
            "nodeInfo": {"systemUUID": uuid(name), "bootID": "1"},
        }
        self.put("nodes", name, {"labels": {"pool": POOLS[name]}, **dict(metadata)}, status=status)

    def pod(self, key, node="", cpu="1", metadata=(), status=(), owner="ReplicaSet", **spec):
        owners = [{"kind": owner, "name": "web", "uid": f"{key}-owner", "controller": True}]
        waiting = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
        status = {"conditions": [] if node else waiting, **dict(status)}
        metadata = {"ownerReferences": owners, **dict(metadata)}
        self.put("pods", key, metadata, spec=pod_spec(cpu, nodeName=node, **spec), status=status)

    def run(self, *, fresh=True, after_seconds=1):
        """Make one pass, in which every BMC answers that its machine is on."""
        self.now += after_seconds
        tasks = _NoTasks()
        self.reconciler.refresh(tasks, self.now)
        for device in self.fleet.devices.values():
            if poller := device.poller:
                own = uuid(device.entry.node)
                poller.reading = Reading(Power.ON, uuid=own, shutdown_uuid=own)
                poller.read_at, poller._driver = self.now, object()
        for controller in self.controllers.features:
            for checkpoint, _ in getattr(controller, "_checkpoints", {}).values():
                checkpoint.tried = True
        self.reconciler.refresh(tasks, self.now)
        self.plan = self.reconciler.reconcile(tasks, fresh, self.now).plan
        queue = self.loop._events._queue
        self.events += [queue.get_nowait() for _ in range(queue.qsize())]
        return self

    @property
    def sleepers(self):
        """The nodes that the last pass would put to sleep."""
        return {name for name, order in self.plan.orders.items() if not order.awake}

    @property
    def set_aside(self):
        """The kinds for which the gauge is not 0."""
        families = self.metrics.registry.collect()
        (family,) = (each for each in families if each.name == "wattnap_objects_set_aside")
        return {sample.labels["kind"]: sample.value for sample in family.samples if sample.value}

    def readiness(self, pool):
        return self.statuses[f"powerpools/{pool}"]["conditions"][0]["reason"]
