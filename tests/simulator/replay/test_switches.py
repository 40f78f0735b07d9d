"""One node behind one switch, worked by hand."""

import pytest

from wattnap.core.model.profile import Profile
from wattnap_sim.replay.engine import baseline
from wattnap_sim.replay.scenario import Settings, prepare
from wattnap_sim.replay.traces.trace import Job, Trace, uniform_machines
from wattnap_sim.studies.papers.elastic import measure


def test_the_switch_goes_off_with_its_node_and_its_boot_adds_to_the_wait():
    server = Profile(10, 100, 200, 150, 120, boot_seconds=100, shutdown_seconds=20)
    jobs = [Job(start, start, 100, 4000) for start in (0, 1000, 1300)]
    scenario = prepare(Trace("case", "code", jobs), uniform_machines(1, 4, server), Settings())
    found = measure(scenario, baseline(scenario).always_on, delay_seconds=60)

    # The node is off from 180 s, the switch from 181 s. They boot at 1,000 s and 1,060 s.
    node = 100 * 200 + 60 * 100 + 20 * 120 + 880 * 10 + 100 * 150 + 100 * 200 + 40 * 100
    switch = (181 + 300) * 230
    saved = 200 * 200 + 1100 * 100 + 1300 * 230 - node - switch
    assert found["EnergyKwh"] * 3.6e6 == pytest.approx(node + switch)
    assert found["SwitchSharePercent"] == pytest.approx(100 * 819 * 230 / saved)
    assert found["LatePercent"] == pytest.approx(100 / 3)
