"""The vocabulary of the scenarios: one test's own nodes and namespace in a shared lab.

Keyword arguments in camelCase go into the resource's spec as they stand.
"""

import json
import subprocess
import sys
import time
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from wattnap.errors import WattnapError
from wattnap.kube.client.rest import ApiError

GROUP = "/apis/wattnap.io/v1alpha1"
TEST_LABEL = "test.wattnap.io/owner"
HOSTNAME = "kubernetes.io/hostname"
ON, SHUTDOWN, CUT = "On", "GracefulShutdown", "ForceOff"

_ANYTHING_TRUE = "anything true"
_WORKLOADS = {
    "/apis/apps/v1": ("deployments", "replicasets", "daemonsets"),
    "/apis/batch/v1": ("jobs",),
    "/api/v1": ("pods",),
}


def eventually(read, expected=_ANYTHING_TRUE, patience_seconds=90):
    """Wait until `read` gives the expected value, or by default a true one, and return it.

    An object or a server that is not there yet is waited for. So is a value that keeps changing,
    for up to four times the patience: on a loaded machine, slow progress is no failure.
    """
    began = changed = time.monotonic()
    shown = None
    while True:
        try:
            value = read()
            if value if expected is _ANYTHING_TRUE else value == expected:
                return value
        except WattnapError as error:
            value = error
        now = time.monotonic()
        if repr(value) != shown:
            shown, changed = repr(value), now
        hopeful = now - changed < patience_seconds and now - began < 4 * patience_seconds
        assert hopeful, f"expected {expected!r}, but it is still {shown}"
        # Quick to see what happens at once, and light on the machine in a long wait.
        time.sleep(min(now - began, 0.1 if now - began < 5 else 0.25))


def stays(read, expected, seconds=2):
    """The default is longer than a quick pool takes to send a reset, once it has cause to."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert (value := read()) == expected, f"expected {expected!r}, but it became {value!r}"
        time.sleep(0.1)


def fetch(url):
    """The status and the body."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def condition(item, kind="Ready"):
    conditions = item.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == kind), {})


def bind_claim(lab, namespace, name, label, value):
    """Bind a claim to a disk of the nodes with that label. Returns the volume for a pod's spec."""

    def create(collection, name, spec, phase):
        spec["accessModes"] = ["ReadWriteMany"]
        lab.api("POST", collection, {"metadata": {"name": name}, "spec": spec})
        eventually(lambda: lab.api("GET", f"{collection}/{name}")["status"]["phase"], phase)

    size, disk = {"storage": "1Gi"}, f"{namespace}-{name}"
    there = {"matchExpressions": [{"key": label, "operator": "In", "values": [value]}]}
    volume = {"capacity": size, "local": {"path": "/data"}}
    volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [there]}}
    create("/api/v1/persistentvolumes", disk, volume, "Available")
    claim = {"resources": {"requests": size}, "volumeName": disk}
    create(f"/api/v1/namespaces/{namespace}/persistentvolumeclaims", name, claim, "Bound")
    return {"name": name, "persistentVolumeClaim": {"claimName": name}}


def install_crd(lab, group, version, kind, plural=None, scope="Namespaced", **of_version):
    plural = plural or f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [{"name": version, "served": True, "storage": True, "schema": schema}]
    spec["versions"][0] |= of_version
    body = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
    lab.api("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", body)


def add_foreign(cluster, group, version, kind, spec, plural=None):
    """Install another project's kind, and make one object of it, named theirs."""
    plural = plural or f"{kind.lower()}s"
    install_crd(cluster.lab, group, version, kind, plural)
    path = cluster.path(plural, f"/apis/{group}/{version}")
    eventually(lambda: cluster.exists(path))
    head = {"apiVersion": f"{group}/{version}", "kind": kind, "metadata": {"name": "theirs"}}
    cluster.lab.api("POST", path, head | {"spec": spec})
    return f"{path}/theirs"


