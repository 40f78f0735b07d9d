"""The metrics that mirror the status of Wattnap's resources, so that alerts and kubectl agree."""

from collections.abc import Iterable, Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wattnap.api.base.status import ready_condition
from wattnap.api.v1alpha1.booking import BOOKING
from wattnap.api.v1alpha1.dataset import DATASET
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.api.v1alpha1.pool import POOL
from wattnap.api.v1alpha1.schedule import SCHEDULE
from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap.kube.cache import Cache
from wattnap.kube.client.set_aside import SetAside
from wattnap.kube.types.objects import Custom


class StatusMetrics(Collector):
    """Reads metrics from the cached statuses. A standby's cache is empty, so it reports none."""

    def __init__(self, cache: Cache) -> None:
        self._watches = cache.watches
        self._resources = {kind: watch.items for kind, watch in cache.custom.items()}

    def collect(self) -> Iterable[Metric]:
        """Yield the readiness of every resource, and the figures from each kind's status."""
        yield _readiness(self._resources)
        yield _set_aside(watch.aside for watch in self._watches if watch.served)
        yield _phases(self._resources[DEVICE.name])
        yield from _energy(self._resources[POOL.name])
        yield from _schedules(self._resources[SCHEDULE.name])
        yield _blocks(self._resources[DATASET.name])


def _readiness(resources: Mapping[str, Mapping[str, Custom]]) -> Metric:
    metric = GaugeMetricFamily(
        "wattnap_ready", "1 if the resource is Ready.", labels=("kind", "name", "reason")
    )
    # Applications make Bookings without limit, and most of them end as not Ready.
    for kind in resources.keys() - {BOOKING.name}:
        for name, resource in resources[kind].items():
            if ready := ready_condition(resource.status):
                metric.add_metric((kind, name, ready["reason"]), ready["status"] == "True")
    return metric


def _set_aside(kinds: Iterable[SetAside]) -> Metric:
    metric = GaugeMetricFamily(
        "wattnap_objects_set_aside", "Objects that Wattnap cannot work with.", labels=("kind",)
    )
    for aside in kinds:
        metric.add_metric((aside.kind,), len(aside.keys()))
    return metric


def _phases(devices: Mapping[str, Custom]) -> Metric:
    metric = GaugeMetricFamily(
        "wattnap_device_phase",
        "1 for the phase that a device is in.",
        labels=("device", "node", "pool", "phase"),
    )
    for name, device in devices.items():
        if phase := device.status.get("phase"):
            node, pool = device.spec.get("nodeName", ""), device.status.get("pool", "")
            metric.add_metric((name, node, pool, phase), 1)
    return metric


def _blocks(datasets: Mapping[str, Custom]) -> Metric:
    metric = GaugeMetricFamily(
        "wattnap_dataset_blocks",
        "All its blocks, those with an awake replica, and those with too few.",
        labels=("dataset", "state"),
    )
    for name, dataset in datasets.items():
        for state, key in (("all", "blocks"), ("awake", "awakeBlocks"), ("short", "shortBlocks")):
            if key in dataset.status:
                metric.add_metric((name, state), dataset.status[key])
    return metric


def _energy(pools: Mapping[str, Custom]) -> Iterator[Metric]:
    """As stored. The count in memory steps back in a crash, which rate() takes for a reset."""
    used = CounterMetricFamily("wattnap_energy_joules", "Energy that it used.", labels=("pool",))
    always_on = CounterMetricFamily(
        "wattnap_always_on_joules", "Energy that always-on would use.", labels=("pool",)
    )
    for name, pool in pools.items():
        kwh, saved_kwh = (pool.status.get(key, 0) for key in ("energyKwh", "savedKwh"))
        used.add_metric((name,), kwh * JOULES_PER_KWH)
        always_on.add_metric((name,), (kwh + saved_kwh) * JOULES_PER_KWH)
    yield from (used, always_on)


def _schedules(schedules: Mapping[str, Custom]) -> Iterator[Metric]:
    known = GaugeMetricFamily(
        "wattnap_schedule_known", "1 if it has a value for now.", labels=("schedule",)
    )
    values = GaugeMetricFamily(
        "wattnap_schedule_value", "Its value now.", labels=("schedule", "type", "unit")
    )
    for name, schedule in schedules.items():
        value = schedule.status.get("value")
        known.add_metric((name,), value is not None)
        if value is not None:
            values.add_metric((name, schedule.spec["type"], schedule.spec["unit"]), value)
    yield from (known, values)
