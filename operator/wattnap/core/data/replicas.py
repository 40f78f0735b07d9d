"""Keeps enough holders of every block awake. It ranks as a floor, under any placement.

The *cover* is the set of holders that should be awake. Until all of it is up, a *bridge* of the
holders that are up now stands in. Both reach the later stages as nodes with a blocker, which no
stage puts to sleep, so all the other nodes may go at once.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace as changed

import numpy as np
from msgspec.structs import replace

from wattnap.core.data.set_cover import choose
from wattnap.core.energy.caps import Cap
from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.memory import Key, Memory
from wattnap.core.framework.rule_caps import CAPS
from wattnap.core.model.catalog import Catalog, Counts, Cover
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import Policy, Strategy
from wattnap.core.model.snapshot import NodeView, PodView, Snapshot
from wattnap.core.reasons import Reason, Why

COVER: Key[Cover | None] = Key("cover", None)

REVIEW_SECONDS = 600
"""How often a sound cover is compared with a new one, as load and learned watts change."""
_WORTH_A_CHANGE = 0.9
_PAYBACK_SECONDS = 3600
_AWAKE_ANYWAY, _IN_USE = 0.001, 0.25
"""The share of its idle watts that such a node is charged."""

_COVERS = Why(Reason.HOLDS_DATA, "it holds replicas that a Dataset's awakeReplicas keeps awake")
_BRIDGES = Why(Reason.HOLDS_DATA, "it holds replicas whose other holders are not up yet")
_READ = Why(Reason.HOLDS_DATA, "it holds blocks of a cold Dataset that a pod reads")
_IRREPLACEABLE = Why(Reason.HOLDS_DATA, "it holds replicas that no other node can stand in for")


def find_cover(
    snapshot: Snapshot, catalog: Catalog, policy: Policy, memory: Memory, now: float
) -> Cover:
    """Choose the holders that should be awake, keeping the last choice while it is sound."""
    before, caps = memory[COVER], memory[CAPS]
    holders = {n.name: n for n in snapshot.nodes if n.usable and n.name in catalog.held}
    offers = {name: _awake_anyway(node, policy) for name, node in holders.items()}
    up = frozenset(name for name, node in holders.items() if node.state.phase is Phase.AWAKE)
    leaving = frozenset(n for n, node in holders.items() if node.state.phase is Phase.DRAINING)
    cold = frozenset(_cold_reads(snapshot, catalog, policy, caps) if catalog.has_cold else ())

    cover = before
    if (
        cover is None
        or now >= cover.review_at
        or (cover.catalog, cover.cold_reads, cover.offers) != (catalog, cold, offers)
    ):
        need = catalog.need.copy()
        for annotation in cold:
            groups = catalog.reads(annotation).cold
            need[list(groups)] = np.maximum(need[list(groups)], list(groups.values()))
        costs = {name: _watts(node, offers[name]) for name, node in holders.items()}
        members = _members(catalog, need, costs, before.members if before else up)
        cover = Cover(catalog, cold, need, offers, members, now + REVIEW_SECONDS)
    if cover is not before or (cover.up, cover.draining) != (up, leaving):
        cover = changed(cover, up=up, draining=leaving, kept=_kept(cover, up, leaving))
    return cover


def _members(
    catalog: Catalog, need: Counts, costs: Mapping[str, float], before: frozenset[str]
) -> frozenset[str]:
    """Return the old cover, mended, unless a new one is clearly cheaper."""
    mended, new = choose(catalog, need, costs, before), choose(catalog, need, costs)
    old_watts, new_watts = (sum(costs[name] for name in sorted(each)) for each in (mended, new))
    return new if new_watts < _WORTH_A_CHANGE * old_watts else mended


def _kept(cover: Cover, up: frozenset[str], leaving: frozenset[str]) -> dict[str, Why]:
    catalog, members = cover.catalog, cover.members
    kept: dict[str, Why] = {}
    if not members <= up:
        # Calling off a drain is the last resort, but far quicker than a boot.
        short = cover.need - catalog.count(members & (up | leaving))
        costs = dict.fromkeys(up - members, 1.0) | dict.fromkeys(leaving - members, 1e9)
        kept = dict.fromkeys(choose(catalog, short, costs), _BRIDGES)
    for name in members:
        warm = not cover.cold_reads or catalog.need[catalog.held[name]].any()
        kept[name] = _COVERS if warm else _READ
    return kept


def _awake_anyway(node: NodeView, policy: Policy) -> bool:
    pool = policy.get(node.pool)
    if pool is None or not pool.enforce or pool.sleep.strategy is Strategy.NEVER or node.hold:
        return True
    return node.blocker is not None and node.state.phase is Phase.AWAKE


def _watts(node: NodeView, awake_anyway: bool) -> float:
    """Return the watts that the node adds to the cover. A sleeper's boot has to pay for itself."""
    profile = node.profile
    watts = max(profile.idle_watts - profile.off_watts + node.shared_watts, 1)
    if node.state.phase in (Phase.ASLEEP, Phase.STOPPING):
        joules = profile.boot_watts * profile.boot_seconds
        joules += profile.shutdown_watts * profile.shutdown_seconds
        doubtful = node.blocker is not None or node.state.failures > 0
        return (watts + joules / _PAYBACK_SECONDS) * (1000 if doubtful else 1)
    return watts * (_AWAKE_ANYWAY if awake_anyway else _IN_USE if node.workload else 1)


