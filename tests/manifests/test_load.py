import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from wattnap.errors import BadInputError
from wattnap.manifests.load import MAX_FILE_BYTES, Manifests
from wattnap.manifests.yaml_nodes import parse

POOL = """\
apiVersion: wattnap.io/v1alpha1
kind: PowerPool
metadata:
  name: batch
  annotations: {note: "für 🔌"}
spec:
  nodeSelector:
    matchLabels:
      rack: a
  policy: quick
  minAwake: 2
"""
AS_JSON = json.dumps(yaml.safe_load(POOL), indent="\t")
SECRET = "apiVersion: v1\nkind: Secret\nstringData: {password: hunter2}\n"
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


def read(data):
    manifests = Manifests()
    manifests.add_bytes("f", data if isinstance(data, bytes) else data.encode())
    return manifests


@pytest.mark.parametrize(
    "data",
    [
        POOL.encode("utf-8-sig"),
        POOL.replace("\n", "\r\n").encode("utf-16"),
        f"---\n# nothing\n---\n{POOL}...\n---\n",
        POOL.replace("minAwake: 2", "<<: {minAwake: 2.0}\n  mode:"),
        AS_JSON,
        f'{{"apiVersion": "v1", "kind": "Secret"}}\n\t{AS_JSON}',
        f'{{"apiVersion": "v1", "kind": "List", "items": [{AS_JSON}]}}',
    ],
    ids=["bom", "powershell", "empty-documents", "merge", "json", "json-stream", "list"],
)
def test_a_file_saved_another_way_reads_the_same(data):
    manifests = read(data)
    assert manifests.problems == []
    (pool,) = manifests.resources
    assert pool.spec == read(POOL).resources[0].spec
    assert pool.node.plain()["metadata"] == yaml.safe_load(POOL)["metadata"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("minAwake", "minAwke", "f:11: PowerPool/batch: spec.minAwke: unknown field; did you mean"),
        ("  minAwake", "minAwake", "f:11: PowerPool/batch: minAwake: unknown field here; it"),
        ("minAwake: 2", "matchLabels: {}", "it belongs at spec.nodeSelector.matchLabels"),
        ("minAwake: 2", "mode: enforce", "did you mean Enforce?"),
        ("minAwake: 2", "drainTimeout: 60", "a duration needs a unit, as in 60s"),
        ("minAwake: 2", "drainTimeout: 0s", "f:11: PowerPool/batch: spec.drainTimeout: must be"),
        ("minAwake: 2", "policy: slow", "f:11: PowerPool/batch: spec.policy: is also on line 10"),
        ("  policy: quick\n", "", "f:6: PowerPool/batch: spec.policy: is required"),
        ("rack: a", "rack: no", "matchLabels.rack: must be text, not false; put it in quotes"),
        ("PowerPool", "Powerpol", "f:2: kind: 'Powerpol' is unknown; did you mean PowerPool?"),
        ("v1alpha1", "v1", "f:1: PowerPool/batch: apiVersion: must be wattnap.io/v1alpha1"),
        ("wattnap.io", "watnap.io", "apiVersion: must be wattnap.io/v1alpha1"),
        ("wattnap.io/v1alpha1", "v1", "apiVersion: must be wattnap.io/v1alpha1"),
        ("apiVersion", "apiversion", "apiVersion: is required, as text; found 'apiversion'"),
        ("minAwake: 2\n", "minAwake: 2\n" + SECRET, "f:13: kind: is also on line 2; is a ---"),
        ("  policy", "\tpolicy", "indent with spaces"),
        ("quick", "{{ .Values.policy }}", "f:10: a key must be text; is this a template"),
        ("apiVersion: ", "apiVersion:\xa0", "no-break spaces"),
        ("apiVersion", "```yaml\napiVersion", "remove the ``` lines"),
        ("minAwake: 2", "minAwake: '2'", "not the text '2'"),
        ("quick", "*quick", "f:10: the alias *quick has no anchor"),
        ("quick", "qu\x00ick", "f:10: holds the control character U+0000"),
        ("minAwake", '"\\e[2J"', "spec.\\x1b[2J"),
    ],
)
def test_a_mistake_is_named_with_its_place(old, new, message):
    with pytest.raises(BadInputError) as raised:
        read(POOL.replace(old, new)).raise_problems()
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (LAUGHS, "with aliases expanded"),
        ("a: &a [*a]", "has no anchor"),
        ("[" * 150, "nested more than"),
        ('{"a":' * 100_000, "nest"),
        (b" " * (MAX_FILE_BYTES + 1), "larger than 16 MiB"),
        ("# für".encode("latin-1"), "save it as UTF-8"),
        ("- a", "expected an object"),
        ("// pools\n" + AS_JSON.replace("\t", " "), "JSON has no comments"),
        ("a\n---\n" * 5000, "stopped here"),
    ],
    ids=[
        "aliases",
        "cycle",
        "deep",
        "deep-json",
        "huge",
        "latin-1",
        "list",
        "comment",
        "endless-errors",
    ],
)
def test_what_cannot_be_a_manifest_is_refused(data, cause):
    manifests = read(data)
    assert cause in manifests.problems[-1].cause
    assert not manifests.complete


def test_other_projects_objects_are_counted_even_with_a_kind_of_the_same_name():
    manifests = read(f"{SECRET}---\napiVersion: power.intel.com/v1\nkind: PowerProfile\n")
    assert (manifests.skipped, manifests.resources, manifests.problems) == (2, [], [])


SCALARS = st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.text()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8
)


@settings(derandomize=True, deadline=None)
@given(VALUES, st.booleans())
def test_json_reads_as_the_json_module_reads_it(value, ascii_only):
    (document,) = parse(json.dumps({"a": value}, ensure_ascii=ascii_only))
    assert document.plain() == {"a": value}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, len(POOL)), st.integers(0, 20), st.text("\n\t :-[]{}&*!<#'\"1ay", max_size=6))
def test_any_slip_gives_a_resource_or_a_problem_with_a_line(start, length, typed):
    manifests = read(POOL[:start] + typed + POOL[start + length :])
    assert manifests.problems or manifests.skipped or manifests.resources[0].spec
    assert all(problem.line for problem in manifests.problems)
