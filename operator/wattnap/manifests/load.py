"""Reads users' manifests into the resource models, collecting every problem on the way.

Objects of other API groups are counted and left alone, so a whole rendered deployment can be given.
"""

import codecs
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wattnap.api.base.model import API_VERSION, GROUP, Kind, Model
from wattnap.api.v1alpha1.kinds import KINDS
from wattnap.errors import BadInputError
from wattnap.manifests.metadata import Envelope
from wattnap.manifests.problems import Problem, causes, closest, field_path, suggestion
from wattnap.manifests.yaml_nodes import Location, ParseError, YamlNode, parse

MAX_FILE_BYTES = 16 * 1024 * 1024
_MAX_PROBLEMS = 1000
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Resource:
    """One valid Wattnap resource, with the file and the YAML node that it came from."""

    kind: Kind
    name: str
    spec: Model | None
    """None if the spec is invalid."""
    file: str
    node: YamlNode = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.kind.name}/{self.name[:253]}" if self.name else self.kind.name

    @property
    def place(self) -> str:
        """The file and line at which the resource begins."""
        return f"{self.file}:{self.node.line}"

    def problem(self, location: Location, cause: str) -> Problem:
        """Return a problem with one of this resource's fields, at that field's line."""
        line = self.node.line_of(location)
        return Problem(self.file, line, cause, field_path(location), str(self))


@dataclass
class Manifests:
    """The resources read so far, the objects of other API groups, and the problems found."""

    resources: list[Resource] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    others: list[YamlNode] = field(default_factory=list)
    """The objects that belong to other API groups."""
    complete: bool = True
    """False if something could not be read, so that a resource may only seem to be missing."""

    @property
    def skipped(self) -> int:
        """The number of objects that belong to other API groups."""
        return len(self.others)

    def raise_problems(self) -> None:
        """Raise one BadInputError that lists all problems, if there are any."""
        if self.problems:
            raise BadInputError("\n".join(map(str, self.problems)))

    def add_file(self, path: Path) -> None:
        """Read a file, or for `-` the standard input."""
        file = "<stdin>" if path == Path("-") else str(path)
        try:
            if path == Path("-"):
                data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
            else:
                with path.open("rb") as stream:
                    data = stream.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            self._unread(file, None, f"cannot be read: {error.strerror}")
        else:
            self.add_bytes(file, data)

    def add_bytes(self, file: str, data: bytes) -> None:
        """Read the documents of a file's content, and record any problems."""
        if len(data) > MAX_FILE_BYTES:
            self._unread(file, None, f"is larger than {MAX_FILE_BYTES >> 20} MiB; split it")
            return
        try:
            # This is kubectl's rule. What a table may be saved as, it would refuse.
            utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            for document in parse(data.decode("utf-16" if utf16 else "utf-8-sig")):
                self._add_object(file, document)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            self._unread(file, line, "is not UTF-8 or UTF-16 text; save it as UTF-8")
        except ParseError as error:
            self._unread(file, error.line, str(error))

    def _unread(self, file: str, line: int | None, cause: str, field: str | None = None) -> None:
        self.complete = False
        self.problems.append(Problem(file, line, cause, field))

    def _add_object(self, file: str, node: YamlNode) -> None:
        if node.value is None:
            return
        if len(self.problems) > _MAX_PROBLEMS:
            raise ParseError(node.line, f"stopped here, after {_MAX_PROBLEMS:,} problems")
        if not isinstance(node.value, dict):
            cause = "expected an object with apiVersion and kind; put --- between several"
            self._unread(file, node.line, cause)
            return
        for key, first, second in node.repeats:
            self._unread(file, second, f"is also on line {first}; is a --- missing?", key)
        top = {key: child.value for key, child in node.value.items()}
        version, kind = top.get("apiVersion"), top.get("kind")
        if not (isinstance(version, str) and isinstance(kind, str) and version and kind):
            for key in ("apiVersion", "kind"):
                if not (isinstance(top.get(key), str) and top[key]):
                    found = key not in top and closest(key, top)
                    cause = "is required, as text" + (f"; found {found!r}" if found else "")
                    self._unread(file, node.line_of((key,)), cause, key)
        elif kind.endswith("List") and "items" in top:
            self._add_items(file, node.value["items"])
        elif not _is_meant_for_wattnap(version, kind):
            self.others.append(node)
        elif kind in KINDS:
            self._add_resource(file, node, KINDS[kind])
        else:
            hint = suggestion(kind, KINDS) or f"; known: {', '.join(KINDS)}"
            self._unread(file, node.line_of(("kind",)), f"{kind[:80]!r} is unknown{hint}", "kind")

    def _add_items(self, file: str, items: YamlNode) -> None:
        if not isinstance(items.value, list | None):
            self._unread(file, items.line, "must be a list", "items")
            return
        for item in items.value or ():
            self._add_object(file, item)

    def _add_resource(self, file: str, node: YamlNode, kind: Kind) -> None:
        data, spec = node.plain(), None
        found = list(_envelope_causes(data, kind))
        if isinstance(data.get("spec"), dict):
            try:
                spec = kind.spec.model_validate(data["spec"])
            except ValidationError as error:
                found += causes(error, kind.spec, ("spec",))
        name = data["metadata"].get("name") if isinstance(data.get("metadata"), dict) else None
        resource = Resource(kind, name if isinstance(name, str) else "", spec, file, node)
        problems = [resource.problem(*cause) for cause in found[:_MAX_PROBLEMS]]
        problems += [
            Problem(file, second, f"is also on line {first}", field_path((*at, key)), str(resource))
            for at, child in node.walk()
            for key, first, second in child.repeats
            if at
        ]
        self.resources.append(resource)
        self.problems += sorted(problems, key=lambda problem: problem.line or 0)


