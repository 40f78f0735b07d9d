"""Serves the pending pods, and says why when nothing is woken for one."""

import math
from collections import deque
from collections.abc import Mapping

from msgspec.structs import replace

from wattnap.core.framework.cycle import Draft
from wattnap.core.framework.headroom import held_back
from wattnap.core.lifecycle.startup_taints import once_started, still_starting, worth_a_try
from wattnap.core.model.constraints import how_many
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView, PodView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.backoff import Doubt, Kin
from wattnap.core.scaleup.floors import SOONEST_FIRST, wake_rank
from wattnap.core.scaleup.reserve import Claims, claim_awake, claim_others
from wattnap.core.scheduling.binpack import Group, Placed, fill
from wattnap.core.scheduling.simulation import Trial

_UNKNOWN_CAUSE = "such as a scheduler plugin, an extender or an admission webhook"


def serve_pending(draft: Draft, remembered: Mapping[Kin, Doubt]) -> dict[Kin, Doubt]:
    """Claim and wake nodes, and return the doubts to remember."""
    awake = draft.usable(Phase.AWAKE)
    by_kin, doubts = _sort_out(draft, _without_nominated(draft, awake), remembered, awake)
    groups = {}
    for kin, pods in by_kin.items():
        doubt = doubts[kin]
        if draft.now < doubt.retry_at:
            _put_off(draft, doubt, pods)
        else:
            cautious = doubt.barred or doubt.strikes or pods[0].needs.unmodelled
            groups[kin] = Group(deque(pods), doubt.barred, 1 if cautious else None)

    at_home: set[Group] = set()
    woke_for: dict[Group, set[str]] = {}
    for priority, batch in _exempt_first(draft, groups):
        _serve(draft, awake, batch, priority, at_home, woke_for)

    for kin, group in groups.items():
        doubt = doubts[kin]
        since = min(doubt.fits_since, draft.now) if group in at_home else math.inf
        doubt = replace(doubt, fits_since=since, woke=doubt.woke or group in woke_for)
        doubts[kin] = replace(doubt, awaited=frozenset(woke_for.get(group, ())))
        draft.look_at(since + draft.snapshot.patience_seconds)
        if not group.pods or group.max_nodes == 0:
            continue
        if group.barred:
            doubts[kin] = doubts[kin].exhausted(draft.now)
            _put_off(draft, doubts[kin], by_kin[kin])
        else:
            why = _no_fit(draft, group)
            draft.plan.unserved.update((pod.key, why) for pod in group.pods)
    return doubts


def _sort_out(
    draft: Draft, pending: list[PodView], remembered: Mapping[Kin, Doubt], awake: list[NodeView]
) -> tuple[dict[Kin, list[PodView]], dict[Kin, Doubt]]:
    """Group the pods that are alike, and set apart those of an owner that is in doubt."""
    alike: dict[Kin, list[PodView]] = {}
    suspects = {owner for _, _, owner in remembered}
    for pod in pending:
        apart = pod.owner in suspects and (pod.needs, pod.priority, pod.owner) in remembered
        alike.setdefault((pod.needs, pod.priority, pod.owner if apart else None), []).append(pod)
    by_kin, doubts = {}, {}
    for kin, pods in alike.items():
        doubt = _review(draft, remembered.get(kin), pods, awake)
        if kin[2] is None and (doubt.barred or doubt.strikes):
            # Others that only ask for the same must not share this pod's back-off.
            owner = pods[0].owner
            if others := [pod for pod in pods if pod.owner != owner]:
                by_kin[kin], doubts[kin] = others, Doubt(others[0].uid, woke=bool(doubt.strikes))
            kin, pods = (*kin[:2], owner), [pod for pod in pods if pod.owner == owner]
        by_kin[kin], doubts[kin] = pods, doubt
    return by_kin, doubts


def _exempt_first(draft: Draft, groups: Mapping[Kin, Group]) -> list[tuple[float, list[Group]]]:
    """Batches by the highest exemption from a cap that their priority reaches."""
    levels = [
        pool.policy.rules.exempt_priority
        for pool in draft.pools.values()
        if pool.headroom and pool.policy.rules
    ]
    batches: dict[float, list[Group]] = {}
    for (_, priority, _), group in groups.items():
        level = max((each for each in levels if priority >= each), default=-math.inf)
        batches.setdefault(level, []).append(group)
    return sorted(batches.items(), key=lambda batch: -batch[0])


def _serve(
    draft: Draft,
    awake: list[NodeView],
    groups: list[Group],
    priority: float,
    at_home: set[Group],
    woke_for: dict[Group, set[str]],
) -> None:
    for node, placed in claim_awake(draft, awake, groups):
        at_home.update(group for group, _ in placed)
        if draft.pools[node.pool].exempts(priority):
            draft.exempt.add(node.name)
    for group in groups:
        group.pods = deque(pod for pod in group.pods if pod.unschedulable)
        if group in at_home and group.max_nodes:
            group.max_nodes = 0

    def note(node: NodeView, placed: Placed) -> None:
        for group, _ in placed:
            woke_for.setdefault(group, set()).add(node.name)

    left = [group for group in groups if group.pods]
    for node, placed in claim_awake(draft, still_starting(draft, awake), left) if left else ():
        note(node, placed)
        for group, _ in placed:
            group.max_nodes = group.max_nodes and 0
    for node, placed in claim_others(draft, awake, [g for g in groups if g.pods], priority):
        draft.wake(node, _wanted_for(placed))
        note(node, placed)
    if left := [group for group in groups if group.pods and group.max_nodes != 0]:
        for node, placed in _try_taints(draft, left, priority):
            note(node, placed)


