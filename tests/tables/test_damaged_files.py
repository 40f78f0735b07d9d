"""Whatever is done to a file, its reader gives a result or BadInputError."""

import contextlib
import random

import pytest

from support.signal_files import read
from wattnap.errors import BadInputError
from wattnap.importers.inventory.devices import Choices, keep_switchable, make_devices
from wattnap.importers.inventory.read import read_inventory
from wattnap.importers.specpower import read_results
from wattnap_sim.replay.traces.readers import read_trace

PIECES = [
    *'019,;|.:-+/"[]{}# \n\r\0=é€',
    "",
    "24:00",
    "1e999",
    "9" * 30,
    "null",
    "UTC+99",
    "{{ a }}",
]
WATTS = ",".join(f"{load}_AvgPower" for load in range(10, 101, 10))


def prices(path):
    return read(path.read_bytes(), time_zone="America/Chicago")


def devices(path):
    keep_switchable(inventory := read_inventory("f", path.read_bytes()))
    return make_devices(inventory, Choices("s"))


SAMPLES = [
    (prices, "Date,Hour Ending,Price ($/MWh)\n02/17/2026,1,1.5\n02/17/2026,2,2.5\n"),
    (prices, '{"a": [{"t": "2026-02-17T00:00Z", "v": 1}, {"t": "2026-02-17T01:00Z", "v": 2}]}'),
    (read_trace, "submit (UTC),duration,cpus,mem_gb\n,min,,\n25.03.2026 12:00,1.5,2,4\n"),
    (
        read_trace,
        "JobID|JobName|Start|Elapsed|AllocTRES\n1|a|2026-03-25T12:00:00|01:00|cpu=1,mem=1G\n",
    ),
    (devices, "Name,Status,OOB IP,ipmi.port\nn1,Active,ipmi://192.0.2.1,623\n"),
    (devices, "[a]\nn[1:2] bmc_ip={{inventory_hostname}}\n[b:children]\na\n[b:vars]\nx=1\n"),
    (devices, "all: \n  children: {a: {hosts: {n1: {ilo_ip: 192.0.2.1}}}}\n"),
    (
        read_results,
        f"HW_Model,HW_HardwareThreads,100_ssj_ops,ActiveIdle,{WATTS}\na,8,9" + ",50" * 11,
    ),
]


@pytest.mark.parametrize(("reader", "sample"), SAMPLES, ids=range(len(SAMPLES)))
def test_a_damaged_file_raises_nothing_else(tmp_path, reader, sample):
    (path := tmp_path / "file").write_text(sample, "utf-8")
    assert reader(path)
    chance = random.Random(0)
    for _ in range(300):
        text = sample
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(PIECES) + text[at + chance.randint(0, 2) :]
        path.write_text(text, "utf-8")
        with contextlib.suppress(BadInputError):
            reader(path)
