"""Turns a policy's `sleep`, and the WorkloadModel that it names, into the core's types."""

import math

from wattnap.api.base.fields import seconds
from wattnap.api.v1alpha1.policy import (
    DEFAULT_CYCLES_PER_DAY,
    DEFAULT_MIN_AWAKE_TIME,
    DEFAULT_TARGET_WAIT,
    SleepSpec,
)
from wattnap.api.v1alpha1.workload import LONGEST_HISTORY_DAYS, WorkloadSpec
from wattnap.core.model.policy import DailyModel, Sleep, Strategy

_DAY_SECONDS = 86400


def to_sleep(spec: SleepSpec, model: WorkloadSpec | None = None) -> Sleep:
    """Convert a policy's `sleep`, filling in the defaults of its strategy."""
    strategy = Strategy(spec.strategy)
    adaptive = strategy is Strategy.ADAPTIVE
    min_awake_time = spec.min_awake_time or ("0s" if adaptive else DEFAULT_MIN_AWAKE_TIME)
    return Sleep(
        strategy=strategy,
        idle_seconds=None if spec.idle_timeout is None else seconds(spec.idle_timeout),
        spare_nodes=spec.spare_nodes,
        min_awake_seconds=seconds(min_awake_time),
        cycles_per_day=spec.max_cycles_per_day or (DEFAULT_CYCLES_PER_DAY if adaptive else None),
        target_wait_seconds=seconds(spec.target_wait or DEFAULT_TARGET_WAIT),
        model=_to_model(model or WorkloadSpec()),
    )


def _to_model(spec: WorkloadSpec) -> DailyModel:
    return DailyModel(
        history_days=min(math.ceil(seconds(spec.history) / _DAY_SECONDS), LONGEST_HISTORY_DAYS),
        period_seconds=min(max(seconds(spec.period), 1), _DAY_SECONDS),
        outlier_alpha=spec.outlier_alpha,
    )
