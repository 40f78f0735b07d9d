"""Has nodes ready, just in time, for pods that are known to come.

Nothing is known of when pods end, so runs that come close together are each given their own room.
"""

import math
from collections import Counter, deque

from wattnap.core.framework.cycle import Cycle
from wattnap.core.model.constraints import Needs
from wattnap.core.model.device import Phase
from wattnap.core.model.profile import Profile
from wattnap.core.model.snapshot import NodeView, PodView, UpcomingPods
from wattnap.core.scaleup.reserve import claim_awake, claim_others
from wattnap.core.scheduling.binpack import Group


def lead_seconds(profile: Profile) -> float:
    """Return how long before it is needed a node is powered on.

    Boot times vary, so there is a margin.
    """
    return 1.1 * profile.boot_seconds + 5


def serve_upcoming(cycle: Cycle) -> None:
    """Keep or wake nodes so that they are ready when the upcoming pods arrive."""
    nodes = [node for node in cycle.snapshot.nodes if node.pool] if cycle.snapshot.expected else []
    if not nodes:
        return
    profiles = {node.profile for node in nodes}
    lead = max(map(lead_seconds, profiles))
    horizon = max(map(keep_seconds, profiles)) + max(node.wait_seconds for node in nodes)
    sizes = Counter(node.pool for node in nodes)
    awake = cycle.usable(Phase.AWAKE)
    for coming in sorted(cycle.snapshot.expected, key=lambda each: each.at):
        waves = max(_waves(cycle, pool, min(len(coming.pods), n)) for pool, n in sizes.items())
        begin = coming.at - horizon - (waves - 1) * lead
        if cycle.now < begin:
            cycle.requeue_at(begin)
        else:
            _prepare(cycle, awake, coming)


def keep_seconds(profile: Profile) -> float:
    """Return the time before a need within which a sleep would not pay for its boot."""
    return profile.break_even_seconds + lead_seconds(profile) - profile.boot_seconds


def _waves(cycle: Cycle, pool: str, nodes: int) -> int:
    """Return the rounds in which maxConcurrentWakes lets so many nodes boot."""
    return max(1, math.ceil(nodes / max(1, cycle.pools[pool].policy.max_wakes)))


def _prepare(cycle: Cycle, awake: list[NodeView], coming: UpcomingPods) -> None:
    def ours(node: NodeView) -> bool:
        return bool(node.pool) and (coming.pools is None or node.pool in coming.pools)

    by_needs: dict[Needs, deque[PodView]] = {}
    for pod in coming.pods:
        by_needs.setdefault(pod.needs, deque()).append(pod)
    free_of_cost = () if coming.confined else (Phase.AWAKE, Phase.WAKING)
    others = (node for node in cycle.snapshot.nodes if node.state.phase not in free_of_cost)
    barred = frozenset(node.name for node in others if not ours(node))
    groups = [Group(pods, barred) for pods in by_needs.values()]
    # Room that costs nothing comes first, and last the room that another strategy may take away.
    awake = sorted(awake, key=lambda node: (bool(node.pool), not ours(node)))
    priority = min((pod.priority for pod in coming.pods), default=0)
    claimed = set(cycle.claimed)
    chosen = [node for node, _ in claim_awake(cycle, awake, groups)]
    chosen += [n for n, _ in claim_others(cycle, awake, [g for g in groups if g.pods], priority)]
    # No pod waits for these nodes yet, and only those that are kept or woken are spoken for.
    cycle.claimed.intersection_update(claimed)

    chosen = [node for node in chosen if ours(node)]
    counts = Counter(node.pool for node in chosen)
    for node in chosen:
        lead = lead_seconds(node.profile)
        due = coming.at - _waves(cycle, node.pool, counts[node.pool]) * lead - node.wait_seconds
        if node.state.phase in (Phase.AWAKE, Phase.DRAINING):
            due -= keep_seconds(node.profile) - lead
        if cycle.now < due:
            cycle.requeue_at(due)
        elif node.state.phase is Phase.AWAKE:
            cycle.kept.setdefault(node.name, coming.why)
        elif not cycle.forbids(node, priority):
            cycle.wake(node, coming.why)
