"""Decodes the API server's objects, so that one which cannot be read costs no other.

The server accepts more than Python does, such as a time in the year 0.
"""

from typing import Any, Generic, TypeVar, cast

import msgspec
from msgspec import Raw, Struct, field

from wattnap.kube.types.objects import Fields, Meta, Object

T = TypeVar("T", bound=Object)
Item = TypeVar("Item")

_UNREADABLE = (msgspec.ValidationError, UnicodeError, RecursionError)


class ListMeta(Struct, rename={"token": "continue", "version": "resourceVersion"}):
    """The version of a list or a bookmark, and the token for a list's next page."""

    version: str = ""
    token: str = ""


class Page(Fields, Generic[Item]):
    """One page of a list."""

    metadata: ListMeta
    items: list[Item] | None = None
    kind: str = ""
    api_version: str = ""


class Unreadable(Struct):
    """What is known of an object that could not be decoded."""

    metadata: Meta
    node: str
    error: Exception


class _Identity(Fields):
    """The API server checks these fields in every object, whatever its schema."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] | None = None


class _Identified(Fields):
    metadata: _Identity


class _Place(Fields):
    node_name: Any = None
    node_id: Any = field(default=None, name="nodeID")
    current_node_id: Any = field(default=None, name="currentNodeID")


class _Placed(Fields):
    spec: _Place = field(default_factory=_Place)
    status: _Place = field(default_factory=_Place)


def decode_object(text: Raw | bytes, shape: type[T]) -> T | Unreadable:
    """Decode one object, or failing that, its identity and the node that it names."""
    try:
        return msgspec.json.decode(text, type=shape)
    except _UNREADABLE as error:
        it = msgspec.json.decode(text, type=_Identified).metadata
        meta = Meta(it.name, it.namespace, it.uid, it.resource_version, it.generation)
        meta.labels = it.labels or {}
        return Unreadable(meta, _node_of(text), error.with_traceback(None))


def decode_page(text: bytes, shape: type[T]) -> Page[T | Unreadable]:
    """Decode a page of a list: all at once, and only if that fails, one object at a time."""
    page_of: Any = Page
    try:
        return cast("Page[T | Unreadable]", msgspec.json.decode(text, type=page_of[shape]))
    except _UNREADABLE:
        page = msgspec.json.decode(text, type=Page[Raw])
    items = [decode_object(item, shape) for item in page.items or ()]
    return Page(page.metadata, items, page.kind, page.api_version)


def _node_of(text: Raw | bytes) -> str:
    try:
        it = msgspec.json.decode(text, type=_Placed)
    except _UNREADABLE:
        return ""
    names = it.spec.node_name, it.spec.node_id, it.status.node_name, it.status.current_node_id
    return next((name for name in names if name and isinstance(name, str)), "")
