import pytest

from support.commands import wattnap_json
from wattnap_sim.studies.papers.search import draw_positions, play


def test_const_uses_what_the_papers_watts_add_up_to():
    run = play([10_000, 5_000], "const")

    idle_joules = (32 * 115 + 2 * 230) * 240
    work_joules = 32 * (242 - 115) * (110 + 55)
    assert run.kwh * 3.6e6 == pytest.approx(idle_joules + work_joules)
    assert (run.late_seconds, run.wakes) == ([0, 0], 0)


def test_three_nodes_work_behind_one_switch_while_the_rest_is_off():
    run = play([3 * 312.5], "static")

    joules = (3 * 115 + 29 * 5.8 + 230) * 120 + 3 * (242 - 115) * 110
    assert run.kwh * 3.6e6 == pytest.approx(joules)


def test_a_burst_waits_for_a_boot_unless_it_is_booked_ahead():
    positions = [300, 300, 300, 10_000]

    assert play(positions, "static").search_seconds[-1] > 180
    assert play(positions, "ahead").search_seconds[-1] == pytest.approx(110)


def test_a_hint_that_is_too_small_is_made_up_for_by_growth():
    run = play([300, 10_000], "dynamic")

    # On its hint of one node it would take an hour.
    assert run.wakes > 20 and run.search_seconds[-1] < 600


def test_the_positions_follow_the_seed_and_span_the_papers_range():
    positions = draw_positions(1)

    assert positions == draw_positions(1) != draw_positions(2)
    assert len(positions) == 86 and 300 <= min(positions) < max(positions) <= 10_000


def test_the_command_gives_each_way_beside_the_papers_figures():
    figures = wattnap_json("reproduce", "search", "--games", 1)["figures"]

    assert figures["publishedDynamicSavedPercent"] == 23
    assert figures["constMissedPercent"] == 0 < figures["dynamicMissedPercent"]
    saved = 100 * (1 - figures["staticEnergyKwh"] / figures["constEnergyKwh"])
    assert figures["staticSavedPercent"] == pytest.approx(saved)


def test_a_released_node_stays_on_for_the_delay():
    positions = [3 * 312.5, 300, 300, 300, 300, 3 * 312.5]

    assert play(positions, "static", delay_seconds=500).wakes == 0
    assert play(positions, "static", delay_seconds=400).wakes >= 2
