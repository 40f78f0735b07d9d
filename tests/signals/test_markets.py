"""The shapes in which markets and weather services outside ENTSO-E publish."""

import json

import pytest
from typer.testing import CliRunner

from support.signal_files import read, runs
from wattnap.cli.main import build
from wattnap.errors import BadInputError

THREE = [("2026-02-17T00:00", "1h", [7.5, 800, 9.25])]
TIMES = [f"2026-02-17T0{hour}:00:00Z" for hour in range(4)]
PRICES = (7.5, 800, 9.25)


def table(header, *rows):
    return "\n".join([header, *(row.format(p) for row, p in zip(rows, PRICES, strict=True))])


def by_hour(header, first, form):
    return table(header, *(form.replace("#", str(first + n)) for n in range(3)))


def records(start="start", value="price", **more):
    return [{start: time, value: p} | more for time, p in zip(TIMES, PRICES, strict=False)]


READ = {
    "hour ending": (by_hour("Day,Hour Ending,Price", 1, "02/17/2026,0#:00,{}"), {}),
    "hour ending, as a number": (by_hour("DeliveryDate,HourEnding,SPP", 1, "02/17/2026,#,{}"), {}),
    "hours from 0": (by_hour("Date,Hour,Price", 0, "2026-02-17,#,{}"), {}),
    "hours from 1": (by_hour("Date,Hour,Price", 1, "2026-02-17,#,{}"), {"times_are": "End"}),
    "only an end": (by_hour("Period End,Price", 1, "2026-02-17 0#:00,{}"), {}),
    "ends, by the flag": (by_hour("time,Price", 1, "2026-02-17 0#:00,{}"), {"times_are": "End"}),
    "AEMO": (
        by_hour("REGION,SETTLEMENTDATE,TOTALDEMAND,RRP", 1, "A1,2026/02/17 0#:00:00,5.5,{}"),
        {},
    ),
    "PJM": (
        by_hour(
            "datetime_beginning_utc,total_lmp_da,congestion_price_da", 0, "2/17/2026 #:00,{},1"
        ),
        {"column": "total"},
    ),
    "records": (records(), {}),
    "records of an area": (
        [{"area": "A", "updated": TIMES[3], "prices": records("deliveryStart")}],
        {},
    ),
    "today and tomorrow": ({"a": {"today": records()[:2], "tomorrow": records()[2:]}}, {}),
    "lists by area": ({"A": records(price=1), "B": records()}, {"column": "price B"}),
    "one list of several": ({"x": {"A": records(price=1), "B": records()}}, {"records": "x.B"}),
    "lists side by side": ({"at": TIMES[:3], "value": PRICES}, {}),
    "pairs": ({"data": [[1771286400000 + 3600_000 * n, p] for n, p in enumerate(PRICES)]}, {}),
    "named fields": (
        [
            {"seen": TIMES[3], "t": {"a": TIMES[n], "b": TIMES[n + 1]}, "v": {"x": p, "y": 0}}
            for n, p in enumerate(PRICES)
        ],
        {"start_column": "t.a", "end_column": "t.b", "column": "v.x"},
    ),
}


