"""Links in Markdown files, and the docs' paths in other files, lead somewhere."""

import os
import re
from collections import Counter
from pathlib import Path

from support.paths import ROOT

FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
DOCS_PATH = re.compile(r"(?<![\w/.-])docs/[\w/-]+\.(?:md|png)(?:#[\w-]+)?")


def checkout_files():
    """Not by git, so that the test also runs in an unpacked archive."""
    for folder, subfolders, names in os.walk(ROOT):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__"))]
        yield from (Path(folder, name) for name in names)


def pages():
    return [path for path in checkout_files() if path.suffix == ".md"]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [target for target in targets if not re.match(r"\w+:", target)]


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def destination(page, link):
    path = link.partition("#")[0]
    return (page.parent / path).resolve() if path else page


def resolves(page, link):
    target, anchor = destination(page, link), link.partition("#")[2]
    return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))


def test_every_relative_link_and_anchor_resolves():
    found = [(page, link) for page in pages() for link in links(page)]
    assert found
    assert [f"{page}: {link}" for page, link in found if not resolves(page, link)] == []


def test_every_docs_path_that_a_file_names_exists():
    found = [
        (path, named)
        for path in checkout_files()
        for named in DOCS_PATH.findall(path.read_text("utf-8", errors="ignore"))
    ]
    assert found
    readme = ROOT / "README.md"
    assert [f"{path}: {named}" for path, named in found if not resolves(readme, named)] == []


def test_a_table_of_contents_lists_every_page():
    contents = ("README.md", "CONTRIBUTING.md", "docs/index.md", "docs/benchmarks/index.md")
    listed = {destination(ROOT / name, link) for name in contents for link in links(ROOT / name)}
    assert {page.resolve() for page in (ROOT / "docs").rglob("*.md")} - listed == set()


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`, c\n\n```sh\n# comment [x](in-code.md)\n```\n\n"
        "[`ok`](#a-b-c) [no](#comment) [no](gone.md) [web](https://example.com)\n"
    )
    assert {link: resolves(page, link) for link in links(page)} == {
        "#a-b-c": True,
        "#comment": False,
        "gone.md": False,
    }
