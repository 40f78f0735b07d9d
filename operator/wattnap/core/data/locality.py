"""The placement Locality: LocFirst (Jlassi and Martineau, 2016), with ties broken by energy.

A pending pod gets room on an awake holder of its data, else on one that is booting, else one is
woken. If none can take it, or its wait is over, it is served like any other pod.
"""

import heapq
import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.memory import Key
from wattnap.core.model.catalog import Catalog, Reads
from wattnap.core.model.constraints import Needs, how_many
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import Policy
from wattnap.core.model.rank import Placement
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.floors import READIEST_FIRST, wake_rank
from wattnap.core.scheduling.score import Preference, preference

Waits = Mapping[str, tuple[float, float]]
"""For each pending pod that reads data: since when it has waited, and has seemed to fit."""
WAITS: Key[Waits] = Key("waits", {})

_UNFENCING_SECONDS = 30


def by_locality(node: NodeView, policy: Policy) -> bool:
    """Return whether the node is in an enforced pool whose placement is Locality."""
    pool = policy.get(node.pool)
    return pool is not None and pool.enforce and pool.placement is Placement.LOCALITY


def locfirst(reads: Reads, node: NodeView, energy: Preference) -> tuple[int, int, int, Preference]:
    """Return a node's sort key for a pod that reads data. Lower is better.

    The node with most of the data comes first and, of those with none, the largest.
    """
    if held := reads.bytes_on.get(node.name):
        return -held, 0, 0, energy
    return 0, -node.allocatable.get("cpu", 0), -node.allocatable.get("memory", 0), energy


def coming_home(
    homes: Iterable[NodeView], needs: Needs, policy: Policy, barred: Collection[str], now: float
) -> NodeView | None:
    """Return a holder of the pod's data that is worth waiting for, or None.

    Such a node cannot take the pod yet, because it sleeps, boots or is still fenced.
    """
    for node in homes:
        # The fence comes off a moment after a node is Awake.
        fenced = not node.workload and now < node.state.woke_at + _UNFENCING_SECONDS
        if (
            (fenced or node.state.phase is not Phase.AWAKE)
            and _may_serve(node, policy)
            and node.name not in barred
            and how_many(needs.requests, node.free, 1)
            and needs.suits(node.name, node.labels, node.taints)
        ):
            return node
    return None


def _may_serve(node: NodeView, policy: Policy) -> bool:
    doubtful = node.state.phase is Phase.ASLEEP and (node.blocker or node.state.failures)
    return node.usable and by_locality(node, policy) and not doubtful


def beside_data(
    cycle: Cycle, source: NodeView, pod: PodView, homes: Sequence[NodeView]
) -> Sequence[NodeView]:
    """Return the nodes to which the pod can move without leaving more of its data behind."""
    catalog = cycle.snapshot.data
    if catalog is None or cycle.pools[source.pool].policy.placement is not Placement.LOCALITY:
        return homes
    bytes_on = catalog.reads(pod.blocks).bytes_on
    return [home for home in homes if bytes_on.get(home.name, 0) >= bytes_on.get(source.name, 0)]


def serve_readers(cycle: Cycle) -> None:
    """Serve the pods that can be beside their data, and leave the snapshot with the others."""
    catalog = cycle.snapshot.data
    cycle.remember(WAITS, _serve(cycle, catalog, cycle.recall(WAITS)) if catalog else {})


def _serve(cycle: Cycle, catalog: Catalog, before: Waits) -> Waits:
    policy = cycle.policy
    if all(pool.placement is not Placement.LOCALITY for pool in policy.values()):
        return {}
    snapshot, plan, now = cycle.snapshot, cycle.plan, cycle.now
    for pool in cycle.pools.values():
        if pool.headroom:
            plan.barred.update(n.name for n in pool.phases[Phase.ASLEEP] if cycle.forbids(n))
    readers = {i: p for i, p in enumerate(snapshot.pending) if p.blocks and not p.nominated_node}
    nodes = {node.name: node for node in snapshot.nodes if node.usable} if readers else {}
    waits: dict[str, tuple[float, float]] = {}
    served: set[int] = set()
    wishes: dict[str, list[int]] = {}
    for index, pod in readers.items():
        reads = catalog.reads(pod.blocks)
        homes = [nodes[name] for name in reads.homes if name in nodes]
        if not any(by_locality(node, policy) for node in homes):
            continue
        since, fits_since = before.get(pod.uid, (now, math.inf))
        # Past either, the general search takes over, which notices a misjudged fit.
        due = min(since + reads.wait_seconds, fits_since + snapshot.patience_seconds)
        if now >= due:
            pass
        elif _take_awake(cycle, pod, reads, homes):
            served.add(index)
            fits_since = min(fits_since, now) if pod.unschedulable else math.inf
        elif pod.unschedulable:
            fits_since = math.inf
            for node in homes:
                if node.state.phase is not Phase.AWAKE and _may_serve(node, policy):
                    wishes.setdefault(node.name, []).append(index)
        waits[pod.uid] = since, fits_since
        cycle.requeue_at(min(since + reads.wait_seconds, fits_since + snapshot.patience_seconds))
    _take_sleepers(cycle, nodes, readers, wishes, served)
    plan.remote.update(p.uid for i, p in readers.items() if i not in served and p.unschedulable)
    if served:
        others = [pod for index, pod in enumerate(snapshot.pending) if index not in served]
        cycle.snapshot = replace(snapshot, pending=others)
    return waits


def _take_awake(cycle: Cycle, pod: PodView, reads: Reads, homes: list[NodeView]) -> bool:
    roomy = [n for n in homes if n.state.phase is Phase.AWAKE and cycle.simulation.admits(n, pod)]
    if roomy:
        node = min(roomy, key=lambda n: locfirst(reads, n, preference(n, 0, avoided=False)))
        cycle.simulation.add(node, pod)
        cycle.claimed.add(node.name)
    return bool(roomy)


def _take_sleepers(
    cycle: Cycle,
    nodes: Mapping[str, NodeView],
    readers: Mapping[int, PodView],
    wishes: Mapping[str, list[int]],
    served: set[int],
) -> None:
    """Wake holders for the pods: the readiest, then that with most pods, then the thriftiest."""

    def offer(name: str) -> tuple[int, int, object, str]:
        node, waiting = nodes[name], [i for i in wishes[name] if i not in served]
        phase = Phase.WAKING if name in cycle.wanted else node.state.phase
        requests = readers[waiting[0]].needs.requests if waiting else ()
        takes = how_many(requests, cycle.simulation.room(node), len(waiting))
        # By rank and name alone, or the pods would pack differently once the nodes are booting.
        return READIEST_FIRST.index(phase), -takes, wake_rank(cycle, node)[0], name

    heap = sorted(map(offer, wishes))
    while heap:
        name = heapq.heappop(heap)[-1]
        if heap and (latest := offer(name)) > heap[0]:
            heapq.heappush(heap, latest)
            continue
        node = nodes[name]
        for index in wishes[name]:
            pod = readers[index]
            if index in served or cycle.forbids(node, pod.priority):
                continue
            if cycle.simulation.admits(node, pod):
                cycle.simulation.add(node, pod)
                cycle.claimed.add(name)
                cycle.wake(node, Why(Reason.PENDING_POD, f"it holds the data of pod {pod.key}"))
                cycle.plan.awaiting.add(pod.uid)
                served.add(index)
