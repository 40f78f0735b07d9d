"""Powers machines on through their drivers, without the operator. It never powers anything off.

Each machine waits for what it depends on. A dependency that cannot be reached may well be running,
so those behind it are tried all the same.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.core.lifecycle.pending_shutdown import seconds_left
from wattnap.core.model.dependency_graph import wire
from wattnap.core.model.depths import Depth
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.profile import Power, Profile
from wattnap.core.reasons import Why
from wattnap.drivers.base import Api, DriverError, Reading, Secret
from wattnap.drivers.build import build, forbidden_host, secrets_needed
from wattnap.drivers.combined import Combined
from wattnap.drivers.hosts import AllowedHosts
from wattnap.errors import WattnapError
from wattnap.kube.types.objects import Node

_QUICKEST_POLL_SECONDS, _SLOWEST_POLL_SECONDS = 1, 10
_RESEND_SECONDS = 10
# More could lock a BMC's account, if the password is wrong.
_ERRORS_IN_A_ROW = 3
# Longer than the node controller takes to mark a silent node as not Ready.
_READY_PROVES_LIFE_SECONDS = 120


@dataclass
class Machine:
    """A device to power on, and how the attempt went."""

    name: str
    spec: DeviceSpec
    profile: Profile
    state: DeviceState
    switched_on: bool = False
    up: bool = False
    message: str = "it was still waiting for what it depends on"


class SecretSource(Protocol):
    """A source of drivers' credentials: the cluster's Secrets, or a directory."""

    async def get(self, name: str, keys: Collection[str], max_age_seconds: float) -> Secret | Why:
        """Return the named Secret, or why it cannot be used."""


@dataclass
class DirectWake:
    """Powers devices on in the order of their dependencies, and waits until they are up."""

    secrets: SecretSource
    hosts: AllowedHosts
    api: Api
    nodes: Mapping[str, Node]
    """Kept current by the caller. A machine without a Node here is judged by its power alone."""
    on_up: Callable[[Machine], Awaitable[None]]

    async def run(self, machines: Mapping[str, Machine], seconds: float) -> None:
        """Wake the machines within a time limit, and store the outcome in each."""
        wiring = wire({name: each.spec.depends_on for name, each in machines.items()})
        tasks: dict[str, asyncio.Task[None]] = {}

        async def in_turn(machine: Machine) -> None:
            needed = [name for name in wiring.needs.get(machine.name, ()) if name in machines]
            await asyncio.gather(*(asyncio.shield(tasks[name]) for name in needed))
            # Its BMC may be behind a switch that takes longer to start than its profile says.
            patient = any(machines[name].switched_on for name in needed)
            try:
                await self._bring_up(machine, patient, machine.name in wiring.users)
                await self.on_up(machine)
            except (DriverError, WattnapError) as error:
                machine.message = str(error)
            else:
                machine.up = True
                machine.message = "it was powered on" if machine.switched_on else "it was on"

        tasks.update((name, asyncio.create_task(in_turn(m))) for name, m in machines.items())
        if tasks:
            try:
                done, _ = await asyncio.wait(tasks.values(), timeout=seconds)
            finally:
                for task in tasks.values():
                    task.cancel()
                await asyncio.gather(*tasks.values(), return_exceptions=True)
            for task in done:
                task.result()

    async def _bring_up(self, machine: Machine, patient: bool, depended_on: bool) -> None:
        node = self.nodes.get(machine.spec.node_name or "")
        rebooted = node and machine.state.depth is Depth.POWER_OFF and _in_a_new_boot(machine, node)
        settled = not (
            machine.spec.holds_desired_state or _may_still_stop(machine, boot_ended=True)
        )
        if rebooted and settled:
            return
        machine.message = "its driver has not answered"
        driver = await self._connect(machine.spec)
        try:
            await self._switch_on(machine, driver, patient)
        finally:
            await driver.close()
        if node is None and depended_on and machine.switched_on:
            machine.message = "it is on, and its boot time has not passed"
            await asyncio.sleep(machine.profile.boot_seconds)

    async def _connect(self, spec: DeviceSpec) -> Combined:
        if host := forbidden_host(spec, self.hosts):
            raise DriverError(f"{host} is not among the allowed hosts")
        secrets = {}
        for name, keys in secrets_needed(spec).items():
            if isinstance(secret := await self.secrets.get(name, keys, float("inf")), Why):
                raise DriverError(secret.message)
            secrets[name] = secret
        return build(spec, secrets, self.api)

    async def _switch_on(self, machine: Machine, driver: Combined, patient: bool) -> None:
        """Power the machine on, and read it until it is back.

        One that reads as on may still be shutting down.
        """
        began, sent_at, errors = time.monotonic(), float("-inf"), 0
        while True:
            try:
                reading = await _read(machine, driver)
                if (
                    reading.power is Power.ON
                    and not reading.throttled
                    and reading.wanted_on is not False
                ):
                    if not self._is_back(machine, reading):
                        machine.message = "it is on, but has not come back as a Ready node"
                    elif _may_still_stop(machine, boot_ended=self._went_down(machine)):
                        machine.message = "it was asked to shut down, and still may; reboot it"
                    else:
                        return
                elif time.monotonic() - sent_at >= _RESEND_SECONDS:
                    await driver.wake(machine.state.depth)
                    sent_at, machine.switched_on = time.monotonic(), True
                    machine.message = "it was told to power on, and has not"
                errors = 0
            except DriverError as error:
                machine.message, errors = str(error), errors + 1
                if errors >= _ERRORS_IN_A_ROW and not patient:
                    raise
            pause = (time.monotonic() - began) / 10
            await asyncio.sleep(min(max(pause, _QUICKEST_POLL_SECONDS), _SLOWEST_POLL_SECONDS))

    def _went_down(self, machine: Machine) -> bool:
        """For a machine that is back. A resume keeps the boot ID."""
        node, state = self.nodes.get(machine.spec.node_name or ""), machine.state
        resumed = state.depth is not Depth.POWER_OFF and state.phase is Phase.WAKING
        return node is None or machine.switched_on or resumed or _in_a_new_boot(machine, node)

    def _is_back(self, machine: Machine, reading: Reading) -> bool:
        """For a machine that has power."""
        state, node = machine.state, self.nodes.get(machine.spec.node_name or "")
        if node and _in_a_new_boot(machine, node):
            return True
        if node and (not node.ready or reading.silent):
            return False
        # A resume keeps the boot ID.
        resumes = node is None or state.depth is not Depth.POWER_OFF
        if resumes and (machine.switched_on or state.phase is not Phase.STOPPING):
            return True
        # The request to shut down was never sent, or was ignored.
        patience = max(3 * machine.profile.shutdown_seconds + 30, _READY_PROVES_LIFE_SECONDS)
        overdue = time.time() > max(state.since, state.commanded_at) + patience
        return overdue and not machine.switched_on


async def _read(machine: Machine, driver: Combined) -> Reading:
    try:
        return await driver.read(meters=False)
    except DriverError:
        if machine.spec.wake_driver != "wakeOnLAN":
            raise
        # The packet needs nothing of the driver that failed.
        return Reading(Power.UNKNOWN)


def _may_still_stop(machine: Machine, *, boot_ended: bool) -> bool:
    pending = machine.state.pending
    return bool(
        pending and seconds_left(pending, time.time() - pending.sent_at, boot_ended=boot_ended) > 0
    )


def _in_a_new_boot(machine: Machine, node: Node) -> bool:
    """Return whether the node is Ready under a new boot ID.

    A node stays Ready for most of a minute after it loses power.
    """
    return node.ready and node.status.node_info.boot_id != machine.state.boot_id


def with_dependencies(machines: Mapping[str, Machine], names: Collection[str]) -> list[str]:
    """Return the named devices, and all devices that they depend on."""
    needs = wire({name: each.spec.depends_on for name, each in machines.items()}).needs
    return sorted({*names, *(n for name in names for n in needs.get(name, ()))} & machines.keys())
