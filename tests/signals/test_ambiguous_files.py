"""Clock changes, files that spreadsheets saved, and what is named in place of a guess."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.signal_files import at, read, runs
from wattnap.errors import BadInputError

BERLIN = ZoneInfo("Europe/Berlin")
SMARD = "Datum von;Datum bis;Österreich [€/MWh] Originalauflösungen\n"
CLEAN = (
    SMARD + "13.01.2026 00:00;13.01.2026 01:00;1.022,27\n13.01.2026 01:00;13.01.2026 02:00;-0,5\n"
)


def table(*rows, header="time (UTC),price"):
    return "\n".join([header, *(f"2026-01-13 {row}" for row in rows)]) + "\n"


def wall(t, form="%d.%m.%Y %H:%M"):
    return datetime.fromtimestamp(t, BERLIN).strftime(form)


def minus_zone(t):
    """The end as some providers write it: the start's wall clock, plus a quarter of an hour."""
    offset = datetime.fromtimestamp(t, BERLIN).utcoffset().total_seconds()
    return datetime.fromtimestamp(t + offset + 900, ZoneInfo("UTC")).strftime("%d.%m.%Y %H:%M")


LAYOUTS = {
    "true ends": (SMARD, lambda t: f"{wall(t)};{wall(t + 900)}"),
    "wall-clock ends": (SMARD, lambda t: f"{wall(t)};{minus_zone(t)}"),
    "date apart": (
        "Datum;Anfang;Ende;DE/AT/LU [€/MWh]\n",
        lambda t: f"{wall(t, '%d.%m.%Y;%H:%M')};{wall(t + 900, '%H:%M')}",
    ),
    "ranges": ("MTU (CET/CEST);Price [EUR/MWh]\n", lambda t: f"{wall(t)} - {minus_zone(t)}"),
    "suffixes": (
        "MTU (CET/CEST);Price [EUR/MWh]\n",
        lambda t: " - ".join(wall(x, "%d/%m/%Y %H:%M:%S (%Z)") for x in (t, t + 900)),
    ),
    "no ends": ("time (Europe/Berlin);price\n", wall),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("start", "count"), [("2026-03-28T23:00", 92), ("2026-10-24T22:00", 100)])
def test_a_day_of_92_or_100_quarter_hours_is_one_run(layout, start, count):
    header, times = LAYOUTS[layout]
    values = read(header + "".join(f"{times(at(start) + 900 * n)};{n}\n" for n in range(count)))
    assert (runs(values), values.notes) == ([(start, "15m", list(range(count)))], [])


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(";", "\t").encode("utf-16"),
        CLEAN.replace("\n", ";;\r\n") + ";;;;\r\n",
        "sep=;\nPrices;;\nExported;14.01.2026;\n\n" + CLEAN + "Summe;;1.021,77\n",
        CLEAN.replace(".2026", ".26").replace("1.022", "1022"),
        "".join(f'"{line}"\n' for line in CLEAN.splitlines()),
        SMARD.replace(";", ",") + '1/13/26 0:00,1/13/26 1:00,"1,022.27"\n'
        "1/13/26 1:00 AM,1/13/26 2:00 AM,-0.5\n",
        SMARD + "46035;46035,0416666667;1022,27\n46035,0416666667;46035,0833333333;-0,5\n",
        SMARD + "2026-01-13;2026-01-13 01:00:00;1 022,27 €\n"
        "2026-01-13 01:00:00;2026-01-13 02:00:00;\u22120,50 €\n",
        CLEAN + CLEAN,
    ],
)
def test_a_file_that_a_spreadsheet_saved_gives_the_same_values(saved):
    values = read(saved, column="osterreich")
    assert (runs(values), values.unit) == ([("2026-01-12T23:00", "1h", [1022.27, -0.5])], "EUR/MWh")


def test_missing_rows_and_empty_cells_are_gaps_and_are_named():
    values = read(table("00:00,1", "01:00,2", "03:00,3", "04:00,", "05:00,4"))
    assert [len(run[2]) for run in runs(values)] == [2, 1, 1]
    assert values.notes == [
        "no value in 1 of the rows, first at line 5",
        "gap: no value from 2026-01-13T02:00:00Z to 2026-01-13T03:00:00Z (1h)",
        "gap: no value from 2026-01-13T04:00:00Z to 2026-01-13T05:00:00Z (1h)",
    ]


def test_a_change_from_hours_to_quarter_hours_is_no_gap():
    rows = [f"0{h}:00,1" for h in range(4)] + [f"04:{m:02},2" for m in range(0, 60, 15)]
    assert [run[1:] for run in runs(read(table(*rows)))] == [("1h", [1] * 4), ("15m", [2] * 4)]


