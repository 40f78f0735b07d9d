"""Carries steps out. It decides nothing: it stores the new state first, and then acts."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec.structs import replace

from wattnap.api.base.status import store_state
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.controllers.power import instance_managers
from wattnap.controllers.power.preflight import DataCheck, preflight
from wattnap.controllers.state.device import FINALIZER, Device
from wattnap.controllers.state.pod_blockers import Blockers
from wattnap.controllers.status.recorder import EventRecorder
from wattnap.core.lifecycle.state_machine import POWER_OFFS, Command, Step, refuse
from wattnap.core.model.device import DeviceState, PendingShutdown, Phase
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Reason, Why
from wattnap.drivers.base import DeclinedError, DriverError
from wattnap.kube.blockers.kubevirt import is_launcher
from wattnap.kube.cache import Cache
from wattnap.kube.client.lease import Lease
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.kube.eviction import evict
from wattnap.kube.types.objects import Custom

log = logging.getLogger(__name__)

_PAUSE_AFTER_ERROR_SECONDS = 1
# More would only queue in a slow API server, where the Lease has to wait behind them.
_WRITES_AT_ONCE = 4
_CHECKS_AT_ONCE = 32
_NOT_LEADING = Why(Reason.CHECK_FAILED, "the operator could not renew its Lease")
_READDRESSED = Why(Reason.CHECK_FAILED, "its BMC's address changed while it was being checked")


class Executor:
    """Runs each device's step in a task of its own: the status write, then the command."""

    def __init__(
        self,
        client: Client,
        cache: Cache,
        lease: Lease,
        recorder: EventRecorder,
        data: DataCheck,
        on_done: Callable[[], None],
        blockers: Blockers,
    ) -> None:
        self._blockers = blockers
        self._client = client
        self._routine, self._stopping = client.lane(_WRITES_AT_ONCE), client.lane(_WRITES_AT_ONCE)
        self._waking = client.lane(2 * _WRITES_AT_ONCE)
        self._checking: set[str] = set()
        self._cache = cache
        self._lease = lease
        self._recorder = recorder
        self._data = data
        self._on_done = on_done

    def start(
        self,
        tasks: asyncio.TaskGroup,
        device: Device,
        pool: str,
        step: Step,
        status: Json,
        *,
        guarded: bool,
    ) -> None:
        """Begin to carry out a step, unless too many preflight checks are running.

        `guarded` says whether the device is to have the finalizer.
        """
        if step.command in POWER_OFFS:
            # It is offered again when one ends. In a queue, its check and its time-outs would age.
            if len(self._checking) >= _CHECKS_AT_ONCE:
                return
            self._checking.add(device.name)
        # The next decision must count this step, though it is not stored yet.
        before, device.state, device.busy = device.state, step.state, True
        tasks.create_task(self._run(device, pool, before, step, status, guarded))

    async def _run(
        self,
        device: Device,
        pool: str,
        before: DeviceState,
        step: Step,
        status: Json,
        guarded: bool,
    ) -> None:
        try:
            if guarded:
                await self._set_finalizer(device, present=True)
            await self._store(device, pool, before, status)
            before = device.state
            if step.command is Command.EVICT:
                await self._evict(device, pool)
            elif step.command is Command.POWER_ON:
                await self._send(device, step.command)
            elif step.command:
                await self._power_off(device, pool, step.command, step.pending)
            elif not guarded:
                await self._set_finalizer(device, present=False)
        except ApiError as error:
            device.state = before
            await self._recover(device, error)
        finally:
            device.busy = False
            self._checking.discard(device.name)
            if device.poller:
                device.poller.hurry = device.state.phase in (Phase.STOPPING, Phase.WAKING)
                # A reading counts only if it is newer than the phase and the last command.
                if device.poller.read_at < max(device.state.since, device.commanded_at):
                    device.poller.poke()
            self._on_done()

    async def _store(self, device: Device, pool: str, before: DeviceState, status: Json) -> None:
        if test := status.get("test"):
            # A merge patch would keep the fields that only the last test had.
            status = status | {"test": dict.fromkeys(device.resource.status.get("test", ())) | test}
        if status:
            await self._write(device, "/status", {"status": status})
        if device.state.phase is not before.phase:
            device.obstacle = None
            self._recorder.phase_changed(device, pool, before)

    async def _set_finalizer(self, device: Device, *, present: bool) -> None:
        finalizers = device.resource.metadata.finalizers
        # Nothing can be added to a resource that is being deleted.
        if (FINALIZER in finalizers) != present and not (present and device.deleting):
            others = [name for name in finalizers if name != FINALIZER]
            await self._write(
                device, "", {}, finalizers=[*others, FINALIZER] if present else others
            )

    async def _write(
        self, device: Device, subresource: str, body: Json, **metadata: object
    ) -> None:
        metadata["resourceVersion"] = device.resource.metadata.resource_version
        path = DEVICE.path(device.name) + subresource
        written = await self._lane(device).patch(path, body | {"metadata": metadata})
        device.resource = msgspec.convert(written, Custom)

    def _lane(self, device: Device) -> Client:
        """Return the client for the device's requests, by their urgency.

        A wake must not wait behind the statuses of a thousand other devices.
        """
        if device.name in self._checking:
            return self._stopping
        return self._waking if device.state.phase is Phase.WAKING else self._routine

    async def _recover(self, device: Device, error: ApiError) -> None:
        try:
            if error.status != 409:
                raise error
            device.catch_up(
                msgspec.convert(await self._lane(device).get(DEVICE.path(device.name)), Custom)
            )
        except ApiError as lasting:
            if lasting.status != 404:
                log.warning("%s: %s", device.name, lasting)
            await asyncio.sleep(_PAUSE_AFTER_ERROR_SECONDS)

    async def _evict(self, device: Device, pool: str) -> None:
        pods = self._cache.pods_on(device.entry.node)
        planned = [pod for pod in pods if pod.uid in device.state.draining and not pod.terminating]
        planned = [pod for pod in planned if not self._migrates_already(pod)]
        device.obstacle = await evict(
            self._routine,
            planned,
            lambda pod: self._recorder.evicted(pod, device, pool),
            device.evict_now,
        )

    def _migrates_already(self, pod: PodView) -> bool:
        """Whether the pod's virtual machine is leaving or has left. KubeVirt then ends the pod."""
        if not is_launcher(pod.labels):
            return False
        return not self._blockers.facts.machines.awaits_request(self._cache.pods.items[pod.key])

    async def _check(self, device: Device, pool: str, *, hard: bool) -> Why | None:
        """Return why the device must not be powered off after all, if there is a cause."""
        client, cache = self._client, self._cache
        if why := await instance_managers.release(client, cache, device.entry.node):
            return why
        judge = partial(self._blockers.judge_leaving, pool)
        pods = len(cache.pods.items)
        return await preflight(client, device, pool, self._data, pods, hard=hard, judge=judge)

    async def _power_off(
        self, device: Device, pool: str, command: Command, pending: PendingShutdown | None
    ) -> None:
        before, checked = device.state, device.poller
        blocker = await self._check(device, pool, hard=command is Command.CUT_POWER)
        if not blocker and pending:
            # The write also fails if another operator has touched the device since.
            await self._move(device, pool, replace(before, pending=pending))
        if device.poller is not checked:
            blocker = blocker or _READDRESSED
        if blocker := blocker or (None if self._lease.held else _NOT_LEADING):
            device.obstacle = blocker
            await self._move(device, pool, refuse(before, blocker, time.time()))
        elif await self._send(device, command):
            device.quiet_since = time.monotonic()
        elif pending:
            await self._move(device, pool, before)

    async def _move(self, device: Device, pool: str, state: DeviceState) -> None:
        before, device.state = device.state, state
        await self._store(device, pool, before, store_state(state, state.why))

    async def _send(self, device: Device, command: Command) -> bool:
        """Send the command, and return whether the machine may have taken it."""
        taken = True
        try:
            if device.poller is None:
                raise DeclinedError("its spec is invalid")
            if command is Command.POWER_ON:
                await device.poller.driver.wake(device.state.depth)
            elif command is Command.CUT_POWER:
                await device.poller.driver.power_off(hard=True)
            else:
                await device.poller.driver.sleep(device.state.depth)
            device.obstacle = None
        except DriverError as error:
            log.warning("%s: %s failed: %s", device.name, command.name, error)
            device.obstacle = Why(Reason.BMC_UNREACHABLE, str(error))
            taken = not isinstance(error, DeclinedError)
        device.commanded_at = time.time()
        return taken
