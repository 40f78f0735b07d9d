import gzip

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from wattnap_sdk import BadInputError, PageRank
from wattnap_sdk.reuse.edge_file import read_edges
from wattnap_sim.studies.papers.reuse_data import random_links

pytestmark = pytest.mark.usefixtures("client")
# With a repeat, a self-loop, gaps between the ids, and a vertex without out-links.
LINKS = [(1, 20), (1, 20), (1, 7), (20, 20), (20, 10**15), (7, 1), (-3, 7)]


def assert_as_networkx(given, graph, alpha=0.3, **options):
    ours = PageRank(alpha, tol=1e-8, reuse_threshold=0, **options).fit(given)
    assert ours.top() == pytest.approx(nx.pagerank(graph, alpha, tol=1e-8 / len(graph)), rel=1e-9)


@pytest.mark.parametrize("form", [list, iter, np.array, lambda links: np.array(links, float)])
def test_without_reuse_it_is_networkxs(form):
    assert_as_networkx(form(LINKS), nx.DiGraph(LINKS), n_blocks=2)


@settings(derandomize=True, max_examples=8, deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, "1", "a"])] * 2), min_size=1))
def test_any_graph_with_ids_of_any_type_is_ranked_as_by_networkx(links):
    assert_as_networkx(links, nx.DiGraph(links))


def test_weights_add_up_and_a_matrix_keeps_its_lone_vertices():
    links = [(0, 1, 2.0), (0, 1, 1.0), (0, 2, 0.5), (2, 0, 0.0)]
    graph = nx.MultiDiGraph()
    graph.add_weighted_edges_from(links)
    assert_as_networkx(links, graph, weighted=True)
    graph.add_node(3)
    sources, targets, weights = zip(*links, strict=True)
    assert_as_networkx(sparse.coo_matrix((weights, (sources, targets)), (4, 4)), graph)


def test_without_reuse_it_is_networkxs_on_the_wikipedia_votes(public_data):
    path = public_data / "graph/Wiki-Vote.txt"
    graph = nx.read_edgelist(path, create_using=nx.DiGraph, nodetype=int)
    assert_as_networkx(path, graph, alpha=0.85, n_blocks=7)


def test_settled_ranks_are_reused_within_the_tolerance():
    links = random_links(1000, 30, np.random.default_rng(0))
    exact, reusing = (
        PageRank(0.85, 10, 1e-4, each, n_blocks=7, fixed_rounds=True).fit(links)
        for each in (0, 0.05)
    )
    assert reusing.report_.blocks_skipped >= 14
    assert 0 < np.abs(reusing.ranks_ - exact.ranks_).sum() < 0.05 * 1e-4


def test_too_few_rounds_give_a_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        PageRank(max_iter=1).fit(LINKS)


@pytest.mark.parametrize(
    "content",
    [
        b"# Nodes: 3\r\n# From\tTo\r\n1\t20\r\n20\t3\r\n",
        gzip.compress(b"% konect\n1 20\n\n% more\n  20   3 # last"),
        b'\xef\xbb\xbf"source";"target"\n"1";"20"\n20; 3;\n;\n',
        b"from,to\n1.0,20\n2.000e+01,3\n",
    ],
    ids=["snap", "gzip", "spreadsheet", "csv"],
)
def test_a_file_is_read_as_it_was_saved(tmp_path, content):
    (tmp_path / "links").write_bytes(content)
    assert read_edges(tmp_path / "links").tolist() == [(1, 20), (20, 3)]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (b"1 2\n3\n", "line 2: has 1 fields"),
        (b"1 2\n" * 300_000 + b"3 x\n", "line 300001: the id 'x'"),
        (b"1 2.5\n", "line 1: the id '2.5'"),
        (b"1 99999999999999999999\n", "63 bits"),
        (b"alice bob\nbob carol\n", "line 2: the id 'bob'"),
        (b"target,source\n1,2\n", "put the source first"),
        (b"1 2 1700000000\n", "give weighted=True"),
        (b"# nothing\n", "has no links"),
        (b"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 1\n", "mmread"),
        ("1 2".encode("utf-16"), "not UTF-8"),
        (gzip.compress(b"1 2\n" * 50)[:-9], "ended before"),
        ("missing.txt", "No such file"),
        ([], "no links"),
        (nx.grid_2d_graph(2, 2), "to_scipy_sparse_array"),
        ([(1, 2), (3,)], "link 1 is"),
        ([(1, 2), (3, None)], "None or NaN"),
        (np.array([[1, 2], [3, np.nan]]), "link 1 has the id nan"),
        (np.ones((2, 5)), "the shape"),
        (sparse.eye(2, 3), "square"),
        (-sparse.eye(2), "weighs -1"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_malformed_graph_is_refused_with_the_cause(tmp_path, graph, message):
    if isinstance(graph, bytes):
        (tmp_path / "links").write_bytes(graph)
        graph = tmp_path / "links"
    with pytest.raises(BadInputError, match=message):
        PageRank().fit(graph)
