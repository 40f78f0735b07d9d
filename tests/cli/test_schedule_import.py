"""`wattnap schedule import`, as a user runs it."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from support.signal_files import at
from wattnap.manifests.load import Manifests

DAYS = "time,price (EUR/MWh)\n" + "".join(f"2026-01-0{day} 00:00,{day}.5\n" for day in (1, 2, 3, 5))


def run(*arguments, text=DAYS):
    command = [sys.executable, "-P", "-m", "wattnap", "schedule", "import", "--type=Price"]
    return subprocess.run([*command, *arguments], input=text, capture_output=True, text=True)


def test_it_prints_a_valid_resource_alone_and_names_the_gap_beside_it():
    done = run("-", "--time-zone=Europe/Paris", "--from=2026-01-02", "--name=spot")
    manifests = Manifests()
    manifests.add_bytes("f", done.stdout.encode())
    assert ([one.name for one in manifests.resources], manifests.problems) == (["spot"], [])
    assert yaml.safe_load(done.stdout)["spec"] == {
        "type": "Price",
        "unit": "EUR/MWh",
        "timeZone": "Europe/Paris",
        "series": [
            {"start": "2026-01-01T23:00:00Z", "step": "1d", "values": [2.5, 3.5]},
            {"start": "2026-01-04T23:00:00Z", "step": "1d", "values": [5.5]},
        ],
    }
    assert "gap: no value from 2026-01-03T23:00:00Z" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv"], "absent.csv: cannot be read"),
        (["-"], "<stdin>: line 2: 2026-01-01 00:00:00 has no time zone"),
        (["-", "--time-zone=Berlin"], "--time-zone: 'Berlin' is not an IANA time zone; did you"),
        (["-", "--time-zone=UTC", "--from=2027-01-01"], "it covers 2026-01-01T00:00:00Z to"),
    ],
)
def test_bad_input_exits_2_with_its_cause(arguments, cause):
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_too_much_for_one_resource_is_answered_with_flags_that_work():
    start = int(at("2026-01-01T00:00"))
    text = "".join(f"{start + 900 * n},{n}.12345678\n" for n in range(20_000))
    refused = run("-", text=text)
    flags = re.search(r"as in (--from \S+ --to \S+)", refused.stderr)
    assert (refused.returncode, bool(flags)) == (2, True)
    narrowed = json.loads(run("-", "-o", "json", *flags[1].split(), text=text).stdout)
    assert 250_000 < len(json.dumps(narrowed, separators=(",", ":"))) < 256 * 1024
