"""Serves the pending pods, and says why when nothing is woken for one."""

import math
from collections import deque
from collections.abc import Mapping

from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.headroom import held_back
from wattnap.core.framework.memory import Key
from wattnap.core.model.constraints import how_many
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.backoff import FitBackoff, PodGroupKey
from wattnap.core.scaleup.floors import SOONEST_FIRST, wake_rank
from wattnap.core.scaleup.reserve import Claims, claim_awake, claim_others
from wattnap.core.scaleup.starting_nodes import once_started, still_starting, worth_a_try
from wattnap.core.scheduling.binpack import Group, Placed, fill
from wattnap.core.scheduling.simulation import Simulation

BACKOFFS: Key[Mapping[PodGroupKey, FitBackoff]] = Key("backoffs", {})

_UNKNOWN_CAUSE = "such as a scheduler plugin, an extender or an admission webhook"


def serve_pending(cycle: Cycle) -> None:
    """Claim awake nodes for the pending pods, and wake nodes for those that fit on none."""
    pending = cycle.snapshot.pending
    cycle.remember(BACKOFFS, _serve_pending(cycle, cycle.recall(BACKOFFS)) if pending else {})


def _serve_pending(
    cycle: Cycle, remembered: Mapping[PodGroupKey, FitBackoff]
) -> dict[PodGroupKey, FitBackoff]:
    awake = cycle.usable(Phase.AWAKE)
    by_key, backoffs = _sort_out(cycle, _without_nominated(cycle, awake), remembered, awake)
    groups = {}
    for key, pods in by_key.items():
        backoff = backoffs[key]
        if cycle.now < backoff.retry_at:
            _put_off(cycle, backoff, pods)
        else:
            cautious = backoff.barred or backoff.strikes or pods[0].needs.unmodelled
            groups[key] = Group(deque(pods), backoff.barred, 1 if cautious else None)

    at_home: set[Group] = set()
    woke_for: dict[Group, set[str]] = {}
    for priority, batch in _exempt_first(cycle, groups):
        _serve(cycle, awake, batch, priority, at_home, woke_for)

    for key, group in groups.items():
        backoff = backoffs[key]
        since = min(backoff.fits_since, cycle.now) if group in at_home else math.inf
        backoff = replace(backoff, fits_since=since, woke=backoff.woke or group in woke_for)
        backoffs[key] = replace(backoff, awaited=frozenset(woke_for.get(group, ())))
        cycle.requeue_at(since + cycle.snapshot.patience_seconds)
        if not group.pods or group.max_nodes == 0:
            continue
        if group.barred:
            backoffs[key] = backoffs[key].exhausted(cycle.now)
            _put_off(cycle, backoffs[key], by_key[key])
        else:
            why = _no_fit(cycle, group)
            cycle.plan.unserved.update((pod.key, why) for pod in group.pods)
    return backoffs


def _sort_out(
    cycle: Cycle,
    pending: list[PodView],
    remembered: Mapping[PodGroupKey, FitBackoff],
    awake: list[NodeView],
) -> tuple[dict[PodGroupKey, list[PodView]], dict[PodGroupKey, FitBackoff]]:
    """Group the pods that are alike, and set apart those of an owner that is backed off."""
    alike: dict[PodGroupKey, list[PodView]] = {}
    suspects = {owner for _, _, owner in remembered}
    for pod in pending:
        apart = pod.owner in suspects and (pod.needs, pod.priority, pod.owner) in remembered
        alike.setdefault((pod.needs, pod.priority, pod.owner if apart else None), []).append(pod)
    by_key, backoffs = {}, {}
    for key, pods in alike.items():
        backoff = _review(cycle, remembered.get(key), pods, awake)
        if key[2] is None and (backoff.barred or backoff.strikes):
            # Others that only ask for the same must not share this pod's back-off.
            owner = pods[0].owner
            if others := [pod for pod in pods if pod.owner != owner]:
                by_key[key], backoffs[key] = (
                    others,
                    FitBackoff(others[0].uid, woke=bool(backoff.strikes)),
                )
            key, pods = (*key[:2], owner), [pod for pod in pods if pod.owner == owner]
        by_key[key], backoffs[key] = pods, backoff
    return by_key, backoffs


def _exempt_first(
    cycle: Cycle, groups: Mapping[PodGroupKey, Group]
) -> list[tuple[float, list[Group]]]:
    """Batches by the highest exemption from a cap that their priority reaches."""
    levels = [
        pool.policy.rules.exempt_priority
        for pool in cycle.pools.values()
        if pool.headroom and pool.policy.rules
    ]
    batches: dict[float, list[Group]] = {}
    for (_, priority, _), group in groups.items():
        level = max((each for each in levels if priority >= each), default=-math.inf)
        batches.setdefault(level, []).append(group)
    return sorted(batches.items(), key=lambda batch: -batch[0])


def _serve(
    cycle: Cycle,
    awake: list[NodeView],
    groups: list[Group],
    priority: float,
    at_home: set[Group],
    woke_for: dict[Group, set[str]],
) -> None:
    for node, placed in claim_awake(cycle, awake, groups):
        at_home.update(group for group, _ in placed)
        if cycle.pools[node.pool].exempts(priority):
            cycle.exempt.add(node.name)
    for group in groups:
        group.pods = deque(pod for pod in group.pods if pod.unschedulable)
        if group in at_home and group.max_nodes:
            group.max_nodes = 0

    def note(node: NodeView, placed: Placed) -> None:
        for group, _ in placed:
            woke_for.setdefault(group, set()).add(node.name)

    left = [group for group in groups if group.pods]
    for node, placed in claim_awake(cycle, still_starting(cycle, awake), left) if left else ():
        note(node, placed)
        for group, _ in placed:
            group.max_nodes = group.max_nodes and 0
    for node, placed in claim_others(cycle, awake, [g for g in groups if g.pods], priority):
        cycle.wake(node, _wanted_for(placed))
        note(node, placed)
    if left := [group for group in groups if group.pods and group.max_nodes != 0]:
        for node, placed in _try_taints(cycle, left, priority):
            note(node, placed)


