"""Serves node requests, which want one particular node awake, and decides on the brake."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import attrgetter

from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import PoolPolicy
from wattnap.core.model.snapshot import NodeRequest, NodeView, UpcomingPods
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.floors import READIEST_FIRST, wake_cost

ZONE = "topology.kubernetes.io/zone"
BRAKE_WINDOW_SECONDS = 3600

_TURN_SHARE = 0.1
_SINCE = attrgetter("state.since")
_OVERSLEPT = NodeRequest(Why(Reason.MAX_SLEEP_TIME, "it has slept for the pool's maxSleepTime"))


def serve_node_requests(cycle: Cycle) -> None:
    """Keep or wake each node that a controller, minAwakePerZone or maxSleepTime asks for."""
    for pool in cycle.pools.values():
        requests = cycle.snapshot.node_requests
        if pool.policy.enforce and (own := _policy_requests(cycle, pool)):
            floors = {name: each for name, each in requests.items() if each.floor}
            requests = {**requests, **own, **floors}
        if requests:
            _serve(cycle, pool, requests)


def _policy_requests(cycle: Cycle, pool: Pool) -> dict[str, NodeRequest]:
    policy, sleepers = pool.policy, pool.phases[Phase.ASLEEP]
    longest, requests = policy.upkeep.max_sleep_seconds, dict[str, NodeRequest]()
    due = min(map(_SINCE, sleepers), default=math.inf) + longest
    if due <= cycle.now:
        requests.update(overslept(sleepers, policy, cycle.now))
        times = (node.state.since + longest for node in sleepers)
        due = min((time for time in times if time > cycle.now), default=math.inf)
    cycle.requeue_at(due)
    if policy.upkeep.min_per_zone:
        requests.update(zone_floor((n for each in pool.phases.values() for n in each), policy))
    return requests


def _serve(cycle: Cycle, pool: Pool, requests: Mapping[str, NodeRequest]) -> None:
    """Wake the requested nodes. Requests that are no floor take turns, and yield to the caps."""
    nodes = [node for each in pool.phases.values() for node in each]
    turns = math.ceil(_TURN_SHARE * len(nodes)) - len(pool.phases[Phase.WAKING]) - pool.wakes
    for node in sorted((n for n in nodes if n.name in requests), key=_SINCE):
        request = requests[node.name]
        cycle.kept[node.name] = request.why
        if request.floor:
            cycle.exempt.add(node.name)
        asleep = node.state.phase is Phase.ASLEEP
        if node.state.phase is Phase.AWAKE or (asleep and turns <= 0 and not request.floor):
            continue
        cycle.wake(node, request.why, capped=not request.floor)
        turns -= asleep


def zone_floor(nodes: Iterable[NodeView], policy: PoolPolicy) -> Iterator[tuple[str, NodeRequest]]:
    """Yield a request for each node that makes up its zone's minAwakePerZone.

    These are the nodes that would be the last to sleep anyway.
    """
    zones: dict[str, list[NodeView]] = {}
    for node in nodes:
        if node.usable and ZONE in node.labels:
            zones.setdefault(node.labels[ZONE], []).append(node)
    for zone, members in zones.items():
        members.sort(
            key=lambda n: (
                READIEST_FIRST.index(n.state.phase),
                not (n.eviction_blocker or (n.blocker and n.blocker.reason is Reason.HOLDS_DATA)),
                -n.utilization,
                wake_cost(policy.placement, n),
                n.name,
            )
        )
        request = NodeRequest(
            Why(Reason.MIN_AWAKE, f"the zone {zone} needs it for minAwakePerZone"), True
        )
        yield from ((node.name, request) for node in members[: policy.upkeep.min_per_zone])


def overslept(
    nodes: Iterable[NodeView], policy: PoolPolicy, now: float
) -> Iterator[tuple[str, NodeRequest]]:
    """Yield a request for each node that has slept for maxSleepTime.

    A kubelet renews its certificate only while it runs. Once such a node is up, the one that has
    idled longest sleeps in its place, which evens out wear.
    """
    for node in nodes:
        due = node.state.since + policy.upkeep.max_sleep_seconds
        if node.state.phase is Phase.ASLEEP and node.usable and now >= due:
            yield node.name, _OVERSLEPT


def brake(
    nodes: Collection[NodeView], died_at: Mapping[str, float], policy: PoolPolicy, now: float
) -> Why | None:
    """Return why the pool must stop sleeping, if too many of its nodes failed in the last hour.

    Many failures at once have a common cause, and a node that sleeps may not come back.
    """
    recent = now - BRAKE_WINDOW_SECONDS
    unbooted = [n for n in nodes if n.state.why.reason is Reason.BOOT_TIMEOUT and n.state.fenced]
    failed = sum(node.state.since > recent for node in unbooted)
    died = sum(died_at.get(node.name, recent) > recent for node in nodes)
    # Each of these runs and takes no pods, for as long as its shutdown may still happen.
    stuck = [n.state for n in nodes if n.state.phase is Phase.FAILED and n.state.pending]
    deaf = sum(state.why.reason is not Reason.BOOT_TIMEOUT for state in stuck)
    if failed + died + deaf < policy.upkeep.brake_at:
        return None
    causes = f"in the last hour {failed} nodes failed to wake and {died} died"
    return Why(Reason.BRAKE, f"{causes}, and {deaf} do not shut down" if deaf else causes)


def replacements(dead: Iterable[NodeView], now: float) -> Iterator[UpcomingPods]:
    """Yield the pods of each dead node as upcoming pods.

    They start again elsewhere once evicted, so a boot can begin now.
    """
    for node in dead:
        if pods := tuple(pod for pod in node.workload if pod.owner and not pod.terminating):
            why = Why(Reason.EXPECTED_POD, f"it is to take the pods of {node.name}, which is down")
            yield UpcomingPods(now, pods, why)
