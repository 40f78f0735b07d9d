"""Pretends to run a pod: nothing executes, but its status and its machine's draw behave."""

import asyncio
import time
from datetime import UTC, datetime

from wattnap.api.base.fields import seconds
from wattnap_sim.lab.hardware.machine import Machine
from wattnap_sim.lab.nodes.pods import BoundPod, PodHandle

RUN_FOR = "lab.wattnap.io/run-for"

_TERMINATED = 143
_KILLED = 137


async def simulate(handle: PodHandle, machine: Machine) -> None:
    """Run the pod until it ends or is deleted, and report how it ended."""
    pod = handle.pod
    container_id = f"lab://{machine.boot_id}/{pod.metadata.uid}"
    lost = pod.container.container_id not in ("", container_id)
    if not handle.wanted or (lost and pod.spec.restart_policy == "Never"):
        await handle.report_exit(_KILLED, "The container was not running when the kubelet looked.")
        return
    run_for = pod.metadata.annotations.get(RUN_FOR)
    try:
        run_seconds = None if run_for is None else seconds(run_for)
    except ValueError:
        await handle.report_exit(2, f"{RUN_FOR}: {run_for!r} is not a duration such as 30s")
        return

    started = datetime.now(UTC)
    if lost:
        handle.restarts += 1
    elif pod.container.state.running:
        # The simulator restarted, but the machine did not.
        started = pod.container.state.running.started_at or started
    ends_at = None if run_seconds is None else started.timestamp() + run_seconds
    millicpus = requested_millicpus(pod)
    machine.add_load(millicpus)
    try:
        completed = await _keep_running(handle, container_id, started, ends_at)
        if not completed:
            await asyncio.sleep(min(machine.faults.pod_termination_seconds, handle.grace_seconds))
    finally:
        machine.add_load(-millicpus)
    if not handle.pod.finished:
        await handle.report_exit(0 if completed else _TERMINATED)


async def _keep_running(
    handle: PodHandle, container_id: str, started: datetime, ends_at: float | None
) -> bool:
    """Whether it ran to its end."""
    while handle.wanted:
        if ends_at is not None and time.time() >= ends_at:
            return True
        # The node controller takes Ready from the pods of a silent node.
        if not handle.pod.ready or handle.pod.container.container_id != container_id:
            await handle.report_running(container_id, started, ready=True)
        await handle.changed(None if ends_at is None else ends_at - time.time())
    return False


def requested_millicpus(pod: BoundPod) -> int:
    """Return the sum of the CPU requests of the pod's containers."""
    return sum(_millicpus(c.resources.requests.get("cpu", "0")) for c in pod.spec.containers)


def _millicpus(quantity: str) -> int:
    try:
        return int(quantity[:-1]) if quantity.endswith("m") else round(1000 * float(quantity))
    except (ValueError, OverflowError):
        # Any other suffix means thousands of CPUs, which fill any machine.
        return 1_000_000
