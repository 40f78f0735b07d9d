"""Reads BareMetalHosts, and the devices of NetBox's REST API."""

from collections.abc import Iterator, Sequence

from wattnap.importers.inventory.columns import ADDRESS, BMC, STATUS, known_column
from wattnap.importers.inventory.entries import Inventory
from wattnap.manifests.yaml_nodes import YamlNode
from wattnap.signals.documents import Field

_HOST = "BareMetalHost"


def read(inventory: Inventory, roots: Sequence[YamlNode]) -> bool:
    """Add the documents' machines to the inventory, or return False if they are of neither kind."""
    items = [(item.line, Field(item.plain())) for root in roots for item in _items(root)]
    if any("apiVersion" in root.children() for root in roots):
        inventory.format = "BareMetalHosts"
        for line, item in items:
            if item["kind"].text() == _HOST:
                add_host(inventory, line, item.value)
        inventory.note("left out the kinds", sorted({i["kind"].text() for _, i in items} - {_HOST}))
    elif any("oob_ip" in item or "device_type" in item for _, item in items):
        inventory.format = "NetBox's devices"
        for line, item in items:
            _add_device(inventory, line, item)
        if (following := roots[0].children().get("next")) and following.value:
            inventory.notes.append("it is one page of several; ask NetBox for ?limit=0")
    return bool(inventory.format)


def _items(root: YamlNode) -> Iterator[YamlNode]:
    inner = root.children().get("items") or root.children().get("results") or root
    yield from inner.value if isinstance(inner.value, list) else [root]


def add_host(inventory: Inventory, line: int, manifest: object) -> None:
    """Add a BareMetalHost. Metal3 would undo what another driver does, so it is the driver."""
    host = Field(manifest)
    name, hardware = host["metadata"]["name"].text(), host["status"]["hardware"]
    # Cluster API's provider labels a Node with the UID of its host.
    known_as = [
        hardware["hostname"],
        host["metadata"]["uid"],
        *(nic["ip"] for nic in hardware["nics"].each()),
    ]
    cells = {"name": name, "nodeName": name, ADDRESS: " ".join(each.text() for each in known_as)}
    if host["spec"]["bmc"]["address"].text():
        namespace = host["metadata"]["namespace"].text() or "default"
        cells |= {"metal3.name": name, "metal3.namespace": namespace}
    inventory.add(line, cells)


def _add_device(inventory: Inventory, line: int, device: Field) -> None:
    cells = dict.fromkeys(("name", "nodeName"), device["name"].text()) | {
        STATUS: device["status"]["value"].text(),
        BMC: device["oob_ip"]["address"].text(),
        ADDRESS: " ".join(device[key]["address"].text() for key in ("primary_ip4", "primary_ip6")),
    }
    for title in (custom := device["custom_fields"]).names():
        if (column := known_column(title)) and custom[title].text():
            cells[column] = custom[title].text()
    inventory.add(line, cells)
