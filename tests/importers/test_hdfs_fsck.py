"""`wattnap dataset import`, on the forms that the releases of Hadoop print."""

import asyncio
import json

import msgspec
import pytest

from support.commands import wattnap, wattnap_json
from wattnap.api.convert_dataset import to_dataset
from wattnap.core.model.catalog import Catalog
from wattnap.errors import BadInputError
from wattnap.importers.hdfs_fsck import read_fsck
from wattnap.kube.client import node_lookup
from wattnap.manifests.load import Manifests

POOL = "BP-17-10.0.0.9-1700000000000"
MAP = [f"--map=10.0.0.{n}=node-{n}" for n in range(1, 6)]


def at(*numbers, state=""):
    each = "DatanodeInfoWithStorage[10.0.0.{}:9866,DS-0a1b-2c,DISK]" + state
    return ", ".join(map(each.format, numbers))


REPORT = f"""\
26/03/01 10:00:00 WARN util.NativeCodeLoader: Unable to load native-hadoop library
Connecting to namenode via http://nn:9870/fsck?ugi=ann&files=1&blocks=1&locations=1&path=%2Fd
FSCK started by ann (auth:SIMPLE) from /10.0.0.9 for path /d at Sun Mar 01 10:00:00 UTC 2026

/d <dir>
/d/_SUCCESS 0 bytes, replicated: replication=3, 0 block(s):  OK

/d/two words 9 bytes.csv 300 bytes, replicated: replication=3, 3 block(s):  Under replicated \
{POOL}:blk_13_1003. Target Replicas is 3 but found 1 live replica(s), 0 decommissioned replica(s).
0. {POOL}:blk_11_1001 len=128 Live_repl=3  [{at(3, 1, 2)}]
1. {POOL}:blk_12_1002 len=128 Live_repl=3  [{at(2, 3, 4)}]
2. {POOL}:blk_13_1003 len=44 Live_repl=1  [{at(5)}]

/d/open 5 bytes, replicated: replication=2, 1 block(s), OPENFORWRITE:  OK

Under Construction Block:
0. {POOL}:blk_14_1004 len=5 Expected_repl=2  [{at(1, 2)}]

Status: HEALTHY
 Number of data-nodes:\t5
The filesystem under path '/d' is HEALTHY
"""
LOST = f"""\
/gone 9 bytes, 2 block(s):
/gone: CORRUPT blockpool {POOL} block blk_22
 MISSING 1 blocks of total size 4 B
0. {POOL}:blk_21_1 len=4 MISSING!
1. {POOL}:blk_22_1 len=5 Live_repl=0 [{at(1)}]
"""


def imported(tmp_path, text, *flags, encoding="utf-8"):
    (tmp_path / "fsck").write_bytes(text.encode(encoding))
    return wattnap_json("dataset", "import", tmp_path / "fsck", *MAP, *flags)


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16")])
def test_a_report_becomes_a_dataset(tmp_path, newline, encoding):
    spec = imported(tmp_path, REPORT.replace("\n", newline), encoding=encoding)["spec"]
    assert [file["path"] for file in spec["files"]] == ["/d/two words 9 bytes.csv", "/d/open"]
    assert (spec["blockSize"], spec["files"][0]["blocks"][::2]) == (
        128,
        [
            {"name": "blk_11", "nodes": ["node-1", "node-2", "node-3"]},
            {"name": "blk_13", "nodes": ["node-5"], "size": 44},
        ],
    )


@pytest.mark.parametrize(
    "line",
    [
        "0. blk_-37_1035 len=9 repl=2 [10.0.0.1:50010, 10.0.0.2:50010]",
        f"0. {POOL}:blk_7_1 len=9 repl=2 [/default-rack/10.0.0.1:50010, /dc/r 2/10.0.0.2:50010]",
        f"0. {POOL}:blk_7_1 len=9 repl=2 [{at(1, 2)}]",
        f"0. {POOL}:blk_7_1 len=9 Live_repl=2  [{at(1, 2, state='(ud=a)(LIVE)')}, "
        f"{at(3, state='(DECOMMISSIONED)')}, {at(4, state='(CORRUPT)')}]",
    ],
)
def test_each_form_of_a_location_gives_its_host(line):
    (block,) = read_fsck("f", ["/a 9 bytes, 1 block(s):  OK", line]).blocks
    assert block.hosts == ["10.0.0.1", "10.0.0.2"]


