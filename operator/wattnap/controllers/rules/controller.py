"""Follows which rules are in force, and tells of each one that starts or ends.

The pool's status is the record, so a rule that started while the operator was down is told of too.
"""

import asyncio
import logging

from wattnap.api.base.model import API_VERSION
from wattnap.api.base.status import timestamp
from wattnap.api.v1alpha1.policy import PolicySpec
from wattnap.api.v1alpha1.pool import POOL
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.rules.webhooks import Webhooks
from wattnap.controllers.state.cluster import Fleet
from wattnap.core.energy.caps import Cap
from wattnap.core.framework.rule_caps import CAPS
from wattnap.core.scaledown.over_cap import candidates
from wattnap.kube.client.rest import Json

log = logging.getLogger(__name__)


class RulesController:
    """Tells when a rule starts and ends: in status, in an Event and by its webhook."""

    def __init__(self, context: Context) -> None:
        self.status: dict[str, Json] = {}
        """Its fields of each pool's status."""
        self._cache, self._fleet, self._events = context.cache, context.fleet, context.events
        self._webhooks = Webhooks(context.access)

    def contribute(self, inputs: Inputs, now: float) -> None:
        """After a restart, tell the core from each pool's status which rules were in force."""
        pools, caps = self._cache.custom[POOL.name].items, inputs.memory[CAPS]
        restored = {name: caps.get(name) or Cap(frozenset(self._since(name))) for name in pools}
        inputs.memory = inputs.memory.with_value(CAPS, restored)

    def report(self, decision: Decision, now: float) -> None:
        """Note which rules are in force, and announce each that has started or ended."""
        pools, status = self._cache.custom[POOL.name], {}
        for name, pool in pools.items.items():
            with pools.aside.guard(pool, "following its rules"):
                status[name] = self._follow(decision, name, now)
        self.status = status

    def _follow(self, decision: Decision, name: str, now: float) -> Json:
        tasks, fleet, plan = decision.tasks, self._fleet, decision.plan
        entry = fleet.inventory.pools[name]
        cap, before = plan.caps.get(name), self._since(name)
        holding = sorted(cap.holding) if cap else []
        count = candidates(cap, fleet.policy[name], [fleet.views[n] for n in entry.nodes])
        since = {rule: before.get(rule) or timestamp(now, "seconds") for rule in holding}
        unknown = [f"{rule}: {cause}" for rule, cause in cap.unknown] if cap else []
        status = {
            "candidates": count,
            "rules": [{"pool": name, "name": r, "since": t} for r, t in since.items()] or None,
            "rulesWithoutSignal": unknown or None,
        }
        for rule in sorted(before.keys() ^ since.keys()):
            news = {"pool": name, "rule": rule, "candidates": count, "nodes": len(entry.nodes)}
            news |= {"event": "started" if rule in since else "ended", "time": timestamp(now)}
            self._tell(tasks, fleet, name, news)
        return status

    def _since(self, pool: str) -> dict[str, str]:
        known = self.status.get(pool) or self._cache.custom[POOL.name].items[pool].status
        return {rule["name"]: rule["since"] for rule in known.get("rules") or ()}

    def _tell(self, tasks: asyncio.TaskGroup, fleet: Fleet, pool: str, news: Json) -> None:
        text = "the rule {rule} {event}: {candidates} of {nodes} nodes may be awake".format(**news)
        log.info("pool %s: %s", pool, text)
        meta = self._cache.custom[POOL.name].items[pool].metadata
        reason = f"Rule{news['event'].title()}"
        self._events.post(API_VERSION, POOL.name, meta, reason, text, warning=False)

        def failed(cause: str) -> None:
            message = f"the webhook of the rule {news['rule']} failed: {cause}"
            log.warning("pool %s: %s", pool, message)
            self._events.post(API_VERSION, POOL.name, meta, "WebhookFailed", message, warning=True)

        policy = fleet.inventory.policies.get(fleet.inventory.pools[pool].policy_name)
        # Observe touches nothing, and what a webhook sets off is unknown.
        if isinstance(policy, PolicySpec) and fleet.policy[pool].enforce:
            for rule in policy.rules:
                if rule.name == news["rule"] and rule.webhook:
                    tasks.create_task(self._webhooks.call(rule.webhook, news, failed))
