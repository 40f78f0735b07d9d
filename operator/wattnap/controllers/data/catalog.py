"""Turns the cluster's Datasets into the core's catalog."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from wattnap.api.convert_dataset import to_dataset
from wattnap.api.v1alpha1.dataset import DATASET, DatasetSpec
from wattnap.controllers.state.inventory import READING_SPEC, parse
from wattnap.core.model.catalog import Catalog, Dataset
from wattnap.core.reasons import Reason, Why
from wattnap.kube.cache import Cache
from wattnap.kube.types.objects import Custom, Meta


def version_of(meta: Meta) -> tuple[str, int]:
    """Return the UID and the generation, which change whenever a Dataset's spec does."""
    return meta.uid, meta.generation


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(each)


@dataclass
class DatasetEntry:
    """One Dataset as it was last read, or the problem that kept it from being read."""

    version: tuple[str, int]
    dataset: Dataset | None
    """If the spec cannot be read, the last one that could."""
    problem: Why | None
    holders: frozenset[str]
    """If the spec cannot be read, any text in it may be the name of one."""
    readable: bool = True


def _unreadable(resource: Custom, before: DatasetEntry | None, why: Why) -> DatasetEntry:
    holders = frozenset(_texts(resource.spec)).union(before.holders if before else ())
    dataset = before.dataset if before else None
    return DatasetEntry(version_of(resource.metadata), dataset, why, holders, readable=False)


def _read(resource: Custom) -> DatasetEntry | Why:
    version, spec = version_of(resource.metadata), parse(DatasetSpec, resource.spec)
    if isinstance(spec, Why):
        return spec
    dataset, problem = to_dataset(resource.metadata.name, spec), None
    for place, cause in spec.flaws():
        problem = Why(Reason.NO_REPLICA if place[-1] == "nodes" else Reason.INVALID_SPEC, cause)
        break
    holders = frozenset[str]().union(*(block.holders for block in dataset.blocks))
    return DatasetEntry(version, dataset, problem, holders)


class CatalogReader:
    """Keeps the catalog in step with the Datasets, and reads each only when it changes."""

    def __init__(self, cache: Cache) -> None:
        self.entries: dict[str, DatasetEntry] = {}
        self.catalog: Catalog | None = None
        self._resources = cache.custom[DATASET.name].items
        self._aside = cache.custom[DATASET.name].aside

    def read(self) -> Catalog | None:
        """Return the catalog, rebuilt if a Dataset has changed, or None without Datasets."""
        versions = {name: version_of(each.metadata) for name, each in self._resources.items()}
        if versions != self.versions():
            old, self.entries = self.entries, {}
            unreadable: dict[str, Why] = {}
            for name, resource in self._resources.items():
                entry = old.get(name)
                if entry is None or entry.version != versions[name]:
                    read = self._aside.attempt(resource, READING_SPEC, _read, resource)
                    entry = _unreadable(resource, entry, read) if isinstance(read, Why) else read
                self.entries[name] = entry
                if not entry.readable:
                    why = Why(Reason.HOLDS_DATA, f"the Dataset {name} names it, and cannot be read")
                    unreadable |= dict.fromkeys(entry.holders, why)
            datasets = (entry.dataset for entry in self.entries.values() if entry.dataset)
            self.catalog = Catalog(datasets, unreadable) if versions else None
        return self.catalog

    def versions(self) -> dict[str, tuple[str, int]]:
        """Return the version of each Dataset that the catalog was built from."""
        return {name: entry.version for name, entry in self.entries.items()}
