"""PowerPool: which nodes are managed, and within which limits."""

from typing import Annotated, Literal

from pydantic import Field

from wattnap.api.base.fields import (
    Count,
    Duration,
    LabelSelector,
    Name,
    is_positive,
    is_positive_count,
)
from wattnap.api.base.model import Column, Kind, Model, Status
from wattnap.api.v1alpha1.accounting import BillStatus, History, Quarter
from wattnap.api.v1alpha1.booking import BookingLimits
from wattnap.api.v1alpha1.headroom import HeadroomSpec
from wattnap.api.v1alpha1.rules import RuleStatus
from wattnap.api.v1alpha1.weekly import Zone
from wattnap.api.v1alpha1.workload import Forecast


class PoolSpec(Model):
    """The nodes that a PowerPool manages, its policy, its floors and its time-outs."""

    node_selector: LabelSelector = Field(description="The pool's nodes. {} selects every node.")
    policy: Name = Field(description="The EnergyPolicy that governs the pool.")
    mode: Literal["Observe", "Enforce"] = Field(
        "Observe", description="Observe only reports what Enforce would do."
    )
    min_awake: Count = Field(
        1, description="The fewest nodes to keep able to take pods. A percentage rounds up."
    )
    min_awake_per_zone: int = Field(
        0, ge=0, le=100_000, description="The same for each topology.kubernetes.io/zone."
    )
    headroom: HeadroomSpec | None = Field(None, description="Room to keep free for pods to come.")
    max_sleep_time: Duration = Field(
        "14d", description="Wakes a node after this long, so that its certificates are renewed."
    )
    brake_at: Count = Field(
        "10%",
        description="Sleeping stops once this many nodes have died or failed to wake in an hour, "
        "or do not shut down. A percentage rounds up, to at least 3.",
    )
    max_concurrent_sleeps: Count = Field(
        "10%", description="The most nodes draining or stopping at once. A percentage rounds up."
    )
    max_concurrent_wakes: Count = Field(
        "100%", description="The most nodes booting at once. Lower it to limit inrush current."
    )
    drain_timeout: Duration = Field("5m", description="How long a drain may take.")
    boot_timeout: Duration | None = Field(
        None, description="How long a boot may take. By default 3 x the bootTime, plus 30s."
    )
    shutdown_timeout: Duration | None = Field(
        None, description="How long a shutdown may take. By default 3 x the shutdownTime, plus 30s."
    )
    late_shutdown_timeout: Duration | None = Field(
        None,
        description="How long a node that has not acted on a request to shut down may still do "
        "so. Until then, or until it reboots, it takes no pods. By default 1h.",
    )
    allow_hard_power_off: bool = Field(
        False, description="Cut the power of an empty node that cannot or does not shut down."
    )
    time_zone: Zone = Field(
        "UTC", description="The zone of its days and clock times, as in Europe/Berlin."
    )
    bookings: BookingLimits = Field(BookingLimits(), description="The limits on Bookings.")
    require_test: bool = Field(
        False, description="No node sleeps before it has passed `wattnap devices test`."
    )
    startup_taints: list[Annotated[str, Field(min_length=1, max_length=317)]] = Field(
        [],
        max_length=32,
        description="Keys, or prefixes of keys, of the taints that nodes lose soon after a boot. "
        "They add to the well-known ones.",
    )

    checks = (
        *map(is_positive_count, ("maxConcurrentSleeps", "maxConcurrentWakes", "brakeAt")),
        *map(is_positive, ("drainTimeout", "bootTimeout", "shutdownTimeout", "maxSleepTime")),
    )


class PoolStatus(Status):
    """A pool's counts of nodes, its watts, and its totals of energy, money and CO2."""

    nodes: int | None = Field(None, description="The nodes that the selector matches.")
    awake: int | None = Field(None, description="Nodes in the phase Awake.")
    asleep: int | None = Field(None, description="Nodes in the phase Asleep.")
    changing: int | None = Field(None, description="Nodes that are Draining, Stopping or Waking.")
    failed: int | None = Field(None, description="Nodes in the phase Failed.")
    without_device: int | None = Field(
        None,
        description="Nodes that no PowerDevice names. Observe guesses their watts, and under "
        "Enforce they stay awake.",
    )
    candidates: int | None = Field(None, description="How many nodes may be awake now.")
    rules: list[RuleStatus] | None = Field(None, description="The rules in force.")
    rules_without_signal: list[str] | None = Field(
        None, description="The rules that follow their whenUnknown, and why."
    )
    forecast: Forecast | None = Field(None, description="What WDPM or Adaptive has learned.")
    watts: float | None = Field(None, description="What the pool's devices draw.")
    watts_source: str | None = Field(None, description="Measured, Modelled or Mixed.")
    energy_kwh: float | None = Field(None, description="The energy used since the pool was made.")
    month: str | None = Field(None, description="The month of monthKwh, in the pool's time zone.")
    month_kwh: float | None = Field(None, description="The energy used in that month.")
    saved_kwh: float | None = Field(None, description="The energy saved against always-on.")
    would_sleep: int | None = Field(None, description="In Observe, the nodes that would sleep.")
    would_save_watts: float | None = Field(None, description="In Observe, what that would save.")
    would_save_kwh: float | None = Field(None, description="The sum of wouldSaveWatts over time.")
    cost: BillStatus | None = Field(None, description="What the energy cost.")
    co2: BillStatus | None = Field(None, description="The CO2 of the energy.")
    unpriced: list[str] | None = Field(None, description="Why cost or co2 is not counted now.")
    history: History | None = Field(None, description="The last months, for `wattnap report`.")
    last_day: list[Quarter] | None = Field(None, description="The last day, for `wattnap ui`.")


POOL = Kind(
    "PowerPool",
    "powerpools",
    "A set of nodes whose power is managed under one EnergyPolicy.",
    PoolSpec,
    PoolStatus,
    (
        Column("Mode", "string", ".spec.mode"),
        Column("Policy", "string", ".spec.policy"),
        Column("Awake", "integer", ".status.awake"),
        Column("Asleep", "integer", ".status.asleep"),
        Column("Candidates", "integer", ".status.candidates", wide=True),
        Column("Watts", "number", ".status.watts"),
        Column("Saved-kWh", "number", ".status.savedKwh"),
    ),
)
