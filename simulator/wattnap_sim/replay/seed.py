"""Trains a strategy on a trace, so that a live pool need not start without a history."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wattnap.core.forecast.strategies import describe, dump, train
from wattnap.core.framework.strategy import Hardware, Situation
from wattnap.core.model.job_events import Stage, WorkEvent
from wattnap.core.model.policy import PoolPolicy, Strategy
from wattnap.errors import BadInputError
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.traces.trace import Machine, Trace

_WEEK_SECONDS = 7 * 86400


@dataclass(frozen=True)
class Seeding:
    """The state that a strategy learned from a trace, with its fit and the counts of jobs."""

    state: dict[str, Any]
    fit: dict[str, Any]
    jobs: int
    skipped: dict[str, int]


def learn_from(
    trace: Trace, machines: Sequence[Machine], policy: PoolPolicy, whole_nodes: bool, now: float
) -> Seeding:
    """Train the policy's strategy on a trace whose jobs are measured in the pool's `machines`.

    Any assumptions are added to the trace's notes.
    """
    scenario = prepare(trace, machines, Settings(whole_nodes))
    shift = 0.0
    if not trace.dated:
        shift = datetime(2001, 1, 1, tzinfo=policy.zone).timestamp()
        trace.notes.append("The trace has no dates, so its time 0 is taken as Monday at midnight.")
    if (ahead := scenario.end + shift - now) > 0:
        shift -= math.ceil(ahead / _WEEK_SECONDS) * _WEEK_SECONDS
        trace.notes.append("The trace ends in the future, so it was moved back by whole weeks.")
    events = []
    for task in scenario.tasks:
        # Days on which the last jobs only ran on would count as days without demand.
        finish = max(task.arrival, min(task.arrival + task.run_seconds, scenario.end))
        events.append(WorkEvent(task.arrival + shift, Stage.ARRIVED, task.work))
        events.append(WorkEvent(task.arrival + shift, Stage.STARTED, task.work))
        events.append(WorkEvent(finish + shift, Stage.FINISHED, task.work))
    events.sort(key=lambda event: event.time)
    profile = machines[0].profile
    learned = train(events, policy, [profile] * len(machines))
    state = dump(learned)
    hardware = Hardware(len(machines), profile.boot_seconds, profile.break_even_seconds)
    learned.learner.advise((), Situation(policy, hardware, now))
    fit = describe(learned)
    if policy.sleep.strategy is Strategy.WDPM and "peaks" not in fit:
        raise BadInputError(f"{trace.name}: has no whole day of demand, which the curve needs")
    return Seeding(state, fit, len(scenario.tasks), dict(scenario.skipped))
