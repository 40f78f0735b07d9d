import json
from html.parser import HTMLParser

import pytest
import yaml
from typer.testing import CliRunner

from support.paths import SHARED
from wattnap.cli.main import build
from wattnap.errors import BadInputError

LOG = "submit,duration,cpus\n0,100,4\n5000,100,4\n9000,100,8\n"
SIZE = ("--nodes", 2, "--cpus-per-node", 4)


def wattnap(*args):
    result = CliRunner().invoke(build(args[:1]), list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def simulate(*args):
    return json.loads(wattnap("simulate", *args, "-o", "json"))


def manifest(kind, name, **spec):
    head = {"apiVersion": "wattnap.io/v1alpha1", "kind": kind}
    return head | {"metadata": {"name": name}, "spec": spec}


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        text = content if isinstance(content, str) else yaml.safe_dump_all(content)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), {}
        self.feed(file.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.setdefault(self.tags[-1] if self.tags else "", data)


def test_without_arguments_it_compares_every_strategy_on_a_sample_that_says_so():
    result = simulate("--run", "12h")
    assert result["trace"]["format"] == "generated"
    assert "generated" in result["notes"][0]
    policies = {each["name"]: each for each in result["policies"]}
    assert {"break-even", "wdpm", "adaptive-30s", result["recommended"]} <= policies.keys()
    assert all(each["energyKwh"] < result["alwaysOn"]["energyKwh"] for each in policies.values())


def test_the_recommendation_is_the_least_energy_within_the_accepted_wait(save):
    args = save("log.csv", LOG), *SIZE, "--policy", "break-even", "--policy", "two-spares"
    assert simulate(*args)["recommended"] == "two-spares"
    assert simulate(*args, "--max-wait", "3m")["recommended"] == "break-even"
    assert "two-spares saves the most" in wattnap("simulate", *args)


def test_a_pools_floor_and_a_profile_apply(save):
    files = [
        manifest("PowerPool", "all", nodeSelector={"matchLabels": {"a": "b"}}, policy="x"),
        manifest("PowerProfile", "slow", idleWatts=100, busyWatts=100, bootTime="5m"),
    ]
    log, yaml_file = save("log.csv", LOG), save("pool.yaml", files)
    result = simulate(log, *SIZE, "-f", yaml_file, "--policy", "break-even")
    assert result["alwaysOn"]["energyKwh"] == pytest.approx(2 * 100 * 9000 / 3.6e6)
    assert [result["policies"][0][key] for key in ("wakes", "addedWaitSeconds")] == [1, 100]


def test_a_pools_max_sleep_time_wakes_a_node_that_no_job_needs(save):
    def wakes(limit):
        pool = manifest("PowerPool", "all", nodeSelector={}, policy="x", minAwake=0)
        pool["spec"]["maxSleepTime"] = limit
        log = save("log.csv", "submit,duration,cpus\n0,20000,4\n20000,1,4\n")
        result = simulate(log, *SIZE, "-f", save("pool.yaml", [pool]), "--policy", "break-even")
        return result["policies"][0]["wakes"]

    assert (wakes("14d"), wakes("1h")) == (0, 4)


def test_the_nodes_of_a_list_have_the_profiles_of_their_devices(save):
    bmc = {"url": "https://bmc.example", "secretName": "bmc"}
    files = [
        manifest("PowerProfile", "small", idleWatts=10, busyWatts=10),
        manifest("PowerProfile", "large", idleWatts=90, busyWatts=90),
        manifest("PowerDevice", "b", nodeName="b", profile="large", redfish=bmc),
    ]
    nodes = save("nodes.csv", "name,cpus\na,4\nb,8\n")
    flags = "--node-list", nodes, "--profile", "small", "--policy", "break-even"
    result = simulate(save("log.csv", LOG), "-f", save("fleet.yaml", files), *flags)
    assert result["alwaysOn"]["energyKwh"] == pytest.approx(100 * 9000 / 3.6e6)


def test_the_report_stands_alone_and_keeps_the_users_text_as_text(save, tmp_path):
    files = [
        manifest("WorkloadModel", "daily", period="5m"),
        manifest("EnergyPolicy", "mine", sleep={"strategy": "WDPM", "model": "daily"}),
    ]
    log, report = save("<img src=x>$rows.csv", LOG), tmp_path / "report.html"
    simulate(log, *SIZE, "-f", save("policy.yaml", files), "--report", report)
    page = Page(report)
    assert log.name in page.texts["title"]
    assert not {"img", "script", "link"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert page.tags.count("svg") == 3
    assert list(yaml.safe_load_all(page.texts["pre"])) == files


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "pass --cpus-per-node"),
        ((*SIZE, "--policy", "break-evn"), "did you mean"),
        ((*SIZE, "--profile", "r610"), "no PowerProfile 'r610'"),
        ((*SIZE, "--train", "1d"), "leaves nothing to run"),
        ((*SIZE, "--run", "soon"), "--run"),
        ((*SIZE, "--time-zone", "Mars"), "--time-zone"),
        ((*SIZE, "--report", "log.csv"), "does not end in .html"),
        (("--nodes", 1, "--cpus-per-node", 1), "larger than the machine"),
        (("--nodes", 10**9, "--cpus-per-node", 1), "more than 20,000"),
    ],
)
def test_a_wrong_flag_is_named(save, flags, message):
    with pytest.raises(BadInputError, match=message):
        simulate(save("log.csv", LOG), *flags)


