"""A stand-in for KubeVirt: its eviction webhook on loopback, and its evacuation controller."""

import base64
import itertools
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.cluster import eventually
from wattnap.kube.client.rest import ApiError
from wattnap_sim.lab.pki import write_pki
from wattnap_sim.lab.software.stand_in import Reconciler, install_crd, owned_by

GROUP = "/apis/kubevirt.io/v1"
_WEBHOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
_PROBE = "is-the-webhook-there"


def install_crds(lab):
    for kind in ("VirtualMachineInstance", "KubeVirt"):
        install_crd(lab, "kubevirt.io", "v1", kind)


class KubeVirt:
    """Serves the namespace of one test's `Cluster`."""

    def __init__(self, cluster, directory, default_strategy=None):
        self.shut_down = []
        """The machines whose running pod an eviction was allowed to end."""
        self.requests = []
        """Each eviction of a machine, as its name and whether it was a dry run."""
        self._cluster, self._lab, self._directory = cluster, cluster.lab, directory
        self._default = default_strategy
        self._numbers = itertools.count()
        self._targets = {}

    def __enter__(self):
        self._add("KubeVirt", "kubevirt", {"configuration": {"evictionStrategy": self._default}})
        self._serve()
        self._reconciler = Reconciler(self._evacuate)
        return self

    def __exit__(self, *_):
        self._lab.api("DELETE", f"{_WEBHOOKS}/{self._cluster.name}")
        self._lab.api("DELETE", self._cluster.path("kubevirts", GROUP))
        self._server.shutdown()
        self._server.server_close()
        self._reconciler.stop()

    def start(self, name, node, strategy=None, *, migratable=True, annotations=None):
        condition = {"type": "LiveMigratable", "status": str(migratable)}
        status = {"nodeName": node, "conditions": [condition]}
        spec = {"evictionStrategy": strategy}
        instance = self._add("VirtualMachineInstance", name, spec, status=status)
        self._launch(instance, annotations, prefer=node)
        eventually(lambda: self._cluster.homes(name), [node])

    def node_of(self, name):
        return self._lab.api("GET", self._path(name))["status"]["nodeName"]

    def _path(self, name=""):
        return self._cluster.path(f"virtualmachineinstances/{name}".rstrip("/"), GROUP)

    def _add(self, kind, name, spec, **rest):
        head = {"apiVersion": "kubevirt.io/v1", "kind": kind, "metadata": {"name": name}}
        path = self._cluster.path(f"{kind.lower()}s", GROUP)
        return self._lab.api("POST", path, head | {"spec": spec} | rest)

    def _launch(self, instance, annotations=None, **options):
        name = instance["metadata"]["name"]
        annotations = {"kubevirt.io/domain": name} | (annotations or {})
        options |= {"volumes": [{"name": "private", "emptyDir": {}}], "restartPolicy": "Never"}
        pod = self._cluster.template(name, annotations=annotations, **options)
        pod["metadata"]["name"] = f"virt-launcher-{name}-{next(self._numbers)}"
        pod["metadata"]["labels"]["kubevirt.io"] = "virt-launcher"
        pod["metadata"]["ownerReferences"] = owned_by(instance)
        return self._lab.api("POST", self._cluster.path("pods"), pod)["metadata"]["name"]

    def _evacuate(self):
        """Starts a target pod, moves the machine once that runs, and then ends the source pod."""
        for instance in self._lab.api("GET", self._path())["items"]:
            name, status = instance["metadata"]["name"], instance["status"]
            pods = {pod["metadata"]["name"]: pod for pod in self._cluster.pods(name)}
            if name in self._targets and not status.get("evacuationNodeName"):
                for source in pods.keys() - {self._targets[name]}:
                    self._lab.api("DELETE", self._cluster.path(f"pods/{source}"))
                del self._targets[name]
            elif name in self._targets:
                target = pods[self._targets[name]]
                if target["status"]["phase"] == "Running":
                    moved = {"nodeName": target["spec"]["nodeName"], "evacuationNodeName": None}
                    self._lab.api("PATCH", self._path(name), {"status": moved})
            elif status.get("evacuationNodeName") and self._strategy(instance) != "External":
                self._targets[name] = self._launch(instance)

    def _strategy(self, instance):
        return instance["spec"].get("evictionStrategy") or self._default or "None"

    def _refusal(self, request):
        """The message with which the eviction is refused, or None if it is allowed."""
        if request["name"] == _PROBE:
            return _PROBE
        pod = self._lab.api("GET", self._cluster.path(f"pods/{request['name']}"))
        if not (name := pod["metadata"].get("annotations", {}).get("kubevirt.io/domain")):
            return None
        instance, node = self._lab.api("GET", self._path(name)), pod["spec"]["nodeName"]
        self.requests.append((name, request["dryRun"]))
        if instance["status"]["nodeName"] != node:
            return None
        strategy = self._strategy(instance)
        migratable = instance["status"]["conditions"][0]["status"] == "True"
        if strategy == "LiveMigrate" and not migratable:
            return f"VMI {name} is configured with an eviction strategy but is not live-migratable"
        if strategy == "None" or (strategy == "LiveMigrateIfPossible" and not migratable):
            if not request["dryRun"]:
                self.shut_down.append(name)
            return None
        if not request["dryRun"]:
            self._lab.api("PATCH", self._path(name), {"status": {"evacuationNodeName": node}})
        return f"Eviction triggered evacuation of VMI {name}"

    def _serve(self):
        refusal = self._refusal

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                request = review.pop("request")
                try:
                    message = refusal(request)
                except ApiError:
                    message = None
                review["response"] = {"uid": request["uid"], "allowed": message is None}
                if message:
                    review["response"]["status"] = {"code": 429, "message": message}
                body = json.dumps(review).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        directory = self._directory
        write_pki(directory)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(directory / "server.crt", directory / "server.key")
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        namespace = self._cluster.name
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods/eviction"]}
        webhook = {
            "name": "virt-launcher-eviction-interceptor.kubevirt.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": 30,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [rule | {"operations": ["CREATE"]}],
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._server.server_port}/",
                "caBundle": base64.b64encode((directory / "ca.crt").read_bytes()).decode(),
            },
        }
        self._lab.api("POST", _WEBHOOKS, {"metadata": {"name": namespace}, "webhooks": [webhook]})
        eventually(self._probe, 429)

    def _probe(self):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": _PROBE}}
        try:
            self._lab.api("POST", self._cluster.path(f"pods/{_PROBE}/eviction"), eviction)
        except ApiError as error:
            return error.status
