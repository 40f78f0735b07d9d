"""Inventories that were not written for Wattnap."""

import io
import json
import stat
import zipfile

import openpyxl
import pytest
import yaml
from typer.testing import CliRunner

from wattnap.cli.main import build
from wattnap.errors import BadInputError
from wattnap.importers.inventory.devices import Choices, keep_switchable, make_devices
from wattnap.importers.inventory.matching import match_nodes
from wattnap.importers.inventory.read import read_inventory

REDFISH = {"redfish": {"url": "https://192.0.2.7", "secretName": "s"}}
IPMI = {"ipmi": {"host": "192.0.2.7", "secretName": "s"}}
METAL3 = {"metal3": {"namespace": "hosts", "name": "w1"}}
UUID = "4c4c4544-0031-3510-8052-b4c04f4e3732"
HOST = """\
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata: {name: w1, namespace: hosts}
spec: {bmc: {address: "redfish://192.0.2.7/redfish/v1/Systems/1"}}
---
apiVersion: v1
kind: Secret
stringData: {password: hunter2}
"""
NETBOX = """\
Name,Status,Site,Rack,Role,Type,IP Address,OOB IP,Comments,Tags
W1,Active,Lab,R2,Server,R650,198.51.100.7/24,192.0.2.7/24,"Fans, disks, and
more were changed",
tor,Active,Lab,R2,Switch,S5248,198.51.100.1/24,,,
w2,Planned,Lab,R2,Server,R650,,192.0.2.8/24,,
"""


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"tab {number}", number)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def imported(content, nodes=None, **choices):
    inventory = read_inventory("f", content if isinstance(content, bytes) else content.encode())
    keep_switchable(inventory)
    if nodes is not None:
        match_nodes(inventory, nodes)
    made = make_devices(inventory, Choices("s", **choices))
    return {each["metadata"]["name"]: each["spec"] for each in made.manifests}, inventory.notes


@pytest.mark.parametrize(
    ("content", "driver"),
    [
        ("Hostname,IPMI IP,IPMI MAC\nw1,192.0.2.7,x\n", IPMI),
        ("Server Name;iDRAC Address;BMC Password\nw1;192.0.2.7;hunter2\n", REDFISH),
        ("#,Name,ipmi\n1,w1,192.0.2.7\n", IPMI),
        ("Rack,Name,ipmi\n#4,w1,192.0.2.7\n# 5,w2,192.0.2.8\n", IPMI),
        ("Name,ipmi,sleepDepths\nw1,192.0.2.7,poweroff\n", IPMI | {"sleepDepths": ["PowerOff"]}),
        ("name,bmc\nw1,ipmi://192.0.2.7:6230\n", {"ipmi": IPMI["ipmi"] | {"port": 6230}}),
        ("name,bmc\nw1,idrac-virtualmedia+https://192.0.2.7\n", REDFISH),
        ("nodeName,Server,ipmi.host,BMC IP,iDRAC\nw1,R650,192.0.2.7,192.0.2.9,9\n", IPMI),
        (NETBOX, REDFISH),
        (json.dumps({"results": [{"name": "w1", "oob_ip": {"address": "192.0.2.7/24"}}]}), REDFISH),
        (
            workbook(
                [["Read me"]], [["Fleet"], [], ["Host", "iLO IP", "U"], ["w1", "192.0.2.7", 4]]
            ),
            REDFISH,
        ),
        ("[rack]\nw1:22 ansible_host=198.51.100.7 bmc_address=192.0.2.7 # old\nlaptop\n", REDFISH),
        (
            "[a]\nw[1:1] n=7\n[b:children]\na\n[b:vars]\nipmi_host=wrong\n"
            "[a:vars]\nipmi_host='192.0.2.{{ n }}'\n[all:vars]\nipmi_host=wrong\npool=x\n",
            IPMI,
        ),
        (
            "all:\n  children:\n    a:\n      hosts:\n        w1:\n      vars:\n"
            "        ilo_ip: 192.0.2.7\n"
            "        ilo_password: !vault |\n          $ANSIBLE_VAULT;1.1\n",
            REDFISH,
        ),
        (
            json.dumps(
                {"_meta": {"hostvars": {"w1": {"bmc_ip": "192.0.2.7"}}}, "a": {"hosts": ["w1"]}}
            ),
            REDFISH,
        ),
        (HOST, METAL3),
        (
            json.dumps(
                {"apiVersion": "v1", "kind": "List", "items": [next(yaml.safe_load_all(HOST))]}
            ),
            METAL3,
        ),
    ],
    ids=range(17),
)
def test_each_inventory_gives_the_machine_with_its_driver(content, driver):
    devices, notes = imported(content)
    assert devices == {"w1": {"nodeName": "w1"} | driver}
    assert "hunter2" not in str(notes)


