"""Makes PowerDevices from an inventory's machines. A password goes only into a Secret."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from wattnap.api.base.model import API_VERSION
from wattnap.api.v1alpha1.device import DEVICE
from wattnap.api.v1alpha1.drivers import DRIVER_SPECS
from wattnap.importers.inventory.columns import BMC, PASSWORD, STATUS, USERNAME, columns, to_value
from wattnap.importers.inventory.entries import Entry, Inventory
from wattnap.manifests import references
from wattnap.manifests.load import Manifests

Json = dict[str, Any]
Protocol = Literal["redfish", "ipmi"]

_NOT_IN_SERVICE = re.compile("planned|inventory|failed|decommission|retired", re.IGNORECASE)
_FIELDS: dict[Protocol, str] = {"redfish": "redfish.url", "ipmi": "ipmi.host"}


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # kubectl reads more words than PyYAML as something other than text, such as y and 1e3.
        doubtful = len(text) < 2 or not text[0].isalpha()
        return self.represent_scalar("tag:yaml.org,2002:str", text, "'" if doubtful else None)


_Dumper.add_representer(str, _Dumper.represent_text)


@dataclass(frozen=True)
class Choices:
    """What the user adds to an inventory."""

    secret: str | None = None
    """The secretName of each BMC or SSH driver that has none."""
    protocol: Protocol | None = None
    """Of the BMCs for which the inventory names none."""
    secrets_namespace: str | None = None
    """If set, the inventory's passwords become Secrets in it."""


@dataclass
class Devices:
    """The PowerDevices of an inventory, and the Secrets that they name."""

    manifests: list[Json] = field(default_factory=list)
    secrets: list[Json] = field(default_factory=list, repr=False)


def as_yaml(manifests: list[Json]) -> str:
    """Write objects as YAML documents."""
    return yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False, width=4096)


def keep_switchable(inventory: Inventory) -> None:
    """Leave out, with a note, what someone else's inventory lists besides machines in service."""
    if inventory.native:
        return
    reasons: defaultdict[str, list[str]] = defaultdict(list)
    entries, inventory.entries = inventory.entries, []
    for entry in entries:
        if _NOT_IN_SERVICE.match(entry.cells.get(STATUS, "")):
            reason = "they are not in service"
        elif not any(key == BMC or key.partition(".")[0] in DRIVER_SPECS for key in entry.cells):
            reason = "they have no BMC address"
        else:
            inventory.entries.append(entry)
            continue
        reasons[reason].append(entry.name or f"line {entry.line}")
    for reason, names in reasons.items():
        inventory.note(f"left out, since {reason}, the machines", names)


def make_devices(inventory: Inventory, choices: Choices) -> Devices:
    """Return the inventory's PowerDevices, checked as `wattnap validate` would."""
    entries, made = inventory.entries, Devices()
    if not entries:
        raise inventory.error(None, "; ".join(["has no machine left to import", *inventory.notes]))
    if not choices.protocol and any("://" not in e.cells.get(BMC, "://") for e in entries):
        inventory.notes.append("the BMCs are taken to speak Redfish; if not, pass --bmc ipmi")
    if not choices.secrets_namespace and any(PASSWORD in entry.cells for entry in entries):
        inventory.notes.append("left out the passwords; --secrets-file makes Secrets of them")
    lines = [""] * max(entry.line for entry in entries)
    for entry in entries:
        made.manifests.append(device := _device(entry, choices, inventory.native))
        bmcs = [device["spec"][driver] for driver in _FIELDS if driver in device["spec"]]
        unnamed = [bmc for bmc in bmcs if "secretName" not in bmc]
        if choices.secrets_namespace and PASSWORD in entry.cells and unnamed:
            if USERNAME not in entry.cells:
                raise inventory.error(entry.line, "has a password, but no BMC user name")
            made.secrets.append(_secret(entry, device, choices.secrets_namespace))
            for bmc in unnamed:
                bmc["secretName"] = made.secrets[-1]["metadata"]["name"]
        for driver in (each for each in (*_FIELDS, "ssh") if each in device["spec"]):
            if not (choices.secret or "secretName" in device["spec"][driver]):
                cause = f"needs a column {driver}.secretName, or `devices import --secret NAME`"
                raise inventory.error(entry.line, cause)
            device["spec"][driver].setdefault("secretName", choices.secret)
        # Each goes on the line of its row, for the messages to name.
        lines[entry.line - 1] += json.dumps(device)
    checked = Manifests()
    checked.add_bytes(inventory.file, "\n".join(lines).encode())
    checked.problems += references.conflicts(checked.resources)
    checked.raise_problems()
    return made


def _secret(entry: Entry, device: Json, namespace: str) -> Json:
    metadata = {"name": f"{device['metadata']['name']}-bmc", "namespace": namespace}
    login = {"username": entry.cells[USERNAME], "password": entry.cells[PASSWORD]}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": login}


def _device(entry: Entry, choices: Choices, native: bool) -> Json:
    row = {key: cell for key, cell in entry.cells.items() if key not in _FIELDS.values()}
    named = [
        (protocol, entry.cells[key]) for protocol, key in _FIELDS.items() if key in entry.cells
    ]
    if BMC in row and not named:
        named = [(choices.protocol or "redfish", row[BMC])]
    for protocol, address in named:
        row |= _bmc_cells(protocol, address)
    name = entry.name
    if not native:
        name = re.sub(r"[\s_]+", "-", name.lower())
        row |= {"nodeName": row["nodeName"].lower()} if "nodeName" in row else {}
    metadata: Json = {"name": name}
    spec: Json = {}
    for column in (column for column in columns() if column in row and column != "name"):
        *path, last = column.split(".")
        place = metadata if column == "labels" else spec
        for step in path:
            place = place.setdefault(step, {})
        place[last] = to_value(column, row[column])
    return {"apiVersion": API_VERSION, "kind": DEVICE.name, "metadata": metadata, "spec": spec}


def _bmc_cells(protocol: Protocol, address: str) -> dict[str, str]:
    """Read a host, an address with its prefix length, or a URL, also in Metal3's spellings."""
    scheme, _, rest = address.partition("://") if "://" in address else ("", "", address)
    if not scheme:
        rest = re.sub(r"/\d{1,3}$", "", rest)
    if scheme.lower() == "ipmi" or (not scheme and protocol == "ipmi"):
        if found := re.fullmatch(r"([^:]+|\[.*\])(?::(\d+))?/?", rest):
            return {"ipmi.host": found[1].strip("[]/")} | (
                {"ipmi.port": found[2]} if found[2] else {}
            )
        return {"ipmi.host": rest}
    if not scheme and rest.count(":") > 1 and "[" not in rest:
        rest = f"[{rest}]"
    if scheme and not re.search("http|redfish|virtualmedia|idrac|ilo", scheme.lower()):
        return {"redfish.url": address}
    return {"redfish.url": f"{'http' if scheme.lower().endswith('http') else 'https'}://{rest}"}
