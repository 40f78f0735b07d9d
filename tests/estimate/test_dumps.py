"""`wattnap estimate -f`."""

import json
import random

import pytest
import yaml

from support.commands import manifest, wattnap, wattnap_json, write_manifests
from support.dumps import as_list, node, pod, write_dump
from wattnap.core.metering.guess import guess_profile
from wattnap.errors import BadInputError
from wattnap.kube.client import dump

BOSS = node("boss", labels={"node-role.kubernetes.io/control-plane": ""})
BOSS["spec"] = {
    "taints": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]
}
FOUR = [BOSS, *(node(f"n{n}") for n in range(4)), *(pod(f"p{n}", f"n{n}") for n in range(4))]


def estimate(folder, *items, flags=()):
    return wattnap_json("estimate", "-f", write_dump(folder, *items), *flags)


def test_pods_that_fit_on_one_worker_let_the_others_sleep(tmp_path):
    result = estimate(tmp_path, *FOUR, flags=("--price", 0.5, "--carbon", 100))

    assert (result["nodes"], result["couldSleep"], result["blockers"]) == (4, 3, [])
    # 8 CPUs are guessed to idle at 26.3 W, and to draw 5.8 W when off.
    kwh = result["savedKwhPerYear"]
    assert kwh["expected"] == pytest.approx(3 * 20.5 * 8.766, abs=0.1)
    assert (kwh["low"], kwh["high"]) == pytest.approx((215.6, 1078.2), abs=0.1)
    assert result["savedMoneyPerYear"]["expected"] == pytest.approx(kwh["expected"] / 2, abs=0.1)
    assert result["savedCo2KgPerYear"]["expected"] == pytest.approx(kwh["expected"] / 10, abs=0.1)
    assert result["wattsSources"] == {"Guessed": 4}
    assert "knows nothing of its peaks" in result["assumptions"][0]


def test_a_blocker_has_its_owner_its_price_and_its_fix(tmp_path):
    bare = [pod(f"bare-{n}", f"n{n}", owner=None) for n in range(2)]
    result = estimate(tmp_path, *FOUR, *bare)

    assert result["couldSleep"] == 2
    dearest, other = result["blockers"]
    assert dearest["owner"].startswith("Pod shop/bare-")
    assert (dearest["kwhPerYear"], other["kwhPerYear"]) == pytest.approx((179.7, 0), abs=0.1)
    assert '"action": "Evict"' in dearest["fix"]


def test_the_preset_decides_whether_scratch_data_blocks(tmp_path):
    scratch = [pod(f"s{n}", f"n{n}", volumes=[{"name": "t", "emptyDir": {}}]) for n in range(4)]
    assert estimate(tmp_path, *FOUR, *scratch)["couldSleep"] == 3
    cautious = estimate(tmp_path, *FOUR, *scratch, flags=("--preset", "Cautious"))
    assert (cautious["couldSleep"], len(cautious["blockers"])) == (0, 4)
    assert estimate(tmp_path, *FOUR, flags=("--preset", "Cautious"))["couldSleep"] == 3


def test_pods_that_move_to_the_control_plane_still_draw_watts(tmp_path):
    untainted = BOSS | {"spec": {}}
    assert estimate(tmp_path, untainted, *FOUR[1:])["savedWatts"] == pytest.approx(3 * 20.5)


def test_a_finished_pod_keeps_nothing_awake(tmp_path):
    done = [pod(f"done-{n}", f"n{n}", owner=None, phase="Succeeded") for n in range(4)]
    assert estimate(tmp_path, *FOUR, *done)["couldSleep"] == 3


def test_profiles_in_a_second_file_take_the_place_of_guesses(tmp_path):
    bmc = {"url": "https://bmc.test/{}", "secretName": "bmc"}
    files = write_manifests(
        tmp_path,
        manifest("PowerProfile", "big", idleWatts=200, busyWatts=400),
        *(
            manifest(
                "PowerDevice",
                n,
                nodeName=n,
                profile="big",
                redfish=bmc | {"url": f"https://{n}.test"},
            )
            for n in ("n0", "n1", "n2", "n3")
        ),
    )
    result = estimate(tmp_path, *FOUR, flags=("-f", files))
    assert (result["savedWatts"], result["wattsSources"]) == (600, {"Declared": 4})


def test_the_proposed_manifests_are_valid(tmp_path):
    (path := tmp_path / "start.yaml").write_text(estimate(tmp_path, *FOUR)["manifests"])
    wattnap("validate", "-f", path)
    assert [each["spec"].get("mode") for each in yaml.safe_load_all(path.read_text())][
        1
    ] == "Observe"


