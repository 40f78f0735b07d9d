"""Tells pending pods why no node is woken for them."""

from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.core.reasons import Why


class UnservedPodsController:
    """Posts an Event on each unschedulable pod for which nothing is woken, once for each cause."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._told: dict[str, Why] = {}

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add nothing."""

    def report(self, decision: Decision, now: float) -> None:
        """Post the Events, unless every pool is only observed."""
        context, unserved = self._context, decision.plan.unserved
        if not any(pool.enforce for pool in context.fleet.policy.values()):
            return
        for key, why in unserved.items():
            # A controller may have added a pod that the cluster does not have.
            if self._told.get(key) != why and (pod := context.cache.pods.items.get(key)):
                text = f"no node is woken: {why.message}"
                context.events.post("v1", "Pod", pod.metadata, why.reason, text, warning=True)
        self._told = dict(unserved)
