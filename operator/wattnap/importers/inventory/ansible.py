"""Reads an Ansible inventory: INI, YAML, or the JSON of `ansible-inventory --list`.

Nothing is run, and group_vars and host_vars beside the file are not read.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from wattnap.importers.inventory.columns import ansible_column
from wattnap.importers.inventory.entries import MAX_DEVICES, Inventory
from wattnap.manifests.yaml_nodes import YamlNode
from wattnap.signals.documents import Field
from wattnap.tables.text import lines

Variables = dict[str, str]
_SECTION = re.compile(r"\[([^:\]\s]+)(?::(\w+))?\]\s*(#.*)?")
_RANGE = re.compile(r"\[(\d{1,6}|[a-z]):(\d{1,6}|[a-z])(?::([1-9]\d{0,5}))?\]")
_VARIABLE = re.compile(r"\{\{ *(\w+) *\}\}")
_MOST_GROUPS, _LONGEST_NAME = 2000, 253
_MOST_MEMBERSHIPS = 50 * MAX_DEVICES


@dataclass
class _Group:
    variables: Variables = field(default_factory=dict)
    parents: set[str] = field(default_factory=set)


class _Hosts:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self.groups: defaultdict[str, _Group] = defaultdict(_Group)
        self._hosts: dict[str, tuple[int, _Group]] = {}
        self._memberships = 0

    def add(self, line: int, pattern: str, group: str, variables: Variables) -> None:
        pattern = re.sub(r"^([^:]+|.*\][^:]*):\d+$", r"\1", pattern[: _LONGEST_NAME + 1])
        for name in islice(_expanded(pattern), MAX_DEVICES + 1):
            _, host = self._hosts.setdefault(name, (line, _Group()))
            host.parents.add(group)
            host.variables |= variables
            self._memberships += 1 + len(variables)
            if len(self._hosts) > MAX_DEVICES or self._memberships > _MOST_MEMBERSHIPS:
                raise self._inventory.error(
                    line, f"has more than {MAX_DEVICES:,} hosts, or too many variables; split it"
                )

    def finish(self) -> None:
        inventory, unknown = self._inventory, dict[str, None]()
        if len(self.groups) > _MOST_GROUPS:
            raise inventory.error(None, f"has more than {_MOST_GROUPS:,} groups")
        inherited: dict[frozenset[str], Variables] = {}
        for name, (line, host) in self._hosts.items():
            if (groups := frozenset(host.parents)) not in inherited:
                inherited[groups] = self._inherited(groups)
            short = {"inventory_hostname": name, "inventory_hostname_short": name.partition(".")[0]}
            variables = inherited[groups] | host.variables | short
            cells = {"name": name, "nodeName": name}
            for key in variables:
                if column := ansible_column(key):
                    if (text := _filled(variables[key], variables)) is None:
                        unknown[key] = None
                    else:
                        cells[column] = text
            inventory.add(line, cells)
        inventory.format = "an Ansible inventory" if self._hosts else ""
        inventory.note("left out, as templates or encrypted, the variables", unknown)

    def _inherited(self, own: frozenset[str]) -> Variables:
        """As in Ansible, a child's variables beat its parents', and among equals the last name."""
        names, unseen = {"all", *own}, set(own)
        while unseen := {p for name in unseen for p in self.groups[name].parents} - names:
            names |= unseen
        depths = dict.fromkeys(names, 1) | {"all": 0}
        for _ in range(min(len(names), 20)):
            depths = {
                n: max([d, *(depths[p] + 1 for p in self.groups[n].parents if p in depths)])
                for n, d in depths.items()
            }
        order = sorted(names, key=lambda name: (depths[name], name))
        return {key: text for name in order for key, text in self.groups[name].variables.items()}


def _filled(text: str, variables: Variables) -> str | None:
    text = _VARIABLE.sub(lambda found: variables.get(found[1], found[0])[:1000], text[:1000])
    return None if re.search(r"\{[{%]|\$ANSIBLE_VAULT", text) else text


def _expanded(pattern: str) -> Iterator[str]:
    if not (found := _RANGE.search(pattern)):
        yield pattern
        return
    first, last, step = found.groups("1")
    if first.isdecimal() and last.isdecimal():
        width = len(first) if first.startswith("0") else 0
        steps = (str(n).zfill(width) for n in range(int(first), int(last) + 1, int(step)))
    else:
        steps = (chr(n) for n in range(ord(first[0]), ord(last[0]) + 1, int(step)))
    for each in steps:
        empty = True
        for rest in _expanded(pattern[found.end() :]):
            empty = False
            yield pattern[: found.start()] + each + rest
        if empty:
            return


def read_ini(inventory: Inventory, text: str) -> None:
    """Add the hosts of an inventory in INI. A message never quotes a line, for its passwords."""
    hosts, group, kind = _Hosts(inventory), "ungrouped", ""
    for number, line in enumerate(map(str.strip, lines(text)), 1):
        if not line or line[0] in "#;":
            continue
        if found := _SECTION.fullmatch(line):
            group, kind = found[1], found[2] or ""
        elif kind == "vars":
            key, _, value = map(str.strip, line.partition("="))
            quoted = len(value) > 1 and value[0] == value[-1] in "'\""
            hosts.groups[group].variables[key] = value[1:-1] if quoted else value
        elif kind == "children":
            hosts.groups[line.split()[0]].parents.add(group)
        else:
            try:
                name, *pairs = shlex.split(line, comments=True)
                variables = dict(pair.split("=", 1) for pair in pairs)
            except ValueError:
                raise inventory.error(
                    number, "is not a host with KEY=VALUE pairs; is a quote missing?"
                ) from None
            hosts.add(number, name, group, variables)
    hosts.finish()


def read_yaml(inventory: Inventory, root: YamlNode) -> None:
    """Add the hosts of an inventory in YAML or JSON."""
    hosts = _Hosts(inventory)

    def variables(node: YamlNode | None) -> Variables:
        return (
            {str(k): Field(each.value).text() for k, each in node.children().items()}
            if node
            else {}
        )

    def members(group: YamlNode, key: str) -> Iterator[tuple[str, YamlNode]]:
        """`ansible-inventory --list` has lists of names, where a file has maps."""
        for name, each in (group.children().get(key) or YamlNode(0, None)).children().items():
            yield name if isinstance(name, str) else Field(each.value).text(), each

    def add_group(name: str, group: YamlNode) -> None:
        hosts.groups[name].variables |= variables(group.children().get("vars"))
        for host, node in (*members(group, "hosts"), *members(group, "hostvars")):
            hosts.add(node.line, host, name, variables(node))
        for child, node in members(group, "children"):
            hosts.groups[child].parents.add(name)
            add_group(child, node)

    for name, group in root.children().items():
        add_group(str(name), group)
    hosts.finish()
