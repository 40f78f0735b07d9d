"""Generates a job log for trying the replay, and for benchmarks. No cluster ever ran these jobs.

Users work office hours, submit in bursts and repeat their sizes, as they do in real logs.
"""

import math
import random

from wattnap_sim.replay.traces.trace import Job, Trace

NAME = "generated sample"
NODES = 48
CPUS_PER_NODE = 8

_MONDAY = 1_767_571_200  # 5 January 2026, 00:00 UTC
_DAY_SECONDS = 86400
_PEAK_BURSTS_PER_SECOND = 7 / 3600
_CPUS = (1, 2, 4, 8, 8, 8, 16, 16, 32, 64)
_USERS = 24


def sample_trace(days: float = 14, seed: int = 0) -> Trace:
    """Generate a job log. A longer log begins with the jobs of a shorter one."""
    draw = random.Random(seed)
    trace = Trace(NAME, "generated", nodes=NODES, cpus=NODES * CPUS_PER_NODE)
    trace.notes.append("The sample is generated. Replay a log of your own for figures that matter.")
    habits = [(draw.choice(_CPUS), draw.lognormvariate(7.6, 0.8)) for _ in range(_USERS)]
    time = 0.0
    while (time := time + draw.expovariate(_PEAK_BURSTS_PER_SECOND)) < days * _DAY_SECONDS:
        if draw.random() > _activity(time):
            continue
        user = draw.randrange(_USERS)
        (cpus, usual_seconds), submit = habits[user], _MONDAY + time
        for _ in range(1 + int(draw.expovariate(0.6))):
            submit += draw.expovariate(1 / 90)
            wait = draw.expovariate(1 / 600) if draw.random() < 0.4 else 0
            run = math.ceil(usual_seconds * draw.lognormvariate(0, 0.6))
            limit = 3600 * math.ceil(4 * usual_seconds / 3600)
            job = Job(
                round(submit),
                round(submit + wait),
                min(run, limit),
                1000 * cpus,
                f"user-{user}",
                limit,
            )
            trace.add(job)
    return trace


def _activity(time: float) -> float:
    day, hour = divmod(time / 3600, 24)
    office = max(math.exp(-(((hour - peak) / 2.2) ** 2)) for peak in (10.5, 15))
    return 0.06 + 0.94 * office * (0.15 if day % 7 >= 5 else 1)
