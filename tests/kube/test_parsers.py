"""The parsers take all that the API server does. The grammars are those of its own parsers."""

import json
import math
from fractions import Fraction
from zoneinfo import available_timezones

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from wattnap.api.base.fields import LONGEST_SECONDS, duration_text, seconds
from wattnap.api.v1alpha1.weekly import WeeklySpec, known_zone
from wattnap.kube.client.decoding import Unreadable, decode_page
from wattnap.kube.client.scheduling_gates import DEADLINE, DURATION, read_terms
from wattnap.kube.types.cron import next_time
from wattnap.kube.types.objects import Meta
from wattnap.kube.types.pods import Pod
from wattnap.kube.types.quantity import LARGEST, units

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)

NOW = 1_800_000_000
FACTORS = {"": 1, "n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 1000)}
FACTORS |= {unit: 1000**n for n, unit in enumerate("kMGTPE", 1)}
FACTORS |= {f"{unit}i": 1024**n for n, unit in enumerate("KMGTPE", 1)}
FACTORS |= {f"{e}{n:+}": Fraction(10) ** n for e in "eE" for n in (-400, -9, 0, 3, 18, 19, 400)}

digits = st.text("0123456789", max_size=25)
zones = st.sampled_from(sorted(available_timezones() - {"localtime"}))
durations = st.lists(
    st.builds("0{}.{}{}".format, digits, digits, st.sampled_from(["ns", "us", "ms", *"smhd"])),
    min_size=1,
    max_size=3,
).map("".join)
times = st.builds(
    "{:04}-{}T23:59:59{}".format,
    st.sampled_from([0, 1, 1969, 2026, 9999, 10000]),
    st.sampled_from(["01-01", "12-31"]),
    st.sampled_from(["Z", ".999999999Z", "+14:00", "-23:59"]),
)


def cron_field(low, high):
    number, step = st.integers(low, high), st.sampled_from(["", "/1", "/2", "/7", "/+99", "/007"])
    span = st.lists(number, min_size=1, max_size=2).map(lambda n: "-".join(map(str, sorted(n))))
    term = st.builds(str.__add__, span | st.sampled_from("*?"), step)
    return st.lists(term, min_size=1, max_size=3).map(",".join)


schedules = st.tuples(*map(cron_field, (0, 0, 1, 1, 0), (59, 23, 31, 12, 6))).map(" ".join)


@seeded
@given(st.sampled_from(["", "+", "-"]), digits, digits, st.sampled_from(sorted(FACTORS)))
def test_a_quantity_is_its_exact_value_rounded_up_and_saturated(sign, whole, part, suffix):
    exact = Fraction(f"{sign}0{whole}.{part}0") * FACTORS[suffix] * 1000
    expected = max(-LARGEST, min(math.ceil(exact), LARGEST))
    assert units(f"{sign}{whole}.{part}{suffix}", 1000) == expected


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        ("1e1000000000", LARGEST),
        ("-1e2147483647", -LARGEST),
        ("1e-2147483648", 1),
        ("0e1000000000", 0),
        pytest.param("9" * 1_000_000, LARGEST, id="a million digits"),
        pytest.param("1e" + "0" * 5000 + "3", 1000, id="a long exponent"),
    ],
)
def test_a_quantity_is_never_written_out_in_full(quantity, expected):
    assert units(quantity) == expected


@pytest.mark.parametrize("text", ["", "1ki", "1K", "NaN", "Infinity", "1e", "1_0", "1 ", "٣"])
def test_other_text_is_no_quantity(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        units(text)


@seeded
@given(durations)
@example("9" * 400 + "d")
def test_a_duration_is_finite_and_can_be_written_again(text):
    length = seconds(text)
    assert 0 <= length <= LONGEST_SECONDS
    assert seconds(duration_text(length)) == round(length)


@seeded
@given(schedules | durations.map("@every {}".format), zones)
@example("0 0 30 2 *", "Pacific/Kiritimati")
@example("0 0 31 2,4,6 */7", "UTC")
@example("@every " + "0" * 900 + "1ns", "UTC")
def test_a_schedule_fires_later_or_never(schedule, zone):
    assert next_time(schedule, zone, NOW) > NOW


def test_a_schedule_of_any_length_is_refused():
    with pytest.raises(ValueError, match="longer than"):
        next_time("1," * 500_000 + "1 * * * *", None, NOW)


@seeded
@given(zones, st.integers(0, 4_000_000_000))
def test_a_weekly_tariff_covers_all_time_in_every_zone(zone, start):
    periods = [{"from": "23:30", "to": "2:30", "value": 2}]
    spec = {"timeZone": known_zone(zone), "default": 1, "periods": periods}
    pieces = WeeklySpec.model_validate(spec).pieces(start, start + 30 * 86400)
    assert sum(end - begin for begin, end, _ in pieces) == 30 * 86400


@seeded
@given(durations | st.text(), durations | times | st.text())
def test_the_terms_of_a_flexible_pod_are_finite_or_name_the_wrong_annotation(duration, deadline):
    try:
        terms = read_terms(Meta(annotations={DURATION: duration, DEADLINE: deadline}), NOW)
        sound = math.isfinite(terms.seconds + terms.deadline)
    except ValueError as error:
        sound = str(error).startswith((DURATION, DEADLINE))
    assert sound


@seeded
@given(st.lists(times, max_size=4))
def test_a_page_keeps_the_name_and_the_node_of_every_pod_whatever_its_times(starts):
    items = [
        {"metadata": {"name": str(n)}, "spec": {"nodeName": "a"}, "status": {"startTime": start}}
        for n, start in enumerate(starts)
    ]
    page = decode_page(json.dumps({"metadata": {}, "items": items}).encode(), Pod)
    found = [
        (each.metadata.name, each.node if isinstance(each, Unreadable) else each.spec.node_name)
        for each in page.items
    ]
    assert found == [(str(n), "a") for n in range(len(starts))]
