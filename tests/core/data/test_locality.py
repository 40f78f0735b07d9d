"""Pods that read blocks: their annotation, the wakes for them, the extender and the replay."""

import asyncio
import random
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from support.commands import manifest, wattnap, wattnap_json, write_manifests
from support.data import cap, catalog, reader
from support.mixed import machine
from support.views import node, pod, policy, sleeper, slept, woken
from wattnap.controllers.placement.extender import Extender
from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.model.blocks import BLOCKS
from wattnap.core.model.catalog import Block, Catalog, Dataset
from wattnap.core.model.device import Phase
from wattnap.core.model.rank import Placement
from wattnap.core.model.snapshot import Snapshot
from wattnap.errors import BadInputError
from wattnap_sim.studies.benchmarks import locality as study

LOCALITY = policy(placement=Placement.LOCALITY)
PARTS = Catalog(
    Dataset(name, [Block(b, 10, frozenset(b)) for b in blocks], files=files, part_of="d")
    for name, blocks, files in [
        ("d-10", "d", {}),
        ("d-9", "c", {"/x/a b": range(1)}),
        ("d", "ab", {"/x/a b": range(1, 2)}),
    ]
)


def plans(nodes, data, pending=(), rules=LOCALITY, times=(0,)):
    memory = Memory()
    for now in times:
        plan, memory = decide(Snapshot(nodes, pending, data=data), rules, memory, now)
    return plan


@pytest.mark.parametrize(
    ("annotation", "holders", "problem"),
    [
        ("d/a", "a", ""),
        (" d/a ,\nd/d,d/a,", "ad", ""),
        ("d", "abcd", ""),
        ("d[3]", "d", ""),
        ("d/x/a b", "bc", ""),
        ("d/x/a b[1]", "c", ""),
        ("d/a,d/z", "a", "no block or file 'z'"),
        ("d[4]", "", "has 4 blocks"),
        ("a", "", "no Dataset 'a'"),
        ("d/{index}", "", "only in an Indexed Job"),
        (",", "", "from 1 to 1000 names"),
    ],
)
def test_an_annotation_names_blocks_files_or_a_data_set(annotation, holders, problem):
    reads = PARTS.reads(annotation)
    assert "".join(sorted(reads.bytes_on)) == holders
    assert problem in reads.problem if problem else not reads.problem


def test_a_holder_is_woken_though_a_thriftier_node_sleeps_and_another_has_room():
    nodes = [machine("new0", [pod(8)]), machine("new1", [pod(5)])]
    nodes += [machine(name, phase=Phase.ASLEEP) for name in ("new2", "old0")]
    data, pending = catalog({"new0", "old0"}), [reader("d/0")]
    assert woken(plans(nodes, data, pending)) == {"old0"}
    assert not woken(plans(nodes, data, pending, policy()))


def test_the_holder_that_serves_most_pods_is_the_only_one_woken():
    nodes = [node("full", [pod(8)]), *map(sleeper, "abc")]
    data = catalog({"full", "a", "c"}, {"full", "b", "c"})
    assert woken(plans(nodes, data, [reader("d/0"), reader("d/1")])) == {"c"}


@pytest.mark.parametrize("annotation", ["d/0", "d/unknown", "//"])
def test_a_pod_that_no_holder_can_take_wakes_another_node(annotation):
    plan = plans([node("a", [pod(8)]), sleeper("b")], catalog({"a"}), [reader(annotation)])
    assert woken(plan) == {"b"}


def test_the_wait_for_a_boot_ends():
    nodes, pending = [node("a", phase=Phase.WAKING), node("b")], [reader("d/0")]
    assert plans(nodes, catalog({"a"}), pending, times=(0, 599)).awaiting == {pending[0].uid}
    assert plans(nodes, catalog({"a"}), pending, times=(0, 600)).remote == {pending[0].uid}


def test_a_pod_that_only_seems_to_fit_on_its_holder_gets_another_node():
    plan = plans([node("a"), sleeper("b")], catalog({"a"}), [reader("d/0")], times=(0, 30, 60))
    assert woken(plan) == {"b"}


@pytest.mark.parametrize("cpu", [1, 7], ids=["drain", "consolidation"])
def test_a_pod_is_moved_only_to_a_node_that_has_its_data(cpu):
    nodes = [machine("old0", [reader("d/0", cpu)]), machine("new0", [pod(1)])]
    nodes.append(machine("mid0", [pod(8)]))

    def moved(holders, rules=LOCALITY):
        return "old0" in slept(plans(nodes, catalog(holders), rules=rules))

    assert not moved({"old0", "mid0"})
    assert moved({"old0", "mid0", "new0"})
    assert moved({"old0", "mid0"}, policy())


