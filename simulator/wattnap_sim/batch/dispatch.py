"""Works out which of a plan's suspended Jobs may start.

It keeps no state, and reads everything from the Jobs.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from wattnap.api.base.status import epoch
from wattnap.errors import BadInputError
from wattnap.kube.types.jobs import Job

PLAN = "wattnap.io/plan"
"""A label, with the plan's name."""
START = "wattnap.io/start"
GROUP = "wattnap.io/group"
AFTER = "wattnap.io/after"
"""GROUP=COUNT,...: with the count, a Job that was deleted or never made is not taken as done."""
FOLLOWS = "wattnap.io/follows"
"""The Job that has the slot before it."""


@dataclass
class JobStates:
    """A plan's Jobs sorted by their state, with the time at which the next one is due."""

    due: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    running: list[str] = field(default_factory=list)
    complete: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    """Behind a Job that failed or is missing."""
    next_start: float = math.inf
    """The next planned start that is still ahead."""


def _terms(job: Job) -> tuple[float, dict[str, int]]:
    notes = job.metadata.annotations
    try:
        pairs = (entry.split("=") for entry in notes.get(AFTER, "").split(",") if entry)
        return epoch(notes[START]), {group: int(count) for group, count in pairs}
    except (KeyError, ValueError):
        cause = f"its {START} or {AFTER} is not as `wattnap plan` wrote it"
        raise BadInputError(f"Job {job.metadata.name}: {cause}") from None


def progress(jobs: Iterable[Job], now: float) -> JobStates:
    """Sort a plan's Jobs into due, waiting, running, complete, failed and blocked."""
    result, busy = JobStates(), set()
    done, hopeful = Counter[str](), Counter[str]()
    # By planned start, every Job comes after all that it waits for.
    for (start, after), job in sorted(((_terms(j), j) for j in jobs), key=lambda each: each[0][0]):
        name, notes = job.metadata.name, job.metadata.annotations
        group = notes.get(GROUP, "")
        if any(c.type == "Complete" and c.status == "True" for c in job.status.conditions):
            result.complete.append(name)
            done[group] += 1
        elif job.over:
            result.failed.append(name)
            continue
        elif not job.spec.suspend:
            result.running.append(name)
            busy.add(name)
        elif any(hopeful[other] < count for other, count in after.items()):
            result.blocked.append(name)
            if notes.get(FOLLOWS) in busy:
                busy.add(name)  # It gives up its turn, but the one before it still has the slot.
            continue
        else:
            ready = all(done[other] >= count for other, count in after.items())
            ready &= notes.get(FOLLOWS) not in busy and start <= now
            (result.due if ready else result.waiting).append(name)
            busy.add(name)
            if start > now:
                result.next_start = min(result.next_start, start)
        hopeful[group] += 1
    return result
