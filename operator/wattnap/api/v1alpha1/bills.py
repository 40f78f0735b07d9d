"""The fields of a pool's status for money, and for CO2."""

from pydantic import Field

from wattnap.api.base.model import Model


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