class Cluster:
    """The test's pool, policy and namespace all have its name, and its pods stay on its nodes."""

    def __init__(self, lab, name, nodes):
        self.lab, self.name, self.nodes = lab, name, nodes
        self.crashed = set()
        """The nodes whose plug the test itself pulled."""
        lab.api("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        eventually(lambda: self.exists(self.path("serviceaccounts/default")))
        eventually(lambda: all(self.device(node).get("power") == "Powered" for node in nodes))

    def clear(self):
        for group, plurals in _WORKLOADS.items():
            for plural in plurals:
                options = {"propagationPolicy": "Background"}
                self.lab.api("DELETE", self.path(plural, group), options)
        self.lab.api("DELETE", f"{GROUP}/powerpools")

    def path(self, rest, group="/api/v1"):
        return f"{group}/namespaces/{self.name}/{rest}"

    # Wattnap's resources

    def create(self, kind, plural, name, spec):
        head = {"apiVersion": "wattnap.io/v1alpha1", "kind": kind, "metadata": {"name": name}}
        self.lab.api("POST", f"{GROUP}/{plural}", head | {"spec": spec})

    def edit(self, plural, name, **spec):
        self.lab.api("PATCH", f"{GROUP}/{plural}/{name}", {"spec": spec})

    def get(self, plural, name):
        return self.lab.api("GET", f"{GROUP}/{plural}/{name}")

    def policy(self, name, sleep=None, drain=None):
        """By default, nodes sleep as soon as they can."""
        sleep = {"strategy": "Timeout", "idleTimeout": "0s", "minAwakeTime": "0s"} | (sleep or {})
        self.create("EnergyPolicy", "energypolicies", name, {"sleep": sleep, "drain": drain})

    def pool(self, name=None, *, nodes=None, sleep=None, drain=None, **spec):
        """An enforced pool without a floor, and unless one is named, a policy of the same name."""
        name = name or self.name
        if "policy" not in spec:
            self.policy(name, sleep, drain)
        selector = {"matchLabels": {TEST_LABEL: self.name}}
        if nodes:
            selector["matchExpressions"] = [{"key": HOSTNAME, "operator": "In", "values": nodes}]
        defaults = {"mode": "Enforce", "minAwake": 0, "maxConcurrentSleeps": "100%"}
        spec = {"nodeSelector": selector, "policy": name} | defaults | spec
        self.create("PowerPool", "powerpools", name, spec)

    def sleeping_pool(self, **options):
        self.pool(**options)
        self.reach("Asleep", *self.nodes)

    def pool_status(self, name=None):
        return self.get("powerpools", name or self.name).get("status", {})

    def device(self, name):
        """Its status."""
        return self.get("powerdevices", name).get("status", {})

    def phase(self, node):
        return self.device(node).get("phase")

    def reason(self, node):
        return self.device(node).get("reason")

    def phases(self):
        return sorted(map(self.phase, self.nodes))

    def reach(self, phase, *nodes):
        eventually(lambda: {node: self.phase(node) for node in nodes}, dict.fromkeys(nodes, phase))

    def readiness(self, plural, name):
        ready = condition(self.get(plural, name))
        return ready.get("status"), ready.get("reason")

    # Nodes

    def node(self, name):
        return self.lab.api("GET", f"/api/v1/nodes/{name}")

    def edit_node(self, name, *, labels=None, annotations=None, **spec):
        metadata = {"labels": labels or {}, "annotations": annotations or {}}
        self.lab.api("PATCH", f"/api/v1/nodes/{name}", {"metadata": metadata, "spec": spec})

    def hold(self, node):
        self.edit_node(node, annotations={"wattnap.io/hold": "for a test"})

    def marks(self, name):
        """Wattnap's annotations and taints on the node, and "cordon" for anyone's cordon."""
        node = self.node(name)
        keys = [*node["metadata"]["annotations"]]
        keys += [taint["key"] for taint in node["spec"].get("taints", ())]
        marks = {key.removeprefix("wattnap.io/") for key in keys if key.startswith("wattnap.io/")}
        return marks | ({"cordon"} if node["spec"].get("unschedulable") else set())

    # Workloads

    def template(self, app, cpu="1", *, prefer=None, requests=None, annotations=None, **spec):
        """`prefer` says where the pod starts, and leaves its replacement free to go elsewhere."""
        resources = {"limits": {"cpu": str(cpu)} | (requests or {})}
        spec["containers"] = [{"name": "main", "image": "none", "resources": resources}]
        spec["nodeSelector"] = {TEST_LABEL: self.name} | spec.get("nodeSelector", {})
        if prefer:
            there = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [prefer]}]}
            wishes = [{"weight": 100, "preference": there}]
            key = "preferredDuringSchedulingIgnoredDuringExecution"
            spec["affinity"] = {"nodeAffinity": {key: wishes}}
        return {"metadata": {"labels": {"app": app}, "annotations": annotations}, "spec": spec}

    def add(self, group, plural, name, spec):
        return self.lab.api(
            "POST", self.path(plural, group), {"metadata": {"name": name}, "spec": spec}
        )

    def pod(self, name, cpu="1", **options):
        """A pod without a controller, which keeps its node awake."""
        pod = self.template(name, cpu, **options)
        pod["metadata"]["name"] = name
        if options.keys() & {"priorityClassName", "runtimeClassName"}:
            # Admission reads classes from a cache, which may not have a new one yet.
            eventually(lambda: self.lab.api("POST", self.path("pods?dryRun=All"), pod))
        self.lab.api("POST", self.path("pods"), pod)

    def deployment(self, name, replicas=1, cpu="1", **options):
        spec = self._controller(name, cpu, options) | {"replicas": replicas}
        self.add("/apis/apps/v1", "deployments", name, spec)

    def daemon_set(self, name, cpu="1", **options):
        self.add("/apis/apps/v1", "daemonsets", name, self._controller(name, cpu, options))
        path = self.path(f"daemonsets/{name}", "/apis/apps/v1")
        eventually(lambda: self.lab.api("GET", path)["status"].get("observedGeneration"))

    def _controller(self, name, cpu, options):
        template = self.template(name, cpu, **options)
        return {"selector": {"matchLabels": {"app": name}}, "template": template}

    def scale(self, name, replicas):
        path = self.path(f"deployments/{name}", "/apis/apps/v1")
        self.lab.api("PATCH", path, {"spec": {"replicas": replicas}})

    def settle(self, app, node, cpu="1", **options):
        """Run a Deployment of one pod that starts on the node, and return that pod's name."""
        self.deployment(app, 1, cpu, prefer=node, **options)
        eventually(lambda: self.homes(app), [node])
        return self.pods(app)[0]["metadata"]["name"]

    def protect(self, app):
        """Add a disruption budget that lets none of the app's pods go. Returns what removes it."""
        spec = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": app}}}
        self.add("/apis/policy/v1", "poddisruptionbudgets", f"{app}-budget", spec)
        path = self.path(f"poddisruptionbudgets/{app}-budget", "/apis/policy/v1")
        eventually(lambda: self.lab.api("GET", path)["status"].get("currentHealthy"))
        return lambda: self.lab.api("DELETE", path)

    def local_claim(self, name, node):
        return bind_claim(self.lab, self.name, name, HOSTNAME, node)

    def pods(self, app=None):
        query = f"?labelSelector=app={app}" if app else ""
        return self.lab.api("GET", self.path(f"pods{query}"))["items"]

    def pod_names(self, app=None):
        """Those that nothing has begun to delete."""
        pods = (pod["metadata"] for pod in self.pods(app))
        return {pod["name"] for pod in pods if "deletionTimestamp" not in pod}

    def homes(self, app):
        """The node of each of the app's running pods."""
        pods = (pod for pod in self.pods(app) if "deletionTimestamp" not in pod["metadata"])
        return sorted(p["spec"]["nodeName"] for p in pods if p["status"]["phase"] == "Running")

    # What can be seen from outside

    def events(self, name, kind="Pod"):
        """The messages of Wattnap's Events about an object, by reason."""
        base = self.path("events") if kind == "Pod" else "/api/v1/events"
        query = f"source=wattnap,involvedObject.kind={kind},involvedObject.name={name}"
        items = self.lab.api("GET", f"{base}?fieldSelector={query}")["items"]
        return {event["reason"]: event["message"] for event in items}

    def resets(self, *nodes):
        """What the BMCs of these nodes, or of all the test's, were asked to do."""
        record = (entry for entry in self.lab.record() if entry.node in (nodes or self.nodes))
        return [entry.value for entry in record if entry.kind == "reset"]

    def last_time(self, node, value):
        """When the hardware last recorded this of a machine or an outlet."""
        return max(e.time for e in self.lab.record() if (e.node, e.value) == (node, value))

    def powered(self):
        """The test's machines that really have power."""
        machines = self.lab.machines()
        return [node for node in self.nodes if machines[node].state != "Off"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(fetch(f"{self.lab.operator_url}/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return next((s.value for s in samples if (s.name, s.labels) == (name, labels)), None)

    def wattnap(self, *args):
        command = [sys.executable, "-P", "-m", "wattnap", *args]
        command += ["--kubeconfig", self.lab.kubeconfig]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    def wattnap_json(self, *args):
        result = self.wattnap(*args, "-o", "json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def exists(self, path):
        try:
            return bool(self.lab.api("GET", path))
        except ApiError as error:
            if error.status != 404:
                raise
            return False
