"""Helpers that the lab's stand-ins for other projects' operators share."""

import threading
import time
from collections.abc import Callable

from wattnap.errors import WattnapError
from wattnap.kube.client.rest import ApiError, Json
from wattnap_sim.lab.lab import Lab

_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_PATIENCE_SECONDS = 120
_PAUSE_SECONDS = 0.25
_LOST_A_RACE = (0, 404, 409)


def create(lab: Lab, collection: str, body: Json) -> Json:
    """Create the object, or return the one of that name that exists."""
    try:
        return lab.api("POST", collection, body)
    except ApiError as error:
        if error.status != 409:
            raise
        return lab.api("GET", f"{collection}/{body['metadata']['name']}")


def owned_by(owner: Json) -> list[Json]:
    """Return the ownerReferences that make this object the controller of another."""
    meta = owner["metadata"]
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    return [reference | {"name": meta["name"], "uid": meta["uid"]}]


def install_crd(lab: Lab, group: str, version: str, kind: str) -> None:
    """Install a namespaced CRD that accepts any fields, and wait until it is served."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    create(lab, _CRDS, {"metadata": {"name": f"{plural}.{group}"}, "spec": spec})
    wait_for(f"the CRD of {kind}", lambda: lab.api("GET", f"/apis/{group}/{version}/{plural}"))


def wait_for(what: str, ready: Callable[[], object]) -> None:
    """Poll until `ready` returns something true, or raise an error that names `what`."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            if ready():
                return
        except ApiError as error:
            if error.status not in _LOST_A_RACE:
                raise
        time.sleep(_PAUSE_SECONDS)
    raise WattnapError(f"gave up waiting for {what}")


class Reconciler:
    """Calls a function over and over in a thread. `stop` raises the error that ended it early."""

    def __init__(self, reconcile: Callable[[], object]) -> None:
        self._reconcile = reconcile
        self._stopping = threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Stop the thread, and raise the error that ended it early, if any."""
        self._stopping.set()
        self._thread.join()
        if self._error:
            raise self._error

    def _run(self) -> None:
        while not self._stopping.wait(_PAUSE_SECONDS):
            try:
                self._reconcile()
            except Exception as error:
                if not (isinstance(error, ApiError) and error.status in _LOST_A_RACE):
                    self._error = error
                    return
