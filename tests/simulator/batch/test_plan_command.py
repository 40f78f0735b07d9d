"""`wattnap plan`: its file, its refusals, and what it prints and writes."""

import json
from xml.etree import ElementTree

import pytest
import yaml

from support.commands import manifest, wattnap, wattnap_json, write_manifests
from support.paths import ROOT
from wattnap.errors import BadInputError
from wattnap_sim.batch.solvers import search
from wattnap_sim.studies.papers import locfirst

EXAMPLE = ROOT / "examples" / "nightly-plan.yaml"
# Two maps that read blocks on node-01, which has one slot. A copy takes a minute.
SMALL = """\
step: 1m
copyBandwidth: 1MB/s
machines:
  - name: node
    count: 2
    mapSlots: 1
    reduceSlots: 1
    memory: 8Gi
    disk: 1Gi
    bandwidth: 1Gbit/s
    power: {offWatts: 10, idleWatts: 110, busyWatts: 210, bootTime: 2m, shutdownTime: 1m}
datasets:
  - name: logs
    blockSize: 60M
    blocks:
      - {name: a, nodes: [node-01]}
      - {name: b, nodes: [node-01]}
jobs:
  - name: count
    tasks:
      - {type: map, reads: logs, duration: 3m, memory: 1Gi}
      - {type: reduce, duration: 90s, shuffle: 1MB/s}
kubernetes:
  name: test
  pool: main
  template: {spec: {containers: [{name: main, image: none, args: ["y", "1e3"]}]}}
"""


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(search, "_MOST_EFFORT", 20_000)


@pytest.fixture
def write(tmp_path):
    def write(old="", new="", text=SMALL):
        assert old in text
        (tmp_path / "batch.yaml").write_text(text.replace(old, new, 1))
        return tmp_path / "batch.yaml"

    return write


@pytest.mark.parametrize("solver", ["locfirst", "best", "exact"])
def test_a_block_is_copied_where_that_ends_the_job_sooner(write, solver):
    plan = wattnap_json("plan", write(), "--solver", solver)
    assert (plan["value"], plan["unit"], plan["stepSeconds"]) == (360, "seconds", 60)
    assert plan["lowerBound"] == (360 if solver == "exact" else 300)
    assert plan["gapPercent"] == (0 if solver == "exact" else 20)
    assert plan["provenOptimal"] == (solver == "exact")
    (copy,) = plan["copies"]
    assert (copy["from"], copy["to"], copy["endSeconds"]) == ("node-01", "node-02", 60)


def test_the_least_energy_within_a_deadline_boots_one_machine_if_that_is_enough(write):
    plan = wattnap_json("plan", write(), "--objective", "energy", "--deadline", "8m")
    assert plan["machines"] == [{"name": "node-01", "startSeconds": 0, "endSeconds": 480}]
    # A boot, a shutdown, and eight minutes with one of two slots in use; all above the off watts.
    assert plan["value"] == pytest.approx((200 * 120 + 100 * 60 + 150 * 480) / 3.6e6)
    hurried = wattnap_json("plan", write(), "--objective", "energy", "--deadline", "7m59s")
    assert len(hurried["machines"]) == 2


def test_json_and_resources_in_other_files_give_the_same_plan(write, tmp_path):
    expected, batch = wattnap_json("plan", write()), yaml.safe_load(SMALL)
    (data,), machine = batch.pop("datasets"), batch["machines"][0]
    blocks = [block | {"nodes": ["node-01", "elsewhere"]} for block in data["blocks"]]
    dataset = manifest("Dataset", "logs", blockSize="60M", files=[{"path": "/f", "blocks": blocks}])
    profile = manifest("PowerProfile", "model", **machine.pop("power"))
    machine["profile"] = "model"
    path = write('"reads": "logs"', '"reads": "logs/f"', json.dumps(batch))
    assert wattnap_json("plan", path, "-f", write_manifests(tmp_path, dataset, profile)) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "memory: 1Gi}",
            "memory: 9Gi}",
            r":21: jobs\[0\].tasks\[0\]: the task count/map-1 fits no",
        ),
        ("memory: 1Gi}", "disk: 2Gi}", "count/map-1 fits no machine: .* has the disk"),
        ("reduceSlots: 1", "reduceSlots: 0", "count/reduce-1 fits no machine: none has a reduce"),
        ("b, nodes: [node-01]", "b, nodes: []", r":17: .*nodes: the block b has no replica"),
        ("b, nodes: [node-01]", "b, nodes: [node-1]", "no machine 'node-1'; did you mean node-01"),
        ("type: map,", "type: map, after: reduce,", "makes a cycle: map after reduce after map"),
        ("name: count", "name: count\n    after: count", r":20: .*cycle: count after count"),
        ("step: 1m", "switches: [{name: a, uplink: a}]", "makes a cycle: a uplink a"),
        ("count: 2", "count: 2\n    switch: top", "there is no switch 'top'"),
        ("reads: logs", "reads: [logs/c]", "no data set, file or block 'logs/c'"),
        ("mapSlots", "mapSlot", "mapSlot: unknown field; did you mean mapSlots"),
        ("1Gbit/s", "1G", r":10: machines\[0\].bandwidth: must be a rate with its unit"),
        ("1Gbit/s", "1Mbit/s", "is less than copyBandwidth"),
        ("duration: 3m", "duration: 0s", "duration: must be from 1s"),
        ("duration: 3m", "duration: 100d", "is more than 100,000 steps"),
        ("count: 2", "count: 2\n    count: 3", "count: is also on line 5"),
        ("type: reduce", "type: map", "map is listed twice"),
        ("name: count", "name: count\n    count: 9000", "more than 20,000 tasks"),
        ("memory: 1Gi}\n      - {", "count: 2000}\n      - {count: 2000, ", "1,000,000 pairs"),
        (
            "step: 1m",
            "step: 1m\ndeadline: 4m",
            "4m is impossible: job count alone takes at least 5m",
        ),
        ("step: 1m", "step: 1m\ndeadline: 5m", "no plan within the deadline of 5m, only 6m"),
        (SMALL, "", "has no batch"),
    ],
)
def test_bad_input_is_named(write, old, new, message):
    with pytest.raises(BadInputError, match=message):
        wattnap("plan", write(old, new))


