"""Recognises an inventory's format, and reads it."""

import re

from wattnap.importers.inventory import ansible, documents, sheet
from wattnap.importers.inventory.entries import Inventory
from wattnap.importers.inventory.workbook import sheets_of
from wattnap.manifests.yaml_nodes import ParseError, parse
from wattnap.tables.text import TableError, decode

MAX_FILE_BYTES = 4 * 1024 * 1024
_INI = re.compile(r"^\[[-\w.:]+\][ \t]*$|^[^\s=:#]+ +\w+=", re.MULTILINE)
_YAML = re.compile(r"\A\s*[{[]|^(---|[-\w.]+:)[ \t]*$|^apiVersion:", re.MULTILINE)


def read_inventory(file: str, data: bytes) -> Inventory:
    """Read an inventory in any known format, or raise BadInputError."""
    inventory = Inventory(file, "")
    if len(data) > MAX_FILE_BYTES:
        raise inventory.error(None, f"is larger than {MAX_FILE_BYTES >> 20} MiB; split it")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise inventory.error(None, "is an old or an encrypted workbook; save it as .xlsx or CSV")
    try:
        if data.startswith(b"PK\x03\x04"):
            _read_workbook(inventory, data)
        else:
            _read_text(inventory, decode(data))
    except (TableError, ParseError) as error:
        raise inventory.error(error.line, str(error)) from None
    if not inventory.format:
        raise inventory.error(
            None,
            "has no header with `name` and a BMC's column, such as `BMC IP` or redfish.url, and is "
            "no Ansible inventory, NetBox export or list of BareMetalHosts",
        )
    if not inventory.entries:
        raise inventory.error(None, "has no devices")
    return inventory


def _read_workbook(inventory: Inventory, data: bytes) -> None:
    unread = []
    for title, text in sheets_of(inventory, data):
        if inventory.format or not sheet.read(inventory, text):
            unread.append(title)
        else:
            inventory.format = f"the sheet {title[:40]!a}"
    inventory.note("left out the sheets", unread)


def _read_text(inventory: Inventory, text: str) -> None:
    if sheet.read(inventory, text):
        return
    text = re.sub("\r\n?", "\n", text)
    if _INI.search(text):
        ansible.read_ini(inventory, text)
    elif _YAML.search(text):
        roots = [root for root in parse(text) if root.value]
        if roots and not documents.read(inventory, roots):
            ansible.read_yaml(inventory, roots[0])
