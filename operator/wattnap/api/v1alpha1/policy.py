"""EnergyPolicy: when nodes sleep."""

import math
from typing import Annotated, Literal

from pydantic import Field

from wattnap.api.base.fields import Duration, LabelRequirement, LabelSelector, Name, is_positive
from wattnap.api.base.model import Check, Column, Kind, Model, Status
from wattnap.api.v1alpha1.rules import UNIQUE_NAMES, RampSpec, RuleSpec, RuleStatus
from wattnap.api.v1alpha1.weekly import Window
from wattnap.core.model.wear import MOST_CYCLES_PER_DAY

DEFAULT_TARGET_WAIT = "30s"
DEFAULT_MIN_AWAKE_TIME = "10m"
DEFAULT_CYCLES_PER_DAY = 24
STANDARD_EXPENDABLE_BELOW = -10


def _only_for(field: str, *strategies: str) -> Check:
    tests = (f"self.strategy == '{each}'" for each in strategies)
    return Check(
        field,
        f"has a meaning only with the strategy {' or '.join(strategies)}",
        f"{' || '.join(tests)} || !has(self.{field})",
        lambda self: self["strategy"] in strategies or self[field] is None,
    )


class SleepSpec(Model):
    """The strategy and the timers by which empty nodes sleep."""

    strategy: Literal["Adaptive", "Never", "Timeout", "WDPM"] = Field(
        "Adaptive",
        description="Adaptive spends the least energy that keeps the added wait at targetWait. "
        "Never keeps every node awake. Timeout sleeps a node once idle. "
        "WDPM is Timeout, with spare nodes by a daily curve of demand.",
    )
    target_wait: Duration | None = Field(
        None,
        description="For Adaptive: how much sleeping may add to the mean wait of a job. "
        f"By default {DEFAULT_TARGET_WAIT}.",
    )
    model: Name | None = Field(
        None,
        description="For WDPM: its WorkloadModel. Without one, that kind's defaults apply. "
        "Adaptive takes only a seed from it.",
    )
    idle_timeout: Duration | None = Field(
        None,
        description="How long a node is empty or lightly used before it sleeps, at the least. "
        "By default the break-even time of its profile; Adaptive may sleep an empty node sooner.",
    )
    spare_nodes: int = Field(
        0, ge=0, le=100_000, description="The fewest empty nodes to keep awake for pods to come."
    )
    min_awake_time: Duration | None = Field(
        None,
        description=f"The least time awake after a wake. By default {DEFAULT_MIN_AWAKE_TIME}, "
        "or none under Adaptive, which has maxCyclesPerDay instead.",
    )
    max_cycles_per_day: int | None = Field(
        None,
        ge=1,
        le=MOST_CYCLES_PER_DAY,
        description="The most times that the strategy shuts one node down in any 24 hours. "
        f"By default {DEFAULT_CYCLES_PER_DAY} under Adaptive, else no limit.",
    )

    checks = (
        is_positive("targetWait"),
        _only_for("targetWait", "Adaptive"),
        _only_for("model", "WDPM", "Adaptive"),
        Check(
            "idleTimeout",
            "has no meaning with the strategy Never",
            "self.strategy != 'Never' || !has(self.idleTimeout)",
            lambda self: self["strategy"] != "Never" or self["idleTimeout"] is None,
        ),
    )


class PodSelector(LabelSelector):
    """The label selector of a rule in drain.pods."""

    match_labels: dict[str, str] = Field({}, description="Labels that a pod must all have.")
    match_expressions: list[LabelRequirement] = Field(
        [], max_length=16, description="Requirements that a pod's labels must all meet."
    )


class PodRuleSpec(Model):
    """A rule that keeps some pods, or allows their eviction."""

    namespaces: list[Name] | None = Field(
        None, min_length=1, max_length=256, description="The pod is in one of these namespaces."
    )
    owner_kinds: list[Annotated[str, Field(min_length=1, max_length=63)]] | None = Field(
        None,
        min_length=1,
        max_length=32,
        description="The pod's controller is of one of these kinds. A Deployment's pods match "
        "both Deployment and ReplicaSet, a CronJob's both CronJob and Job, and a pod without a "
        "controller matches Pod.",
    )
    selector: PodSelector | None = Field(None, description="The pod has these labels.")
    action: Literal["Evict", "Keep"] = Field(
        description="Evict lets a drain move pods that the preset would leave. It does not "
        "override a do-not-evict annotation or a local PersistentVolume. Keep never moves them."
    )