def test_what_the_dump_lacks_is_named_with_its_effect(tmp_path):
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    broken = pod("broken", "n1") | {"status": {"phase": "Running", "conditions": 5}}
    gaps = " ".join(estimate(tmp_path, *FOUR, pod("db", "n0", volumes=[volume]), broken)["gaps"])
    assert "no poddisruptionbudgets. Pods that a budget keeps in place count as movable" in gaps
    assert "no persistentvolumeclaims, persistentvolumes. Pods are judged without" in gaps
    assert "Of the pods, 1 could not be used" in gaps


def test_a_cluster_without_workers_is_told_why_it_saves_nothing(tmp_path):
    text = wattnap("estimate", "-f", write_dump(tmp_path, BOSS, pod("p", "boss")))
    assert "0 of 0 workers" in text and "has no worker" in text


@pytest.mark.parametrize(
    "saved",
    [
        lambda items: yaml.safe_dump(json.loads(json.dumps(as_list(*items)))).encode(),
        lambda items: yaml.safe_dump_all(items).encode(),
        lambda items: json.dumps(as_list(*items)).encode(),
        lambda items: json.dumps(as_list(*items), indent=4).replace("\n", "\r\n").encode("utf-16"),
        lambda items: json.dumps(as_list(*items), indent=4).encode("utf-8-sig"),
    ],
)
def test_a_dump_as_people_save_it_gives_the_same_estimate(tmp_path, saved):
    (path := tmp_path / "saved").write_bytes(saved(FOUR))
    clean = estimate(tmp_path, *FOUR)
    assert wattnap_json("estimate", "-f", path) == clean | {"cluster": "saved"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no Node"),
        (json.dumps(as_list(BOSS)), "has no running or pending Pod"),
        (json.dumps(as_list(*FOUR))[:-40], "truncated"),
        ("NAME STATUS\nn1 Ready\n", "not the output of kubectl get with -o json"),
        ("a: &a [1]\nb: *a\n", "line 2 has an alias"),
        ("[" * 200, "nested too deeply"),
        ('{"items": [{"kind": "Pod"}]}', "lacks its apiVersion, kind or name"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_whole_dump_is_refused_with_the_cause(tmp_path, text, cause):
    (path := tmp_path / "dump").write_text(text)
    with pytest.raises(BadInputError, match=cause):
        wattnap("estimate", "-f", path)


def test_a_dump_past_the_limit_is_refused_unread(tmp_path):
    with (path := tmp_path / "dump").open("wb") as file:
        file.write(b"{")
        file.truncate(dump.MOST_JSON_BYTES + 1)
    with pytest.raises(BadInputError, match="larger than 2 GiB"):
        wattnap("estimate", "-f", path)


def test_a_name_stays_text_in_the_report(tmp_path):
    page = tmp_path / "report.html"
    estimate(tmp_path, *FOUR, pod("<script>", "n0", owner=None), flags=("--report", page))
    assert "<script>" not in page.read_text() and "&lt;script&gt;" in page.read_text()


@pytest.mark.parametrize(("seed", "nodes"), [(0, 6), (1, 12), (2, 30), (3, 110)])
def test_the_workers_that_stay_hold_every_pod_with_little_to_spare(tmp_path, seed, nodes):
    chance = random.Random(seed)
    sizes = [
        (f"n{n}", chance.choice((1, 2))) for n in range(nodes) for _ in range(chance.randint(0, 3))
    ]
    pods = [pod(f"p{n}", home, str(cpus)) for n, (home, cpus) in enumerate(sizes)]
    awake = nodes - estimate(tmp_path, *(node(f"n{n}") for n in range(nodes)), *pods)["couldSleep"]
    least = -(-sum(cpus for _, cpus in sizes) // 8)
    assert least <= awake <= least * 1.05 + 1


@pytest.mark.parametrize(
    ("size", "labels", "idle"),
    [
        ({"cpu": 64000}, {}, 63.1),
        ({"cpu": 4000}, {"kubernetes.io/arch": "arm64"}, 3),
        ({"cpu": 64000, "amd.com/gpu": 2}, {}, 113.1),
        (
            {"cpu": 64000, "nvidia.com/gpu": 32},
            {"nvidia.com/gpu.count": "8", "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB-SHARED"},
            463.1,
        ),
    ],
)
def test_watts_are_guessed_from_size_and_labels(size, labels, idle):
    assert guess_profile(size, labels).idle_watts == idle
