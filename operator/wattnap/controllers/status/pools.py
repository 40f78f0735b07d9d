"""Writes the status of pools and policies."""

from wattnap.api.v1alpha1.policy import POLICY, PolicySpec
from wattnap.api.v1alpha1.pool import POOL
from wattnap.controllers.accounting.bills import FIELDS, books_status
from wattnap.controllers.accounting.energy import Account, tally
from wattnap.controllers.accounting.last_day import LastDay
from wattnap.controllers.accounting.months import Months
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.metrics.registry import Metrics
from wattnap.controllers.rules.controller import RulesController
from wattnap.controllers.state.cluster import Fleet
from wattnap.controllers.status.devices import watts_source
from wattnap.controllers.status.readiness import ReadinessController
from wattnap.core.model.device import Phase
from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap.core.reasons import Why
from wattnap.kube.blockers.pod_policy import to_pod_policy
from wattnap.kube.blockers.rule_review import review
from wattnap.kube.client.rest import Json
from wattnap.kube.types.objects import Custom

_TOTALS = {"watts", "wattsSource", "energyKwh", "monthKwh", "savedKwh", "wouldSaveKwh"}
_TOTALS |= {"history", "lastDay", *FIELDS.values()}


def _warnings(fleet: Fleet, spec: PolicySpec, pools: list[str]) -> list[str]:
    """Describe each rule of the policy's drain.pods that does not work."""
    if not spec.drain.pods:
        return []
    policy = to_pod_policy(spec.drain)
    nodes = [node for pool in pools for node in fleet.inventory.pools[pool].nodes]
    where = "on the nodes of the pools that use this policy"
    found = review(policy, fleet.blockers.uses(nodes), where)
    return [f"{each.rule} {each.cause}" for each in found]


def _resume(pool: Custom, now: float) -> tuple[Account, Months, LastDay]:
    return Account.resume(pool.status, now), Months(pool.status), LastDay(pool.status)


class StatusController:
    """Accounts for each pool's energy, and shows it in status and in the metrics."""

    def __init__(
        self,
        context: Context,
        rules: RulesController,
        readiness: ReadinessController,
        metrics: Metrics,
    ) -> None:
        self.accounts: dict[str, Account] = {}
        self.months: dict[str, Months] = {}
        """Both are by the pool's name."""
        self._cache, self._fleet, self._statuses = context.cache, context.fleet, context.statuses
        self._rules, self._readiness, self._metrics = rules, readiness, metrics
        self._by_uid: dict[str, tuple[Account, Months, LastDay]] = {}

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add each pool's kWh of this month. Before its first report, its status stands in."""
        pools = self._cache.custom[POOL.name].items
        stored = {name: pool.status.get("monthKwh", 0) for name, pool in pools.items()}
        counted = {name: a.month_joules / JOULES_PER_KWH for name, a in self.accounts.items()}
        inputs.standing.month_kwh = stored | counted

    def report(self, decision: Decision, now: float) -> None:
        """Bring the accounts up to date, and write the status of the pools and the policies."""
        pools, policies = self._cache.custom[POOL.name], self._cache.custom[POLICY.name]
        known, self._by_uid, self.accounts, self.months = self._by_uid, {}, {}, {}
        for name, pool in pools.items.items():
            uid = pool.metadata.uid
            with pools.aside.guard(pool, "working out its status"):
                self._by_uid[uid] = known.get(uid) or _resume(pool, now)
                self.accounts[name], self.months[name], day = self._by_uid[uid]
                self._report_pool(decision, pool, day, now)
                self._readiness.reported.add(name)
        for policy in policies.items.values():
            with policies.aside.guard(policy, "working out its status"):
                self._report_policy(decision, policy, now)
        self._metrics.governed = self._rules.status
        self._metrics.latest = (self._fleet, decision.plan, self.accounts)

    def _report_pool(self, decision: Decision, pool: Custom, day: LastDay, now: float) -> None:
        fleet, name = self._fleet, pool.metadata.name
        account, zone = self.accounts[name], fleet.inventory.pools[name].time_zone
        with self.months[name].counting(account):
            account.advance(tally(fleet, decision.plan, name), now, zone)
        account.follow(fleet.policy[name].tariffs, decision.snapshot.signals)
        status = self._pool_status(fleet, name) | self._rules.status.get(name, {})
        day.follow(account)
        status["lastDay"] = day.quarters or None
        problem = self._readiness.problem(name, now)
        self._statuses.offer(decision.tasks, POOL, pool, status, problem, now, _TOTALS)

    def _report_policy(self, decision: Decision, policy: Custom, now: float) -> None:
        fleet, name, by_rules = self._fleet, policy.metadata.name, self._rules.status
        users = [n for n, pool in fleet.inventory.pools.items() if pool.policy_name == name]
        rules = [rule for user in users for rule in by_rules.get(user, {}).get("rules") or ()]
        spec = fleet.inventory.policies[name]
        found = spec if isinstance(spec, Why) else fleet.inventory.model_of(spec)
        problem = found if isinstance(found, Why) else None
        warnings = [] if isinstance(spec, Why) else _warnings(fleet, spec, users)
        status = {"pools": users, "rules": rules or None, "warnings": warnings or None}
        self._statuses.offer(decision.tasks, POLICY, policy, status, problem, now)

    def _pool_status(self, fleet: Fleet, name: str) -> Json:
        account = self.accounts[name]
        now, phases = account.now, account.now.phases
        observing = not fleet.policy[name].enforce
        return {
            "nodes": phases.total(),
            "awake": phases[Phase.AWAKE],
            "asleep": phases[Phase.ASLEEP],
            "changing": phases[Phase.DRAINING] + phases[Phase.STOPPING] + phases[Phase.WAKING],
            "failed": phases[Phase.FAILED],
            "withoutDevice": now.without_device or None,
            "watts": round(now.watts, 1),
            "wattsSource": watts_source(now.measured),
            "energyKwh": round(account.joules / JOULES_PER_KWH, 6),
            "month": account.month,
            "monthKwh": round(account.month_joules / JOULES_PER_KWH, 6),
            "savedKwh": round(account.saved_joules / JOULES_PER_KWH, 6),
            "wouldSleep": now.would_sleep if observing else None,
            "wouldSaveWatts": round(now.would_save_watts, 1) if observing else None,
            "wouldSaveKwh": round(account.would_save_joules / JOULES_PER_KWH, 6) or None,
            **books_status(account.books),
            "history": self.months[name].status(),
        }
