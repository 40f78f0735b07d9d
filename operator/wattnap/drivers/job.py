"""Switches a machine by a Job, made from the template of a CronJob that its owner has offered.

A PowerDevice chooses only a template and one of the machines that the template lists, so its editor
decides neither what runs nor where a credential goes. A machine has one Job at a time, which stays
as the record of its power state.
"""

import hashlib
from typing import Any, Protocol, cast

from wattnap.api.v1alpha1.drivers import JobSpec
from wattnap.core.model.profile import Power
from wattnap.drivers.base import Api, DeclinedError, DriverError, DriverInputs, Reading
from wattnap.errors import WattnapError

MACHINES = "wattnap.io/machines"
_ACTION, _BOOT_ID = "wattnap.io/action", "wattnap.io/boot-id"
_WAKE, _SHUTDOWN, _CUT = "wake", "shutdown", "cut"
_DEADLINE_SECONDS = 300
"""A Job that cannot start must not switch the machine long after it was asked to."""

Object = dict[str, Any]


class _Writer(Api, Protocol):
    async def request(self, method: str, path: str, body: object = None) -> Object:
        """Send any request. The error of a refusal has the HTTP `status`."""


class JobDriver:
    """The driver for a machine that the user's own container switches."""

    def __init__(self, spec: JobSpec, node_name: str, api: _Writer) -> None:
        self._spec = spec
        self._node_name = node_name
        self._api = api
        self._batch = f"/apis/batch/v1/namespaces/{spec.namespace}"
        digest = hashlib.sha256(f"{spec.cron_job}/{spec.machine}".encode()).hexdigest()
        self._name = f"wattnap-{digest[:20]}"
        self._path = f"{self._batch}/jobs/{self._name}"

    async def read(self, *, meters: bool = True) -> Reading:
        """Tell the power state from the last Job and from the Node. No Job is run for it."""
        await self._template()
        job, (boot_id, ready) = await self._find(self._path), await self._node()
        if job and _noted(job, _BOOT_ID) == boot_id:
            wakes = _noted(job, _ACTION) == _WAKE
            if _holds(job, "Complete"):
                return Reading(Power.ON if wakes else Power.OFF)
            if wakes and _holds(job, "Failed") and not ready:
                raise DriverError(f"the Job {self._spec.namespace}/{self._name} failed to wake it")
        return Reading(Power.ON if ready else Power.UNKNOWN)

    async def power_on(self) -> None:
        """Run the Job to wake. The state is only inferred, so it runs whatever that says."""
        await self._run(_WAKE)

    async def power_off(self, *, hard: bool = False) -> None:
        """Run the Job to shut down, or with `hard` to cut the power."""
        await self._run(_CUT if hard else _SHUTDOWN)

    async def close(self) -> None:
        """Do nothing, since the client is the operator's own."""

    async def _run(self, action: str) -> None:
        template = await self._template()
        last, (boot_id, _) = await self._find(self._path), await self._node()
        if last:
            before = _noted(last, _ACTION)
            running = not (_holds(last, "Complete") or _holds(last, "Failed"))
            stopped = _holds(last, "Complete") and before != _WAKE
            if running and before == action:
                return
            if stopped and action != _WAKE and _noted(last, _BOOT_ID) == boot_id:
                return
            if running and (before, action) != (_SHUTDOWN, _CUT):
                raise DriverError(f"its Job to {before} is still running")
            uid = last["metadata"]["uid"]
            options = {"propagationPolicy": "Background", "preconditions": {"uid": uid}}
            await self._change("DELETE", self._path, options)
        await self._change("POST", f"{self._batch}/jobs", self._job(template, action, boot_id))

    def _job(self, template: Object, action: str, boot_id: str) -> Object:
        given = {
            "WATTNAP_ACTION": action,
            "WATTNAP_MACHINE": self._spec.machine,
        }
        spec, metadata = template["spec"], template.get("metadata", {})
        pod = spec["template"]["spec"]
        for container in (*pod.get("initContainers", ()), *pod["containers"]):
            own = [each for each in container.get("env", ()) if each["name"] not in given]
            container["env"] = [{"name": k, "value": v} for k, v in given.items()] + own
        spec.pop("ttlSecondsAfterFinished", None)
        spec.setdefault("activeDeadlineSeconds", _DEADLINE_SECONDS)
        spec["backoffLimit"], pod["restartPolicy"] = 0, "Never"  # The operator does the retrying.
        notes = {_ACTION: action, _BOOT_ID: boot_id, MACHINES: self._spec.machine}
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {
                "name": self._name,
                "labels": metadata.get("labels", {}),
                "annotations": metadata.get("annotations", {}) | notes,
            },
            "spec": spec,
        }

    async def _template(self) -> Object:
        spec = self._spec
        name = f"the CronJob {spec.namespace}/{spec.cron_job}"
        found = await self._find(f"{self._batch}/cronjobs/{spec.cron_job}")
        if found is None:
            raise DeclinedError(f"{name} does not exist")
        if spec.machine not in _noted(found, MACHINES).replace(",", " ").split():
            raise DeclinedError(f"{name} does not list {spec.machine} in {MACHINES}")
        if not found["spec"].get("suspend"):
            raise DeclinedError(f"{name} is not suspended")
        template: Object = found["spec"]["jobTemplate"]
        return template

    async def _node(self) -> tuple[str, bool]:
        """Return the Node's boot ID, and whether it is Ready."""
        node = await self._find(f"/api/v1/nodes/{self._node_name}") or {}
        boot_id = node.get("status", {}).get("nodeInfo", {}).get("bootID", "")
        return boot_id, _holds(node, "Ready")

    async def _find(self, path: str) -> Object | None:
        try:
            return await self._api.get(path)
        except WattnapError as error:
            if getattr(error, "status", None) == 404:
                return None
            raise _failure(error) from None

    async def _change(self, method: str, path: str, body: Object) -> None:
        try:
            await self._api.request(method, path, body)
        except WattnapError as error:
            raise _failure(error) from None


def _failure(error: WattnapError) -> DriverError:
    if getattr(error, "status", None) == 403:
        return DriverError(f"{error}; is the namespace in the chart's powerJobs.namespaces?")
    return DriverError(str(error))


def _noted(found: Object, key: str) -> str:
    return str(found["metadata"].get("annotations", {}).get(key, ""))


def _holds(found: Object, condition: str) -> bool:
    conditions = found.get("status", {}).get("conditions") or ()
    return any((each["type"], each["status"]) == (condition, "True") for each in conditions)


def build(spec: JobSpec, inputs: DriverInputs) -> JobDriver:
    """Return the driver for a device's Jobs."""
    # Where there is no API server, the reading of the template fails before anything is written.
    return JobDriver(spec, inputs.node_name or "", cast(_Writer, inputs.api))
