"""`reproduce thresholds`: the four events in Figure 5 of Balouek-Thomert, Caron and Lefèvre."""

import math
import random
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import groupby

from wattnap.api.convert import to_pool_policy
from wattnap.api.v1alpha1.policy import PolicySpec
from wattnap.api.v1alpha1.pool import PoolSpec
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.framework.memory import Memory
from wattnap.core.model.plan import Plan
from wattnap.core.model.snapshot import Snapshot
from wattnap.core.scaledown.over_cap import candidates
from wattnap_sim.replay.cluster.timeline import Timeline
from wattnap_sim.replay.engine import replay
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.signals import PublishedSignal
from wattnap_sim.replay.traces.trace import Job, Trace
from wattnap_sim.studies.papers.placement import paper_machines
from wattnap_sim.studies.result import Result

MINUTES = 300
EVENTS = {0: "cost 1.0", 60: "cost 0.8", 120: "cost 0.5", 160: "heat", 240: "heat ends"}
NODES = 12

_BEGIN, _END = -600, MINUTES * 60
_READ_EVERY_SECONDS = 600
_NOTICE_SECONDS = 1200
_TASKS, _TASK_SECONDS = 4000, 200
_POLICY = {
    "sleep": {"strategy": "Timeout"},
    "rules": [
        {"name": "heat", "when": {"schedule": "inlet", "above": 25}, "maxNodes": "20%"},
        {"name": "peak", "when": {"schedule": "cost", "above": 0.8}, "maxNodes": "40%"},
        {"name": "shoulder", "when": {"schedule": "cost", "above": 0.5}, "maxNodes": "70%"},
    ],
    "ramp": {"up": 2, "down": 4, "every": "10m"},
    "lookAhead": "20m",
}
_POOL = {"nodeSelector": {}, "policy": "paper", "mode": "Enforce", "maxConcurrentSleeps": "100%"}
# A name, a label, the minutes within which its waves fall, and the paper's number of candidates.
_STAGES = (
    ("AtStart", "Cost 1.0", 0, 30, 4),
    ("AfterEvent1", "Cost 0.8", 30, 60, 8),
    ("AfterEvent2", "Cost 0.5", 60, 120, 12),
    ("AfterEvent3", "Heat", 120, 230, 2),
    ("AfterEvent4", "Heat ends", 230, MINUTES, 12),
)
_PUBLISHED_FALL_WAVES = 3
_HEADINGS = ("After", "At min", "Paper", "Candidates", "Awake", "Waves (at min)", "Watts")
_NOTES = (
    "Simulated, through the operator's own decisions. The costs are announced 20 min ahead; the "
    "temperature is read every 10 min, and nothing of its future is known.",
    "The paper says that 8 and 12 nodes are ready at 60 and 120 min, that the fall takes three "
    "steps, and that the return takes a step every 10 min. Its text gives no size for a wave: "
    "2 up and 4 down are chosen to fit it, so the waves show that the ramp can do this, no more.",
    f"Assumed: 23 and 27 °C, a queue of {_TASK_SECONDS} s tasks of two cores that never empties, "
    "and the machines of `reproduce placement`. The paper's text gives no watts to compare.",
)


class _Readings(PublishedSignal):
    def known(self, now: float) -> tuple[Signal, float]:
        whole, read_at = self.whole, now - now % _READ_EVERY_SECONDS
        due, value = read_at + _READ_EVERY_SECONDS, whole.at(read_at)
        pieces = () if value is None else ((read_at, due, value),)
        return Signal.of(whole.kind, whole.unit, pieces, sampled=True), due


@dataclass(frozen=True)
class Story:
    """The course of the experiment: each change in the count of candidates, and the draw."""

    changes: list[tuple[float, int]]
    """Each time at which the number of candidates changed, in seconds, with the new number."""
    timeline: Timeline

    def candidates(self, minute: float) -> int:
        """Return how many nodes the rules allowed at a minute."""
        return self.changes[bisect_right(self.changes, (minute * 60, math.inf)) - 1][1]

    def awake(self, minute: float) -> int:
        """Return how many nodes were awake at a minute."""
        return self.timeline.awake[bisect_right(self.timeline.times, minute * 60) - 1]

    def watts(self, since_minute: float, until_minute: float) -> float:
        """Return the mean draw between two minutes."""
        return self.timeline.means(self.timeline.watts, since_minute * 60, until_minute * 60, 1)[0]


def _series() -> dict[str, PublishedSignal]:
    costs = ((_BEGIN, 3600, 1.0), (3600, 7200, 0.8), (7200, math.inf, 0.5))
    heat = ((_BEGIN, 9600, 23.0), (9600, 14400, 27.0), (14400, math.inf, 23.0))
    editions = [(start - _NOTICE_SECONDS, end) for start, end, _ in costs]
    return {
        "cost": PublishedSignal(Signal.of(SignalKind.PRICE, "ratio", costs), editions),
        "inlet": _Readings(Signal.of(SignalKind.TEMPERATURE, "Celsius", heat)),
    }


def tell_story(seed: int) -> Story:
    """Replay the paper's four events.

    It begins ten minutes early, since a replay starts with every node awake.
    """
    jobs = [Job(_BEGIN, _BEGIN, _TASK_SECONDS, 2000, pods=1)] * _TASKS
    trace = Trace("the paper's events", "", jobs, observed=(_BEGIN, _END))
    scenario = prepare(trace, paper_machines(random.Random(seed)), Settings())
    pool, spec = PoolSpec.model_validate(_POOL), PolicySpec.model_validate(_POLICY)
    policy = to_pool_policy(pool, spec, NODES)
    counts: list[tuple[float, int]] = []

    def watch(now: float, snapshot: Snapshot, plan: Plan, memory: Memory) -> None:
        (cap,) = plan.caps.values()
        counts.append((now, candidates(cap, policy, list(snapshot.nodes))))

    outcome = replay(replace(scenario, series=_series()), policy, watch)
    return Story([next(same) for _, same in groupby(counts, lambda c: c[1])], outcome.timeline)


def summarise(story: Story, seed: int) -> Result:
    """Set each stage's candidates and waves beside the paper's."""
    figures: dict[str, float] = {"publishedWavesAfterEvent3": _PUBLISHED_FALL_WAVES}
    table: list[tuple[str, ...]] = [_HEADINGS]
    for name, label, since, until, published in _STAGES:
        waves = [(at / 60, count) for at, count in story.changes if since < at / 60 <= until]
        count, awake = story.candidates(until), story.awake(until)
        watts = story.watts(until - 5, until)
        figures |= {f"publishedCandidates{name}": published, f"candidates{name}": count}
        figures |= {f"awakeNodes{name}": awake, f"waves{name}": len(waves)}
        figures[f"watts{name}"] = round(watts)
        steps = "\n".join(f"{count} ({minute:g})" for minute, count in waves) or "-"
        table.append((label, *map(str, (until, published, count, awake)), steps, f"{watts:,.0f}"))
    title = "Candidate nodes, as the cost of energy falls and heat comes and goes"
    return Result("thresholds", title, {"seed": seed}, figures, table, notes=_NOTES)
