"""The metrics of money and CO2. A pool has none of them until it has had a schedule to count by."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from wattnap.controllers.accounting.energy import Account
from wattnap.core.energy.signal import SignalKind
from wattnap.core.model.profile import JOULES_PER_KWH

# They are gauges, since a price can be negative and a saving dips during a boot.
_NAMES = {
    SignalKind.PRICE: ("cost", "What the energy cost", ("pool", "currency")),
    SignalKind.CARBON: ("co2_kilograms", "The CO2 of the energy", ("pool",)),
}


def book_metrics(accounts: Mapping[str, Account]) -> Iterator[Metric]:
    """Yield each pool's money and CO2: in total, this month, and saved."""
    unpriced = CounterMetricFamily(
        "wattnap_unpriced_joules", "Energy used without a known value.", labels=("pool", "type")
    )
    for kind, (name, text, labels) in _NAMES.items():
        total = GaugeMetricFamily(f"wattnap_{name}", f"{text}.", labels=labels)
        month = GaugeMetricFamily(f"wattnap_month_{name}", f"{text} this month.", labels=labels)
        saved = GaugeMetricFamily(
            f"wattnap_saved_{name}", "Saved against always-on.", labels=(*labels, "by")
        )
        for pool, account in accounts.items():
            book = account.books[kind]
            if book.unit:
                values = (pool, book.unit)[: len(labels)]
                total.add_metric(values, book.totals["total"])
                month.add_metric(values, book.totals["month"])
                saved.add_metric((*values, "sleeping"), book.totals["savedBySleeping"])
                saved.add_metric((*values, "rules"), book.totals["savedByRules"])
                unpriced.add_metric((pool, kind), book.totals["unpricedKwh"] * JOULES_PER_KWH)
        yield from (total, month, saved)
    yield unpriced
