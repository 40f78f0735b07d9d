"""A stand-in for the API server, which serves lists and watches from memory.

It checks resourceVersions and nothing else: no schema, no rights and no admission. It is only for
measuring the operator. What the operator does is tested against the real API server.
"""

import asyncio
import contextlib
import itertools
import uuid
from collections import defaultdict
from collections.abc import Iterable

import msgspec
from aiohttp import web

from wattnap.api.base.model import API_VERSION, GROUP, VERSION
from wattnap.api.v1alpha1.kinds import KINDS
from wattnap.kube.client.rest import Json
from wattnap_sim.lab.nodes.pods import timestamp

_BUILT_IN = (
    "apps",
    "batch",
    "policy",
    "storage.k8s.io",
    "coordination.k8s.io",
    "events.k8s.io",
    "node.k8s.io",
    "scheduling.k8s.io",
)
_ON_NODE = "spec.nodeName="


class _Collection:
    def __init__(self) -> None:
        self.items: dict[str, bytes] = {}
        """As JSON, by NAMESPACE/NAME. As dicts, 150,000 pods would take gigabytes."""
        self.on_node: defaultdict[str, set[str]] = defaultdict(set)
        self.events: list[tuple[int, bytes]] = []
        self.watches: set[asyncio.Queue[bytes]] = set()


class Api:
    """The objects of a cluster, by the plural of their kind."""

    def __init__(self) -> None:
        self.serving = False
        """Until it is set, changes leave no events."""
        self._collections: defaultdict[str, _Collection] = defaultdict(_Collection)
        self._version = 0

    def get(self, plural: str, name: str, namespace: str = "") -> Json | None:
        """Return a copy of the object, or None."""
        stored = self._collections[plural].items.get(f"{namespace}/{name}")
        return None if stored is None else msgspec.json.decode(stored, type=Json)

    def put(self, plural: str, item: Json) -> Json:
        """Create or replace the object, tell the watches, and return it as stored."""
        self._version += 1
        born = {"uid": str(uuid.uuid4()), "generation": 1, "creationTimestamp": timestamp()}
        meta = born | item["metadata"] | {"resourceVersion": str(self._version)}
        item = item | {"metadata": meta}
        key, collection = f"{meta.get('namespace', '')}/{meta['name']}", self._collections[plural]
        kind = b"MODIFIED" if key in collection.items else b"ADDED"
        stored = collection.items[key] = msgspec.json.encode(item)
        if plural == "pods":
            collection.on_node[item["spec"].get("nodeName", "")].add(key)
        if self.serving:
            event = b'{"type":"%s","object":%s}\n' % (kind, stored)
            collection.events.append((self._version, event))
            for watch in collection.watches:
                watch.put_nowait(event)
        return item

    def patch(self, plural: str, name: str, patch: Json, namespace: str = "") -> Json:
        """Apply a merge patch to an object that exists."""
        return self.put(plural, _merged(self.get(plural, name, namespace) or {}, patch))

    def app(self) -> web.Application:
        """Return the application that answers for the API server. It lists in etcd's order."""
        for collection in self._collections.values():
            collection.items = dict(sorted(collection.items.items()))
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        return app

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if (document := _discovery(request.path.rstrip("/"))) is not None:
            return _json(document)
        match request.path.strip("/").split("/"):
            case ["api", "v1", *rest]:
                pass
            case ["apis", group, _, *rest] if rest and group in (GROUP, *_BUILT_IN):
                pass
            case _:
                raise web.HTTPNotFound
        namespace = ""
        if rest[0] == "namespaces" and len(rest) > 2:
            _, namespace, *rest = rest
        if len(rest) > 1:
            return await self._one(request, rest[0], rest[1], namespace)
        if request.method == "POST":
            item = await request.json()
            item["metadata"] = {"name": str(self._version), "namespace": namespace} | item[
                "metadata"
            ]
            return _json(self.put(rest[0], item))
        # No pod ever fails here.
        failed = request.query.get("fieldSelector") == "status.phase=Failed"
        collection = _Collection() if failed else self._collections[rest[0]]
        if request.query.get("watch"):
            return await self._watch(request, collection)
        return self._list(request, collection)

    async def _one(
        self, request: web.Request, plural: str, name: str, namespace: str
    ) -> web.Response:
        body = await request.json() if request.can_read_body else None
        if (item := self.get(plural, name, namespace)) is None:
            raise web.HTTPNotFound
        if body is None:
            return _json(item)
        if isinstance(body, list):
            raise web.HTTPUnsupportedMediaType
        version = item["metadata"]["resourceVersion"]
        if body.get("metadata", {}).get("resourceVersion", version) != version:
            raise web.HTTPConflict
        return _json(self.put(plural, _merged(item, body)))

    def _list(self, request: web.Request, collection: _Collection) -> web.Response:
        query, keys = request.query, iter(collection.items)
        for term in query.get("fieldSelector", "").split(","):
            if term.startswith(_ON_NODE):
                keys = iter(collection.on_node[term.removeprefix(_ON_NODE)])
        start, _, version = query.get("continue", f"0/{self._version}").partition("/")
        stop = int(start) + int(query.get("limit", len(collection.items)))
        page = [msgspec.Raw(collection.items[k]) for k in itertools.islice(keys, int(start), stop)]
        token = f"{stop}/{version}" if next(keys, None) else ""
        kind = next((k.name for k in KINDS.values() if request.path.endswith(k.plural)), "")
        head = {"apiVersion": API_VERSION, "kind": f"{kind}List"} if kind else {}
        metadata = {"resourceVersion": version, "continue": token}
        return _json(head | {"metadata": metadata, "items": page})

    async def _watch(self, request: web.Request, collection: _Collection) -> web.StreamResponse:
        response, queue = web.StreamResponse(), asyncio.Queue[bytes]()
        since = int(request.query.get("resourceVersion") or self._version)
        queue.put_nowait(b"".join(_after(collection.events, since)))
        collection.watches.add(queue)
        try:
            await response.prepare(request)
            with contextlib.suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(float(request.query.get("timeoutSeconds", 300))):
                    while True:
                        await response.write(await queue.get())
        finally:
            collection.watches.remove(queue)
        return response


def _after(events: list[tuple[int, bytes]], version: int) -> Iterable[bytes]:
    newer = itertools.takewhile(lambda each: each[0] > version, reversed(events))
    return reversed([event for _, event in newer])


def _merged(item: Json, patch: Json) -> Json:
    for key, value in patch.items():
        if value is None:
            item.pop(key, None)
        else:
            item[key] = _merged(item.get(key) or {}, value) if isinstance(value, dict) else value
    return item


def _discovery(path: str) -> Json | None:
    """Return what kopf reads to find Wattnap's kinds."""
    if path == "/api":
        return {"versions": []}
    if path == "/apis":
        version = {"groupVersion": API_VERSION, "version": VERSION}
        return {"groups": [{"name": GROUP, "versions": [version], "preferredVersion": version}]}
    if path != f"/apis/{API_VERSION}":
        return None
    verbs = ["list", "watch", "get", "patch"]
    return {
        "resources": [
            {"name": name, "singularName": "", "kind": k.name, "namespaced": False, "verbs": verbs}
            for k in KINDS.values()
            for name in (k.plural, f"{k.plural}/status")
        ]
    }


def _json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")
