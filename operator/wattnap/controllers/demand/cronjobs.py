"""Turns CronJobs into the pods that are expected of their next runs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.demand.gated_pods import once_released
from wattnap.core.model.policy import Strategy
from wattnap.core.model.snapshot import PodView, UpcomingPods
from wattnap.core.reasons import Reason, Why
from wattnap.kube.client.scheduling_gates import is_flexible
from wattnap.kube.client.set_aside import SetAside
from wattnap.kube.types.cron import next_time
from wattnap.kube.types.jobs import CronJob
from wattnap.kube.types.pods import Pod

GRACE_SECONDS = 30
"""How long after its time a run's pods are still waited for."""
_MOST_PODS = 10_000


@dataclass(slots=True)
class _Run:
    cron: CronJob
    at: float
    job: str
    pods: tuple[PodView, ...]
    """Those that have yet to appear."""


class CronJobController:
    """Has the pools under the strategy Adaptive wake nodes ahead of each run of a CronJob."""

    def __init__(self, context: Context) -> None:
        self._cron_jobs = CronJobs(context.cache.countable_view_of, context.cache.cron_jobs.aside)
        context.cache.subscribe(CronJob, self._cron_jobs.on_cron_job)
        context.cache.subscribe(Pod, once_released(self._on_pod))

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add the pods of each CronJob's next run."""
        policy = inputs.fleet.policy
        pools = frozenset(
            name for name in policy if policy[name].sleep.strategy is Strategy.ADAPTIVE
        )
        inputs.add_upcoming(self._cron_jobs.expected(pools, now))
        inputs.requeue_at(self._cron_jobs.valid_until)

    def report(self, decision: Decision, now: float) -> None:
        """Report nothing."""

    def _on_pod(self, old: Pod | None, new: Pod | None, view: PodView | None) -> None:
        if new and not (old and old.metadata.uid == new.metadata.uid):
            self._cron_jobs.on_new_pod(new)


class CronJobs:
    """Keeps the next run of every CronJob."""

    def __init__(self, view_of: Callable[[Pod], PodView], aside: SetAside) -> None:
        self._view_of, self._aside = view_of, aside
        self._unplanned: dict[str, CronJob] = {}
        self._runs: dict[str, _Run] = {}
        self._expected: list[UpcomingPods] = []
        self._pools: frozenset[str] = frozenset()
        self.valid_until = -math.inf

    def on_cron_job(self, old: CronJob | None, new: CronJob | None) -> None:
        """Record a change of a CronJob, and plan its next run anew if its spec changed."""
        self.valid_until = -math.inf
        if old:
            key = old.metadata.key
            same = new and (new.metadata.uid, new.spec) == (old.metadata.uid, old.spec)
            if new and same and key in self._runs:
                self._runs[key].cron = new
                return
            self._runs.pop(key, None)
            self._unplanned.pop(key, None)
        if new and not (new.spec.suspend or new.spec.job_template.spec.suspend):
            self._unplanned[new.metadata.key] = new

    def on_new_pod(self, pod: Pod) -> None:
        """Expect one pod fewer of the run that this new pod belongs to."""
        owner = pod.metadata.controller
        if owner and owner.kind == "Job":
            run = self._runs.get(f"{pod.metadata.namespace}/{owner.name.rpartition('-')[0]}")
            if run and run.job == owner.name:
                run.pods, self.valid_until = run.pods[1:], -math.inf

    def expected(self, pools: frozenset[str], now: float) -> list[UpcomingPods]:
        """Return the pods of each CronJob's next run. `pools` may wake nodes for them."""
        if not pools:
            self.valid_until, self._pools = math.inf, pools
            return []
        if now >= self.valid_until or pools != self._pools:
            self._pools = pools
            self._renew(now)
        return self._expected

    def _renew(self, now: float) -> None:
        for key, run in list(self._runs.items()):
            if not run.pods or now >= run.at + GRACE_SECONDS:
                # By the operator's clock, the pods may have come a little early.
                self._plan(self._runs.pop(key).cron, max(now, run.at))
        while self._unplanned:
            self._plan(self._unplanned.popitem()[1], now)
        runs = self._runs.values()
        self.valid_until = min((run.at for run in runs), default=math.inf) + GRACE_SECONDS
        self._expected = [
            UpcomingPods(run.at, run.pods, _why(run), self._pools)
            for run in runs
            if _adds_pods(run)
        ]

    def _plan(self, cron: CronJob, after: float) -> None:
        with self._aside.guard(cron, "planning its next run"):
            self._plan_run(cron, after)

    def _plan_run(self, cron: CronJob, after: float) -> None:
        meta, job = cron.metadata, cron.spec.job_template.spec
        last = cron.status.last_schedule_time or meta.creation_timestamp
        anchor = last.timestamp() if last else after
        at = next_time(cron.spec.schedule, cron.spec.time_zone, after, anchor)
        if at < math.inf and job.width() and not is_flexible(job.template.spec):
            pods = (self._view_of(job.pod(meta)),) * min(job.width(), _MOST_PODS)
            # This is how the controller names the Job of a run.
            self._runs[meta.key] = _Run(cron, at, f"{meta.name}-{int(at // 60)}", pods)


def _adds_pods(run: _Run) -> bool:
    """Under Forbid and Replace, a run gets the room of the one before, if that is still going."""
    earlier = any(job.name != run.job for job in run.cron.status.active)
    return run.cron.spec.concurrency_policy == "Allow" or not earlier


def _why(run: _Run) -> Why:
    return Why(Reason.EXPECTED_POD, f"the CronJob {run.cron.metadata.key} is about to need it")