def following(nodes, data, rules=LOCALITY, pending=()):
    extender = Extender()
    extender.follow({n.name: n for n in nodes}, rules, plans(nodes, data, pending, rules))
    return extender


def ask(verb, blocks, *names, cpu="1"):
    spec = {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}
    subject = {"metadata": {"uid": "u", "annotations": {BLOCKS: blocks}}, "spec": spec}

    async def call():
        app = web.Application()
        app.router.add_post("/", verb)
        async with TestClient(TestServer(app)) as client:
            return await (await client.post("/", json={"Pod": subject, "NodeNames": names})).json()

    answer = asyncio.run(call())
    return answer["NodeNames"] if isinstance(answer, dict) else [each["Host"] for each in answer]


def test_the_extender_picks_most_data_then_energy_and_failing_that_the_largest():
    nodes = [*map(machine, ("new0", "new1", "old0")), machine("old1", cpu=16)]
    score = following(nodes, catalog({"old0", "new1"}, {"old0"})).prioritize
    everyone = [each.name for each in nodes]
    assert ask(score, "d/0,d/1", *everyone) == ["old0"]
    assert ask(score, "d/0", *everyone) == ["new1"]
    assert ask(score, "d/0", "new0", "old1") == ["old1"]
    assert ask(score, "d/unknown", "new0", "old1") == ["new0"]


def test_the_extender_holds_a_pod_only_while_a_holder_can_come(monkeypatch):
    nodes, data = [node("full", [pod(8)]), sleeper("a"), node("b", cpu=16)], catalog({"full", "a"})
    held = following(nodes, data).filter
    assert ask(held, "d/0", "b") == []
    assert ask(held, "d/0", "b", "full") == ["b", "full"]
    assert ask(held, "d/0", "b", cpu="9") == ask(held, "d/1", "b") == ["b"]
    capped = policy(placement=Placement.LOCALITY, rules=cap(2))
    for other in (Extender(), following(nodes, data, policy()), following(nodes, data, capped)):
        assert ask(other.filter, "d/0", "b") == ["b"]
    later = time.time() + 600
    monkeypatch.setattr(time, "time", lambda: later)
    assert ask(held, "d/0", "b") == ["b"]


def simulate(directory, nodes, *flags):
    draw = random.Random(1)
    blocks = [{"name": f"b{n}", "nodes": draw.sample(nodes, 3)} for n in range(30)]
    rows = [f"{wave * 3600},600,2,d/b{n}" for wave in range(1, 4) for n in range(30)]
    header = ["submit,duration,cpus,blocks", "0,1,1,d/typo"]
    (directory / "jobs.csv").write_text("\n".join([*header, *rows, "20000,1,1,"]))
    policies = [
        manifest("EnergyPolicy", each.lower(), placement=each, sleep={"strategy": "Timeout"})
        for each in ("Energy", "Locality")
    ]
    files = write_manifests(directory, manifest("Dataset", "d", blocks=blocks), *policies)
    size = ("--nodes", 12, "--cpus-per-node", 8)
    return wattnap_json("simulate", directory / "jobs.csv", "-f", files, *size, *flags)


def test_a_replay_reports_the_share_of_local_pods(tmp_path):
    result = simulate(tmp_path, [f"node-{n:02}" for n in range(1, 13)])
    energy, locality = result["policies"]
    assert energy["localPodsPercent"] < 50 < 90 <= locality["localPodsPercent"]
    assert locality["savedPercent"] > 20
    assert any("no block or file 'typo'" in note for note in result["notes"])


def test_a_replay_refuses_holders_that_it_does_not_have(tmp_path):
    with pytest.raises(BadInputError, match=r"no node x; its nodes go from node-01 to node-12"):
        simulate(tmp_path, ["x"] * 3)


def test_the_benchmark_sets_each_cover_beside_its_bound(monkeypatch):
    for name, value in {"_NODES": 20, "_BLOCKS": (20,), "_HOURS": 2, "_TASKS": 10}.items():
        monkeypatch.setattr(study, name, value)
    figures = wattnap_json("bench", "locality")["figures"]
    assert 1 < figures["blocks20BoundNodes"] <= figures["blocks20AwakeNodes"] < 20
    assert figures["localityLocalPercent"] > figures["energyLocalPercent"]


def test_validate_names_a_block_without_a_replica_and_one_listed_twice(tmp_path):
    blocks = [{"name": "a", "nodes": []}, {"name": "a", "nodes": ["m"]}]
    path = write_manifests(tmp_path, manifest("Dataset", "d", blocks=blocks))
    with pytest.raises(AssertionError, match=r"(?s)block a has no replica.*a is listed twice"):
        wattnap("validate", "-f", path)