class DrainSpec(Model):
    """The rules for evicting pods so that a node can sleep: which pods, when, and how often."""

    preset: Literal["Cautious", "Standard"] = Field(
        "Cautious",
        description="Which pods may be moved. Cautious leaves every pod that has an emptyDir, an "
        "attached volume or a resource claim. Standard moves those where they are shown to fit, "
        "and the contents of their emptyDir and ephemeral volumes are lost.",
    )
    pods: list[PodRuleSpec] = Field(
        [],
        max_length=64,
        description="Exceptions to the preset. The first rule that matches a pod counts, and a "
        "rule matches if all the keys that it gives do.",
    )
    windows: list[Window] = Field(
        [],
        max_length=64,
        description="The weekly periods, in the pool's time zone, in which pods may be evicted. "
        "By default at any time. Empty nodes also sleep outside them.",
    )
    min_spread_nodes: int = Field(
        2,
        ge=1,
        le=100_000,
        description="The fewest nodes on which a drain leaves replicas that ask to be spread.",
    )
    expendable_below_priority: int | None = Field(
        None,
        description="Pods of a lower priority wake no node, and a drain keeps no room for them. "
        f"By default {STANDARD_EXPENDABLE_BELOW} under Standard. Under Cautious, no pod is "
        "expendable by default.",
    )
    max_utilization_percent: int = Field(
        50,
        ge=0,
        le=100,
        description="A node counts as lightly used while its pods request at most this share "
        "of each resource. This is not consulted under Standard with the placement Energy or "
        "Locality and a paybackTime above 0s: watts alone then choose which nodes are emptied.",
    )
    max_evictions_per_hour: int = Field(
        60, ge=0, le=1_000_000, description="For each pool. With 0, only empty nodes sleep."
    )
    payback_time: Duration = Field(
        "1h",
        description="Under Energy and Locality, pods are moved to thriftier nodes if that pays "
        "for its boots and evictions within this time. With 0s, they never are.",
    )

    @property
    def expendable_below(self) -> float:
        """The priority below which pods are expendable: the given one, or the preset's."""
        if self.expendable_below_priority is not None:
            return self.expendable_below_priority
        return STANDARD_EXPENDABLE_BELOW if self.preset == "Standard" else -math.inf


class PolicySpec(Model):
    """The spec of an EnergyPolicy: how nodes sleep, are ranked, are drained and are capped."""

    sleep: SleepSpec = Field(SleepSpec(), description="When nodes sleep.")
    placement: Literal["Energy", "Performance", "Random", "Throughput", "Locality"] = Field(
        "Energy",
        description="Which nodes get pods first, wake first and sleep last: those with the fewest "
        "watts for their work, the fastest CPUs, a fixed random order, or the most tasks finished "
        "in a second. Locality is Energy, with pods put beside the blocks that they read.",
    )
    drain: DrainSpec = Field(DrainSpec(), description="When pods are moved to empty a node.")
    rules: list[RuleSpec] = Field(
        [], max_length=32, description="Caps on the nodes awake. The strictest that holds counts."
    )
    ramp: RampSpec | None = Field(None, description="Moves a cap on nodes in waves, not at once.")
    look_ahead: Duration = Field(
        "0s", description="Lifts a cap on nodes this long before it is known to end, up to 1d."
    )
    exempt_priority: int | None = Field(
        None, description="Pods of at least this priority may exceed the caps."
    )
    price_schedule: Name | None = Field(
        None, description="The EnergySchedule with the price. By default the only one of that type."
    )
    carbon_schedule: Name | None = Field(
        None, description="The one with the carbon intensity. By default the only one of that type."
    )
    prefer: Literal["Price", "Carbon"] = Field(
        "Price", description="Which of the two flexible work follows, where there are both."
    )

    checks = (UNIQUE_NAMES,)


class PolicyStatus(Status):
    """The pools that use a policy, its rules in force, and warnings about its pod rules."""

    pools: list[str] | None = Field(None, description="The pools that use this policy.")
    rules: list[RuleStatus] | None = Field(None, description="The rules in force, in each pool.")
    warnings: list[str] | None = Field(
        None,
        description="The rules of drain.pods that match no pod, or that say Evict for a pod "
        "that no rule can free.",
    )


POLICY = Kind(
    "EnergyPolicy",
    "energypolicies",
    "Says when the nodes of a PowerPool sleep.",
    PolicySpec,
    PolicyStatus,
    (
        Column("Strategy", "string", ".spec.sleep.strategy"),
        Column("Target-Wait", "string", ".spec.sleep.targetWait"),
        Column("Idle-Timeout", "string", ".spec.sleep.idleTimeout"),
        Column("Spare", "integer", ".spec.sleep.spareNodes"),
    ),
)
