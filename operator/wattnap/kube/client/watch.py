"""Follows one collection by list and watch, decoding only the fields that the caller declares.

Every relist is compared with what was known, so a deletion during an outage is not missed.
"""

import asyncio
import contextlib
import logging
import math
import random
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any, Generic, TypeVar

import aiohttp
import msgspec

from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.types.objects import Object

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)

_PAGE = "1000"
# As long as the server itself allows. One late page of many would start the whole list again.
_PAGE_TIMEOUT = aiohttp.ClientTimeout(total=60)
# A quiet watch looks like a dead one. Having the server end each watch this soon tells them apart.
_WATCH_SECONDS = 30
_OVERDUE_SECONDS = 10
_BETWEEN_PAUSES = 50
_GONE = 410
_NOT_FOUND = 404
_INSTALLED_YET_SECONDS = 15
_CACHED = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}
"""Lets the server list from the cache that feeds its watches. Version 0 would forgo the pages."""


class _ListMeta(msgspec.Struct, rename={"token": "continue", "version": "resourceVersion"}):
    version: str = ""
    token: str = ""


class _Page(msgspec.Struct, Generic[T]):
    metadata: _ListMeta
    items: list[T] | None = None


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Bookmark(msgspec.Struct):
    metadata: _ListMeta


async def list_all(client: Client, path: str, shape: type[T], **params: str) -> tuple[list[T], str]:
    """List a collection consistently, and return its items and its resourceVersion."""
    pages = [page async for page in _pages(client, path, shape, params)]
    return [item for page in pages for item in page.items or ()], pages[-1].metadata.version


async def _pages(
    client: Client, path: str, shape: type[T], params: dict[str, str], **options: Any
) -> AsyncGenerator[_Page[T], None]:
    """Yield a list's pages.

    The server prepares the next page while the caller works on one.
    """
    page_type: Any = _Page.__class_getitem__(shape)  # type: ignore[attr-defined]

    async def fetch(params: dict[str, str]) -> _Page[T]:
        async with client.open("GET", path, params=params | {"limit": _PAGE}, **options) as reply:
            page: _Page[T] = msgspec.json.decode(await reply.read(), type=page_type)
        return page

    page = await fetch(params)
    selectors = {key: value for key, value in params.items() if key not in _CACHED}
    while page.metadata.token:
        following = asyncio.create_task(fetch(selectors | {"continue": page.metadata.token}))
        try:
            yield page
            page = await following
        finally:
            following.cancel()
    yield page


class Watch(Generic[T]):
    """A local copy of one collection, kept current by list and watch.

    `items` holds the objects by `metadata.key`. `on_change(old, new)` hears of each change, with
    None for an object that did not or does not exist.
    """

    def __init__(
        self,
        client: Client,
        path: str,
        shape: type[T],
        on_change: Callable[[T | None, T | None], None],
        params: Mapping[str, str] | None = None,
        *,
        large: bool = False,
        optional: bool = False,
        shrink: Callable[[T], None] = lambda _: None,
    ) -> None:
        """Set up the watch, which `run` starts.

        A `large` collection is first listed from the server's cache, which spares etcd. Any further
        list is consistent, so that what is known never goes back in time. `shrink` gets each object
        as soon as it is decoded. An `optional` collection is empty for as long as the server does
        not serve it, as when its CRD is not installed.
        """
        self._optional = optional
        self._first_list = _CACHED if large else {}
        self._list_options = {"timeout": _PAGE_TIMEOUT} if large else {}
        self._shrink = shrink
        self.path = path
        self.items: dict[str, T] = {}
        self.synced = False
        self.served = False
        """Whether the server listed the collection when it was last asked to."""
        self.heard_at = -math.inf
        """When, by time.monotonic, the server last answered."""
        self._client = client
        self._shape = shape
        self._on_change = on_change
        self._params = dict(params or {})
        self._version = ""
        self._failing = False

    @property
    def fresh(self) -> bool:
        """Whether the watch has synced, and is neither failing nor overdue."""
        return self.synced and not self._failing and not self._overdue

    @property
    def version(self) -> int:
        """The resourceVersion up to which the watch has heard of every change."""
        return int(self._version or 0)

    @property
    def _overdue(self) -> bool:
        return time.monotonic() - self.heard_at >= _WATCH_SECONDS + _OVERDUE_SECONDS

    async def run(self) -> None:
        """List and watch until cancelled, and retry with back-off after errors."""
        pause = 0.0
        while True:
            try:
                if not self._version:
                    await self._relist()
                await self._follow()
                pause = 0.0
            except (ApiError, msgspec.DecodeError) as error:
                if self._optional and getattr(error, "status", None) == _NOT_FOUND:
                    self._take_as_empty()
                    await asyncio.sleep(_INSTALLED_YET_SECONDS)
                    continue
                self._failing = True
                # A lost connection can be resumed from the same version. Anything else relists,
                # silence too: the next watch might connect, pass for fresh and stay as silent.
                if self._overdue or not (isinstance(error, ApiError) and error.status == 0):
                    self._version = ""
                if getattr(error, "status", None) != _GONE:
                    log.warning("watching %s: %s", self.path, error)
                pause = min(2 * pause + 0.1, 5)
                await asyncio.sleep(pause * random.uniform(0.5, 1))

    async def read_once(self) -> None:
        """Fill `items` without following them."""
        self._first_list = {}
        await self._relist()

    def _take_as_empty(self) -> None:
        self._version, self.served = "", False
        for key in list(self.items):
            self._on_change(self.items.pop(key), None)
        self.synced = True
        self._heard()

    async def _relist(self) -> None:
        params, self._first_list = self._params | self._first_list, {}
        listed: dict[str, T] = {}
        pages = _pages(self._client, self.path, self._shape, params, **self._list_options)
        async with contextlib.aclosing(pages):
            async for page in pages:
                for item in page.items or ():
                    self._shrink(item)
                    listed[item.metadata.key] = item
                    # Nobody reads a part of the first list. A later one is applied all at once.
                    if not self.synced:
                        self._store(item)
                    if len(listed) % _BETWEEN_PAUSES == 0:
                        await asyncio.sleep(0)
        self._version = page.metadata.version
        for key in self.items.keys() - listed.keys():
            self._on_change(self.items.pop(key), None)
        for item in listed.values():
            self._store(item)
        self.synced = self.served = True
        self._heard()

    async def _follow(self) -> None:
        params = self._params | {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        timeout = aiohttp.ClientTimeout(connect=10, sock_read=_WATCH_SECONDS + _OVERDUE_SECONDS)
        async with self._client.open("GET", self.path, params=params, timeout=timeout) as response:
            self._heard()
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    self._apply(msgspec.json.decode(line, type=_Event))
                self._heard()

    def _apply(self, event: _Event) -> None:
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object)
            raise ApiError(status.get("code", 500), status.get("message", "the watch failed"))
        if event.type == "BOOKMARK":
            self._version = msgspec.json.decode(event.object, type=_Bookmark).metadata.version
            return
        item = msgspec.json.decode(event.object, type=self._shape)
        self._version = item.metadata.resource_version
        if event.type != "DELETED":
            self._shrink(item)
            self._store(item)
        elif old := self.items.pop(item.metadata.key, None):
            self._on_change(old, None)

    def _store(self, item: T) -> None:
        old = self.items.get(item.metadata.key)
        if old is None or old.metadata.resource_version != item.metadata.resource_version:
            self.items[item.metadata.key] = item
            self._on_change(old, item)

    def _heard(self) -> None:
        self.heard_at = time.monotonic()
        self._failing = False
