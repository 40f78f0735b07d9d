"""Runs the real Kueue beside a lab. Go builds it from source on first use."""

import base64
import contextlib
import fcntl
import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import yaml

from wattnap.errors import WattnapError
from wattnap.kube.client.rest import ApiError, Json
from wattnap_sim.lab.directory import LabDirectory
from wattnap_sim.lab.lab import Lab
from wattnap_sim.lab.processes import Process, free_port
from wattnap_sim.lab.software.stand_in import create, wait_for
from wattnap_sim.lab.tools import cache_dir, run_go

VERSION = "v0.17.0"
API = "kueue.x-k8s.io/v1beta2"

_MODULE = "sigs.k8s.io/kueue"
# The version that Kueue is built against. It has the CRD of ProvisioningRequests.
_AUTOSCALER = "k8s.io/autoscaler/cluster-autoscaler/apis@v0.0.0-20240830133931-adfbe7e45277"
_NAMESPACE = "kueue-system"
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_WEBHOOKS = ("job", "workload", "clusterqueue", "resourceflavor")


def ensure_kueue() -> Path:
    """Return the folder with Kueue's program and manifests, built on first use."""
    folder = cache_dir() / f"kueue-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (manifests := folder / "manifests.json").exists():
            run_go("Kueue", folder, "install", "-ldflags=-s -w", f"{_MODULE}/cmd/kueue@{VERSION}")
            config = _source(folder, f"{_MODULE}@{VERSION}") / "config/components"
            files = [*config.glob("crd/bases/*.yaml"), config / "webhook/manifests.yaml"]
            files += _source(folder, _AUTOSCALER).glob("config/crd/*.yaml")
            found = (yaml.load_all(file.read_bytes(), yaml.CSafeLoader) for file in files)
            manifests.write_text(json.dumps([item for each in found for item in each if item]))
    return folder


def _source(folder: Path, module: str) -> Path:
    return Path(json.loads(run_go("Kueue", folder, "mod", "download", "-json", module))["Dir"])


@contextlib.contextmanager
def running_kueue(lab: Lab) -> Iterator[None]:
    """Install Kueue's CRDs and webhooks, and run it on loopback during a `with` block."""
    folder, directory, port = ensure_kueue(), LabDirectory(lab.dir), free_port()
    manifests = json.loads((folder / "manifests.json").read_text())
    for crd in (each for each in manifests if each["kind"] == "CustomResourceDefinition"):
        _install_crd(lab, crd, port)
    create(lab, "/api/v1/namespaces", {"metadata": {"name": _NAMESPACE}})
    secret = {"metadata": {"name": "kueue-webhook-server-cert"}}
    create(lab, f"/api/v1/namespaces/{_NAMESPACE}/secrets", secret)

    # Kueue makes a certificate for its Service, but serves the one that it finds in this folder.
    (home := directory.private / "kueue").mkdir()
    for suffix in ("crt", "key"):
        shutil.copy(directory.private / f"server.{suffix}", home / f"tls.{suffix}")
    (home / "config.json").write_text(json.dumps(_configuration(home, port)))
    command = [str(folder / "kueue"), "--config=config.json", f"--kubeconfig={lab.kubeconfig}"]
    with (
        directory.processes.log("kueue").open("ab") as log,
        subprocess.Popen(command, cwd=home, env={"GOGC": "400"}, stdout=log, stderr=log) as child,
    ):
        try:
            directory.processes.add("kueue", Process.of(child.pid, "kueue"))
            for each in manifests:
                if each["kind"].endswith("WebhookConfiguration"):
                    _install_webhooks(lab, each, port, directory.ca.read_bytes())
            wait_for("Kueue", lambda: child.poll() is not None or _answers(lab))
            if child.returncode is not None:
                raise WattnapError(directory.processes.failure("kueue", "Kueue has ended"))
            yield
        finally:
            child.kill()


def _configuration(home: Path, port: int) -> Json:
    # Losing its Lease ends Kueue, should the lab be killed.
    lease = {"leaseDuration": "120s", "renewDeadline": "100s", "retryPeriod": "10s"}
    lease |= {"resourceName": "kueue", "resourceNamespace": _NAMESPACE}
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": _NAMESPACE,
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(home)},
        "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"},
        "metrics": {"bindAddress": "0"},
        # That server would listen on every interface.
        "featureGates": {"VisibilityOnDemand": False},
        "leaderElection": {"leaderElect": True} | lease,
        "clientConnection": {"qps": 500, "burst": 1000},
        "integrations": {"frameworks": ["batch/job"]},
    }


def _install_crd(lab: Lab, crd: Json, port: int) -> None:
    """Only the stored version is served, so nothing is converted. Kueue insists on the webhook."""
    spec, url = crd["spec"], f"https://127.0.0.1:{port}/convert"
    (version,) = spec["versions"] = [each for each in spec["versions"] if each["storage"]]
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": url}}
    spec["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    create(lab, _CRDS, crd)
    path = f"/apis/{spec['group']}/{version['name']}/{spec['names']['plural']}"
    wait_for(f"the CRD {crd['metadata']['name']}", lambda: lab.api("GET", path))


def _install_webhooks(lab: Lab, configuration: Json, port: int, authority: bytes) -> None:
    hooks = [each for each in configuration["webhooks"] if each["name"][1:-6] in _WEBHOOKS]
    for hook in hooks:
        url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
        hook["clientConfig"] = {"url": url, "caBundle": base64.b64encode(authority).decode()}
    path = f"/apis/admissionregistration.k8s.io/v1/{configuration['kind'].lower()}s"
    create(lab, path, {"metadata": {"name": "lab-kueue"}, "webhooks": hooks})


def _answers(lab: Lab) -> bool:
    """Whether Kueue's webhook gives a new flavor its finalizer."""
    flavor = {"apiVersion": API, "kind": "ResourceFlavor", "metadata": {"name": "probe"}}
    try:
        created = lab.api("POST", f"/apis/{API}/resourceflavors?dryRun=All", flavor)
    except ApiError as error:
        if error.status != 500:
            raise
        return False
    return "finalizers" in created["metadata"]
