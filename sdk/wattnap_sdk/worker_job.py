"""The Kubernetes objects of one Dask worker: a Secret with its key, and a Job with its pod.

It is a Job because, unlike a pod's, a Job's deadline can be put off. The client does so as it
renews the booking. Once it stops, Kubernetes ends the pod, even one that hangs or never started.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from distributed import Security

from wattnap_sdk.booking import API_VERSION, AsyncBooking
from wattnap_sdk.errors import BadInputError
from wattnap_sdk.kube import Json

WORKER_LABEL = "wattnap.io/dask-worker"

_TLS_SETTINGS = {
    "CA_FILE": "tls_ca_file",
    "WORKER__CERT": "tls_worker_cert",
    "WORKER__KEY": "tls_worker_key",
}
_KEPT_SECONDS = 600
_CONFINED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def tls_environment(security: Security) -> dict[str, str]:
    """Return the environment variables that give a worker its TLS key and certificates.

    Dask takes a setting with a line break for the PEM text itself, and any other for a path.
    """
    environment = {}
    for setting, attribute in _TLS_SETTINGS.items():
        value = getattr(security, attribute)
        if not (value and security.require_encryption):
            raise BadInputError(f"security: it must require encryption, and have a {attribute}")
        try:
            text = value if "\n" in value else Path(value).read_text()
        except OSError as error:
            raise BadInputError(f"security: {attribute}: {error}") from error
        environment[f"DASK_DISTRIBUTED__COMM__TLS__{setting}"] = text
    return environment


@dataclass(frozen=True)
class WorkerTemplate:
    """The image and the settings from which each worker's Secret and Job are built."""

    image: str
    tls: Mapping[str, str] = field(repr=False)
    threads: int | None
    container: Json
    pod: Json

    def secret(self, booking: AsyncBooking) -> Json:
        """Return the Secret with the TLS settings for a booking's worker."""
        metadata = _metadata(booking, booking.name)
        return {"metadata": metadata, "immutable": True, "stringData": dict(self.tls)}

    def job(self, booking: AsyncBooking, name: str, scheduler_address: str) -> Json:
        """Return the Job that runs one worker on the booking's node."""
        # With no nanny, the process and its pod end when the scheduler goes away.
        arguments = [scheduler_address, f"--name={booking.name}", "--no-nanny", "--no-dashboard"]
        arguments += ["--dashboard-address=127.0.0.1:0", "--death-timeout=60"]
        container: Json = {"name": "worker", "image": self.image, "securityContext": _CONFINED}
        if self.threads:
            arguments.append(f"--nthreads={self.threads}")
            container["resources"] = {"requests": {"cpu": str(self.threads)}}
        container |= self.container
        container["args"] = ["dask", "worker", *arguments, *self.container.get("args", ())]
        container["envFrom"] = [
            {"secretRef": {"name": booking.name}},
            *container.get("envFrom", ()),
        ]
        pod = {"automountServiceAccountToken": False} | self.pod
        pod |= {
            "restartPolicy": "Never",
            "containers": [container],
            "nodeSelector": booking.status.node_selector,
            "tolerations": [*booking.status.tolerations, *self.pod.get("tolerations", ())],
        }
        spec = {
            "backoffLimit": 0,
            "activeDeadlineSeconds": booking.lease_seconds,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": {"metadata": {"labels": {WORKER_LABEL: booking.name}}, "spec": pod},
        }
        return {"metadata": _metadata(booking, name), "spec": spec}


def describe_pod(pod: Json) -> str:
    """Say why a pod's worker has not joined, as far as the pod's status tells."""
    status = pod.get("status", {})
    states = (s for each in status.get("containerStatuses", ()) for s in each["state"].values())
    unmet = (each for each in status.get("conditions", ()) if each["status"] == "False")
    facts = [status.get("phase"), status.get("message")]
    if first := next(states, None) or next(unmet, None):
        code = first.get("exitCode")
        facts += [first.get("reason"), first.get("message"), code and f"exit code {code}"]
    return f"pod {pod['metadata']['name']} is " + ", ".join(filter(None, facts))


def _metadata(booking: AsyncBooking, name: str) -> Json:
    owner = {"apiVersion": API_VERSION, "kind": "Booking", "name": booking.name, "uid": booking.uid}
    return {"name": name, "labels": {WORKER_LABEL: booking.name}, "ownerReferences": [owner]}
