"""Turns the pending pods of each PodGroup into one gang."""

import math
from collections import Counter, defaultdict

from wattnap.api.base.status import timestamp
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.core.model.plan import GangPlan
from wattnap.core.model.snapshot import Gang, PodView
from wattnap.core.reasons import Reason, Why
from wattnap.kube.types.gangs import COSCHEDULING, TASK, VOLCANO, PodGroup, pod_group_of
from wattnap.kube.types.pods import Pod

_PATIENCE_SECONDS = 300
"""Coscheduling waits a minute for a gang, and the scheduler may then back off."""
_ESTIMATE_STEP_SECONDS = 30

_GroupId = tuple[str, str]


def outlook(plan: GangPlan) -> str:
    """Say what a gang waits for, and when it should start."""
    if math.isinf(plan.ready_at):
        return plan.why.message
    at = math.ceil(plan.ready_at / _ESTIMATE_STEP_SECONDS) * _ESTIMATE_STEP_SECONDS
    return f"{plan.why.message}; all should be by {timestamp(at, 'seconds')}"


class PodGroupController:
    """Has all the nodes of a PodGroup woken or none, and posts Events on what it waits for."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._groups = {
            api: context.cache.watch(
                f"/apis/{api}/podgroups", PodGroup, lambda *_: None, optional=True
            ).items
            for api in (VOLCANO, COSCHEDULING)
        }
        self._group_of: dict[str, _GroupId] = {}
        """For each unbound member, by the pod's key."""
        self._bound: defaultdict[_GroupId, dict[str, str]] = defaultdict(dict)
        """The task of each bound member."""
        self._waiting: dict[_GroupId, Why | None] = {}
        self._told: dict[_GroupId, str] = {}
        context.cache.subscribe(Pod, self._on_pod)

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Take the members of each PodGroup that is short out of the pending pods."""
        members: defaultdict[_GroupId, list[PodView]] = defaultdict(list)
        for pod in inputs.pending if self._group_of else ():
            if group_id := self._group_of.get(pod.key):
                members[group_id].append(pod)
        self._waiting, taken = {}, set[str]()
        for group_id, pods in members.items():
            group = self._groups[group_id[0]].get(group_id[1])
            # Until the scheduler has tried them, they claim room and wake nothing, like any pod.
            if group and any(pod.unschedulable for pod in pods):
                self._offer(inputs, group_id, group, pods)
            if group_id in self._waiting:
                taken.update(pod.key for pod in pods)
        if taken:
            inputs.pending = [pod for pod in inputs.pending if pod.key not in taken]

    def _offer(
        self, inputs: Inputs, group_id: _GroupId, group: PodGroup, pods: list[PodView]
    ) -> None:
        bound = self._bound.get(group_id, {})
        short = group.spec.min_member - group.status.succeeded - len(bound)
        if group.spec.min_member <= 1 or short <= 0:
            return
        if len(pods) < short and not bound:
            text = f"only {len(pods)} of its {short} pods exist, so no node is woken"
            self._waiting[group_id] = Why(Reason.GANG_WAITS, text)
            return
        lacking = Counter(group.spec.min_task_member)
        lacking.subtract(bound.values())
        first: list[PodView] = []
        rest: list[PodView] = []
        for pod in pods:
            task = self._context.cache.pods.items[pod.key].metadata.annotations.get(TASK, "")
            (first if lacking[task] > 0 else rest).append(pod)
            lacking[task] -= 1
        at_least = min(max(short, len(first)), len(pods))
        name = _name(group_id)
        inputs.add_gang(Gang(name, (*first, *rest), at_least, patience_seconds=_PATIENCE_SECONDS))
        self._waiting[group_id] = None

    def report(self, decision: Decision, now: float) -> None:
        """Post an Event on each waiting PodGroup whose outlook has changed."""
        told = {}
        for group_id, why in self._waiting.items():
            plan = GangPlan(why) if why else decision.plan.gangs[_name(group_id)]
            text = told[group_id] = outlook(plan)
            if self._told.get(group_id) != text:
                api, key = group_id
                about, reason = self._groups[api][key].metadata, plan.why.reason
                warning = reason is Reason.GANG_NEVER_FITS
                self._context.events.post(api, "PodGroup", about, reason, text, warning=warning)
        self._told = told

    def _on_pod(self, old: Pod | None, new: Pod | None, view: PodView | None) -> None:
        if old and (group_id := pod_group_of(old.metadata)):
            self._group_of.pop(old.metadata.key, None)
            self._bound[group_id].pop(old.metadata.key, None)
            if not self._bound[group_id]:
                del self._bound[group_id]
        if new and (group_id := pod_group_of(meta := new.metadata)):
            if not new.spec.node_name:
                self._group_of[meta.key] = group_id
            elif not meta.deletion_timestamp:
                self._bound[group_id][meta.key] = meta.annotations.get(TASK, "")


def _name(group_id: _GroupId) -> str:
    return f"PodGroup {group_id[1]}" + (" of Volcano" if group_id[0] == VOLCANO else "")
