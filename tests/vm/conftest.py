"""One lab of two virtual machines. With WATTNAP_LAB_IMAGE, the operator is a pod in a third."""

import os
from pathlib import Path

import pytest

from support.guests import Site, Witness
from wattnap_sim.lab.lab import Lab


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    archive = os.environ.get("WATTNAP_LAB_IMAGE")
    image = Path(archive) if archive else None
    with (
        Witness() as witness,
        Lab.up(tmp_path_factory.mktemp("lab"), 2, virtual=True, image=image) as lab,
    ):
        yield Site(lab, witness, runs_image=bool(image))