def test_record_replaces_no_file_and_leaves_none_if_it_cannot_start(save, tmp_path):
    nowhere = "--kubeconfig", tmp_path / "missing"
    with pytest.raises(BadInputError, match="File exists"):
        wattnap("record", save("old.jsonl", "precious"), *nowhere)
    with pytest.raises(BadInputError, match="missing"):
        wattnap("record", tmp_path / "new.jsonl", *nowhere)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]


def test_the_benchmark_measures_both_sizes():
    figures = json.loads(wattnap("bench", "replay", "--jobs", 20, "-o", "json"))["figures"]
    assert figures["largeSeconds"] > figures["smallSeconds"] > 0
    assert 1 < figures["memoryRatio"] < 12


@pytest.mark.skipif(not (SHARED / "data/swf").is_dir(), reason="../shared/data is absent")
def test_osc_agrees_with_an_independent_replay():
    result = simulate(
        SHARED / "data/swf/OSC-Clust-2000-3.1-cln.swf.gz",
        *("-f", SHARED / "examples/r610.yaml", "-f", SHARED / "examples/strategies.yaml"),
        *("--whole-nodes", "--policy", "ten-minutes", "--train", "30d", "--run", "90d"),
        *("--cpus-per-node", 1),
    )
    (policy,) = result["policies"]
    assert (result["jobs"], result["nodes"]) == (4671, 178)
    assert result["alwaysOn"] == pytest.approx({"energyKwh": 48411.8, "meanWaitSeconds": 0}, 1e-3)
    assert result["ideal"]["energyKwh"] == pytest.approx(10099.9, rel=1e-3)
    assert policy["energyKwh"] == pytest.approx(10237.7, rel=5e-3)
    assert [policy["addedWaitSeconds"], policy["wakes"]] == pytest.approx([73.3, 6419], rel=0.15)


def swf(header):
    rows = (f"{n} {n * 5000} 0 100 {n}" + " -1" * 13 for n in (1, 4, 10))
    return "\n".join([header, *rows])


def test_cpus_that_do_not_divide_by_the_nodes_are_shared_among_them(save):
    log = save("log.swf", swf("; MaxNodes: 3\n; MaxProcs: 10"))
    result = simulate(log, "--policy", "break-even")
    assert (result["nodes"], result["jobs"]) == (3, 3)
    assert "each was given 3.33. If you know, pass --nodes" in result["notes"][0]


def test_a_header_without_nodes_is_asked_about(save):
    with pytest.raises(BadInputError, match="pass --nodes or --cpus-per-node"):
        simulate(save("log.swf", swf("; MaxProcs: 10")))


def test_a_small_saving_is_given_up_for_fewer_wakes(save):
    pairs = (day * 86400 + gap for day in range(5) for gap in (0, 1000))
    log = save("log.csv", "submit,duration,cpus\n" + "".join(f"{at},100,8\n" for at in pairs))
    names = "--policy", "break-even", "--policy", "timeout-30m"
    result = simulate(log, *SIZE, *names, "--max-wait", "1h", "--price", 2)
    eager, patient = result["policies"]
    assert eager["energyKwh"] < patient["energyKwh"] and eager["wakes"] > patient["wakes"]
    assert result["recommended"] == "timeout-30m"
    kwh = (
        (result["alwaysOn"]["energyKwh"] - patient["energyKwh"])
        * 8766
        * 3600
        / result["runSeconds"]
    )
    assert patient["savedPerYear"] == pytest.approx(
        {"kwh": kwh, "money": 2 * kwh, "co2Kg": 0.4 * kwh}
    )


def test_small_jobs_of_sacct_without_nodes_are_taken_to_have_had_one_and_large_ones_are_asked_about(
    save,
):
    log = "JobID|Start|Elapsed|AllocCPUS\n1|2026-03-25T12:00:00|10:00|4\n"
    log += "2|2026-03-25T14:00:00|10:00|{}\n"
    result = simulate(save("small", log.format(8)), "--policy=break-even")
    assert (result["nodes"], result["notes"][1][:26]) == (1, "Assumed --cpus-per-node 8,")
    with pytest.raises(BadInputError, match="pass --cpus-per-node"):
        simulate(save("large", log.format(500)))


def test_waste_on_shared_nodes_counts_from_the_lower_bound(save):
    halves = save("log", "submit,duration,cpus\n0,900,2\n5000,900,2\n9000,1,2\n")
    result = simulate(halves, *SIZE, "--policy=break-even")
    (policy,), bound = result["policies"], result["lowerBound"]["energyKwh"]
    assert bound == pytest.approx((900 * 242 + (2 * 9000 - 900) * 5.8) / 3.6e6)
    assert policy["wasteKwh"] == pytest.approx(policy["energyKwh"] - bound)


def test_policies_side_by_side_give_what_they_give_in_turn(save):
    rows = "".join(f"{400 * n},{1 + n % 700},4\n" for n in range(2100))
    flags = (
        save("log", "submit,duration,cpus\n" + rows),
        *SIZE,
        "--policy=break-even",
        "--policy=two-spares",
    )
    assert simulate(*flags, "--workers=2") == simulate(*flags, "--workers=1")
