"""The Prometheus metrics. Counters are raised as things happen; the rest is read at a scrape."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wattnap.controllers.accounting.energy import Account, cpu_load
from wattnap.controllers.metrics.bills import book_metrics
from wattnap.controllers.state.cluster import Fleet
from wattnap.core.model.device import Phase
from wattnap.core.model.plan import Plan
from wattnap.kube.client.rest import Json

_POOL_GAUGES: dict[str, tuple[str, Callable[[Account], float]]] = {
    "pool_watts": ("What the pool draws.", lambda a: a.now.watts),
    "saved_joules": (
        "Energy saved against always-on. It dips in a boot.",
        lambda a: a.saved_joules,
    ),
    "would_save_watts": ("What Enforce would save.", lambda a: a.now.would_save_watts),
}


class Metrics(Collector):
    """The operator's counters, and the gauges that are computed from its latest decision."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.transitions = Counter(
            "wattnap_transitions",
            "Changes of phase, by the phase entered and the reason.",
            ("pool", "phase", "reason"),
            registry=registry,
        )
        self.evictions = Counter("wattnap_evictions", "Pods evicted.", ("pool",), registry=registry)
        self.wake_seconds = Histogram(
            "wattnap_wake_seconds",
            "From the decision to wake a node until it takes pods.",
            ("pool",),
            buckets=(5, 15, 30, 60, 90, 120, 180, 240, 300, 450, 600, 900),
            registry=registry,
        )
        self.pod_wait_seconds = Histogram(
            "wattnap_pod_wait_seconds",
            "From a pod being unschedulable until it is bound to a node that just woke.",
            ("pool",),
            buckets=(5, 15, 30, 60, 90, 120, 180, 240, 300, 450, 600, 900, 1800, 3600),
            registry=registry,
        )
        self.leader = Gauge("wattnap_leader", "1 on the replica that leads.", registry=registry)
        self.cache_fresh = Gauge("wattnap_cache_fresh", "1 if all watches work.", registry=registry)
        self.tasks = Gauge("wattnap_tasks", "The process's asyncio tasks.", registry=registry)
        self.latest: tuple[Fleet, Plan, Mapping[str, Account]] | None = None
        self.governed: Mapping[str, Json] = {}
        """What the rules add to each pool's status."""
        ProcessCollector(registry=registry)
        registry.register(self)

    def collect(self) -> Iterable[Metric]:
        """Yield the gauges of the latest decision, or nothing before the first."""
        if self.latest:
            fleet, plan, accounts = self.latest
            yield from _pools(accounts)
            yield from book_metrics(accounts)
            yield _devices(fleet)
            yield _unserved(plan)
            yield from _rules(self.governed)


def _pools(accounts: Mapping[str, Account]) -> Iterator[Metric]:
    for name, (text, read) in _POOL_GAUGES.items():
        metric = GaugeMetricFamily(f"wattnap_{name}", text, labels=("pool",))
        for pool, account in accounts.items():
            metric.add_metric((pool,), read(account))
        yield metric
    nodes = GaugeMetricFamily("wattnap_nodes", "Nodes by phase.", labels=("pool", "phase"))
    for pool, account in accounts.items():
        for phase in Phase:
            nodes.add_metric((pool, phase), account.now.phases[phase])
    yield nodes


def _devices(fleet: Fleet) -> Metric:
    metric = GaugeMetricFamily(
        "wattnap_device_watts", "What a device draws.", labels=("device", "node", "source")
    )
    for name, device in fleet.devices.items():
        node = device.entry.node
        watts, measured = device.draw(cpu_load(fleet.views.get(node)))
        metric.add_metric((name, node, "measured" if measured else "modelled"), watts)
    return metric


def _unserved(plan: Plan) -> Metric:
    metric = GaugeMetricFamily(
        "wattnap_unserved_pods", "Unschedulable pods for which nothing wakes.", labels=("reason",)
    )
    for reason, count in Tally(why.reason for why in plan.unserved.values()).items():
        metric.add_metric((reason,), count)
    return metric


def _rules(governed: Mapping[str, Json]) -> Iterator[Metric]:
    count = GaugeMetricFamily("wattnap_candidates", "Nodes that may be awake.", labels=("pool",))
    holds = GaugeMetricFamily("wattnap_rule", "1 for a rule in force.", labels=("pool", "rule"))
    for pool, status in governed.items():
        count.add_metric((pool,), status["candidates"])
        for rule in status["rules"] or ():
            holds.add_metric((pool, rule["name"]), 1)
    yield from (count, holds)