def test_whatever_is_left_out_or_assumed_is_named():
    assert imported(NETBOX)[1] == [
        "ignored the columns 'Site', 'Rack', 'Role', 'Type', 'Comments', 'Tags'",
        "left out, since they have no BMC address, the machines 'tor'",
        "left out, since they are not in service, the machines 'w2'",
        "the BMCs are taken to speak Redfish; if not, pass --bmc ipmi",
    ]
    assert imported(NETBOX, protocol="ipmi")[0]["w1"]["ipmi"] == IPMI["ipmi"]


def test_a_range_of_hosts_keeps_its_zeros():
    devices, _ = imported("[a]\nw[08:10].dc bmc_host={{inventory_hostname_short}}-bmc\n")
    assert [spec["redfish"]["url"] for spec in devices.values()] == [
        f"https://w{n}-bmc" for n in ("08", "09", "10")
    ]


def node(name, address="", uuid=""):
    status = {"addresses": [{"address": address}], "nodeInfo": {"systemUUID": uuid}}
    return {"metadata": {"name": name}, "status": status}


def test_machines_find_their_nodes_and_one_that_points_to_two_is_left_out():
    rows = [
        "A.dc,,",
        "b,198.51.100.2/24,",
        f"c,,{UUID.upper()}",
        "d,198.51.100.5,",
        "lost,,",
        "f1,198.51.100.6,",
        "f2,198.51.100.6,",
    ]
    content = "name,ip,uuid,bmc\n" + "".join(f"{row},192.0.2.{n}\n" for n, row in enumerate(rows))
    nodes = [
        node("a"),
        node("k2", "198.51.100.2"),
        node("k3", uuid=UUID),
        node("d"),
        node("e", "198.51.100.5"),
        node("f", "198.51.100.6"),
    ]
    devices, notes = imported(content, nodes, protocol="redfish")
    assert {name: spec["nodeName"] for name, spec in devices.items()} == {
        "a.dc": "a",
        "b": "k2",
        "c": "k3",
    }
    assert [note.rpartition("s '")[2] for note in notes] == [
        "lost'",
        "d', 'f1', 'f2'",
        "d', 'e', 'f'",
    ]


def test_passwords_go_only_into_a_private_new_file(tmp_path):
    def run(*more):
        content = "[a]\nw1 bmc_ip=192.0.2.7 bmc_user=root bmc_password='hunter 2'\n"
        arguments = ["devices", "import", "-", *more]
        return CliRunner().invoke(
            build(("devices",)), arguments, input=content, catch_exceptions=False
        )

    path = tmp_path / "secrets.yaml"
    results = run("--secret=s"), run(f"--secrets-file={path}")
    assert "left out the passwords" in results[0].stderr
    assert not [result for result in results if "hunter" in result.stdout + result.stderr]
    secret, device = yaml.safe_load(path.read_text()), yaml.safe_load(results[1].stdout)
    assert secret["stringData"] == {"username": "root", "password": "hunter 2"}
    assert device["spec"]["redfish"]["secretName"] == secret["metadata"]["name"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(BadInputError, match="File exists"):
        run(f"--secrets-file={path}")


def zipped(size):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", b"\0" * size)
    return out.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[a]\nw1 bmc_password='hunter2\n", "f:2: is not a host"),
        ("[a]\nw[0:999999][0:999999] bmc_ip=x\n", "f:2: has more than 10,000 hosts"),
        ("name,bmc\nw1,ipmi://root:hunter2@192.0.2.7\n", "f:2: .*ipmi.host: must be a name"),
        ("name,bmc\nw1,libvirt://192.0.2.7\n", "f:2: .*redfish.url: must be http"),
        ("Name,Status,Rack\nw1,Active,R2\n", "no machine left .* no BMC address"),
        (zipped(1), "no .xlsx workbook"),
        (zipped(33 << 20), "unpacks to more than 32 MiB"),
    ],
    ids=range(7),
)
def test_a_bad_inventory_is_refused_without_its_password(content, cause):
    with pytest.raises(BadInputError, match=cause) as raised:
        imported(content)
    assert "hunter2" not in str(raised.value)
