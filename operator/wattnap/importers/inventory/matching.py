"""Finds the Node of each machine in an inventory, by its UUID, its addresses and its name."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from wattnap.core.lifecycle.machine_id import machine_id, short_host, spellings
from wattnap.importers.inventory.columns import ADDRESS, UUID
from wattnap.importers.inventory.entries import Entry, Inventory
from wattnap.signals.documents import Field

_METAL3_LABEL = "metal3.io/uuid"


class _Nodes:
    def __init__(self, nodes: Iterable[object]) -> None:
        self.names: set[str] = set()
        self._by_key: defaultdict[str, set[str]] = defaultdict(set)
        self._by_short_name: defaultdict[str, set[str]] = defaultdict(set)
        for node in map(Field, nodes):
            self.names.add(name := node["metadata"]["name"].text())
            hosts = [
                name,
                *(each["address"].text().lower() for each in node["status"]["addresses"].each()),
            ]
            uuid = machine_id(node["status"]["nodeInfo"]["systemUUID"].text())
            for key in filter(
                None, (*hosts, uuid, node["metadata"]["labels"][_METAL3_LABEL].text())
            ):
                self._by_key[key].add(name)
            for host in hosts:
                self._by_short_name[short_host(host)].add(name)

    def of(self, entry: Entry) -> set[str]:
        """Return the Nodes that the entry points to. What several Nodes share is no evidence."""
        cells, name = entry.cells, entry.cells["nodeName"].lower()
        addresses = (each.partition("/")[0] for each in cells.get(ADDRESS, "").lower().split())
        keys = (*spellings(cells.get(UUID)), *addresses, name)
        found = [nodes for key in keys if len(nodes := self._by_key.get(key, set())) == 1]
        return set().union(*found) or self._by_short_name.get(short_host(name), set())


def match_nodes(inventory: Inventory, nodes: Iterable[object]) -> None:
    """Give each machine its Node's name, and leave out with a note those that have no one Node."""
    known = _Nodes(nodes)
    found = [(entry, known.of(entry)) for entry in inventory.entries if "nodeName" in entry.cells]
    claims = Counter(min(names) for _, names in found if len(names) == 1)
    unmatched, doubtful = list[Entry](), list[Entry]()
    for entry, names in found:
        if len(names) == 1 and claims[min(names)] == 1:
            entry.cells["name"], entry.cells["nodeName"] = entry.name, min(names)
        else:
            (doubtful if names else unmatched).append(entry)
    left_out = {id(entry) for entry in (*unmatched, *doubtful)}
    inventory.entries = [entry for entry in inventory.entries if id(entry) not in left_out]
    inventory.note(
        "left out, since no Node matches them, the machines", [e.name for e in unmatched]
    )
    inventory.note(
        "left out, since they match several Nodes or the same Node, the machines",
        [entry.name for entry in doubtful],
    )
    matched = {name for name, count in claims.items() if count == 1}
    inventory.note("no machine was found for the Nodes", sorted(known.names - matched))
