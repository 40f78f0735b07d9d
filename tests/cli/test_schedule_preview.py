"""`wattnap schedule preview`, from files."""

from pathlib import Path

import pytest

from support.commands import hourly_schedule, manifest, wattnap, wattnap_json, write_manifests
from support.paths import ROOT
from wattnap.core.energy.rules import Budget, Rule, Rules
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.explain.rule_preview import held, periods
from wattnap.core.model.policy import PoolPolicy
from wattnap.errors import BadInputError

EXAMPLE = Path(__file__).with_name("thresholds.yaml")
RAMPED = ROOT / "policies" / "rules.yaml"
PEAK = {"name": "peak", "when": {"schedule": "spot", "above": 100}, "maxNodes": 2}
SPOT = hourly_schedule("spot", "2026-03-02T00:00:00Z", 50, 50, 200)


def preview(file, since, length, *args):
    options = ("-f", file, "--nodes", 12, "--from", since, "--for", length, *args)
    return wattnap_json("schedule", "preview", *options)


def column(result, *keys):
    return [tuple(each[key] for key in keys) for each in result["previews"][0]["periods"]]


def test_periods_are_merged_and_in_local_time_across_a_change_of_the_clocks():
    result = preview(EXAMPLE, "2026-03-28", "3d")
    assert result["timeZone"] == "Europe/Paris"
    assert column(result, "start", "rules", "maxNodes") == [
        ("2026-03-28T00:00:00+01:00", [], 12),
        ("2026-03-28T08:00:00+01:00", ["shoulder"], 8),
        ("2026-03-28T20:00:00+01:00", [], 12),
        ("2026-03-30T08:00:00+02:00", ["peak", "shoulder"], 4),
        ("2026-03-30T20:00:00+02:00", [], 12),
    ]


def test_a_preview_that_begins_within_a_ramp_shows_the_waves_that_are_left():
    result = preview(RAMPED, "2026-03-27T19:45", "1h")
    assert column(result, "maxNodes", "inWave") == [(7, True), (10, True), (12, False)]
    assert "server-room is read by the operator" in result["notes"][0]


def test_where_values_end_the_preview_says_so_and_follows_the_fallback(tmp_path):
    rules = [PEAK | {"whenUnknown": "Cap", "maxWatts": 900}]
    pool = manifest("PowerPool", "main", nodeSelector={}, policy="p", minAwake=3)
    file = write_manifests(tmp_path, SPOT, manifest("EnergyPolicy", "p", rules=rules), pool)
    assert column(preview(file, "2026-03-02", "5h"), "values", "maxNodes", "maxWatts") == [
        ({"spot": 50}, 12, None),
        ({"spot": 200}, 3, 900),
        ({"spot": None}, 3, 900),
    ]
    text = wattnap("schedule", "preview", "-f", file, "--nodes", 12, "--from", "2026-03-02")
    assert all(word in text for word in ("Mon 02 Mar 03:00 UTC", "unknown", "peak?", "whenUnknown"))


def test_schedules_alone_need_no_nodes(tmp_path):
    options = ("-f", write_manifests(tmp_path, SPOT), "--from", "2026-03-02", "--for", "3h")
    result = wattnap_json("schedule", "preview", *options)
    assert column(result, "values") == [({"spot": 50},), ({"spot": 200},)]


def test_a_reading_is_taken_to_stay_unless_it_is_stale():
    reading = Signal.of(SignalKind.TEMPERATURE, "Celsius", [(0, 300, 27)], sampled=True)
    assert (held(reading, 100).at(10**6), held(reading, 400).at(400)) == (27, None)


def test_a_budget_that_is_spent_holds_until_the_month_ends():
    rules = Rules((Rule("budget", Budget(10, paced=False), max_nodes=1),), pool_size=4)
    february = 31 * 86400
    found = periods(PoolPolicy(rules=rules), {}, (february - 1000, february + 1000), month_kwh=11)
    assert [(p.end, p.outlook.max_nodes) for p in found] == [(february, 1), (february + 1000, 4)]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ((), "--nodes"),
        (("--nodes", 4, "--for", "1000d"), "at most 62d"),
        (("--nodes", 4, "--from", "01/02/2026"), "is not like 2026-01-31"),
        (("--nodes", 4, "--from", "9999-12-31"), "must be in the years"),
        (("--nodes", 4, "--time-zone", "Paris"), "--time-zone"),
    ],
)
def test_bad_options_are_named(args, cause):
    with pytest.raises(BadInputError, match=cause):
        wattnap("schedule", "preview", "-f", EXAMPLE, *args)


@pytest.mark.parametrize(
    ("when", "cause"), [({"schedule": "spott"}, "spot"), ({"unit": "Celsius"}, "cannot convert")]
)
def test_a_rule_that_cannot_be_judged_is_refused_with_its_line(tmp_path, when, cause):
    policy = manifest("EnergyPolicy", "p", rules=[PEAK | {"when": PEAK["when"] | when}])
    with pytest.raises(BadInputError, match=rf"manifests.yaml:\d+.*{cause}"):
        preview(write_manifests(tmp_path, SPOT, policy), "2026-03-02", "1h")