def _try_taints(cycle: Cycle, groups: list[Group], priority: float) -> Claims:
    """Wake one node to see whether the taints that keep these pods off it go once it has booted."""
    for node, keys in sorted(worth_a_try(cycle), key=lambda each: wake_rank(cycle, each[0])):
        if not cycle.forbids(node, priority) and (placed := fill(cycle.simulation, node, groups)):
            text = f"{_wanted_for(placed).message}, in case {min(keys)} is a startup taint"
            cycle.claimed.add(node.name)
            cycle.wake(node, Why(Reason.UNMODELLED_CONSTRAINT, text))
            yield node, placed
            return


def _put_off(cycle: Cycle, backoff: FitBackoff, pods: list[PodView]) -> None:
    cycle.requeue_at(backoff.retry_at)
    cause = pods[0].needs.unmodelled or f"something else that decides, {_UNKNOWN_CAUSE}"
    why = Why(
        Reason.WAKE_DID_NOT_HELP,
        "the scheduler did not use the nodes that seem to fit it; one more is tried after a "
        f"back-off. Wattnap does not model {cause}",
    )
    cycle.plan.unserved.update((pod.key, why) for pod in pods)


def _without_nominated(cycle: Cycle, awake: list[NodeView]) -> list[PodView]:
    """Place each nominated pod on its node, and return the other pending pods.

    A pod that preempts has its node already, and takes the room of its victims there.
    """
    pending = cycle.snapshot.pending
    names = {pod.nominated_node for pod in pending if pod.nominated_node}
    if not names:
        return list(pending)
    nodes = {node.name: node for node in awake if node.name in names}
    for node in nodes.values():
        cycle.claimed.add(node.name)
        for victim in node.workload:
            if victim.terminating:
                cycle.simulation.remove(node, victim)
    for pod in pending:
        if pod.nominated_node in nodes:
            cycle.simulation.add(nodes[pod.nominated_node], pod)
    return [pod for pod in pending if pod.nominated_node not in nodes]


def _review(
    cycle: Cycle, backoff: FitBackoff | None, pods: list[PodView], awake: list[NodeView]
) -> FitBackoff:
    if backoff is None or all(pod.uid != backoff.witness for pod in pods):
        return FitBackoff(pods[0].uid)
    if backoff.awaited:
        arrived = [node for node in awake if node.name in backoff.awaited]
        starting = {node.name for node in still_starting(cycle, arrived)}
        if unfit := {node.name for node in arrived if not _could_take(node, pods[0])} - starting:
            return backoff.disappointed(frozenset(unfit), cycle.now)
    if cycle.now < backoff.fits_since + cycle.snapshot.patience_seconds:
        return backoff
    homes = frozenset(node.name for node in awake if cycle.simulation.admits(node, pods[0]))
    return backoff.confirmed(homes, cycle.now)


def _could_take(node: NodeView, pod: PodView) -> bool:
    """Whether the node would do if it ran only its daemons."""
    simulation = Simulation([node])
    for other in node.workload:
        simulation.remove(node, other)
    alone = replace(pod.needs, affinity=(), anti_affinity=(), spreads=())
    return simulation.admits(node, replace(pod, needs=alone))


def _wanted_for(placed: Placed) -> Why:
    others = f" and {len(placed) - 1} more" if len(placed) > 1 else ""
    text = f"it is wanted for pod {placed[0][1].key}{others}"
    if unknown := placed[0][1].needs.unmodelled:
        text += f"; nodes wake one at a time, since Wattnap does not model {unknown}"
    return Why(Reason.PENDING_POD, text)


def _no_fit(cycle: Cycle, group: Group) -> Why:
    needs = group.pods[0].needs
    sleepers = [n for phase in (*SOONEST_FIRST, Phase.WAKING) for n in cycle.usable(phase)]
    sleepers = once_started(cycle, sleepers)
    suited = [node for node in sleepers if needs.suits(node.name, node.labels, node.taints)]
    large = [node for node in suited if how_many(needs.requests, node.free, 1)]
    for node in large:
        if rule := cycle.forbids(node, group.pods[0].priority):
            return held_back(rule)
    if not sleepers:
        cause = "no node that could be woken is asleep"
    elif not suited:
        cause = "no sleeping node matches its selector, affinity, tolerations and volumes"
    elif not large:
        short = {r for node in suited for r, n in needs.requests if node.free.get(r, 0) < n}
        cause = f"no sleeping node has enough {' or '.join(sorted(short))} beside its DaemonSets"
    elif all(node.name in cycle.claimed for node in large):
        cause = "every sleeping node that fits it is wanted for other pods"
    elif all(lacks := [cycle.simulation.shortage(node, group.pods[0]) for node in large]):
        cause = f"the sleeping nodes that otherwise fit it lack {lacks[0]}"
    else:
        cause = "its host ports, pod affinity or topology spread rule out the sleeping nodes"
    return Why(Reason.NO_NODE_FITS, cause)
