"""Evicts pods through the Eviction API, which honours PodDisruptionBudgets."""

from collections.abc import Callable, Container, Sequence

from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Reason, Why
from wattnap.kube.blockers.kubevirt import is_launcher
from wattnap.kube.client.rest import FIELD_MANAGER, ApiError, Client

_GONE = (404, 409)
_TOO_MANY_REQUESTS = 429


async def evict(
    client: Client,
    pods: Sequence[PodView],
    on_evicted: Callable[[PodView], None],
    only: Container[str] | None = None,
) -> Why | None:
    """Evict the pods, and return why one of them could not be evicted, or None.

    A dry run comes first, so that no pod is disturbed while another would keep the node awake.
    With `only`, the dry run covers all the pods, and just those with these UIDs are evicted.
    """
    chosen = [pod for pod in pods if only is None or pod.uid in only]
    for dry_run in (True, False) if chosen else ():
        for pod in pods if dry_run else chosen:
            machine = is_launcher(pod.labels)
            try:
                await evict_one(client, pod, dry_run=dry_run)
            except ApiError as error:
                if error.status in _GONE:
                    continue
                if not (machine and _starts_migration(error)):
                    return _refused(pod, error)
            else:
                if machine and dry_run:
                    message = f"pod {pod.key} was not evicted, as KubeVirt would not migrate it"
                    return Why(Reason.VIRTUAL_MACHINE, message)
            if not dry_run:
                on_evicted(pod)
    return None


def _starts_migration(error: ApiError) -> bool:
    """KubeVirt refuses the eviction of a virtual machine that it migrates, in a dry run too.

    Its webhook does so or, in older releases, a budget. An eviction that passes ends the machine.
    """
    text = str(error)
    by_kubevirt = "admission webhook" in text or "disruption budget" in text
    stuck = "not live-migratable" in text or "kubevirt failed" in text
    return error.status == _TOO_MANY_REQUESTS and by_kubevirt and not stuck


def _refused(pod: PodView, error: ApiError) -> Why:
    budget = error.status == _TOO_MANY_REQUESTS or "DisruptionBudget" in str(error)
    reason = Reason.DISRUPTION_BUDGET if budget else Reason.DRAIN_TIMEOUT
    return Why(reason, f"pod {pod.key} was not evicted: {error}")


async def evict_one(
    client: Client, pod: PodView, *, dry_run: bool = False, grace_seconds: int | None = None
) -> None:
    """Post one Eviction, which applies only to the pod with this UID."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        # A StatefulSet's next pod has the same name, and must not be evicted in this one's place.
        "deleteOptions": {
            "preconditions": {"uid": pod.uid},
            "dryRun": ["All"] if dry_run else [],
            "gracePeriodSeconds": grace_seconds,
        },
    }
    # Admission webhooks are told of a dry run only if the request's parameters ask for one.
    params = {"fieldManager": FIELD_MANAGER} | ({"dryRun": "All"} if dry_run else {})
    path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction"
    await client.request("POST", path, eviction, params=params)
