"""Takes Longhorn's instance manager off a drained node, just before the node is powered off.

The instance manager is not part of the drain: Longhorn removes its PodDisruptionBudget only once
the node is cordoned and no volume is attached there, and so only after the other pods have gone.
"""

import asyncio
import time

from wattnap.core.lifecycle.state_machine import UNCORDONED, Cordon
from wattnap.core.model.blocker import first_reason
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Reason, Why
from wattnap.kube.blockers import longhorn
from wattnap.kube.blockers.registry import NODE_RULES
from wattnap.kube.blockers.subjects import Facts, NodeSubject
from wattnap.kube.cache import Cache
from wattnap.kube.client.node_marks import FENCE, cordon_of, has_taint
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.watch import list_all
from wattnap.kube.eviction import evict

_PATIENCE_SECONDS = 45
_PAUSE_SECONDS = 0.5


async def release(client: Client, cache: Cache, node: str) -> Why | None:
    """Return why Longhorn still needs the node, or None if it does not.

    The first shutdown request replaces the cordon with a taint, after which Longhorn may start a
    new instance manager. For a repeated request, therefore, only the Replicas are read.
    """
    managers, known = _managers(cache, node), cache.nodes.items.get(node)
    if not managers or known is None:
        return None
    try:
        replicas, _ = await list_all(client, longhorn.REPLICAS, longhorn.Replica)
    except ApiError as error:
        return Why(Reason.CHECK_FAILED, f"Longhorn's Replicas could not be listed: {error}")
    facts = Facts()
    for replica in replicas:
        facts.longhorn_replicas.update(None, replica)
    if why := first_reason(NODE_RULES, NodeSubject(known, facts, leaving=True)):
        return why
    if cordon_of(known) is Cordon.LIFTED:
        return UNCORDONED
    return None if has_taint(known, FENCE) else await _evict(client, cache, node, managers)


async def _evict(client: Client, cache: Cache, node: str, managers: list[PodView]) -> Why | None:
    uids, deadline = {pod.uid for pod in managers}, time.monotonic() + _PATIENCE_SECONDS
    while True:
        left = [pod for pod in _managers(cache, node) if pod.uid in uids]
        refusal = await evict(client, [pod for pod in left if not pod.terminating], lambda _: None)
        # An instance manager that is slow to end serves no volume any more.
        if not left or time.monotonic() >= deadline:
            return refusal
        await asyncio.sleep(_PAUSE_SECONDS)


def _managers(cache: Cache, node: str) -> list[PodView]:
    return [pod for pod in cache.pods_on(node) if longhorn.is_instance_manager(pod.labels)]
