import csv
import io
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.paths import ROOT
from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.errors import BadInputError
from wattnap.importers.inventory.devices import Choices, as_yaml, make_devices
from wattnap.importers.inventory.export import write_sheet
from wattnap.importers.inventory.read import MAX_FILE_BYTES, read_inventory
from wattnap.manifests.load import Manifests, read_manifests

POLICIES = ROOT / "policies"
CLEAN = "nodeName,ipmi.host,ipmi.port\na,192.0.2.1,6230\nb,192.0.2.2,\n"


def devices_in(data):
    return make_devices(read_inventory("f.csv", data), Choices("s")).manifests


def specs(text, encoding="utf-8"):
    manifests = Manifests()
    manifests.add_bytes("f", as_yaml(devices_in(text.encode(encoding))).encode())
    manifests.raise_problems()
    return {each.name: each.spec for each in manifests.resources}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("Rack 4;;\n\n" + CLEAN.replace(",", ";") + ";;\n", "utf-8"),
        ("Name, IPMI Host ,ipmi_port,Ort\na,192.0.2.1 ,6230.0,Köln\n# c\nb,192.0.2.2", "cp1252"),
    ],
)
def test_a_sheet_as_people_save_it_gives_the_same_devices(text, encoding):
    assert specs(CLEAN)["a"].ipmi.port == 6230
    assert specs(text, encoding) == specs(CLEAN)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (CLEAN.replace("ipmi.port", "ipmi.prot"), "f.csv:1: .*did you mean ipmi.port"),
        (CLEAN.replace("ipmi.port", "node"), "second one for nodeName"),
        (CLEAN.replace("6230", "hunter2,x"), "f.csv:2: has 4 cells"),
        (CLEAN.replace("6230", "high"), "f.csv:2: .*spec.ipmi.port: must be a whole number"),
        (CLEAN + "\nc,192.0.2.2", "f.csv:5: .*is also the BMC of PowerDevice/b at f.csv:3"),
        (CLEAN.replace("a,", '"a,'), "f.csv:2: a quote is not closed"),
        ("node,redfish\na,https://root:hunter2@bmc", "without a user name, password"),
        ("a,b\n1,2", "has no header"),
        (CLEAN.splitlines()[0], "no devices"),
        pytest.param(" " * (MAX_FILE_BYTES + 1), "larger than 4 MiB", id="huge"),
    ],
)
def test_a_bad_sheet_is_refused_with_the_line_and_the_cause(text, why):
    with pytest.raises(BadInputError, match=why) as raised:
        specs(text)
    assert "hunter2" not in str(raised.value)


def test_every_example_device_survives_an_export_and_an_import():
    resources = read_manifests([POLICIES]).resources
    devices = {each.name: each.spec for each in resources if isinstance(each.spec, DeviceSpec)}
    assert len(devices) >= 6
    assert specs(write_sheet((name, {}, spec) for name, spec in devices.items())) == devices


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("=+-@'\",;1ey(#", min_size=1, max_size=8))
def test_no_cell_is_a_formula_and_text_comes_back_as_it_was(system):
    redfish = {"url": "https://bmc.example", "secretName": "s", "system": system}
    spec = DeviceSpec.model_validate({"nodeName": "y", "redfish": redfish})
    text = write_sheet([("y", {"rack": "4"}, spec)])
    assert not [c for row in csv.reader(io.StringIO(text)) for c in row if c[:1] in tuple("=+-@")]
    assert specs(text) == {"y": spec}
    assert devices_in(text.encode())[0]["metadata"]["labels"] == {"rack": "4"}


def test_the_commands_pipe_into_each_other():
    def wattnap(*args, stdin=None):
        command = [sys.executable, "-P", "-m", "wattnap", "devices", *args]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True)

    imported = wattnap("import", POLICIES / "inventory.csv", "--secret", "bmc")
    assert "ignored the columns 'rack'" in imported.stderr
    exported = wattnap("export", "-f", "-", stdin=imported.stdout).stdout
    assert (
        exported.splitlines()[3]
        == "example-03,example-03,example-server,,,example-03.bmc.invalid,bmc"
    )
