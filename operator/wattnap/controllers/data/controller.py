"""Turns Datasets into the core's catalog, reports on them, and guards their blocks at the last."""

import asyncio
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from wattnap.api.convert_dataset import to_dataset
from wattnap.api.v1alpha1.dataset import DATASET, DatasetSpec
from wattnap.controllers.state.cluster import Fleet
from wattnap.controllers.state.inventory import parse
from wattnap.core.data.set_cover import choose
from wattnap.core.model.blocks import BLOCKS
from wattnap.core.model.catalog import Catalog, Counts, Cover, Dataset
from wattnap.core.model.device import Phase
from wattnap.core.model.profile import Power
from wattnap.core.reasons import Reason, Why
from wattnap.kube.cache import Cache
from wattnap.kube.client.events import Events
from wattnap.kube.client.node_marks import NODES
from wattnap.kube.client.rest import Client, Json
from wattnap.kube.types.objects import Custom, Meta, Node

_CHANGED = Why(Reason.CHECK_FAILED, "a Dataset changed after the decision to sleep")
_NO_DATA = Catalog(())
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def _version(meta: Meta) -> tuple[str, int]:
    return meta.uid, meta.generation


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(each)


@dataclass
class _Entry:
    version: tuple[str, int]
    dataset: Dataset | None
    """If the spec cannot be read, the last one that could."""
    problem: Why | None
    holders: frozenset[str]
    """If the spec cannot be read, any text in it may be the name of one."""
    readable: bool = True


def _read(resource: Custom, before: _Entry | None) -> _Entry:
    version, spec = _version(resource.metadata), parse(DatasetSpec, resource.spec)
    if isinstance(spec, Why):
        holders = frozenset(_texts(resource.spec)).union(before.holders if before else ())
        return _Entry(version, before.dataset if before else None, spec, holders, readable=False)
    dataset, problem = to_dataset(resource.metadata.name, spec), None
    for place, cause in spec.flaws():
        problem = Why(Reason.NO_REPLICA if place[-1] == "nodes" else Reason.INVALID_SPEC, cause)
        break
    holders = frozenset[str]().union(*(block.holders for block in dataset.blocks))
    return _Entry(version, dataset, problem, holders)


