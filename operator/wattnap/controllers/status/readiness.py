"""Keeps a pool's Ready condition false for as long as the operator cannot act on the pool."""

import math

from wattnap.api.v1alpha1.pool import POOL
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.core.reasons import Reason, Why

_STALE_SECONDS = 3
"""One watch is often a moment behind another, which is no news."""
_NO_STATUS = Why(Reason.CHECK_FAILED, "the operator cannot work out its status; see its log")
_STALE = Why(Reason.STALE_CACHE, "a watch is failing, so no node goes to sleep")


class ReadinessController:
    """Says why a pool is not Ready, and writes that itself if the rest of the status fails.

    It reads as little as it can, since it has to work when other controllers do not.
    """

    def __init__(self, context: Context) -> None:
        self.reported: set[str] = set()
        """The pools whose whole status has been offered in this pass."""
        self._cache, self._fleet, self._statuses = context.cache, context.fleet, context.statuses
        self._stale_since = math.inf

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Pause every pool while a CRD is missing, as its resources may have kept nodes awake."""
        self.reported.clear()
        self._stale_since = math.inf if inputs.fresh else min(self._stale_since, now)
        if now < self._stale_since + _STALE_SECONDS:
            inputs.requeue_at(self._stale_since + _STALE_SECONDS)
        if missing := [kind for kind, watch in self._cache.custom.items() if not watch.served]:
            inputs.fresh = False
            why = Why(Reason.CRD_MISSING, f"the CRD of {missing[0]} is not installed")
            for name in self._fleet.policy:
                inputs.pause_pool(name, why)

    def report(self, decision: Decision, now: float) -> None:
        """Write the Ready condition of each pool that has had no status in this pass."""
        for name, pool in self._cache.custom[POOL.name].items.items():
            if name not in self.reported:
                problem = self.problem(name, now) or _NO_STATUS
                self._statuses.offer(decision.tasks, POOL, pool, {}, problem, now)

    def problem(self, pool: str, now: float) -> Why | None:
        """Return why the pool is not Ready, or None."""
        policy, entry = self._fleet.policy.get(pool), self._fleet.inventory.pools.get(pool)
        if policy is None or entry is None:
            return _NO_STATUS
        stale = _STALE if now >= self._stale_since + _STALE_SECONDS else None
        return policy.paused or entry.problem or stale
