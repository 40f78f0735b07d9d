"""The source tree stays small enough to find one's way around."""

from collections import Counter

from support.paths import ROOT


def test_no_source_folder_has_more_than_twenty_files():
    files = (f for top in ("operator", "simulator", "sdk") for f in (ROOT / top).rglob("*.py"))
    ((folder, count),) = Counter(file.parent for file in files).most_common(1)
    assert count <= 20, folder