def read_manifests(paths: Iterable[Path], *, recursive: bool = False) -> Manifests:
    """Read files, directories and `-`. Bad input is collected in `problems`, not raised."""
    manifests, seen = Manifests(), set()
    for path in paths:
        try:
            files = _files(path, recursive)
        except OSError as error:
            files, cause = [], f"cannot be read: {error.strerror}"
        else:
            cause = f"has no {', '.join(_SUFFIXES)} file"
        if not files:
            manifests.problems.append(Problem(str(path), None, cause))
        for file in files:
            if file.absolute() not in seen:
                seen.add(file.absolute())
                manifests.add_file(file)
    return manifests


def _files(path: Path, recursive: bool) -> list[Path]:
    if path == Path("-") or not path.is_dir():
        return [path]
    inside = path.rglob("*") if recursive else path.iterdir()
    return sorted(file for file in inside if file.suffix in _SUFFIXES and not file.is_dir())


def _is_meant_for_wattnap(version: str, kind: str) -> bool:
    """Return whether the object is meant to be one of Wattnap's.

    A near miss counts, or a typing error would pass as another project's object.
    """
    group, slash, _ = version.partition("/")
    if "wattnap" in version.lower() or closest(group, [GROUP], 0.8):
        return True
    # Other projects have kinds of the same names, but in a group with a domain of their own.
    return kind in KINDS and not (slash and "." in group)


def _envelope_causes(data: dict[str, Any], kind: Kind) -> Iterator[tuple[Location, str]]:
    if data["apiVersion"] != API_VERSION:
        yield ("apiVersion",), f"must be {API_VERSION}, not {data['apiVersion'][:80]!r}"
    spec_fields = {field.alias for field in kind.spec.model_fields.values()}
    try:
        Envelope.model_validate(data)
    except ValidationError as error:
        for location, cause in causes(error, Envelope, ()):
            if cause.startswith("unknown field") and location[-1] in spec_fields:
                cause = f"unknown field here; it belongs at spec.{location[-1]}"
            yield location, cause
