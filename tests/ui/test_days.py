"""The forecast that the live page draws from a pool's status."""

from zoneinfo import ZoneInfo

import pytest

from wattnap.core.forecast.strategies import describe, load
from wattnap.core.framework.strategy import Hardware, Situation
from wattnap.core.model.policy import PoolPolicy, Sleep, Strategy
from wattnap.ui.days import _demand
from wattnap_sim.replay.seed import learn_from
from wattnap_sim.replay.traces.trace import Job, Trace, uniform_machines

HOUR, DAY = 3600, 86400
TUESDAY = 20459 * DAY


def test_the_drawn_demand_is_the_curve_that_wdpm_goes_by():
    trace = Trace("log", "generated")
    for day in range(TUESDAY - 15 * DAY, TUESDAY, DAY):
        for hours in ((3, 7), (13, 18)):
            for at in range(day + hours[0] * HOUR, day + hours[1] * HOUR, 600):
                trace.add(Job(at, at, 60, 8000))
    policy = PoolPolicy(Sleep(Strategy.WDPM), zone=ZoneInfo("Asia/Tokyo"))
    learned = load(learn_from(trace, uniform_machines(4, 8), policy, False, TUESDAY).state)
    learned.learner.advise((), Situation(policy, Hardware(4, 180, 210), TUESDAY))
    midnight = TUESDAY + 15 * HOUR

    drawn = [nodes for _, _, nodes in _demand(describe(learned), policy, midnight)]

    assert len(describe(learned)["peaks"]) > 1
    # The status has the peaks rounded.
    assert drawn == pytest.approx(learned.learner.curve.slots, abs=0.1)
