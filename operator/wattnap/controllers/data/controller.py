"""Reports on Datasets, and checks their replicas once more before a node is powered off."""

import asyncio
from collections.abc import Mapping

import msgspec
import numpy as np

from wattnap.api.v1alpha1.dataset import DATASET
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.data.catalog import CatalogReader, DatasetEntry, version_of
from wattnap.core.data.set_cover import choose
from wattnap.core.model.blocks import BLOCKS
from wattnap.core.model.catalog import Catalog, Counts, Cover
from wattnap.core.model.device import Phase
from wattnap.core.model.profile import Power
from wattnap.core.reasons import Reason, Why
from wattnap.kube.client.events import Events
from wattnap.kube.client.node_marks import NODES
from wattnap.kube.client.rest import Json
from wattnap.kube.types.objects import Meta, Node

_CHANGED = Why(Reason.CHECK_FAILED, "a Dataset changed after the decision to sleep")
_NO_DATA = Catalog(())
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class DataController:
    """Gives the decision the catalog of Datasets, and shows how many of their replicas are up."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._client, self._cache, self._fleet = context.client, context.cache, context.fleet
        self._reader = CatalogReader(context.cache)
        self._cover: Cover | None = None
        self._statuses: dict[str, tuple[Json, Why | None]] = {}
        self._counted: object = None
        self._told: dict[str, str] = {}

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add the catalog of all Datasets."""
        inputs.standing.data = self._reader.read()

    def report(self, decision: Decision, now: float) -> None:
        """Warn the pods whose annotation is bad, and write the status of each Dataset."""
        self._cover = cover = decision.plan.cover
        self._warn(self._context.events)
        if cover is None:
            return
        catalog, up = cover.catalog, cover.up | cover.draining
        if self._counted != (catalog, up):
            self._counted, counts = (catalog, up), catalog.count(up)
            self._statuses = {
                name: _status(entry, catalog, counts, up, self._fleet.views)
                for name, entry in self._reader.entries.items()
            }
        for name, (status, problem) in self._statuses.items():
            resource = self._cache.custom[DATASET.name].items[name]
            self._context.statuses.offer(
                decision.tasks, DATASET, resource, dict(status), problem, now
            )

    def _warn(self, events: Events) -> None:
        catalog, told = self._reader.catalog or _NO_DATA, {}
        for pod in self._cache.readers.values():
            if problem := catalog.reads(pod.blocks).problem:
                told[pod.uid] = problem
                if self._told.get(pod.uid) != problem:
                    about, text = Meta(pod.name, pod.namespace, pod.uid), f"{BLOCKS}: {problem}"
                    events.post("v1", "Pod", about, Reason.BAD_ANNOTATION, text, warning=True)
        self._told = told

    async def replica_blocker(self, node: str) -> Why | None:
        """Return why the node must stay up for its blocks, by the API server's word, or None.

        A device is Stopping before its check begins, so two holders cannot count on each other.
        """
        listed = await self._client.request("GET", DATASET.path(), accept=_METADATA_ONLY)
        metas = [msgspec.convert(item["metadata"], Meta) for item in listed["items"] or ()]
        catalog, cover = self._reader.read(), self._cover
        if {meta.name: version_of(meta) for meta in metas} != self._reader.versions():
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
    entry: DatasetEntry,
    catalog: Catalog,
    counts: Counts,
    up: frozenset[str],
    known: Mapping[str, object],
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
