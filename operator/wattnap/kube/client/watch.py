"""Follows one collection by list and watch, decoding only the fields that the caller declares.

Every relist is compared with what was known, so a deletion during an outage is not missed. An
object that cannot be decoded or filed is set aside, and the watch goes on without it.
"""

import asyncio
import contextlib
import logging
import math
import random
import time
from collections.abc import AsyncGenerator, Callable, Collection, Mapping
from typing import Any, Generic, TypeVar

import aiohttp
import msgspec

from wattnap.kube.client.decoding import ListMeta, Page, Unreadable, decode_object, decode_page
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.set_aside import SetAside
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
_READING = "reading it"
_GONE = 410
_NOT_FOUND = 404
_INSTALLED_YET_SECONDS = 15
_CACHED = {"resourceVersion": "1", "resourceVersionMatch": "NotOlderThan"}
"""Lets the server list from the cache that feeds its watches. Version 0 would forgo the pages."""


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Bookmark(msgspec.Struct):
    metadata: ListMeta


async def list_all(client: Client, path: str, shape: type[T], **params: str) -> tuple[list[T], str]:
    """List a collection consistently, and return its items and its resourceVersion.

    An object that cannot be decoded is an ApiError, so that no check passes for want of it.
    """
    pages, items = [page async for page in _pages(client, path, shape, params)], []
    for item in (item for page in pages for item in page.items or ()):
        if isinstance(item, Unreadable):
            raise ApiError(0, f"{item.metadata.key} in {path} cannot be read: {item.error}")
        items.append(item)
    return items, pages[-1].metadata.version


async def list_readable(client: Client, path: str, shape: type[T], **params: str) -> list[T]:
    """List a collection consistently, and leave out the objects that cannot be decoded."""
    pages = [page async for page in _pages(client, path, shape, params)]
    return [each for page in pages for each in page.items or () if not isinstance(each, Unreadable)]


async def _pages(
    client: Client, path: str, shape: type[T], params: dict[str, str], **options: Any
) -> AsyncGenerator[Page[T | Unreadable], None]:
    """Yield a list's pages.

    The server prepares the next page while the caller works on one.
    """

    async def fetch(params: dict[str, str]) -> Page[T | Unreadable]:
        async with client.open("GET", path, params=params | {"limit": _PAGE}, **options) as reply:
            return decode_page(await reply.read(), shape)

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
    None for an object that did not or does not exist. An object that cannot be decoded, or for
    which `on_change` raises, is in `aside` and not in `items`.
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
        stand_in: Callable[[Unreadable], T | None] = lambda _: None,
    ) -> None:
        """Set up the watch, which `run` starts.

        A `large` collection is first listed from the server's cache, which spares etcd. Any further
        list is consistent, so that what is known never goes back in time. `shrink` gets each object
        as soon as it is decoded. An `optional` collection is empty for as long as the server does
        not serve it, as when its CRD is not installed. `stand_in` may give what `items` is to hold
        in place of an object that cannot be decoded.
        """
        self._optional = optional
        self._first_list = _CACHED if large else {}
        self._list_options = {"timeout": _PAGE_TIMEOUT} if large else {}
        self._shrink = shrink
        self._stand_in = stand_in
        self.path = path
        self.aside = SetAside(shape.__name__)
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
        self._keep_only(())
        self.synced = True
        self._heard()

    async def _relist(self) -> None:
        params, self._first_list = self._params | self._first_list, {}
        listed: dict[str, T | Unreadable] = {}
        pages = _pages(self._client, self.path, self._shape, params, **self._list_options)
        async with contextlib.aclosing(pages):
            async for page in pages:
                self.aside.kind = page.kind.removesuffix("List") or self.aside.kind
                self.aside.api_version = page.api_version
                for decoded in page.items or ():
                    item = listed[decoded.metadata.key] = self._shrunk(decoded)
                    # Nobody reads a part of the first list. A later one is applied all at once.
                    if not self.synced:
                        self._store(item)
                    if len(listed) % _BETWEEN_PAUSES == 0:
                        await asyncio.sleep(0)
        self._version = page.metadata.version
        self._keep_only(listed)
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
        item = decode_object(event.object, self._shape)
        self._version = item.metadata.resource_version
        if event.type != "DELETED":
            self._store(self._shrunk(item))
        else:
            self._remove(item.metadata.key)

    def _shrunk(self, item: T | Unreadable) -> T | Unreadable:
        if not isinstance(item, Unreadable):
            try:
                self._shrink(item)
            except Exception as error:
                return Unreadable(item.metadata, "", error)
        return item

    def _store(self, item: T | Unreadable) -> None:
        meta, key = item.metadata, item.metadata.key
        old = self.items.get(key)
        if old and old.metadata.resource_version == meta.resource_version:
            return
        self.aside.follow(key, meta)
        if isinstance(item, Unreadable):
            self.aside.fail(meta, _READING, item.error, item.node)
            self._replace(key, old, self._stand_in(item))
        elif self._replace(key, old, item):
            self.aside.succeed(meta, _READING)

    def _replace(self, key: str, old: T | None, new: T | None) -> bool:
        """Put one version in place of another, and return whether the listener took it."""
        if new is None:
            self.items.pop(key, None)
        else:
            self.items[key] = new
        try:
            if old or new:
                self._on_change(old, new)
        except Exception as error:
            if new is None:
                log.warning("forgetting %s of %s: %r", key, self.path, error)
                return False
            self.aside.fail(new.metadata, _READING, error)
            # The listener stopped halfway, so it may hold either version.
            del self.items[key]
            for version in filter(None, (old, new)):
                with contextlib.suppress(Exception):
                    self._on_change(version, None)
            return False
        return True

    def _remove(self, key: str) -> None:
        self._replace(key, self.items.get(key), None)
        self.aside.follow(key, None)

    def _keep_only(self, keys: Collection[str]) -> None:
        for key in sorted(self.aside.keys().union(self.items).difference(keys)):
            self._remove(key)

    def _heard(self) -> None:
        self.heard_at = time.monotonic()
        self._failing = False
