"""Picks values out of a BMC's JSON, in which any part may be missing or of the wrong type."""

from typing import Any

Document = dict[str, Any]


def at(value: object, *keys: str) -> object:
    """Return the value at a path of keys, or None if any part of the path is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: object, *keys: str) -> str | None:
    """Return the string at a path of keys, or None if it is missing, empty or no string."""
    found = at(value, *keys)
    return found if isinstance(found, str) and found else None


def list_at(value: object, *keys: str) -> list[object]:
    """Return the list at a path of keys, or an empty one."""
    found = at(value, *keys)
    return found if isinstance(found, list) else []


def link_at(value: object, *keys: str) -> str | None:
    """Return the `@odata.id` of the object at a path of keys, or None."""
    return text_at(value, *keys, "@odata.id")


def links_at(value: object, *keys: str) -> list[str]:
    """Return the `@odata.id` of each item of the list at a path of keys."""
    return [link for item in list_at(value, *keys) if (link := link_at(item))]


def last_segment(link: str) -> str:
    """Return the last part of a link's path, which is the resource's ID."""
    return link.rstrip("/").rpartition("/")[2]
