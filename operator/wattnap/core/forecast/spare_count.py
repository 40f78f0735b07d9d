"""Picks the count of spare nodes with the best expected gain, in seconds of one node's idling."""

from collections.abc import Sequence

from wattnap.core.forecast.training import LONG_BOOTS, SHORT_BOOTS
from wattnap.core.framework.strategy import Hardware

_FALSE_ALARM_CYCLES = 2
"""What a wake in vain costs: its power cycle, and as much again for idling and wear."""


def choose(
    spans: Sequence[tuple[int, int]],
    forecasts: Sequence[Sequence[float]],
    ready: int,
    price: float,
    hardware: Hardware,
) -> tuple[int, int]:
    """Return how many empty nodes to wake up to and how many to keep, when `ready` are up.

    A job gains only if all its nodes are awake, so gains add up from the lowest bucket. A node that
    is up is judged over both horizons: a short wait may pay where a long one would not.
    """
    boot, cycle = hardware.boot_seconds, hardware.break_even_seconds
    job_gain, long, short = price * boot, LONG_BOOTS * boot, SHORT_BOOTS * boot
    wake_cost = long + _FALSE_ALARM_CYCLES * cycle
    gain_long = gain_short = best_long = best_short = 0.0
    nodes_long = nodes_short = 0
    for (low, high), (jobs, jobs_soon, used, used_soon) in zip(spans, forecasts, strict=True):
        if ready > low:
            up = min(high, ready) - low
            # Jobs favour round sizes, so part of a bucket serves fewer than its share of them.
            share = 1 if high <= ready else up / (high - low) / 2
            gain_short += job_gain * jobs_soon * share
            gain_short -= up * (short * (1 - used_soon / 2) - cycle * used_soon)
            if gain_short > best_short:
                best_short, nodes_short = gain_short, low + up
            gain_long -= up * (long * (1 - used) - cycle * used)
            if (partly := gain_long + job_gain * jobs * share) > best_long:
                best_long, nodes_long = partly, low + up
            low += up
        gain_long += job_gain * jobs - (high - low) * wake_cost * (1 - used)
        if gain_long > best_long:
            best_long, nodes_long = gain_long, high
    return nodes_long if nodes_long > ready else 0, max(nodes_long, nodes_short)
