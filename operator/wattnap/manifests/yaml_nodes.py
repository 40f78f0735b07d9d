"""Parses YAML and JSON to the values that kubectl would send, keeping each value's line.

kubectl's YAML differs from PyYAML's: `y` and `n` are booleans, `1e3` is a number, `1:30` and dates
are text, `2.0` is a whole number, and every key is text. So only PyYAML's events are used.
"""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

MAX_VALUES = 500_000
MAX_DEPTH = 100

Location = tuple[str | int, ...]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS: dict[str, object] = {
    spelling: value
    for value, words in (
        (True, ("y", "yes", "true", "on")),
        (False, ("n", "no", "false", "off")),
        (None, ("", "~", "null")),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|[1-9][0-9]*)")
_OCTAL = re.compile(r"[-+]?0[0-7]*")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str")
# Surrogate pairs, and characters that JSON takes bare but YAML only escaped.
_UNLIKE_YAML = re.compile(r"(?i:\\ud[89ab]..\\ud[c-f]..)|\\.|[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_HINTS = {
    "^ *\t": "indent with spaces, not tabs",
    "\xa0": "replace the no-break spaces, which come from pasting, with plain ones",
    "^```": "remove the ``` lines",
    r"^\s*//": "JSON has no comments",
}
_SPACE = re.compile(r"\s*")


class ParseError(Exception):
    """A file is not valid YAML or JSON. The error carries the line."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(slots=True)
class YamlNode:
    """A parsed scalar, list or mapping, with the line on which it begins."""

    line: int
    value: Any
    """A scalar, a list of nodes or a map of nodes."""
    size: int = 1
    depth: int = 1
    repeats: list[tuple[str, int, int]] = field(default_factory=list)
    """The keys that this map has twice, each with both its lines."""

    def plain(self) -> Any:
        """Return the value as plain Python data, without line numbers."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value

    def children(self) -> dict[Any, "YamlNode"]:
        """Return a mapping's nodes by key or a list's by index, and none for a scalar."""
        if isinstance(self.value, list):
            return dict(enumerate(self.value))
        return self.value if isinstance(self.value, dict) else {}

    def line_of(self, location: Location) -> int:
        """Return the line of a field, or of its nearest parent if the field is absent."""
        child = self.children().get(location[0]) if location else None
        return child.line_of(location[1:]) if child else self.line

    def walk(self, location: Location = ()) -> Iterator[tuple[Location, "YamlNode"]]:
        """Yield this node and all nodes below it, each with its location."""
        yield location, self
        for key, child in self.children().items():
            yield from child.walk((*location, key))


def parse(text: str) -> Iterator[YamlNode]:
    """Yield a file's documents in order, and raise ParseError at the first broken one."""
    builder = _Builder()
    for lines_before, piece in _json_pieces(text) or [(0, text)]:
        try:
            yield from builder.documents(piece, lines_before)
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(error, piece, lines_before) from None
        except yaml.reader.ReaderError as error:
            line = lines_before + piece.count("\n", 0, piece.find(chr(error.character))) + 1
            cause = f"holds the control character U+{error.character:04X}; is it a text file?"
            raise ParseError(line, cause) from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, lines_before: int) -> ParseError:
    lines = text.split("\n")
    index = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    cause = f"not valid YAML or JSON: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != index:
        cause += f" ({error.context} from line {lines_before + error.context_mark.line + 1})"
    nearby = "\n".join(lines[max(index - 2, 0) : index + 1])
    cause += "".join(f"; {hint}" for sign, hint in _HINTS.items() if re.search(sign, nearby, re.M))
    return ParseError(lines_before + index + 1, cause)


def _json_pieces(text: str) -> list[tuple[int, str]]:
    """Each object of a JSON stream as YAML, with the lines before it; nothing if it is not JSON."""
    pieces, start, lines_before = [], 0, 0
    if not text.lstrip().startswith("{"):
        return []
    while (space := _SPACE.match(text, start)) and space.end() < len(text):
        try:
            _, end = json.JSONDecoder().raw_decode(text, space.end())
        except (ValueError, RecursionError):
            return []
        piece = _UNLIKE_YAML.sub(_as_yaml, text[start:end].replace("\t", " "))
        pieces.append((lines_before, piece))
        start, lines_before = end, lines_before + piece.count("\n")
        if len(pieces) > MAX_VALUES:
            break  # The builder refuses these already.
    return pieces


def _as_yaml(match: re.Match[str]) -> str:
    character = json.loads(f'"{match[0]}"') if len(match[0]) != 2 else None
    return f"\\U{ord(character):08x}" if character else match[0]


def _scalar(event: yaml.ScalarEvent) -> object:
    text: str = event.value
    if event.tag in _TEXT_TAGS or (event.style and not event.tag):
        return text
    if text in _WORDS:
        return _WORDS[text]
    if text.lstrip("+-") in (".inf", ".Inf", ".INF", ".nan", ".NaN", ".NAN"):
        return math.nan
    digits = text if text.startswith("_") else text.replace("_", "")
    with contextlib.suppress(ValueError):  # Python refuses thousands of digits.
        if _OCTAL.fullmatch(digits):
            return int(digits, 8)
        if _INTEGER.fullmatch(digits):
            return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() else number
    return text


class _Builder:
    """Builds without recursion, and counts an alias at its full size."""

    def __init__(self) -> None:
        self._values = 0

    def documents(self, text: str, lines_before: int) -> Iterator[YamlNode]:
        anchors: dict[str, YamlNode] = {}
        opened: list[tuple[Any, int, list[YamlNode]]] = []
        for event in yaml.parse(text, Loader=_LOADER):
            line = lines_before + (event.start_mark.line if event.start_mark else 0) + 1
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event, line, []))
                self._count(1, len(opened), line)
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                event, line, items = opened.pop()
                is_map = isinstance(event, yaml.MappingStartEvent)
                node = _map(line, items) if is_map else YamlNode(line, items)
                node.size += sum(item.size for item in items)
                node.depth += max((item.depth for item in items), default=0)
            elif isinstance(event, yaml.ScalarEvent):
                node = YamlNode(line, _scalar(event))
                self._count(1, len(opened), line)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise ParseError(line, f"the alias *{event.anchor} has no anchor before it")
                node = anchors[event.anchor]
                self._count(node.size, len(opened) + node.depth, line)
            else:
                anchors.clear()
                continue
            if event.anchor:
                anchors[event.anchor] = node
            if opened:
                opened[-1][2].append(node)
            else:
                yield node

    def _count(self, values: int, depth: int, line: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise ParseError(line, f"more than {MAX_VALUES:,} values, with aliases expanded")
        if depth > MAX_DEPTH:
            raise ParseError(line, f"nested more than {MAX_DEPTH} deep")


def _map(line: int, items: list[YamlNode]) -> YamlNode:
    result, written = YamlNode(line, {}), dict[str, int]()
    for key, item in zip(items[::2], items[1::2], strict=True):
        if key.value is None or isinstance(key.value, dict | list):
            raise ParseError(key.line, "a key must be text; is this a template not yet rendered?")
        if key.value == "<<":
            # As in kubectl, a merge overrides the keys above it, and its first map wins.
            for source in reversed(item.value) if isinstance(item.value, list) else [item]:
                if not isinstance(source.value, dict):
                    raise ParseError(key.line, "<< merges only maps")
                result.value |= source.value
            continue
        name = str(key.value).lower() if isinstance(key.value, bool) else str(key.value)
        if name in written:
            result.repeats.append((name, written[name], key.line))
        written[name] = key.line
        result.value[name] = YamlNode(key.line, item.value, item.size, item.depth, item.repeats)
    return result
