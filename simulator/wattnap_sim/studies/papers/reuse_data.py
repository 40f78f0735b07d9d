"""The inputs of the study of result reuse: the paper's generators, and two public data sets."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.io import arff

from wattnap.errors import BadInputError

_SOURCES = {
    "clustering/letter.arff": "UCI Letter Recognition, https://www.openml.org/d/6",
    "graph/Wiki-Vote.txt": "https://snap.stanford.edu/data/wiki-Vote.html",
}


def clouds(
    count: int, dimensions: int, clusters: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Generate points around random centres, as GraphLab does, but stored cluster by cluster."""
    centres = rng.uniform(-10, 10, (clusters, dimensions))
    points = rng.standard_normal((count, dimensions))
    points += centres[np.sort(rng.integers(clusters, size=count))]
    return points


def random_links(vertices: int, mean_links: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Generate a graph in which each vertex links to a Poisson number of random others."""
    sources = np.repeat(np.arange(vertices, dtype=np.int32), rng.poisson(mean_links, vertices))
    steps = rng.integers(1, vertices, len(sources), dtype=np.int32)
    return np.column_stack([sources, (sources + steps) % vertices])


def find_public(data: Path) -> tuple[Path, Path]:
    """Return the paths of the letters and votes data sets in the `--data` directory."""
    letters, votes = (_find(data, name) for name in _SOURCES)
    return letters, votes


def _find(data: Path, name: str) -> Path:
    for path in (data / name, data / Path(name).name):
        if path.is_file():
            return path
    raise BadInputError(f"--data: {name} is not in {data}. Get it from {_SOURCES[name]}")


def read_letters(path: Path) -> NDArray[np.float64]:
    """Read the numeric columns of an ARFF file."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            rows, columns = arff.loadarff(file)
        numeric = [name for name in columns.names() if columns[name][0] == "numeric"]
        return np.column_stack([rows[name] for name in numeric])
    except (OSError, ValueError, IndexError, StopIteration, NotImplementedError) as error:
        raise BadInputError(f"{path}: is not an ARFF file of numbers: {error}") from error
