import pytest

from support.paths import SHARED
from wattnap_sdk import local_client


@pytest.fixture(scope="module")
def client():
    """Jobs that name no client take this one, which spares each the start of a cluster."""
    with local_client(threads=1) as client, client.as_current():
        yield client


@pytest.fixture
def public_data():
    path = SHARED / "data"
    if not (path / "clustering").is_dir():
        pytest.skip(f"the public data is not in {path}")
    return path
