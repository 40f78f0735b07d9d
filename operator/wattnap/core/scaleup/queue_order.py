"""Foresees when a queue with quotas admits its waiting jobs, from the time limits of running ones.

A job that is admitted here is taken to run for ever, and nothing is borrowed or preempted. The
forecast therefore errs towards a later admission, which wakes less.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct

from wattnap.core.model.constraints import Resources

Usage = Mapping[tuple[str, str], int]
"""By flavor and resource."""
QuotaGroup = Sequence[tuple[str, Resources]]
"""Flavors with their quotas, the preferred first. A pod set takes all from one of them."""


class Running(Struct, frozen=True):
    """A job that holds quota until it ends."""

    key: str
    usage: Usage
    ends_at: float


class Ask(Struct, frozen=True):
    """The total requests of a set of equal pods."""

    requests: Resources
    suits: Callable[[str], bool] = lambda _: True
    """Whether the pods could run on the nodes of a flavor."""


class Admission(Struct, frozen=True):
    """A forecast that one job gets its quota."""

    key: str
    at: float
    """Minus infinity if the quota is free already."""
    after: tuple[str, ...]
    """The running jobs that have ended by then."""
    flavors: tuple[tuple[str, ...], ...]
    """For each of its pod sets."""


def admissions(
    groups: Sequence[QuotaGroup],
    running: Sequence[Running],
    waiting: Mapping[str, Sequence[Ask]],
    *,
    strict: bool,
) -> Iterator[Admission]:
    """Yield the waiting jobs that will be admitted, in turn. With `strict`, none overtakes."""
    used: Counter[tuple[str, str]] = Counter()
    ending: dict[float, list[Running]] = {-math.inf: []}
    for job in running:
        used.update(job.usage)
        if job.ends_at < math.inf:
            ending.setdefault(job.ends_at, []).append(job)
    left, ended = dict(waiting), list[str]()
    for at in sorted(ending):
        for job in ending[at]:
            used.subtract(job.usage)
            ended.append(job.key)
        for key, asks in list(left.items()):
            trial = used.copy()
            flavors = [_assign(groups, trial, ask) for ask in asks]
            if None not in flavors:
                used = trial
                del left[key]
                yield Admission(key, at, tuple(ended), tuple(each or () for each in flavors))
            elif strict:
                break


def _assign(
    groups: Sequence[QuotaGroup], used: Counter[tuple[str, str]], ask: Ask
) -> tuple[str, ...] | None:
    """Take the quota from the first flavor of each group that has it, and return those flavors."""
    chosen, uncovered = [], set(ask.requests) - {"pods"}
    for group in groups:
        wanted = {name: n for name, n in ask.requests.items() if group and name in group[0][1]}
        if not wanted:
            continue
        for flavor, quota in group:
            fits = all(used[flavor, name] + n <= quota.get(name, 0) for name, n in wanted.items())
            if fits and ask.suits(flavor):
                break
        else:
            return None
        used.update({(flavor, name): n for name, n in wanted.items()})
        chosen.append(flavor)
        uncovered -= wanted.keys()
    return None if uncovered else tuple(chosen)
