"""Opens JSON and XML for the readers, so that a fault is reported with its field."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.parsers.expat import ErrorString

from wattnap.signals.contents import FileError, shown
from wattnap.signals.labels import folded
from wattnap.signals.numbers import checked
from wattnap.tables.dates import moment
from wattnap.tables.numbers import is_missing, number


@dataclass(frozen=True)
class Field:
    """A value of a document, or None if it is absent, with its path for messages."""

    value: object
    path: str = ""

    def __getitem__(self, key: str) -> "Field":
        value = self.value.get(key) if isinstance(self.value, dict) else None
        return Field(value, f"{self.path}.{key}".lstrip("."))

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def names(self) -> list[str]:
        """Return the keys of an object, and none for any other value."""
        return list(self.value) if isinstance(self.value, dict) else []

    def each(self) -> Iterator["Field"]:
        """Yield the items of a list. Anything else that is present counts as a list of one."""
        if isinstance(self.value, list):
            yield from (Field(item, f"{self.path}[{n}]") for n, item in enumerate(self.value))
        elif self.value is not None:
            yield self

    def first(self) -> "Field":
        """Return the first item, or an absent field if there is none."""
        return next(self.each(), Field(None, self.path))

    def text(self) -> str:
        """Return a string or a number as text, and "" for any other value."""
        return str(self.value).strip() if isinstance(self.value, str | int | float) else ""

    def number(self) -> float | None:
        """Return the value as a number or None if it is missing, and raise for anything else."""
        if self.value is None or (self.text() and is_missing(self.text())) or self.value == "":
            return None
        with contextlib.suppress(ValueError):
            return checked(self.path, number(self.text(), "" if "," in self.text() else "."))
        raise FileError(f"{self.path}: {shown(self.value)} is not a number")

    def instant(self) -> float:
        """Parse the value as a time with a zone, or as seconds or milliseconds since 1970."""
        if self.value is None:
            raise FileError(f"{self.path}: is missing")
        with contextlib.suppress(ValueError):
            if (stamp := moment(self.text())).tzinfo:
                return stamp.timestamp() // 1
        raise FileError(f"{self.path}: {shown(self.value)} is not a time with a zone")


def read_json(text: str) -> Field:
    """Parse JSON into its root field, or raise FileError."""
    try:
        return Field(json.loads(text))
    except json.JSONDecodeError as error:
        raise FileError(f"line {error.lineno}: is not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise FileError("is JSON that nests too deeply, or has an endless number") from None


def read_xml(text: str) -> Element:
    """Parse XML into a wrapper element, with all tags in lower case and without namespaces.

    The wrapping admits a file of several samples without a root. It also makes a DTD a syntax
    error, so that no entity can be declared, expanded or fetched.
    """
    if re.search(r"<!doctype html|<html", text[:1000], re.IGNORECASE):
        raise FileError("is a web page, not the data itself")
    if "<!DOCTYPE" in text:
        raise FileError("has a DOCTYPE, which is refused because it can define entities")
    body = re.sub(r"<\?xml [^>\n]{0,200}\?>", "", text)
    try:
        root = fromstring(f"<file>{body}</file>")
    except ParseError as error:
        cause = ErrorString(error.code)
        raise FileError(f"line {error.position[0]}: is not valid XML: {cause}") from None
    tags: dict[str, str] = {}
    for element in root.iter():
        if element.tag not in tags:
            tags[element.tag] = folded(element.tag.rpartition("}")[2])
        element.tag = tags[element.tag]
    return root


def child(element: Element, tag: str, place: str = "") -> Field:
    """Return the text of the first element with this tag inside the given one."""
    found = next(element.iter(tag.lower()), None)
    return Field(None if found is None else (found.text or "").strip(), f"{place} {tag}".strip())
