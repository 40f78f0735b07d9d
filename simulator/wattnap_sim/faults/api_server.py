"""A model of the API server: versions, watches, merge patches, finalizers and the admission fence.

It keeps only what the operator's safety rests on. `bench chaos` runs the real one.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextvars import Context
from typing import Any, NamedTuple, cast

import msgspec

from wattnap.api.base.status import timestamp
from wattnap.kube.client.node_marks import STOPPING
from wattnap.kube.client.rest import ApiError, Json
from wattnap.kube.types.pods import REFUSAL


class Route(NamedTuple):
    """The parts of a request's path. Names are unique across namespaces here."""

    plural: str
    name: str = ""
    subresource: str = ""

    @classmethod
    def of(cls, path: str) -> "Route":
        """Split a path."""
        parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
        return cls(*(parts[2:] if parts[0] == "namespaces" and len(parts) > 2 else parts))


def merged(old: Any, patch: Any) -> Any:
    """Return the result of a JSON merge patch, and leave `old` as it is."""
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    return {
        key: merged(old.get(key), patch[key]) if key in patch else value
        for key, value in (old | patch).items()
        if value is not None
    }


class ApiServer:
    """The stored objects, and each collection's history of changes."""

    def __init__(self, evict: Callable[[str, Json], None]) -> None:
        self.objects: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        self.history: defaultdict[str, list[tuple[int, bytes]]] = defaultdict(list)
        self.version = 0
        self.listeners: list[Callable[[str], None]] = []
        """Each hears the plural of a collection that has changed."""
        self.admission_lag_seconds = 0.01
        self._admission_nodes: dict[str, Json] = {}
        """The metadata of each Node, as the policy's cache has it."""
        self._admission_at = 0.0
        self._evict = evict
        self._changes: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def refuses(self, node: str) -> bool:
        """Return whether the admission policy, by its own cache, refuses pods for the node."""
        return STOPPING in self._admission_nodes.get(node, {}).get("labels", ())

    def next_change(self, plural: str) -> asyncio.Event:
        """Return an event that is set at the collection's next change."""
        return self._changes[plural]

    def serve(self, method: str, route: Route, body: Any, params: Mapping[str, str]) -> Json:
        """Answer one request, or raise ApiError."""
        plural, name, subresource = route
        if method == "GET":
            return self.get(plural, name) if name else self._list(plural, params)
        if subresource == "eviction":
            self._evict(name, body["deleteOptions"])
            return {}
        if method == "POST":
            return {} if plural == "events" else self.create(plural, body)
        if method == "DELETE":
            return self.delete(plural, name)
        if "dryRun" in params:
            current = self.get(plural, name)["metadata"]
            if self.refuses(name) and self._admission_nodes[name] == current:
                raise ApiError(403, f"{REFUSAL} {name}")
            return self.get(plural, name)
        return self.patch(plural, name, body)

    def get(self, plural: str, name: str) -> Json:
        """Return one object."""
        if name not in self.objects[plural]:
            raise ApiError(404, f'{plural} "{name}" not found')
        return self.objects[plural][name]

    def create(self, plural: str, body: Json) -> Json:
        """Store a new object."""
        name = body["metadata"]["name"]
        if name in self.objects[plural]:
            raise ApiError(409, f'{plural} "{name}" already exists')
        made = {"uid": f"uid-{self.version}", "creationTimestamp": timestamp(time.time())}
        return self._store("ADDED", plural, merged(body, {"metadata": made | {"generation": 1}}))

    def patch(self, plural: str, name: str, patch: Json) -> Json:
        """Apply a merge patch, unless it names another version than the stored one."""
        old = self.get(plural, name)
        version = old["metadata"]["resourceVersion"]
        if patch.get("metadata", {}).get("resourceVersion", version) != version:
            raise ApiError(409, "the object has been modified")
        new = merged(old, patch)
        if new == old:
            return old
        was, meta = old["metadata"], new["metadata"]
        deleting = "deletionTimestamp" in meta
        if deleting and plural != "pods" and not meta.get("finalizers"):
            return self._store("DELETED", plural, new)
        if new.get("spec") != old.get("spec") or deleting != ("deletionTimestamp" in was):
            new = merged(new, {"metadata": {"generation": meta["generation"] + 1}})
        return self._store("MODIFIED", plural, new)

    def delete(self, plural: str, name: str) -> Json:
        """Delete an object, or mark it if it has a finalizer."""
        old = self.get(plural, name)
        if not old["metadata"].get("finalizers"):
            return self._store("DELETED", plural, old)
        return self.patch(plural, name, {"metadata": {"deletionTimestamp": timestamp(time.time())}})

    def _list(self, plural: str, params: Mapping[str, str]) -> Json:
        items = list(self.objects[plural].values())
        field, _, node = params.get("fieldSelector", "").partition(",")[0].partition("=")
        if field == "spec.nodeName":
            items = [pod for pod in items if pod["spec"].get("nodeName") == node]
        return {"metadata": {"resourceVersion": str(self.version)}, "items": items}

    def _store(self, change: str, plural: str, item: Json) -> Json:
        self.version += 1
        item = cast(Json, merged(item, {"metadata": {"resourceVersion": str(self.version)}}))
        name = item["metadata"]["name"]
        if change == "DELETED":
            del self.objects[plural][name]
        else:
            self.objects[plural][name] = item
        line = msgspec.json.encode({"type": change, "object": item}) + b"\n"
        self.history[plural].append((self.version, line))
        if event := self._changes.pop(plural, None):
            event.set()
        if plural == "nodes":
            self._tell_admission(name, item["metadata"])
        for listener in self.listeners:
            listener(plural)
        return item

    def _tell_admission(self, node: str, metadata: Json) -> None:
        self._admission_at = max(self._admission_at, time.monotonic() + self.admission_lag_seconds)
        loop, learn = asyncio.get_running_loop(), self._admission_nodes.update
        # In no process, or the cache would freeze with the operator that wrote the Node.
        loop.call_at(self._admission_at, learn, {node: metadata}, context=Context())
