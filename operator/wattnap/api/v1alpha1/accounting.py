"""The fields of a pool's status for money and CO2, and for its last months."""

from pydantic import Field

from wattnap.api.base.model import Model

HISTORY_VERSION = 1
MONTHS_KEPT = 13


class BillStatus(Model):
    """A pool's totals of money, or of CO2, and what it has saved."""

    unit: str = Field(description="The currency, or kg. The totals start again if it changes.")
    total: float = Field(0, description="For energyKwh, less unpricedKwh.")
    month: float = Field(0, description="For monthKwh, less monthUnpricedKwh.")
    saved_by_sleeping: float = Field(0, description="Against always-on, by the sleep strategy.")
    saved_by_rules: float = Field(0, description="Against always-on, by nodes over a cap.")
    would_save: float = Field(0, description="For wouldSaveKwh.")
    unpriced_kwh: float = Field(0, description="Energy used while the schedule had no value.")
    month_unpriced_kwh: float = Field(0, description="The part of that in this month.")


class MonthBill(Model):
    """One month's money, or its CO2."""

    unit: str = Field(description="The currency, or kg. The month's bill restarts if it changes.")
    total: float = Field(description="For pricedKwh.")
    saved: float = Field(description="Against always-on.")
    priced_kwh: float = Field(description="The energy used while the schedule had a value.")


class Month(Model):
    """One month's energy, bills, cycles and waits in a pool."""

    month: str = Field(description="As 2026-03, in the pool's time zone.")
    hours: float = Field(0, description="For how long an operator counted.")
    kwh: float = Field(0, description="The energy used.")
    measured_kwh: float = Field(0, description="The part that meters read. The rest is modelled.")
    saved_kwh: float = Field(0, description="Against always-on.")
    would_save_kwh: float = Field(0, description="In Observe, what Enforce would have saved.")
    cost: MonthBill | None = Field(None, description="What the energy cost.")
    co2: MonthBill | None = Field(None, description="The CO2 of the energy.")
    cycles: int = Field(0, description="How often a node went to sleep.")
    failures: int = Field(0, description="How often a node became Failed.")
    evictions: int = Field(0, description="The pods evicted by drains.")
    waited_pods: int = Field(0, description="The unschedulable pods that a wake served.")
    wait_seconds: float = Field(0, description="The sum of their waits until they were bound.")
    longest_wait_seconds: float = Field(0, description="The longest of those waits.")


class History(Model):
    """A pool's last months, with the version of their format."""

    version: int = Field(description="Of this record.")
    months: list[Month] = Field(description=f"The last {MONTHS_KEPT}, oldest first.")


class Quarter(Model):
    """A pool's mean watts in one quarter of an hour."""

    start: str = Field(description="When the quarter began.")
    watts: float = Field(description="What the pool's devices drew.")
    saved_watts: float = Field(description="How much more they would have drawn, always on.")
