from hypothesis import given, settings
from hypothesis import strategies as st

from wattnap.core.model.constraints import Needs, PodTerm, Requirement
from wattnap.core.model.snapshot import PodView, node_view
from wattnap.core.scheduling.label_index import PodIndex, TermIndex

KEYS, VALUES = st.sampled_from("ab"), st.sampled_from("xyz")
LABELS = st.dictionaries(KEYS, VALUES)
REQUIREMENTS = st.builds(
    Requirement,
    KEYS,
    st.sampled_from(["In", "In", "NotIn", "Exists", "DoesNotExist"]),
    st.lists(VALUES, max_size=3).map(tuple),
)
SELECTORS = st.none() | st.lists(REQUIREMENTS, max_size=2).map(tuple)
TERMS = SELECTORS.map(lambda selector: PodTerm("zone", selector, None))


def host(name, *labels):
    pods = [PodView("uid", "pod", Needs((("pods", 1),)), labels=each) for each in labels]
    return node_view(name, {"pods": 10}, pods)


@settings(derandomize=True, deadline=None)
@given(st.lists(TERMS, max_size=6), LABELS)
def test_every_term_that_selects_a_pod_is_found_once(terms, labels):
    index = TermIndex()
    for number, term in enumerate(terms):
        index.add(term, number)
    found = index.near(labels)
    assert all(found.count(n) == 1 for n, term in enumerate(terms) if term.selects("", labels))


@settings(derandomize=True, deadline=None)
@given(TERMS, st.lists(st.lists(LABELS, max_size=3), max_size=4))
def test_every_node_with_a_selected_pod_is_found_once(term, labels):
    nodes = [host(str(number), *each) for number, each in enumerate(labels)]
    found = [node.name for node in PodIndex(nodes).hosts(term)]
    for node in nodes:
        if any(term.selects("", pod.labels) for pod in node.pods):
            assert found.count(node.name) == 1


def test_what_has_another_value_of_the_label_is_left_out():
    term = PodTerm("zone", (Requirement("app", "In", ("web",)),), None)
    web, db = host("web", {"app": "web"}), host("db", {"app": "db"})
    assert list(PodIndex([web, db]).hosts(term)) == [web]
    index = TermIndex()
    index.add(term, "web")
    assert index.near({"app": "db"}) == []
