"""Undoes all that Wattnap did to a cluster, before it is uninstalled. It changes no user's spec."""

import asyncio
import contextlib

from wattnap.admin.installation import Installation, operator_leads
from wattnap.admin.takeover import Takeover
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.api.v1alpha1.wake_test import CONFIRMED, REQUEST
from wattnap.controllers.state.device import FINALIZER
from wattnap.core.model.device import Phase
from wattnap.core.reasons import Reason
from wattnap.errors import InterruptError, WattnapError
from wattnap.kube.client.lease import Lease
from wattnap.kube.client.node_marks import FENCE, HOLD, NODES, booking_patch, has_taint, marks_patch
from wattnap.kube.client.rest import ApiError, Client, Json
from wattnap.kube.client.scheduling_gates import lift_all
from wattnap.kube.client.watch import list_all
from wattnap.kube.types.objects import Node, Object
from wattnap.kube.types.pods import UNFINISHED

_STOP_SECONDS = 60


async def retire(client: Client, found: Installation, seconds: float, *, gates: bool) -> Json:
    """Stop the operator, wake its sleeping nodes, and remove its marks and finalizers.

    If anything stays down or the command is interrupted, the operator is started again.
    """
    namespace, replicas = found.namespace, 0
    scale = f"/apis/apps/v1/namespaces/{namespace}/deployments/{found.deployment}/scale"
    lease, selector = Lease(client, namespace, "wattnap-retire"), ""
    if found.deployment:
        before = await client.get(scale)
        replicas, selector = before["spec"].get("replicas", 0), before["status"]["selector"]

    async def undo() -> str:
        await lease.release()
        if not replicas:
            return "The operator is not running, so nodes may stay asleep or fenced until then."
        try:
            await client.patch(scale, {"spec": {"replicas": replicas}})
        except ApiError as error:
            return f"Scale the Deployment {found.deployment} back to {replicas}: {error}"
        return "The operator is started again."

    try:
        if found.deployment:
            await client.patch(scale, {"spec": {"replicas": 0}})
        # With its namespace deleted, there is no place for a Lease, and no operator to stop.
        if found.deployment or await operator_leads(client) is not False:
            await _take_over(client, lease, selector)
        result = await _wake_and_clean(client, found, seconds)
        result["releasedPods"] = await lift_all(client) if gates else []
    except asyncio.CancelledError:
        raise InterruptError(f"interrupted. Run it again to finish. {await undo()}") from None
    except WattnapError as error:
        raise WattnapError(f"{error}\n{await undo()}") from error
    try:
        await client.request(
            "DELETE", f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/wattnap"
        )
    except ApiError as error:
        if error.status != 404:
            raise
    return result


async def _take_over(client: Client, lease: Lease, selector: str) -> None:
    """Wait for the operator to stop, and take its Lease.

    A pod on a dead node never finishes terminating, so the Lease is what shows it gone.
    """
    path = f"/api/v1/namespaces/{lease.namespace}/pods"
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_STOP_SECONDS):
            while selector:
                pods, _ = await list_all(
                    client, path, Object, labelSelector=selector, fieldSelector=UNFINISHED
                )
                if all(pod.metadata.deletion_timestamp for pod in pods):
                    break
                await asyncio.sleep(0.5)
            return await lease.acquire()
    raise WattnapError(f"the operator has not stopped within {_STOP_SECONDS} s; nothing was woken")


async def _wake_and_clean(client: Client, found: Installation, seconds: float) -> Json:
    stand_in = Takeover(client, found.namespace, found.allowed_hosts)
    await stand_in.read()
    down = {n: m.state for n, m in stand_in.machines.items() if m.state.phase is not Phase.AWAKE}
    # Whoever switched one off may have their hands inside it.
    by_hand = [n for n, state in down.items() if state.why.reason is Reason.POWERED_OFF_EXTERNALLY]
    machines = await stand_in.wake(sorted(down.keys() - by_hand), seconds)
    late = {each.name: each.message for each in machines if not each.up} | stand_in.unreadable
    given_up = sorted(late.keys() & stand_in.abandoned)
    if late := {name: cause for name, cause in late.items() if name not in given_up}:
        await stand_in.hold(machines, "an uninstall did not finish")
        causes = "".join(f"\n  {name}: {cause}" for name, cause in late.items())
        raise WattnapError(
            f"these did not wake:{causes}\nThe others are held awake. Try again once these are up, "
            "or after deleting the PowerDevice and the Node of a machine that is gone for good."
        )
    named = {each.spec.node_name for each in stand_in.machines.values()}
    for node in (await list_all(client, NODES, Node))[0]:
        if has_taint(node, FENCE) and not node.ready and node.metadata.name not in named:
            given_up.append(node.metadata.name)
        for change in (_unbooked, _unmarked, _unheld):
            if change(node):
                await stand_in.edit_node(node.metadata.name, change)
    for device in await stand_in.resources(DEVICE):
        if FINALIZER in device.metadata.finalizers:
            await stand_in.drop_finalizer(device.metadata.name)
    return {"woken": [each.name for each in machines if each.up], "leftOff": by_hand + given_up}


def _unbooked(node: Node) -> Json | None:
    return booking_patch(node, {})


def _unmarked(node: Node) -> Json | None:
    return marks_patch(node, None)


def _unheld(node: Node) -> Json | None:
    keys = node.metadata.annotations.keys() & {HOLD, REQUEST, CONFIRMED}
    return {"metadata": {"annotations": dict.fromkeys(keys)}} if keys else None
