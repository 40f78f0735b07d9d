"""Turns each form of PageRank's input into a sparse matrix with a row for each link's source."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from wattnap_sdk.errors import BadInputError
from wattnap_sdk.reuse.edge_file import read_edges
from wattnap_sdk.reuse.lloyd import Array

_FORM = "a link is (source, target) or (source, target, weight); numpy.column_stack joins columns"


def to_graph(graph: Any, weighted: bool | None) -> tuple[Array, sparse.csr_array]:
    """Return the vertices' ids, and a matrix of the weights of the links between them."""
    if sparse.issparse(graph):
        return _from_matrix(graph, weighted)
    origin = "the edge list"
    if isinstance(graph, str | os.PathLike):
        origin, records = str(graph), read_edges(Path(graph))
        columns = [records[name] for name in records.dtype.names or ()]
    else:
        columns = _columns(graph)
    if len(columns) == 3 and weighted is None:
        raise BadInputError(
            f"{origin} has a third column: give weighted=True if it is a weight, or weighted=False "
            "to ignore it. An adjacency matrix has to be SciPy sparse"
        )
    if len(columns) == 2 and weighted:
        raise BadInputError(f"weighted=True, but {origin} has no third column")
    count = len(columns[0])
    weights = _weights(columns[2], origin) if weighted else np.ones(count)
    vertices, ends = _number(np.concatenate(columns[:2]))
    links = sparse.csr_array((weights, (ends[:count], ends[count:])), (len(vertices),) * 2)
    if not weighted:
        links.data[:] = 1
    return vertices, links


def _from_matrix(matrix: Any, weighted: bool | None) -> tuple[Array, sparse.csr_array]:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise BadInputError(f"an adjacency matrix is square and not empty; this is {matrix.shape}")
    links = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    links.sum_duplicates()
    _weights(links.data, "the matrix")
    if weighted is False:
        links.data = np.sign(links.data)
    return np.arange(matrix.shape[0]), links


def _columns(edges: Any) -> list[Array]:
    if hasattr(edges, "__array__"):
        table = np.asarray(edges)
        if table.ndim != 2 or table.shape[1] not in (2, 3) or not len(table):
            raise BadInputError(f"the edge list has the shape {table.shape}; {_FORM}")
        return list(table.T)
    if hasattr(edges, "is_directed"):
        raise BadInputError("give a NetworkX graph as networkx.to_scipy_sparse_array(graph)")
    try:
        rows = list(edges)
    except TypeError:
        raise BadInputError(
            f"a graph is an edge list, a path or a SciPy sparse matrix, not {type(edges).__name__}"
        ) from None
    if not rows:
        raise BadInputError("the edge list has no links")
    for index, row in enumerate(rows):
        if not isinstance(row, tuple | list | np.ndarray) or len(row) not in (2, 3):
            raise BadInputError(f"link {index} is {row!r:.60}; {_FORM}")
        if len(row) != len(rows[0]):
            raise BadInputError(f"link {index} has {len(row)} fields, and link 0 {len(rows[0])}")
    # As objects, since NumPy would make 1 and "1" the same vertex.
    return [np.fromiter(column, object, len(rows)) for column in zip(*rows, strict=True)]


def _weights(column: Array, origin: str) -> Array:
    try:
        weights = np.asarray(column, np.float64)
    except (TypeError, ValueError) as error:
        raise BadInputError(f"{origin} has a weight that is not a number: {error}") from None
    if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
        raise BadInputError(
            f"link {bad[0]} of {origin} weighs {weights[bad[0]]}; weights are finite, and 0 or more"
        )
    return weights


def _number(ends: Array) -> tuple[Array, Array]:
    """Return the distinct ids, sorted unless of mixed types, and each end's place among them."""
    if ends.dtype == object:
        if not all(isinstance(end, int | float | np.number) for end in ends):
            return _number_names(ends)
        ends = np.array(ends.tolist())
    if ends.dtype.kind == "f":
        if len(bad := np.flatnonzero(~(np.abs(ends) <= 2**53) | (ends != np.round(ends)))):
            link = bad[0] % (len(ends) // 2)
            raise BadInputError(f"link {link} has the id {ends[bad[0]]}, not an exact whole number")
        ends = ends.astype(np.int64)
    if ends.dtype.kind in "iu" and ends.min() >= 0 and (top := int(ends.max())) < 4 * len(ends):
        # A table is many times faster than sorting the links.
        seen = np.zeros(top + 1, bool)
        seen[ends] = True
        places = np.cumsum(seen, dtype=np.int32 if top < 2**31 - 1 else np.int64) - 1
        return np.flatnonzero(seen), places[ends]
    return np.unique(ends, return_inverse=True)


def _number_names(ends: Array) -> tuple[Array, Array]:
    try:
        names = list(dict.fromkeys(ends))
    except TypeError as error:
        raise BadInputError(f"the edge list has an id of an {error}") from None
    if any(name is None or name != name for name in names):
        raise BadInputError("the edge list has an id that is None or NaN")
    if all(isinstance(name, str) for name in names):
        names.sort()
    places = {name: place for place, name in enumerate(names)}
    return np.fromiter(names, object, len(names)), np.array([places[end] for end in ends])
