"""One table, written in many dialects, reads back the same or is refused with a way out."""

import csv
import io
import re
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.signal_files import read
from wattnap.errors import BadInputError
from wattnap.importers.inventory.read import read_inventory
from wattnap.tables.dates import moment, zone_in
from wattnap.tables.numbers import number
from wattnap_sim.replay.traces.readers import read_trace

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
DATES = (
    "%Y-%m-%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%m/%d/%y",
    "%d %b %Y",
    "%b %d, %Y",
    "%Y/%m/%d",
)
CLOCKS = (" %H:%M", " %H:%M:%S", " %I:%M %p", " %H:%M:%S+00:00")
NUMBERS = {"plain": ",.", "comma": ".,", "space": " ,", "swiss": "'."}
dialects = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "line_end": st.sampled_from(["\n", "\r\n", "\r"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "time": st.builds(str.__add__, st.sampled_from(DATES), st.sampled_from(CLOCKS)),
        "marks": st.sampled_from(list(NUMBERS.values())),
        "grouped": st.booleans(),
        "above": st.sampled_from([[], [["Export für März"], []]]),
        "padding": st.integers(0, 2),
    }
)
starts = st.integers(0, 8000).map(
    lambda hours: datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hours)
)
amounts = st.lists(st.integers(1, 9_000_000).map(lambda n: n / 1000), min_size=2, max_size=5)


def saved(dialect, titles, rows):
    def cell(value):
        if isinstance(value, datetime):
            return value.strftime(dialect["time"])
        if isinstance(value, float):
            text = format(value, ",.3f" if dialect["grouped"] else ".3f").rstrip("0").rstrip(".")
            return text.translate(str.maketrans(",.", dialect["marks"]))
        return value

    out = io.StringIO()
    options = {"quoting": dialect["quoting"], "lineterminator": dialect["line_end"]}
    csv.writer(out, delimiter=dialect["separator"], **options).writerows(
        [*map(cell, row), *[""] * dialect["padding"]] for row in (*dialect["above"], titles, *rows)
    )
    return out.getvalue().encode(dialect["encoding"])


@quick
@given(dialects, starts, amounts)
def test_a_schedule(dialect, start, prices):
    rows = [(start + timedelta(hours=n), price) for n, price in enumerate(prices)]
    try:
        values = read(saved(dialect, ["Time (UTC)", "Price (€/MWh)"], rows))
    except BadInputError as error:
        assert re.search("line .* set --(date-order|decimal-mark)", str(error))
    else:
        assert [(at, value) for at, _, value in values.pieces] == [
            (t.timestamp(), p) for t, p in rows
        ]
        assert values.unit == "EUR/MWh"


@quick
@given(dialects, starts, amounts)
def test_a_job_log(tmp_path_factory, dialect, start, lengths):
    rows = [(start + timedelta(hours=n), length, "4", "zoë") for n, length in enumerate(lengths)]
    path = tmp_path_factory.getbasetemp() / "jobs.csv"
    path.write_bytes(saved(dialect, ["Submit", "Duration", "CPUs", "User"], rows))
    try:
        jobs = read_trace(path).jobs
    except BadInputError as error:
        assert re.search(r":\d+: .* pass --(day-first|decimal-mark)", str(error))
    else:
        assert [(j.start, j.run_seconds, j.user) for j in jobs] == [
            (t.timestamp(), n, u) for t, n, _, u in rows
        ]


@quick
@given(dialects)
def test_an_inventory(dialect):
    rows = [("a", "192.0.2.1", f"Köln; row 2,{dialect['line_end']}left"), ("b", "192.0.2.2", "")]
    entries = read_inventory("f", saved(dialect, ["Name", "BMC IP", "Comments"], rows)).entries
    assert [(entry.name, entry.cells["bmc"]) for entry in entries] == [row[:2] for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-05 13:30+01:00",
        "5. März 2026 13.30 MEZ",
        "05.03.26 1:30 PM (UTC+1)",
        "2026-03-05t13:30:00.000 GMT+01:00",
        "Thu, 05 Mar 2026 12:30:00 GMT",
        "202603051230Z",
        "20260305T123000Z",
        "1772713800",
        "1772713800000",
    ],
)
def test_each_spelling_is_the_same_moment(text):
    assert moment(text) == datetime(2026, 3, 5, 12, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    ["March 2026", "12:30", "2026-03-05 25:00", "2026-03-05 12:30 01:00", "2026-03-05 1:00 XYZ"],
)
def test_what_is_no_whole_moment_is_refused(text):
    with pytest.raises(ValueError, match=r"lacks|is not a time|abbreviation"):
        moment(text)


@pytest.mark.parametrize(
    ("title", "hours"),
    [("HourUTC", 0), ("time_utc-3", -3), ("MST", -7), ("EST/EDT", -4), ("Time (CET)", 2)],
)
def test_a_title_names_its_zone(title, hours):
    july = datetime(2026, 7, 1, tzinfo=zone_in(title))
    assert july == july.replace(tzinfo=timezone(timedelta(hours=hours)))


@pytest.mark.parametrize("text", ["1,234.5", "1.234,5", "1 234,50", "1'234.5", "1.2345E3"])
def test_a_number_that_shows_its_decimal_mark_needs_no_other(text):
    assert number(text) == 1234.5
