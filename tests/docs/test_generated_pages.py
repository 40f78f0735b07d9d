"""The generated reference pages are current, and leave nothing out."""

import pytest

from support.paths import ROOT
from wattnap.core.reasons import Reason, remedy_for
from wattnap.docgen.pages import generate

PAGES = generate()


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_current(name):
    assert (ROOT / "docs/reference" / name).read_text("utf-8") == PAGES[name], "run `make docs`"


def test_every_reason_has_a_meaning():
    assert [reason for reason in Reason if not reason.meaning.endswith(".")] == []


def test_a_remedy_is_found_by_its_code_and_an_unknown_code_has_none():
    assert "wattnap release" in remedy_for("Held")
    assert remedy_for("FromALaterRelease") is remedy_for(None) is None


def test_the_commands_page_has_subcommands_and_the_choices_of_options():
    assert "\n### wattnap schedule import\n" in PAGES["cli.md"]
    assert "(`Price`, `Carbon`, `Temperature`)" in PAGES["cli.md"]


def test_a_nested_chart_value_has_its_default_and_its_comment():
    assert "| `uninstall.waitSeconds` | `240` | How long" in PAGES["chart-values.md"]
