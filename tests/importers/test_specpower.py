import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from support.paths import SHARED
from wattnap.api.convert import to_profile
from wattnap.api.v1alpha1.profile import ProfileSpec
from wattnap.cli.main import build
from wattnap.errors import BadInputError
from wattnap.importers.specpower import read_results

REPORT = Path(__file__).with_name("specpower-report.txt")
PUBLIC = SHARED / "data/power/specpower/spec_data.csv"
TITLES = ["HW_Model", "HW_HardwareThreads", "100_ssj_ops", "ActiveIdle"]
TITLES += [f"{load}_AvgPower" for load in range(10, 101, 10)]
ROW = ["Old 1", "8 (2 / core)", "80000", "60.5", *map(str, range(110, 201, 10))]


def table(tmp_path, *rows, separator="|", encoding="utf-8"):
    path = tmp_path / "results.csv"
    path.write_text("\r\n".join(map(separator.join, (TITLES, *rows))), encoding=encoding)
    return path


def imported(*args):
    arguments = ["profile", "import", *map(str, args)]
    return CliRunner().invoke(build(("profile",)), arguments, catch_exceptions=False).stdout


def test_a_text_report_gives_the_curve_and_speed_of_one_of_its_nodes():
    manifest = yaml.safe_load(imported(REPORT, "--off-watts", 8, "--boot-time", "2m"))
    assert manifest["metadata"]["name"] == "duo-200-with-a-name-so-long-that-it-has-to-wrap"
    profile = to_profile(ProfileSpec.model_validate(manifest["spec"]))
    assert profile.curve == (49.9, 180, 220, 260, 300, 340, 380, 420, 470, 530, 600)
    assert (profile.speed, profile.off_watts, profile.boot_seconds) == (100_000, 8, 120)
    assert [profile.watts_at(load) for load in (0, 0.85, 1, 2)] == [49.9, 500, 600, 600]


def test_a_table_saved_by_a_german_spreadsheet_gives_the_same(tmp_path):
    clean = read_results(table(tmp_path, ROW))
    units, row = ["", "", "ops", *["W"] * 11], [cell.replace(".", ",") for cell in ROW]
    assert read_results(table(tmp_path, units, row, separator=";", encoding="utf-16")) == clean
    assert (clean[0].curve[:2], clean[0].speed) == ((60.5, 110), 10_000)


def test_a_row_is_chosen_by_words_or_number_whatever_the_others_hold(tmp_path):
    path = table(tmp_path, ROW, ["New 2", *ROW[1:]], ["New 3", "many", *ROW[2:]])
    for choice in (("--row", 2), ("--match", "2 NEW")):
        assert json.loads(imported(path, *choice, "-o", "json"))["metadata"]["name"] == "new-2"
    with pytest.raises(BadInputError, match=r"2 results fit.*\n  --row 2  New 2\n  --row 3"):
        imported(path, "--match", "new")


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        (2, "80.000", "100_ssj_ops: '80.000' may be thousands"),
        (3, "nan", "ActiveIdle: 'nan' is not a number"),
        (1, "0", "must be more than zero"),
        (9, "15", "60_AvgPower: '15' is less than the 150 W"),
    ],
)
def test_a_bad_value_is_named_with_its_line(tmp_path, column, value, cause):
    with pytest.raises(BadInputError, match=f"results.csv:2: .*{cause}"):
        read_results(table(tmp_path, [*ROW[:column], value, *ROW[column + 1 :]]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--off-watts", 70), "idleWatts: must be more than offWatts"),
        (("--boot-time", "soon"), "bootTime"),
        (("--name", "My Server"), "--name"),
        (("--row", 2), "rows 1 to 1"),
    ],
)
def test_a_bad_option_is_named(options, cause):
    with pytest.raises(BadInputError, match=cause):
        imported(REPORT, *options)


def test_a_report_that_is_cut_short_is_refused(tmp_path):
    (path := tmp_path / "cut.txt").write_text(REPORT.read_text().partition(" 40% |")[0])
    with pytest.raises(BadInputError, match="cut short"):
        read_results(path)


@pytest.mark.skipif(not PUBLIC.exists(), reason="the public SPECpower table is not here")
def test_every_published_result_makes_a_valid_profile():
    results = read_results(PUBLIC)
    profiles = [to_profile(ProfileSpec.model_validate(each.profile_spec())) for each in results]
    assert len(profiles) == 619
    assert (profiles[0].idle_watts, profiles[0].watts_at(0.5)) == (69.2, 170)
    assert profiles[0].speed == pytest.approx(917_430 / 24, abs=0.1)


def test_specs_own_titles_are_read_and_its_cores_are_those_of_all_nodes(tmp_path):
    titles = ["System", "Nodes", "# Cores", "# Threads Per Core", "ssj_ops @ 100% of target load"]
    titles += [f"Average watts @ {load}% of target load" for load in range(100, 0, -10)]
    row = ["Twin", "2", "16", "2", '"640,000"', *map(str, range(400, 200, -20)), "120"]
    (path := tmp_path / "a.csv").write_text(
        f"{','.join(titles)},Average watts @ active idle\n{','.join(row)}"
    )
    (result,) = read_results(path)
    assert (result.curve[0], result.curve[-1], result.threads, result.speed) == (
        60,
        200,
        16,
        20_000,
    )
