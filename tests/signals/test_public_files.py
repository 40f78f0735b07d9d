"""Files as the providers handed them out, against figures that were worked out independently."""

import csv
import io
import re
from statistics import fmean

import pytest

from support.paths import SHARED
from support.signal_files import read, runs

DATA = SHARED / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are absent")

TABLES = [
    ("prices/smard/*", "Deutschland/Luxemburg", (8784, 78.512, -135.45, 936.28)),
    ("prices/entsoe-csv-old/DE-2024*", None, (6647, 70.495, -135.45, 656.37)),
    ("prices/entsoe-csv-new/*", None, (8784, 45.570, -20.01, 1896)),
    ("carbon/electricitymaps/*", "LCA", (8784, 332.074, 107.06, 653.68)),
]
OTHERS = [
    ("prices/entsoe-xml/BE*", None, (24, 70.498)),
    ("prices/entsoe-xml/DE*", None, (192,)),
    ("prices/awattar/*", None, (24, 9.075, -83.62, 79.99)),
    ("prices/energy-charts/*", None, (48,)),
    ("prices/nordpool/*", None, (24,)),
    ("carbon/uk-api/*", None, (49,)),
    ("weather/*", "temperature_2m", (8784, 11.792, -7.7, 32.9)),
]
KINDS = {"prices": "Price", "carbon": "Carbon", "weather": "Temperature"}


def figures(pattern, column, resave=bytes):
    data = resave(next(DATA.glob(pattern)).read_bytes())
    ((_, _, values),) = runs(read(data, KINDS[pattern.partition("/")[0]], column=column))
    return len(values), round(fmean(values), 3), min(values), max(values)


@pytest.mark.parametrize(("pattern", "column", "expected"), TABLES + OTHERS)
def test_each_is_one_run_with_the_known_count_mean_and_extremes(pattern, column, expected):
    assert figures(pattern, column)[: len(expected)] == expected


def resaved(data, separator, mark, date):
    """As Excel writes it: in its locale, without zeros at a number's end, in a code page."""
    text = data.decode("utf-8-sig")
    german = ";" in text[:100]

    def shown(cell):
        if found := re.fullmatch(r"(\d\d)\.(\d\d)\.(\d{4}) (\d\d):(\d\d)", cell):
            return date.format(*map(int, found.groups()))
        if found := re.fullmatch(r"(\d{4})-(\d\d)-(\d\d) (\d\d):(\d\d):00", cell):
            return date.format(*map(int, found.group(3, 2, 1, 4, 5)))
        if re.fullmatch(r"-?\d[\d.,]*", cell):
            number = float(cell.replace(".", "").replace(",", ".") if german else cell)
            return f"{number:.10g}".replace(".", mark)
        return cell

    saved = io.StringIO()
    rows = csv.reader(io.StringIO(text), delimiter=";" if german else ",")
    csv.writer(saved, delimiter=separator).writerows([*map(shown, row), ""] for row in rows)
    return saved.getvalue().encode("cp1252", errors="replace")


@pytest.mark.parametrize(
    "locale", [(";", ",", "{:02}.{:02}.{} {:02}:{:02}"), (",", ".", "{1}/{0}/{2} {3}:{4:02}")]
)
@pytest.mark.parametrize(("pattern", "column", "expected"), TABLES)
def test_a_spreadsheet_changes_none_of_the_figures(pattern, column, expected, locale):
    assert figures(pattern, column, lambda data: resaved(data, *locale)) == expected