def test_a_repeated_hour_that_a_file_has_once_is_left_out_and_named():
    content = "time,v\n" + "".join(f"2026-10-25 0{h}:00,{h}\n" for h in range(5))
    values = read(content, time_zone="Europe/Berlin")
    assert [run[2] for run in runs(values)] == [[0, 1], [3, 4]]
    assert "line 4 is left out" in values.notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table("00:00,1", "01:00,2", "01:00,3"), "line 4: overlaps line 3"),
        (table("00:00 - 02:00,1", "01:00 - 02:00,2"), "line 3: overlaps line 2"),
        (table("00:00,02:00,1", "01:00,02:00,2", header="from (UTC),to,v"), "line 3: overlaps"),
        (table("00:00,1", "01:00,2", header="time,v"), "line 2: .* no time zone; set --time-zone"),
        (table("00:00,1", header="time (Europe/Pariss),v"), "'Europe/Pariss' is not an IANA"),
        ("time (CET),v\n2026-03-29 01:00,1\n2026-03-29 02:00,1", "line 3: the clocks skip"),
        ("time,v\n2026-07-01 01:00 CET,1", "line 2: .* CET is not in force"),
        ("time (UTC),v\n01/02/2026 00:00,1", "line 2: .* set --date-order"),
        ("time (UTC),v\n13/02/2026 00:00,1\n02/14/2026 00:00,1", "line 3: .* the month first"),
        ("time (UTC),v\n2026-02-30 00:00,1", "line 2: .* is not a time"),
        ("time (UTC),v\nyesterday,1\ntoday,2", "line 2: 'yesterday' is not a time"),
        (table("00:00;1,234", "01:00;2", header="time (UTC);v"), "line 2: .* --decimal-mark"),
        (table("00:00;1,5", "01:00;2,5", "02:00;2.5", header="time (UTC);v"), "line 4: '2.5'"),
        (table("00:00,1,5", "01:00,2,5"), "line 2: has 3 cells under 2 titles"),
        (table("00:00,1", "01:00,#DIV/0!"), "line 3: '#DIV/0!' is not a number"),
        (table("00:00,1", "01:00,1e300"), "line 3: .* out of range"),
        (table("00:00,1"), "line 2: one value alone .* --resolution"),
        (table("00:00,1,2", header="time (UTC),a,b"), "choose one with --column: 'a', 'b'"),
        (table("00:00,1", header="time (UTC),air (°C)"), "is the type Temperature"),
        (table("00:00,1", header="time (UTC),load [MWh]"), "nothing of the type Price"),
        (table("00:00,1,2", header="time (UTC),a,Price share"), "--column: 'a', 'Price share'"),
        (table(), "no rows"),
        ("", "is empty"),
        (b"PK\x03\x04", "save the sheet as CSV"),
        ('{"a":\n', "line 2: is not valid JSON"),
        ("[" * 100_000, "nests too deeply"),
        ({"error": True, "reason": "No such latitude"}, "holds an error: 'No such latitude'"),
        ({"unix_seconds": [1e9], "price": [1, 2]}, "price: has 2 values for 1 times"),
        ({"data": [{"marketprice": 1}]}, r"data\[0\].start_timestamp: is missing"),
        ("<a>\n<b></a>", "line 2: is not valid XML"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "has a DOCTYPE"),
        ("<!doctype html><html>", "is a web page"),
        (
            "<Acknowledgement_MarketDocument><text>No data</text></Acknowledgement_MarketDocument>",
            "refusal: 'No data'",
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_is_in_doubt_is_refused_with_its_place_and_cause(content, cause):
    with pytest.raises(BadInputError, match=f"^f: .*{cause}"):
        read(content)


def test_options_settle_what_the_file_leaves_open():
    options = {"date_order": "MonthFirst", "decimal_mark": "Comma", "time_zone": "Asia/Kolkata"}
    values = read("time;v\n01/02/2026 12:00;1,234", resolution_seconds=900, **options)
    assert runs(values) == [("2026-01-02T06:30", "15m", [1.234])]


def test_a_files_unit_is_converted_or_refused():
    assert runs(read(CLEAN, unit="ct/kWh"))[0][2] == [102.227, -0.05]
    with pytest.raises(BadInputError, match="currencies differ"):
        read(CLEAN, unit="GBP/MWh")


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.sampled_from([CLEAN, *(head + f"{row(2e9)};1\n" for head, row in LAYOUTS.values())]),
    st.lists(
        st.tuples(st.integers(0, 200), st.text('019:;,.-+/ "\n\0TZ(', max_size=3)), max_size=4
    ),
)
def test_a_damaged_file_gives_pieces_in_order_or_a_message(content, edits):
    for place, text in edits:
        place %= len(content)
        content = content[:place] + text + content[place + 1 :]
    try:
        bounds = [time for piece in read(content).pieces for time in piece[:2]]
    except BadInputError as error:
        assert str(error).startswith("f: ")
    else:
        assert bounds == sorted(bounds)