@pytest.mark.parametrize("name", READ)
def test_each_shape_gives_the_same_three_hours(name):
    content, options = READ[name]
    assert runs(read(content, time_zone="UTC", **options)) == THREE


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (READ["hours from 1"][0], {}, "may count from 0 or from 1; set --times-are"),
        (READ["hour ending"][0], {"times_are": "Start"}, "its times end their periods; drop"),
        (READ["hours from 0"][0], {"times_are": "End"}, "its times start their periods; drop"),
        (READ["PJM"][0], {}, "--column: 'total_lmp_da', 'congestion_price_da'"),
        (
            by_hour("time,Air,Dew point (°C)", 0, "2026-02-17 0#:00,{},1"),
            {"kind": "Temperature"},
            "--column: 'Air', 'Dew",
        ),
        (
            "Prices;;17/02/2026;\n\n;1;2;3;\nZone (EUR/MWh);7,5;8,5;9,5;\n",
            {},
            "line 3: hours across",
        ),
        ("Date,H01,H02,H03\n2026-02-17,1,2,3\n", {}, "line 1: hours across"),
        ("LOCATION,Town,,,,,1,2,1,9\nDESIGN CONDITIONS,0\n1999,1,1,1,60,x,3.5", {}, "typical year"),
        ("Latitude: 4\nmonth,year\n1,2007\ntime(UTC),T2m\n20070101:0000,2\n", {}, "typical year"),
        (records(), {"records": "prices"}, "--records: 'prices' is no list"),
        (records(), {"start_column": "t"}, "--start-column: there is no 't' among 'start'"),
        ({"a": [{"b": 1}]}, {}, "name them with --records and --start-column"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_has_two_readings_or_none_is_refused_with_the_way_out(content, options, cause):
    with pytest.raises(BadInputError, match=cause):
        read(content, time_zone="UTC", **options)


@pytest.mark.parametrize(
    ("day", "hours", "start"),
    [
        ("03/08", [1, 2, *range(4, 25)], "2026-03-08T06:00"),
        ("11/01", [1, 2, *range(2, 25)], "2026-11-01T05:00"),
    ],
)
def test_hours_ending_make_one_run_on_the_days_when_the_clocks_change(day, hours, start):
    rows = "".join(f"{day}/2026,{hour:02}:00,{n}\n" for n, hour in enumerate(hours))
    values = read(
        "Date,Hour Ending,Price\n" + rows, time_zone="America/Chicago", date_order="MonthFirst"
    )
    assert runs(values) == [(start, "1h", list(range(len(hours))))]


def test_a_gap_does_not_stretch_the_period_that_ends_after_it():
    rows = "".join(f"2026-02-17 {time},1\n" for time in ("00:30", "01:00", "03:00", "03:30"))
    values = read("Interval End (UTC),Price\n" + rows)
    assert [run[:2] for run in runs(values)] == [
        ("2026-02-17T00:00", "30m"),
        ("2026-02-17T02:30", "30m"),
    ]


def test_a_date_and_an_hour_in_ten_digits_are_no_count_of_seconds_and_minus_999_is_a_gap():
    rows = "".join(
        f"   7;20260217{hour:02};  {c};eor\n" for hour, c in enumerate((1.5, -999, 2.5, 3))
    )
    values = read(
        "STATIONS_ID;MESS_DATUM;TT_TU;eor\n" + rows,
        "Temperature",
        column="TT_TU",
        unit="Celsius",
        time_zone="UTC",
    )
    assert runs(values) == [("2026-02-17T00:00", "1h", [1.5]), ("2026-02-17T02:00", "1h", [2.5, 3])]
    assert "cannot be real" in values.notes[0]


@pytest.mark.parametrize(
    ("header", "row", "zone", "start"),
    [
        (
            "HourUTC;HourDK;SpotPriceEUR",
            "2026-07-17 0#:00;2026-07-17 1#:00;{}",
            "Europe/Copenhagen",
            "00:00",
        ),
        ("DATE;MST;Price", "07/17/2026;0#:00;{}", "America/Denver", "07:00"),
    ],
)
def test_the_zone_in_a_title_beats_the_option_and_a_note_says_so(header, row, zone, start):
    values = read(by_hour(header, 0, row), time_zone=zone)
    assert runs(values)[0][0] == f"2026-07-17T{start}"
    assert f"{zone} only bounds the days" in values.notes[0]


def test_areas_in_rows_are_listed_and_one_is_chosen():
    rows = (
        f"{time},{area},{p + n}\n"
        for time, p in zip(TIMES, PRICES, strict=False)
        for n, area in enumerate(("N1", "N2"))
    )
    content = "time,zone,price\n" + "".join(rows)
    with pytest.raises(BadInputError, match="--column: 'price N1', 'price N2'"):
        read(content)
    assert runs(read(content, column="N1")) == THREE


@pytest.mark.parametrize(
    ("asked", "unit", "first"),
    [(None, "USD/MWh", 7.5), ("AUD/MWh", "AUD/MWh", 7.5), ("NZD/kWh", "NZD/kWh", 0.0075)],
)
def test_a_bare_dollar_is_the_one_that_the_user_names(asked, unit, first):
    values = read(by_hour("time (UTC),Price ($/MWh)", 0, "2026-02-17 0#:00,{}"), unit=asked)
    assert (values.unit, values.pieces[0][2]) == (unit, first)


def test_a_unit_beside_the_records_is_theirs():
    assert read([{"unit": "EUR/MWh", "prices": records()}], unit="EUR/kWh").pieces[0][2] == 0.0075


def test_octopus_rates_come_newest_first_and_are_read_with_their_tax():
    rates = [
        {"value_exc_vat": 1, "value_inc_vat": p, "valid_from": TIMES[n], "valid_to": TIMES[n + 1]}
        for n, p in enumerate(PRICES)
    ]
    values = read({"count": 3, "next": None, "results": rates[::-1]})
    assert (runs(values), values.unit) == (THREE, "p/kWh")


def test_an_import_shows_what_it_took_and_what_it_left_out():
    arguments = ["schedule", "import", "-", "--type=Price", "--time-zone=Asia/Tokyo", "-ojson"]
    result = CliRunner().invoke(build(("schedule",)), arguments, input=READ["AEMO"][0])
    assert json.loads(result.stdout)["spec"]["series"][0]["start"] == "2026-02-16T15:00:00Z"
    for words in ("'RRP'", "left out 'TOTALDEMAND'", "beginning 7.5, 800, 9.25", "in Asia/Tokyo"):
        assert words in result.stderr
