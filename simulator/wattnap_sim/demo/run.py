"""Runs the demo. It only submits workloads and reads meters: the operator does the switching."""

import asyncio
import contextlib
import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap.drivers.base import DriverError
from wattnap.drivers.redfish import RedfishDriver
from wattnap.errors import WattnapError
from wattnap.kube.client.rest import Client, connect
from wattnap.kube.client.watch import Watch
from wattnap.kube.convert.disruption import is_ready
from wattnap.kube.types.objects import Custom
from wattnap.kube.types.pods import Pod
from wattnap_sim.demo.energy import EnergyTotals, MachineReading
from wattnap_sim.demo.summary import Summary
from wattnap_sim.demo.view import Frame, NodeRow, watching
from wattnap_sim.demo.workload import LENGTH_SECONDS, NODES, POLICY, RESIDENTS, WAVES
from wattnap_sim.lab.hardware.spec import numbered
from wattnap_sim.lab.lab import Lab, State
from wattnap_sim.lab.software import apps
from wattnap_sim.studies import harness

_TICK_SECONDS = 0.25
_IDLE_SAMPLES = 20
_GIVE_UP_SECONDS = 130
_PLANNED_PODS = sum(wave.pods for wave in WAVES)
_RESIDENT_PODS = sum(app.replicas for app in RESIDENTS)

Beside = Callable[[Path], contextlib.AbstractContextManager[object]]
"""Runs something for as long as the lab does, given its kubeconfig."""


@dataclass
class _PodHistory:
    created_at: float
    started_at: float | None = None
    node: str = ""
    phase: str = "Pending"


