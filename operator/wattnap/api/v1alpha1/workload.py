"""WorkloadModel: the settings by which WDPM learns the daily demand, and its results."""

from pydantic import Field

from wattnap.api.base.fields import Duration, is_positive
from wattnap.api.base.model import Column, Kind, Model, Status

LONGEST_HISTORY_DAYS = 180


class WorkloadSpec(Model):
    """WDPM's settings: the history to fit, the period to look ahead, and the test for bursts."""

    history: Duration = Field(
        "30d",
        description="How much demand the curve is fitted to. "
        f"It is rounded up to whole days, of which at most {LONGEST_HISTORY_DAYS} are kept.",
    )
    period: Duration = Field(
        "10m",
        description="Nodes are kept spare for the demand of this long. "
        "A longer period cuts both the wait and the saving. It is taken as 1s to 1d.",
    )
    outlier_alpha: float = Field(
        0.05,
        ge=0,
        le=0.5,
        description="The significance level at which Grubbs's test removes a burst from a day's "
        "half-hour totals. With 0, none is removed.",
    )

    checks = (is_positive("history"), is_positive("period"))


class PeakStatus(Model):
    """One peak of the fitted daily demand."""

    start: str = Field(description="The time of day at which its gamma curve starts.")
    shape: float = Field(description="The curve's shape, k.")
    scale_hours: float = Field(description="The curve's scale, theta.")
    nodes: float = Field(description="The demand that arrives under it on a weekday.")


class Forecast(Model):
    """The state of a strategy that learns, as `core.forecast.strategies.describe` returns it."""

    strategy: str = Field(description="WDPM or Adaptive.")
    message: str = Field(description="What the strategy goes by now.")
    spare_nodes: int | None = Field(None, description="The empty nodes that it wants awake.")
    history_days: int | None = Field(None, description="WDPM: the whole days that were fitted.")
    peaks: list[PeakStatus] | None = Field(None, description="WDPM: the pieces of the curve.")
    weekend_factor: float | None = Field(
        None, description="WDPM: a weekend day's demand over a weekday's."
    )
    error_percent: float | None = Field(
        None,
        description="WDPM: the sum of the curve's differences from the mean weekday's "
        "half-hour totals, over that day's demand.",
    )
    bursts_removed: int | None = Field(None, description="WDPM: half hours left out as outliers.")
    jobs_seen: int | None = Field(None, description="Adaptive: the arrivals it has learned from.")
    added_wait_seconds: float | None = Field(
        None, description="Adaptive: its estimate of what sleeping added to the recent mean wait."
    )
    added_wait_p95_seconds: float | None = Field(
        None,
        description="Adaptive: the 95th percentile of the added waits of the last 1,000 jobs "
        "since the operator started.",
    )
    wait_price: float | None = Field(
        None, description="Adaptive: the seconds of idling it spends to save a second of waiting."
    )


class PoolForecast(Forecast):
    """The forecast of one of the pools that use a WorkloadModel."""

    pool: str = Field(description="The PowerPool.")
    seeded_at: str | None = Field(None, description="The time of the last seed that it took.")


class Seed(Model):
    """The state that `wattnap model seed` learned from a trace, for the operator to adopt."""

    time: str = Field(description="When it was made. A pool takes each seed once.")
    trace: str = Field(description="The name of the trace.")
    state: str = Field(description="What the strategy learned from it, in an internal form.")


class WorkloadStatus(Status):
    """The forecasts of the pools that use a WorkloadModel, and the seeds offered to them."""

    pools: list[PoolForecast] | None = Field(
        None, description="The fit for each pool whose policy names this model."
    )
    seeds: dict[str, Seed] | None = Field(
        None, description="By pool, what `wattnap model seed` left for the operator."
    )


WORKLOAD = Kind(
    "WorkloadModel",
    "workloadmodels",
    "Says how WDPM learns a pool's daily demand, and carries seeds for WDPM and Adaptive.",
    WorkloadSpec,
    WorkloadStatus,
    (
        Column("History", "string", ".spec.history"),
        Column("Period", "string", ".spec.period"),
        Column("Days", "integer", ".status.pools[0].historyDays"),
        Column("Error-Percent", "number", ".status.pools[0].errorPercent"),
    ),
)
