"""Learning a seed from a trace."""

from zoneinfo import ZoneInfo

import pytest

from wattnap.core.model.policy import PoolPolicy, Sleep, Strategy
from wattnap.errors import BadInputError
from wattnap_sim.replay.seed import learn_from
from wattnap_sim.replay.traces.trace import Job, Trace, uniform_machines

HOUR, DAY = 3600, 86400
MONDAY = 20458 * DAY


def seeding(first, days=10, *, zone="UTC", dated=True, cpus=8):
    """Each day has a job every ten minutes from 03:00 to 09:00, counted from `first`."""
    trace = Trace("log", "generated", dated=dated)
    for day in range(days):
        for at in range(first + day * DAY + 3 * HOUR, first + day * DAY + 9 * HOUR, 600):
            trace.add(Job(at, at, 5 * DAY, cpus * 1000))
    policy = PoolPolicy(Sleep(Strategy.WDPM), zone=ZoneInfo(zone))
    return learn_from(trace, uniform_machines(4, 8), policy, False, MONDAY), trace.notes


def first_busy_hour(learned):
    _, totals = learned.state["state"]["days"][2]
    return next(slot for slot, nodes in enumerate(totals) if nodes) / 2


def test_demand_is_counted_in_the_nodes_of_the_pool():
    learned, notes = seeding(MONDAY - 400 * DAY, cpus=4)
    assert sum(peak["nodes"] for peak in learned.fit["peaks"]) == pytest.approx(18, abs=0.1)
    assert (learned.fit["historyDays"], notes) == (9, [])


def test_the_day_is_that_of_the_pools_time_zone():
    assert first_busy_hour(seeding(MONDAY - 20 * DAY)[0]) == 3
    assert first_busy_hour(seeding(MONDAY - 20 * DAY, zone="Asia/Tokyo")[0]) == 12


def test_a_trace_without_dates_or_from_the_future_keeps_its_hours_and_says_so():
    undated, notes = seeding(0, zone="Asia/Tokyo", dated=False)
    assert (first_busy_hour(undated), "no dates" in notes[0]) == (3, True)
    early, notes = seeding(MONDAY + 100 * DAY)
    assert (first_busy_hour(early), "future" in notes[0]) == (3, True)


def test_a_trace_without_a_whole_day_is_refused():
    with pytest.raises(BadInputError, match="log: has no whole day"):
        seeding(MONDAY - 20 * DAY, days=1)