class DataController:
    def __init__(self, client: Client, cache: Cache, fleet: Fleet) -> None:
        self._client = client
        self._cache = cache
        self._fleet = fleet
        self._resources = cache.custom[DATASET.name].items
        self._entries: dict[str, _Entry] = {}
        self._catalog: Catalog | None = None
        self._cover: Cover | None = None
        self._statuses: dict[str, tuple[Json, Why | None]] = {}
        self._counted: object = None
        self._told: dict[str, str] = {}

    def read(self) -> Catalog | None:
        versions = {name: _version(each.metadata) for name, each in self._resources.items()}
        if versions != self._versions():
            old, self._entries = self._entries, {}
            unreadable: dict[str, Why] = {}
            for name, resource in self._resources.items():
                entry = old.get(name)
                if entry is None or entry.version != versions[name]:
                    entry = _read(resource, entry)
                self._entries[name] = entry
                if not entry.readable:
                    why = Why(Reason.HOLDS_DATA, f"the Dataset {name} names it, and cannot be read")
                    unreadable |= dict.fromkeys(entry.holders, why)
            datasets = (entry.dataset for entry in self._entries.values() if entry.dataset)
            self._catalog = Catalog(datasets, unreadable) if versions else None
        return self._catalog

    def _versions(self) -> dict[str, tuple[str, int]]:
        return {name: entry.version for name, entry in self._entries.items()}

    def follow(
        self, cover: Cover | None, events: Events
    ) -> Iterator[tuple[Custom, Json, Why | None]]:
        """Take the latest decision, warn the pods whose annotation is bad, and yield statuses."""
        self._cover = cover
        self._warn(events)
        if cover is None:
            return
        catalog, up = cover.catalog, cover.up | cover.draining
        if self._counted != (catalog, up):
            self._counted, counts = (catalog, up), catalog.count(up)
            self._statuses = {
                name: _status(entry, catalog, counts, up, self._fleet.views)
                for name, entry in self._entries.items()
            }
        for name, (status, problem) in self._statuses.items():
            yield self._resources[name], dict(status), problem

    def _warn(self, events: Events) -> None:
        catalog, told = self._catalog or _NO_DATA, {}
        for pod in self._cache.readers.values():
            if problem := catalog.reads(pod.blocks).problem:
                told[pod.uid] = problem
                if self._told.get(pod.uid) != problem:
                    about, text = Meta(pod.name, pod.namespace, pod.uid), f"{BLOCKS}: {problem}"
                    events.post("v1", "Pod", about, Reason.BAD_ANNOTATION, text, warning=True)
        self._told = told

    async def replica_blocker(self, node: str) -> Why | None:
        """Whether the node's blocks have enough other holders, by the API server's word.

        A device is Stopping before its check begins, so two holders cannot count on each other.
        """
        listed = await self._client.request("GET", DATASET.path(), accept=_METADATA_ONLY)
        metas = [msgspec.convert(item["metadata"], Meta) for item in listed["items"] or ()]
        catalog, cover = self.read(), self._cover
        if {meta.name: _version(meta) for meta in metas} != self._versions():
            return _CHANGED
        if catalog is None or node not in catalog.held or node in catalog.unreadable:
            return catalog.unreadable.get(node) if catalog else None
        groups, short = catalog.held[node], np.zeros_like(catalog.need)
        short[groups] = (cover if cover and cover.catalog is catalog else catalog).need[groups]
        offers = {name: 1.0 for name in catalog.held if name != node and self._serves(name)}
        names = sorted(choose(catalog, short, offers))
        answers = await asyncio.gather(*(self._client.get(f"{NODES}/{name}") for name in names))
        ready = [n for n, a in zip(names, answers, strict=True) if msgspec.convert(a, Node).ready]
        lacking = np.flatnonzero(short > catalog.count(filter(self._serves, ready)))
        if not len(lacking):
            return None
        block = catalog.example(lacking.astype(np.int32))
        return Why(Reason.HOLDS_DATA, f"the block {block} would have too few awake replicas")

    def _serves(self, name: str) -> bool:
        view, device = self._fleet.views.get(name), self._fleet.device_of(name)
        # A machine that has lost power stays Ready for most of a minute.
        dark = device and device.poller and device.poller.reading.power is Power.OFF
        awake = device is None or device.state.phase is Phase.AWAKE
        return view is not None and view.usable and awake and not dark


def _status(
    entry: _Entry, catalog: Catalog, counts: Counts, up: frozenset[str], known: Mapping[str, object]
) -> tuple[Json, Why | None]:
    dataset, problem = entry.dataset, entry.problem
    if dataset is None or not entry.readable:
        return {}, problem
    awake = counts[catalog.groups[dataset.name]]
    pieces = np.array([block.pieces for block in dataset.blocks], np.int32)
    needs = pieces + dataset.awake_replicas - 1 if dataset.awake_replicas else 0
    short = np.flatnonzero(awake < needs)
    if not problem and (strangers := {name for name in entry.holders if name not in known}):
        for block in (each for each in dataset.blocks if each.holders <= strangers):
            cause = f"has no replica: there is no node {min(block.holders)}"
            problem = Why(Reason.NO_REPLICA, f"the block {block.name} {cause}")
            break
    if not problem and len(short):
        block = dataset.blocks[short[0]]
        cause = f"has {awake[short[0]]} holders awake, and should have {dataset.need(block)}"
        problem = Why(Reason.REPLICAS_SHORT, f"the block {block.name} {cause}")
    return {
        "blocks": len(dataset.blocks),
        "awakeBlocks": int(np.count_nonzero(awake >= pieces)),
        "shortBlocks": len(short),
        "holders": len(entry.holders),
        "awakeHolders": len(entry.holders & up),
        "sizeBytes": min(sum(block.size_bytes for block in dataset.blocks), 2**63 - 1),
    }, problem
