"""Writes the status of pools and policies, and works out that of devices.

A status is written when it changes. Running totals alone cause a write only once in a period.
"""

import asyncio
import math
from collections.abc import Callable, Mapping

from wattnap.api.base.model import Kind
from wattnap.api.base.status import readiness, store_state
from wattnap.api.v1alpha1.policy import POLICY, PolicySpec
from wattnap.api.v1alpha1.pool import POOL
from wattnap.controllers.accounting.bills import FIELDS, books_status
from wattnap.controllers.accounting.energy import Account, cpu_load, tally
from wattnap.controllers.accounting.months import Months
from wattnap.controllers.state.cluster import Fleet
from wattnap.controllers.state.device import Device
from wattnap.core.energy.signal import Signal
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.plan import Plan
from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap.core.reasons import Reason, Why
from wattnap.kube.blockers.pod_policy import to_pod_policy
from wattnap.kube.blockers.rule_review import review
from wattnap.kube.cache import Cache
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.client.status_writer import StatusWriter
from wattnap.kube.types.objects import Custom

_TOTALS = {"watts", "wattsSource", "energyKwh", "monthKwh", "savedKwh", "wouldSaveKwh"}
_TOTALS |= {"history", *FIELDS.values()}
_PAUSE_SECONDS = 0.5
_NOTABLE_WATTS = 0.1
_UNFIT = (
    Reason.IDENTITY_MISMATCH,
    Reason.IDENTITY_UNVERIFIED,
    Reason.UNTESTED,
    Reason.NO_GRACEFUL_SHUTDOWN,
)


def device_status(fleet: Fleet, plan: Plan, device: Device, state: DeviceState, now: float) -> Json:
    """The status to write for a device in this state, or {} if the stored one will do."""
    node, stored = device.entry.key, device.resource.status
    view = fleet.views.get(node)
    why = state.why
    if state.phase is Phase.AWAKE and state is device.state:
        why = plan.why(view) if view else device.problem or plan.reasons.get(node, why)
    elif state.phase is Phase.ASLEEP:
        why = plan.reasons.get(node, why)
    problem = device.problem or fleet.inventory.contested.get(node)
    if not problem and view and view.blocker and view.blocker.reason in _UNFIT:
        problem = view.blocker
    if state.phase is Phase.FAILED:
        problem = problem or state.why
    watts, measured = device.draw(cpu_load(view))
    facts = {
        "pool": fleet.inventory.pool_of.get(node),
        "power": device.poller.reading.power.value if device.poller else None,
        "wattsSource": _source({measured}),
        "meterProblem": device.meter_problem(),
    } | device.meter.unsaved(stored)
    drifted = abs(watts - stored.get("watts", math.inf)) > max(_NOTABLE_WATTS * watts, 2)
    basis = (device.resource, state, why, problem, facts)
    if basis == device.settled and not drifted:
        return {}
    generation = device.resource.metadata.generation
    status = store_state(state, why) | readiness(stored, generation, problem, now) | facts
    if drifted or _differs(status, stored):
        return status | {"watts": round(watts, 1)}
    device.settled = basis
    return {}


def _warnings(fleet: Fleet, spec: PolicySpec, pools: list[str]) -> list[str]:
    """Describe each rule of the policy's drain.pods that does not work."""
    if not spec.drain.pods:
        return []
    policy = to_pod_policy(spec.drain)
    nodes = [node for pool in pools for node in fleet.inventory.pools[pool].nodes]
    where = "on the nodes of the pools that use this policy"
    found = review(policy, fleet.blockers.uses(nodes), where)
    return [f"{each.rule} {each.cause}" for each in found]


def _source(measured: set[bool]) -> str:
    return "Mixed" if len(measured) > 1 else "Measured" if True in measured else "Modelled"


def _differs(status: Json, stored: Json) -> bool:
    return any(stored.get(key) != value for key, value in status.items())


class StatusReporter:
    def __init__(
        self, client: Client, cache: Cache, totals_seconds: float, on_done: Callable[[], None]
    ) -> None:
        self.accounts: dict[str, Account] = {}
        self.months: dict[str, Months] = {}
        """Both are by the pool's name."""
        self._cache = cache
        self._totals_seconds = totals_seconds
        self._by_uid: dict[str, tuple[Account, Months]] = {}
        self._writer = StatusWriter(client, _PAUSE_SECONDS, on_done)
        self._written_at: dict[str, float] = {}

    def month_kwh(self) -> dict[str, float]:
        """Before a pool's first report, its status stands in."""
        pools = self._cache.custom[POOL.name].items
        stored = {name: pool.status.get("monthKwh", 0) for name, pool in pools.items()}
        return stored | {name: a.month_joules / JOULES_PER_KWH for name, a in self.accounts.items()}

    def report(
        self,
        tasks: asyncio.TaskGroup,
        fleet: Fleet,
        plan: Plan,
        governed: Mapping[str, Json],
        signals: Mapping[str, Signal],
        now: float,
    ) -> None:
        pools = self._cache.custom[POOL.name].items
        self._by_uid = {
            pool.metadata.uid: self._by_uid.get(pool.metadata.uid)
            or (Account.resume(pool.status, now), Months(pool.status))
            for pool in pools.values()
        }
        self.accounts = {name: self._by_uid[pool.metadata.uid][0] for name, pool in pools.items()}
        self.months = {name: self._by_uid[pool.metadata.uid][1] for name, pool in pools.items()}
        for name, pool in pools.items():
            with self.months[name].counting(self.accounts[name]):
                self.accounts[name].advance(
                    tally(fleet, plan, name), now, fleet.inventory.pools[name].time_zone
                )
            self.accounts[name].follow(fleet.policy[name].tariffs, signals)
            problem = fleet.policy[name].paused or fleet.inventory.pools[name].problem
            self.offer(
                tasks, POOL, pool, self._pool_status(fleet, name) | governed[name], problem, now
            )
        for name, policy in self._cache.custom[POLICY.name].items.items():
            users = [n for n, pool in fleet.inventory.pools.items() if pool.policy_name == name]
            rules = [rule for user in users for rule in governed[user]["rules"] or ()]
            spec = fleet.inventory.policies[name]
            found = spec if isinstance(spec, Why) else fleet.inventory.model_of(spec)
            problem = found if isinstance(found, Why) else None
            warnings = [] if isinstance(spec, Why) else _warnings(fleet, spec, users)
            status = {"pools": users, "rules": rules or None, "warnings": warnings or None}
            self.offer(tasks, POLICY, policy, status, problem, now)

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
            "watts": round(now.watts, 1),
            "wattsSource": _source(now.measured),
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

    def offer(
        self,
        tasks: asyncio.TaskGroup,
        kind: Kind,
        resource: Custom,
        status: Json,
        problem: Why | None,
        now: float,
    ) -> None:
        path = kind.path(resource.metadata.name, resource.metadata.namespace)
        status |= readiness(resource.status, resource.metadata.generation, problem, now)
        totals_due = now - self._written_at.get(path, -math.inf) >= self._totals_seconds
        compared = {k: v for k, v in status.items() if totals_due or k not in _TOTALS}
        if _differs(compared, resource.status) and self._writer.write(tasks, path, status):
            self._written_at[path] = now
