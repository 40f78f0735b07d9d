"""Generated job logs with a known shape, and short ways to replay them."""

import random
from dataclasses import replace

from wattnap.core.forecast.strategies import LEARNED
from wattnap.core.model.policy import PoolPolicy, Sleep, Strategy
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap_sim.replay.engine import replay
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.traces.trace import Job, Trace, uniform_machines

DAY = 86400
MONDAY = 1_767_571_200  # 5 January 2026, 00:00 UTC
LAB_PROFILE = replace(ASSUMED_PROFILE, boot_seconds=3, shutdown_seconds=1)


def job(start, run_seconds, nodes=1, *, queued_seconds=0, user="a"):
    return Job(start - queued_seconds, start, run_seconds, round(nodes * 1000), user)


def scenario_of(jobs, nodes, *, profile=ASSUMED_PROFILE, **settings):
    """Each node has one CPU."""
    trace = Trace("generated", "generated", list(jobs))
    return prepare(trace, uniform_machines(nodes, 1, profile), Settings(**settings))


def mornings(days, jobs_a_day=60, seed=0):
    """Long jobs come from 06:00, most of them around 09:00, so demand climbs every morning."""
    draw = random.Random(seed)
    return [
        job(round(MONDAY + day * DAY + 3600 * (6 + draw.gammavariate(6, 0.6))), 8 * 3600)
        for day in range(days)
        for _ in range(jobs_a_day)
    ]


def steady(count, gap_seconds, *, sizes=(1,), queued_seconds=0, seed=0):
    """Poisson arrivals, each running for about one and a half gaps."""
    draw, time, jobs = random.Random(seed), MONDAY, []
    for _ in range(count):
        time += draw.expovariate(1 / gap_seconds)
        run_seconds = gap_seconds * draw.uniform(0.5, 2.5)
        jobs.append(job(time, run_seconds, draw.choice(sizes), queued_seconds=queued_seconds))
    return jobs


def adaptive(target_wait_seconds=30, **sleep):
    return PoolPolicy(Sleep(Strategy.ADAPTIVE, target_wait_seconds=target_wait_seconds, **sleep))


def replay_and_learn(scenario, policy):
    """The outcome, and what the strategy has learned by the end."""
    last = {}
    outcome = replay(scenario, policy, lambda now, seen, plan, memory: last.update(memory[LEARNED]))
    return outcome, next(iter(last.values()))
