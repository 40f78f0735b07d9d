"""A batch file as it was written, with the PowerProfiles and Datasets beside it."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from wattnap.errors import BadInputError
from wattnap.manifests.load import Manifests, Resource, read_manifests
from wattnap.manifests.problems import Problem, causes, field_path, suggestion
from wattnap.manifests.yaml_nodes import Location, YamlNode
from wattnap_sim.batch.spec import BatchSpec

_MAX_PROBLEMS = 20


@dataclass(frozen=True)
class BatchSource:
    """A parsed batch file, which can name the line of a field in an error."""

    file: str
    node: YamlNode
    spec: BatchSpec
    resources: list[Resource]

    def error(self, location: Location, cause: str) -> BadInputError:
        """Return an error that names the file, the line and the field."""
        line = self.node.line_of(location)
        return BadInputError(str(Problem(self.file, line, cause, field_path(location))))

    def unknown(
        self, location: Location, what: str, name: str, known: Iterable[str]
    ) -> BadInputError:
        """Return the error for a name that refers to nothing, with a suggestion."""
        return self.error(location, f"there is no {what} {name[:253]!r}{suggestion(name, known)}")

    def numbered(self, location: Location, names: Sequence[str]) -> dict[str, int]:
        """Return the position of each name in a list, and refuse a name that is listed twice."""
        positions: dict[str, int] = {}
        for position, name in enumerate(names):
            if positions.setdefault(name, position) != position:
                raise self.error((*location, position, "name"), f"{name} is listed twice")
        return positions

    def in_order(
        self, location: Location, key: str, names: Sequence[str], waits: Sequence[Sequence[str]]
    ) -> list[int]:
        """Return a list's positions, each after those that its `key` names, else as written."""
        positions, graph = self.numbered(location, names), {}
        for position, wanted in enumerate(waits):
            for name in wanted:
                if name not in positions:
                    raise self.unknown((*location, position, key), "entry", name, positions)
            graph[position] = [positions[name] for name in wanted]
        sorter = TopologicalSorter(graph)
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            chain = f" {key} ".join(names[position] for position in cycle[:20])
            raise self.error((*location, cycle[0], key), f"makes a cycle: {chain}") from None
        order, ready = [], list[int]()
        while sorter.is_active():
            for position in sorter.get_ready():
                heapq.heappush(ready, position)
            order.append(heapq.heappop(ready))
            sorter.done(order[-1])
        return order


@dataclass
class _Documents(Manifests):
    """Sets aside the documents that are no Kubernetes objects."""

    batches: list[tuple[str, YamlNode]] = field(default_factory=list)

    def _add_object(self, file: str, node: YamlNode) -> None:
        if isinstance(node.value, dict) and not {"apiVersion", "kind"} & node.value.keys():
            self.batches.append((file, node))
        elif isinstance(node.value, dict | None):
            super()._add_object(file, node)
        else:
            self.problems.append(Problem(file, node.line, "expected a map, with machines and jobs"))


def read_source(path: Path, others: Sequence[Path] = ()) -> BatchSource:
    """Parse a batch file and the manifests beside it, or raise with their problems."""
    documents = _Documents()
    documents.add_file(path)
    documents.raise_problems()
    (beside := read_manifests(others)).raise_problems()
    if not documents.batches:
        raise BadInputError(f"{path}: has no batch: a document with machines and jobs, and no kind")
    (file, node), *more = documents.batches
    if more:
        raise BadInputError(
            str(Problem(file, more[0][1].line, "a second batch; plan one at a time"))
        )
    problems = [
        Problem(file, second, f"is also on line {first}", field_path((*at, key)))
        for at, child in node.walk()
        for key, first, second in child.repeats
    ]
    try:
        spec = BatchSpec.model_validate(node.plain())
    except ValidationError as error:
        found = islice(causes(error, BatchSpec, ()), _MAX_PROBLEMS)
        problems += [Problem(file, node.line_of(at), cause, field_path(at)) for at, cause in found]
    if problems:
        raise BadInputError("\n".join(map(str, problems[:_MAX_PROBLEMS])))
    return BatchSource(file, node, spec, documents.resources + beside.resources)


def expand(name: str, count: int | None, width: int = 1) -> list[str]:
    """Return the numbered names that an entry with a `count` stands for, or else its name."""
    if count is None:
        return [name]
    return [f"{name}-{number:0{width}}" for number in range(1, count + 1)]