@pytest.mark.parametrize(("size", "pieces"), [(1000, 1), (2**20 + 1, 2), (2**30, 3)])
def test_an_erasure_coded_group_needs_its_data_pieces(size, pieces):
    places = ", ".join(f"blk_-{90 - min(n, 4)}:{at(n)}" for n in range(1, 6))
    lines = [f"/a {size} bytes, erasure-coded: policy=RS-3-2-1024k, 1 block(s):  OK"]
    lines.append(f"0. {POOL}:blk_-89_1 len={size} Live_repl=4  [{places}]")
    (block,) = read_fsck("f", lines).blocks
    assert (block.pieces, len(block.hosts)) == (pieces, 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LOST + REPORT, r"fsck:4: no replica to read blk_21 of /gone, blk_22 of /gone"),
        (REPORT.replace("1. BP", "BP"), r"fsck:8: .* has 3 blocks, and 2 follow"),
        (REPORT[: REPORT.index("10.0.0.4")], r"fsck:10: this block's line is cut|not a datanode"),
        ("/a 9 bytes, 1 block(s):  OK\n0. blk_1_1 len=9 repl=3\n", "blk_1 has no locations"),
        ("Fsck on path '/x' FAILED\n", "fsck failed"),
        ("", "has no blocks"),
    ],
    ids=["lost", "line missing", "cut", "no locations", "failed", "empty"],
)
def test_a_bad_report_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(BadInputError, match=cause):
        imported(tmp_path, text)


def test_blocks_without_a_replica_can_be_left_out(tmp_path):
    assert imported(tmp_path, LOST + REPORT, "--skip-missing") == imported(tmp_path, REPORT)


def test_a_datanode_that_cannot_be_mapped_is_named_and_a_hosts_file_maps_it(tmp_path):
    text, hosts = REPORT.replace("10.0.0.5", "DN5.example"), tmp_path / "hosts"
    with pytest.raises(BadInputError, match=r"node of dn5\.example; pass --map"):
        imported(tmp_path, text, "--kubeconfig", tmp_path / "none")
    hosts.write_text("# datanodes\ndn5.example\tnode-5 alias\n")
    assert imported(tmp_path, text, "--map", hosts) == imported(tmp_path, REPORT)


def test_a_datanode_is_found_by_the_address_of_one_node_or_of_a_pod_on_it(monkeypatch):
    def node(name, *known_as):
        status = {"addresses": [{"address": each} for each in known_as]}
        return {"metadata": {"name": name}, "status": status}

    nodes = [node("a", "10.0.0.1", "192.0.2.1"), node("b.lan", "10.0.0.2", "192.0.2.1")]
    pod = {"metadata": {}, "spec": {"nodeName": "a"}, "status": {"podIPs": [{"ip": "10.1.0.7"}]}}

    async def list_all(_, path, kind, **__):
        return msgspec.convert(nodes if path.endswith("nodes") else [pod], list[kind]), ""

    monkeypatch.setattr(node_lookup, "list_all", list_all)
    found = {"10.0.0.2": "b.lan", "b": "b.lan", "a.example": "a", "10.1.0.7": "a"}
    assert asyncio.run(node_lookup.nodes_at(None, [*found, "192.0.2.1", "10.0.0.3"])) == found


def test_a_large_report_is_split_into_parts_that_kubectl_can_apply(tmp_path):
    lines = [f"{n}. blk_{n}_1 len=9 repl=3 [{at(1, 2, 3 + n % 3)}]" for n in range(4500)]
    (tmp_path / "fsck").write_text("\n".join(["/big 9 bytes, 4500 block(s):  OK", *lines]))
    manifests = Manifests()
    manifests.add_bytes("f", wattnap("dataset", "import", tmp_path / "fsck", *MAP).encode())
    parts = manifests.resources
    assert ([part.name for part in parts], manifests.problems) == (["hdfs", "hdfs-2"], [])
    assert all(len(json.dumps(p.node.plain(), separators=",:")) < 256 * 1024 for p in parts)
    whole = Catalog(to_dataset(part.name, part.spec) for part in parts)
    assert whole.reads("hdfs/big").size_bytes == 4500 * 9
    assert whole.reads("hdfs/big[4499]") == whole.reads("hdfs/blk_4499")
