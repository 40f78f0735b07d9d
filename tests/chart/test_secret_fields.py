"""The chart's list of the fields that name a Secret, against the resources' own schemas."""

import re

import pytest
import yaml

from wattnap.api.v1alpha1.kinds import KINDS
from wattnap.assets import asset_dir

FIELDS = yaml.safe_load((asset_dir("charts") / "wattnap/secret-fields.yaml").read_text())


def spec_fields(plural):
    """Each field's schema by its dotted path, at any depth."""

    def walk(path, schema):
        yield ".".join(path), schema
        inner = schema.get("items") or schema.get("additionalProperties") or schema
        for name, each in inner.get("properties", {}).items():
            yield from walk((*path, name), each)

    (version,) = yaml.safe_load((asset_dir("crds") / f"{plural}.yaml").read_text())["spec"][
        "versions"
    ]
    return dict(walk((), version["schema"]["openAPIV3Schema"]["properties"]["spec"]))


def path_of(field, name):
    return ".".join(filter(None, (field.get("within"), field["block"], name)))


@pytest.mark.parametrize("plural", [kind.plural for kind in KINDS.values()])
def test_the_policy_covers_every_field_that_names_a_secret(plural):
    naming = {
        path
        for path, schema in spec_fields(plural).items()
        if "secret" in path.lower() or re.search(r"\bSecrets?\b", schema.get("description", ""))
    }
    covered = {path_of(field, field["name"]) for field in FIELDS.get(plural, ())}
    assert naming == covered, "charts/wattnap/secret-fields.yaml must list them"


@pytest.mark.parametrize("plural", FIELDS)
def test_the_free_fields_exist_and_every_item_of_a_list_is_checked(plural):
    schemas = spec_fields(plural)
    for field in FIELDS[plural]:
        assert {path_of(field, name) for name in field["free"]} <= schemas.keys()
        assert schemas[path_of(field, None)]["type"] == "object"
        assert field.get("most") == schemas[field.get("within", "")].get("maxItems")
