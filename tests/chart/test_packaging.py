"""The distribution carries what the lab installs, whichever way it is built."""

import subprocess
import sys
import tarfile
import zipfile

from support.paths import ROOT


def build(target, source, into):
    command = [sys.executable, "-m", "hatchling", "build", "--target", target, "-d", into]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    (built,) = into.iterdir()
    return built


def assert_holds_the_data(wheel):
    with zipfile.ZipFile(wheel) as archive:
        for folder in ("crds", "policies", "charts/wattnap", "charts/wattnap/definitions"):
            files = [path for path in (ROOT / folder).rglob("*") if path.is_file()]
            assert files
            for path in files:
                assert archive.read(f"wattnap/data/{path.relative_to(ROOT)}") == path.read_bytes()
        for folder in ("operator/wattnap/templates", "simulator/wattnap_sim/templates"):
            templates = list((ROOT / folder).iterdir())
            assert templates
            for path in templates:
                assert archive.read(f"{folder.partition('/')[2]}/{path.name}") == path.read_bytes()


def test_the_wheel_holds_the_chart_with_its_crds_and_the_policies(tmp_path):
    assert_holds_the_data(build("wheel", ROOT, tmp_path))


def test_so_does_a_wheel_built_from_the_sdist(tmp_path):
    with tarfile.open(build("sdist", ROOT, tmp_path / "sdist")) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    (source,) = (tmp_path / "source").iterdir()
    assert_holds_the_data(build("wheel", source, tmp_path / "wheel"))