def _cold_reads(
    snapshot: Snapshot, catalog: Catalog, policy: Policy, caps: Mapping[str, Cap]
) -> Iterator[str]:
    """Yield the annotations of the pods that need a holder of cold data.

    A pod that runs must reach its data. One that is pending must not get round a cap by it.
    """
    capped = {
        name: rules.exempt_priority
        for name, cap in caps.items()
        if (cap.nodes_rule or cap.watts_rule) and name in policy and (rules := policy[name].rules)
    }
    floors = {n.name: capped[n.pool] for n in snapshot.nodes if n.pool in capped} if capped else {}

    def may_wake(pod: PodView) -> bool:
        holders = catalog.reads(pod.blocks).bytes_on.keys() & floors.keys()
        return all(pod.priority >= floors[name] for name in holders)

    named = {pod.blocks for node in snapshot.nodes for pod in node.workload if pod.blocks}
    named.update(pod.blocks for pod in snapshot.pending if pod.blocks and may_wake(pod))
    return (annotation for annotation in named if catalog.reads(annotation).cold)


def with_replica_blockers(nodes: Iterable[NodeView], cover: Cover) -> list[NodeView]:
    """Return the nodes, with a blocker on each running one that must stay up for its data."""
    kept = {**cover.kept, **cover.catalog.unreadable}
    running = (Phase.AWAKE, Phase.DRAINING)
    return [
        replace(node, blocker=kept[node.name])
        if node.name in kept and not node.blocker and node.state.phase in running
        else node
        for node in nodes
    ]


def block_replica_holders(
    snapshot: Snapshot, policy: Policy, memory: Memory, now: float
) -> Snapshot:
    """Choose the cover, and put a blocker on each running node that must stay up for it."""
    if not snapshot.data:
        return snapshot
    cover = find_cover(snapshot, snapshot.data, policy, memory, now)
    tests = list(_testable(snapshot, cover)) if snapshot.tests else ()
    return replace(
        snapshot, nodes=with_replica_blockers(snapshot.nodes, cover), tests=tests, cover=cover
    )


def _testable(snapshot: Snapshot, cover: Cover) -> Iterator[NodeView]:
    """Yield the nodes whose wake test may go on, or with a blocker if it is refused.

    A wake test waits until other holders are up, and is refused if there are too few.
    """
    catalog, up = cover.catalog, cover.up
    never = cover.need > catalog.count(cover.members)
    not_yet = cover.need > catalog.count(up.intersection(cover.kept))
    for node in snapshot.tests:
        groups = catalog.held.get(node.name, np.empty(0, np.int32))
        why = _IRREPLACEABLE if never[groups].any() else catalog.unreadable.get(node.name)
        if node.state.phase is not Phase.AWAKE or node.state.cycling:
            yield node
        elif why:
            yield replace(node, blocker=node.blocker or why)
        elif not not_yet[groups].any():
            yield node


def wake_replica_holders(cycle: Cycle) -> None:
    """Wake the members of the cover that are not awake."""
    cycle.remember(COVER, cover := cycle.snapshot.cover)
    if cover is None:
        return
    kept, unreadable, plan = cover.kept, cover.catalog.unreadable, cycle.plan
    plan.cover = cover
    for node in cycle.snapshot.nodes:
        if node.state.phase is Phase.AWAKE:
            if node.blocker and node.blocker is unreadable.get(node.name, kept.get(node.name)):
                plan.reasons[node.name] = node.blocker
                # It is awake anyway, so pods must not be steered away from it.
                plan.homes.add(node.name)
        elif node.name in kept:
            cycle.wake(node, kept[node.name])
    if cover.members:
        cycle.requeue_at(cover.review_at)
