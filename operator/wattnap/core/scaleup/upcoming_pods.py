"""Has nodes ready, just in time, for pods that are known to come.

Nothing is known of when pods end, so runs that come close together are each given their own room.
"""

import math
from collections import Counter, deque

from wattnap.core.framework.cycle import Draft
from wattnap.core.model.constraints import Needs
from wattnap.core.model.device import Phase
from wattnap.core.model.profile import Profile
from wattnap.core.model.snapshot import Expected, NodeView, PodView
from wattnap.core.scaleup.reserve import claim_awake, claim_others
from wattnap.core.scheduling.binpack import Group


def lead_seconds(profile: Profile) -> float:
    """How long before it is needed a node is powered on. Boot times vary, so there is a margin."""
    return 1.1 * profile.boot_seconds + 5


def serve_expected(draft: Draft) -> None:
    nodes = [node for node in draft.snapshot.nodes if node.pool]
    if not nodes:
        return
    profiles = {node.profile for node in nodes}
    lead = max(map(lead_seconds, profiles))
    horizon = max(map(_keep_seconds, profiles)) + max(node.wait_seconds for node in nodes)
    sizes = Counter(node.pool for node in nodes)
    awake = draft.usable(Phase.AWAKE)
    for coming in sorted(draft.snapshot.expected, key=lambda each: each.at):
        waves = max(_waves(draft, pool, min(len(coming.pods), n)) for pool, n in sizes.items())
        begin = coming.at - horizon - (waves - 1) * lead
        if draft.now < begin:
            draft.look_at(begin)
        else:
            _prepare(draft, awake, coming)


def _keep_seconds(profile: Profile) -> float:
    """Nearer than this, a node that went to sleep would not pay for its boot."""
    return profile.break_even_seconds + lead_seconds(profile) - profile.boot_seconds


def _waves(draft: Draft, pool: str, nodes: int) -> int:
    """The rounds in which maxConcurrentWakes lets so many nodes boot."""
    return max(1, math.ceil(nodes / max(1, draft.pools[pool].policy.max_wakes)))


def _prepare(draft: Draft, awake: list[NodeView], coming: Expected) -> None:
    def ours(node: NodeView) -> bool:
        return bool(node.pool) and (coming.pools is None or node.pool in coming.pools)

    by_needs: dict[Needs, deque[PodView]] = {}
    for pod in coming.pods:
        by_needs.setdefault(pod.needs, deque()).append(pod)
    down = (n for n in draft.snapshot.nodes if n.state.phase not in (Phase.AWAKE, Phase.WAKING))
    barred = frozenset(node.name for node in down if not ours(node))
    groups = [Group(pods, barred) for pods in by_needs.values()]
    # Room that costs nothing comes first, and last the room that another strategy may take away.
    awake = sorted(awake, key=lambda node: (bool(node.pool), not ours(node)))
    priority = min((pod.priority for pod in coming.pods), default=0)
    claimed = set(draft.claimed)
    chosen = [node for node, _ in claim_awake(draft, awake, groups)]
    chosen += [n for n, _ in claim_others(draft, awake, [g for g in groups if g.pods], priority)]
    # No pod waits for these nodes yet, and only those that are kept or woken are spoken for.
    draft.claimed.intersection_update(claimed)

    chosen = [node for node in chosen if ours(node)]
    counts = Counter(node.pool for node in chosen)
    for node in chosen:
        lead = lead_seconds(node.profile)
        due = coming.at - _waves(draft, node.pool, counts[node.pool]) * lead - node.wait_seconds
        if node.state.phase in (Phase.AWAKE, Phase.DRAINING):
            due -= _keep_seconds(node.profile) - lead
        if draft.now < due:
            draft.look_at(due)
        elif node.state.phase is Phase.AWAKE:
            draft.kept.setdefault(node.name, coming.why)
        elif not draft.forbids(node, priority):
            draft.wake(node, coming.why)