def test_exact_proves_a_deadline_impossible_that_the_bounds_allow(write):
    with pytest.raises(BadInputError, match="5m is impossible; there is a plan that takes 6m"):
        wattnap("plan", write(), "--deadline", "5m", "--solver", "exact")


def test_the_example_is_shown_as_a_table_a_chart_and_a_page(tmp_path):
    text = wattnap("plan", EXAMPLE, "--tasks", "--gantt", "--report", tmp_path / "plan.html")
    assert "sessions/map-10" in text
    assert "above the lower bound of 49m" in text
    chart = "".join(line for line in text.splitlines() if "━" in line)
    assert [chart.count(job) for job in "ABCD"] == [14, 6, 7, 1]
    page = (tmp_path / "plan.html").read_text()
    svg = ElementTree.fromstring(page[page.index("<svg") : page.index("</section>")])
    tips = [title.text for title in svg.iterfind(".//{*}title")]
    assert sum("/map-" in tip or "/reduce-" in tip for tip in tips) == 28


def test_a_blocks_name_stays_text_in_the_page(write, tmp_path):
    text = SMALL.replace("name: a,", "name: <b>&,").replace("name: b,", "name: <b>&2,")
    wattnap("plan", write(text=text), "--report", tmp_path / "plan.html")
    assert "logs/&lt;b&gt;&amp;" in (tmp_path / "plan.html").read_text()


def test_manifests_book_each_machine_and_say_where_and_when_each_job_runs(write, tmp_path):
    out = tmp_path / "out.yaml"
    wattnap("plan", write(), "--manifests", out, "--start", "2999-01-01T01:00:00+01:00")
    wattnap("validate", "--partial", "-f", out)
    assert '- "y"\n' in out.read_text()
    first, second, *maps, reduce = yaml.safe_load_all(out.read_text())
    times = {"start": "2999-01-01T00:00:00Z", "duration": "6m"}
    assert first["spec"] == {"pool": "main", "devices": ["node-01"], **times}
    assert second["spec"]["devices"] == ["node-02"]
    pods = [job["spec"]["template"]["metadata"] for job in maps]
    assert [pod["annotations"]["wattnap.io/blocks"] for pod in pods] == ["logs/a", "logs/b"]
    assert reduce["metadata"]["annotations"]["wattnap.io/start"] == "2999-01-01T00:04:00Z"
    assert reduce["metadata"]["annotations"]["wattnap.io/after"] == "count/map=2"
    with pytest.raises(BadInputError, match="one of the files being read"):
        wattnap("plan", write(), "--manifests", write())


def test_the_reproduction_measures_both_heuristics_against_proven_optima(monkeypatch):
    monkeypatch.setattr(locfirst, "SCENARIOS", (1, 2))
    figures = wattnap_json("reproduce", "locfirst", "--instances", "1")["figures"]
    assert figures["provenOptimal"] == figures["instances"] == 2
    assert 0 <= figures["bestGapPercent"] < figures["locfirstGapPercent"]


def test_the_benchmark_has_best_ahead_of_locfirst_and_above_the_bound():
    figures = wattnap_json("bench", "plan", "--tasks", "300", "--machines", "14")["figures"]
    for batch in ("small", "varied"):
        assert 0 <= figures[f"{batch}BestGapPercent"] < figures[f"{batch}LocfirstGapPercent"]
