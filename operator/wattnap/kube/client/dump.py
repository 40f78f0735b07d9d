"""Reads the output of `kubectl get -o json` or `-o yaml`, and answers lists from it."""

import contextlib
import re
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from io import BufferedReader
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import msgspec
import yaml
from msgspec import Raw, field

from wattnap.errors import BadInputError
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.types.objects import Fields

MOST_JSON_BYTES = 2 << 30
MOST_YAML_BYTES = 32 << 20
_DEEPEST = 100
_PAGE = 1000
_INDENT = re.compile(rb"\n +")


class _Meta(Fields):
    name: str = ""
    namespace: str = ""
    uid: str = ""


class _Status(Fields):
    phase: Any = None


class _Head(Fields):
    api_version: str = ""
    kind: str = ""
    metadata: _Meta = field(default_factory=_Meta)
    status: _Status | str | None = None
    items: list[Raw] | None = None


class Dump(Client):
    """Stands for an API server that has these objects. A kind without any is not found."""

    def __init__(self, name: str) -> None:
        self.server = name
        self._collections: defaultdict[str, dict[tuple[str, str], Raw]] = defaultdict(dict)

    def add(self, text: Raw, head: _Head | None = None) -> None:
        """Add an object or a list of them. A later object replaces one of the same name."""
        it = head or msgspec.json.decode(text, type=_Head)
        if it.items is not None:
            for item in it.items:
                each = msgspec.json.decode(item, type=_Head)
                # Only a List names the kind in every item.
                each.kind = each.kind or it.kind.removesuffix("List")
                each.api_version = each.api_version or it.api_version
                self.add(item, each)
            return
        meta = it.metadata
        if not (it.api_version and it.kind and meta.name):
            raise msgspec.ValidationError("an object lacks its apiVersion, kind or name")
        if it.kind == "Pod" and getattr(it.status, "phase", None) in ("Succeeded", "Failed"):
            return
        if not meta.uid:
            whole = msgspec.json.decode(text)
            uid = f"{it.kind}/{meta.namespace}/{meta.name}"
            whole["metadata"] |= {"uid": uid, "resourceVersion": "1"}
            text = Raw(msgspec.json.encode(whole))
        self._collections[_path(it.api_version, it.kind)][meta.namespace, meta.name] = text

    @contextlib.asynccontextmanager
    async def open(
        self, method: str, path: str, body: object = None, **options: Any
    ) -> AsyncIterator[Any]:
        """Yield one page of a list."""
        if path not in self._collections:
            raise ApiError(404, f"{self.server} has no {path.rpartition('/')[2]}")
        items = list(self._collections[path].values())
        start = int((options.get("params") or {}).get("continue", 0))
        more = {"continue": str(start + _PAGE)} if start + _PAGE < len(items) else {}

        async def read() -> bytes:
            return msgspec.json.encode({"metadata": more, "items": items[start : start + _PAGE]})

        yield SimpleNamespace(read=read)


def _path(api_version: str, kind: str) -> str:
    plural = re.sub("ys$", "ies", re.sub("sss$", "sses", f"{kind.lower()}s"))
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}/{plural}"


def read_dump(paths: Iterable[Path]) -> Dump:
    """Read the files, of which `-` is standard input, or raise BadInputError."""
    paths = list(paths)
    dump = Dump(", ".join("standard input" if str(p) == "-" else p.name for p in paths))
    for path in paths:
        try:
            with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
                for document in _documents(cast(BufferedReader, file), path):
                    dump.add(document)
        except OSError as error:
            raise BadInputError(f"{path}: {error.strerror}") from error
        except (msgspec.MsgspecError, yaml.YAMLError, ValueError, TypeError, RecursionError) as e:
            cause = " ".join(str(e).split())
            raise BadInputError(
                f"{path}: is not the output of kubectl get with -o json or -o yaml: {cause}"
            ) from e
    return dump


def _documents(file: BufferedReader, path: Path) -> Iterator[Raw]:
    if file.peek(64).lstrip().startswith(b"{"):
        yield Raw(_without_indents(file, path))
        return
    text = file.read(MOST_YAML_BYTES + 1)
    if len(text) > MOST_YAML_BYTES:
        raise BadInputError(
            f"{path}: is larger than {MOST_YAML_BYTES >> 20} MiB; use -o json, saved as plain UTF-8"
        )
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        # Either could take all memory, and kubectl writes neither.
        if depth > _DEEPEST or isinstance(event, yaml.AliasEvent):
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise ValueError(f"line {line} has an alias, or is nested too deeply")
    for document in filter(None, yaml.load_all(text, yaml.CSafeLoader)):
        yield Raw(msgspec.json.encode(document))


def _without_indents(file: BufferedReader, path: Path) -> bytearray:
    """Return the file without its indentation, which is two thirds of what kubectl writes."""
    text, size = bytearray(), path.stat().st_size if path.is_file() else 0
    while max(size, len(text)) <= MOST_JSON_BYTES:
        if not (chunk := file.read(1 << 20)):
            return text
        text += _INDENT.sub(b"\n", chunk)
    raise BadInputError(f"{path}: is larger than {MOST_JSON_BYTES >> 30} GiB")