class _Demo:
    def __init__(self, lab: Lab, client: Client, meters: Mapping[str, RedfishDriver]) -> None:
        self._lab = lab
        self._client = client
        self._meters = meters
        self._pods: dict[str, _PodHistory] = {}
        self._devices = Watch(client, harness.DEVICES, Custom, lambda *_: None)
        self._residents = Watch(client, apps.PODS, Pod, self._on_resident)
        self._evictions = 0

    async def run(self, show: Callable[[Frame], None]) -> Summary:
        pods = Watch(self._client, harness.PODS, Pod, self._on_pod)
        async with harness.following(pods, self._devices, self._residents):
            totals = EnergyTotals(await self._idle_watts())
            await asyncio.to_thread(self._lab.apply, *apps.manifests(RESIDENTS))
            await harness.wait_until(self._residents_run, "the resident software")
            await harness.enforce(self._client, POLICY, min_awake=1)
            waves, began_at, seconds = list(WAVES), time.monotonic(), 0.0
            while seconds < (LENGTH_SECONDS if self._finished() else _GIVE_UP_SECONDS):
                if waves and waves[0].at_seconds <= seconds:
                    job = waves.pop(0).job()
                    await self._client.create("/apis/batch/v1/namespaces/default/jobs", job)
                readings = await self._read()
                seconds = time.monotonic() - began_at
                totals.add(seconds, readings)
                show(self._frame(seconds, readings, totals))
                await asyncio.sleep(_TICK_SECONDS)
        return self._summary(seconds, totals)

    def _on_pod(self, _: Pod | None, pod: Pod | None) -> None:
        if pod:
            now = time.monotonic()
            history = self._pods.setdefault(pod.metadata.uid, _PodHistory(now))
            history.node, history.phase = pod.spec.node_name, pod.status.phase
            if history.started_at is None and history.phase != "Pending":
                history.started_at = now

    def _on_resident(self, old: Pod | None, new: Pod | None) -> None:
        self._evictions += old is not None and new is None and not apps.is_daemon(old)

    def _resident_homes(self) -> Counter[str]:
        pods = (pod for pod in self._residents.items.values() if not apps.is_daemon(pod))
        return Counter(pod.spec.node_name for pod in pods if is_ready(pod))

    def _residents_run(self) -> bool:
        return self._resident_homes().total() == _RESIDENT_PODS

    def _count(self, phase: str) -> int:
        return sum(pod.phase == phase for pod in self._pods.values())

    def _finished(self) -> bool:
        return self._count("Succeeded") >= _PLANNED_PODS and self._residents_run()

    async def _read(self) -> dict[str, MachineReading]:
        """Read the watts from each BMC, and from the lab whether its machine is running."""
        answers = await asyncio.gather(*(meter.read() for meter in self._meters.values()))
        machines = await asyncio.to_thread(self._lab.machines)
        readings = {}
        for name, answer in zip(self._meters, answers, strict=True):
            if answer.watts is None:
                raise DriverError(f"{name} gave no reading")
            readings[name] = MachineReading(answer.watts, machines[name].state is State.RUNNING)
        return readings

    async def _idle_watts(self) -> dict[str, float]:
        samples = [await self._read() for _ in range(_IDLE_SAMPLES)]
        return {name: statistics.fmean(s[name].watts for s in samples) for name in self._meters}

    def _frame(
        self, seconds: float, readings: Mapping[str, MachineReading], totals: EnergyTotals
    ) -> Frame:
        running = Counter(pod.node for pod in self._pods.values() if pod.phase == "Running")
        phases = {name: device.status.get("phase") for name, device in self._devices.items.items()}
        homes = self._resident_homes()
        return Frame(
            seconds=seconds,
            nodes=tuple(
                NodeRow(name, phases.get(name) or "Unknown", running[name], each.watts, homes[name])
                for name, each in readings.items()
            ),
            pending=self._count("Pending"),
            completed=self._count("Succeeded"),
            always_on_watts=totals.always_on_watts,
            saved_percent=totals.saved_percent,
        )

    def _summary(self, seconds: float, totals: EnergyTotals) -> Summary:
        machines, now = self._lab.machines().values(), time.monotonic()
        waits = [(pod.started_at or now) - pod.created_at for pod in self._pods.values()]
        return Summary(
            nodes=len(machines),
            duration_seconds=seconds,
            energy_kwh=totals.joules / JOULES_PER_KWH,
            always_on_kwh=totals.always_on_joules / JOULES_PER_KWH,
            saved_percent=totals.saved_percent,
            # A Job replaces a pod that was lost, which must not hide the loss.
            pods_submitted=max(_PLANNED_PODS, len(self._pods)),
            pods_completed=self._count("Succeeded"),
            sleeps=sum(machine.shutdowns for machine in machines),
            wakes=sum(machine.boots for machine in machines),
            mean_wait_seconds=statistics.fmean(waits or [0]),
            resident_pods=_RESIDENT_PODS,
            resident_pods_running=self._resident_homes().total(),
            evictions=self._evictions,
        )


async def _run(lab: Lab, console: Console) -> Summary:
    login = harness.bmc_credentials(lab)
    meters = {
        name: RedfishDriver(lab.bmc_url(name), login.username, login.password)
        for name in lab.machines()
    }
    async with connect(lab.kubeconfig) as client, contextlib.AsyncExitStack() as stack:
        for meter in meters.values():
            stack.push_async_callback(meter.close)
        try:
            return await _Demo(lab, client, meters).run(stack.enter_context(watching(console)))
        except DriverError as error:
            raise WattnapError(f"cannot read the simulated wattmeters: {error}") from error


def _nothing(_: Path) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


def run_demo(
    console: Console, report: Callable[[Summary], None], beside: Beside = _nothing
) -> None:
    """Show the run on the console and report its summary. Fails unless every pod completed."""
    with harness.temporary_lab(numbered(NODES), console.print) as lab, beside(lab.kubeconfig):
        summary = asyncio.run(_run(lab, console))
        report(summary)
        if missing := summary.pods_submitted - summary.pods_completed:
            raise WattnapError(f"{missing} of {summary.pods_submitted} pods did not complete")