def _try_taints(draft: Draft, groups: list[Group], priority: float) -> Claims:
    """Wake one node to see whether the taints that keep these pods off it go once it has booted."""
    for node, keys in sorted(worth_a_try(draft), key=lambda each: wake_rank(draft, each[0])):
        if not draft.forbids(node, priority) and (placed := fill(draft.trial, node, groups)):
            text = f"{_wanted_for(placed).message}, in case {min(keys)} is a startup taint"
            draft.claimed.add(node.name)
            draft.wake(node, Why(Reason.UNMODELLED_CONSTRAINT, text))
            yield node, placed
            return


def _put_off(draft: Draft, doubt: Doubt, pods: list[PodView]) -> None:
    draft.look_at(doubt.retry_at)
    cause = pods[0].needs.unmodelled or f"something else that decides, {_UNKNOWN_CAUSE}"
    why = Why(
        Reason.WAKE_DID_NOT_HELP,
        "the scheduler did not use the nodes that seem to fit it; one more is tried after a "
        f"back-off. Wattnap does not model {cause}",
    )
    draft.plan.unserved.update((pod.key, why) for pod in pods)


def _without_nominated(draft: Draft, awake: list[NodeView]) -> list[PodView]:
    """A pod that preempts has its node already, and takes the room of its victims there."""
    pending = draft.snapshot.pending
    names = {pod.nominated_node for pod in pending if pod.nominated_node}
    if not names:
        return list(pending)
    nodes = {node.name: node for node in awake if node.name in names}
    for node in nodes.values():
        draft.claimed.add(node.name)
        for victim in node.workload:
            if victim.terminating:
                draft.trial.remove(node, victim)
    for pod in pending:
        if pod.nominated_node in nodes:
            draft.trial.add(nodes[pod.nominated_node], pod)
    return [pod for pod in pending if pod.nominated_node not in nodes]


def _review(draft: Draft, doubt: Doubt | None, pods: list[PodView], awake: list[NodeView]) -> Doubt:
    if doubt is None or all(pod.uid != doubt.witness for pod in pods):
        return Doubt(pods[0].uid)
    if doubt.awaited:
        arrived = [node for node in awake if node.name in doubt.awaited]
        starting = {node.name for node in still_starting(draft, arrived)}
        if unfit := {node.name for node in arrived if not _could_take(node, pods[0])} - starting:
            return doubt.disappointed(frozenset(unfit), draft.now)
    if draft.now < doubt.fits_since + draft.snapshot.patience_seconds:
        return doubt
    homes = frozenset(node.name for node in awake if draft.trial.admits(node, pods[0]))
    return doubt.confirmed(homes, draft.now)


def _could_take(node: NodeView, pod: PodView) -> bool:
    """Whether the node would do if it ran only its daemons."""
    trial = Trial([node])
    for other in node.workload:
        trial.remove(node, other)
    alone = replace(pod.needs, affinity=(), anti_affinity=(), spreads=())
    return trial.admits(node, replace(pod, needs=alone))


def _wanted_for(placed: Placed) -> Why:
    others = f" and {len(placed) - 1} more" if len(placed) > 1 else ""
    text = f"it is wanted for pod {placed[0][1].key}{others}"
    if unknown := placed[0][1].needs.unmodelled:
        text += f"; nodes wake one at a time, since Wattnap does not model {unknown}"
    return Why(Reason.PENDING_POD, text)


def _no_fit(draft: Draft, group: Group) -> Why:
    needs = group.pods[0].needs
    sleepers = [n for phase in (*SOONEST_FIRST, Phase.WAKING) for n in draft.usable(phase)]
    sleepers = once_started(draft, sleepers)
    suited = [node for node in sleepers if needs.suits(node.name, node.labels, node.taints)]
    large = [node for node in suited if how_many(needs.requests, node.free, 1)]
    for node in large:
        if rule := draft.forbids(node, group.pods[0].priority):
            return held_back(rule)
    if not sleepers:
        cause = "no node that could be woken is asleep"
    elif not suited:
        cause = "no sleeping node matches its selector, affinity, tolerations and volumes"
    elif not large:
        short = {r for node in suited for r, n in needs.requests if node.free.get(r, 0) < n}
        cause = f"no sleeping node has enough {' or '.join(sorted(short))} beside its DaemonSets"
    elif all(node.name in draft.claimed for node in large):
        cause = "every sleeping node that fits it is wanted for other pods"
    elif all(lacks := [draft.trial.shortage(node, group.pods[0]) for node in large]):
        cause = f"the sleeping nodes that otherwise fit it lack {lacks[0]}"
    else:
        cause = "its host ports, pod affinity or topology spread rule out the sleeping nodes"
    return Why(Reason.NO_NODE_FITS, cause)
