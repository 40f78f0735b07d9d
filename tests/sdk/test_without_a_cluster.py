import math
import subprocess
import sys

import pytest
from distributed import Security
from hypothesis import given, settings
from hypothesis import strategies as st

from wattnap_sdk import BadInputError, Booking, BookingError, ElasticCluster
from wattnap_sdk.growth import Growth
from wattnap_sim.lab.dask_worker import worker_command

WITHOUT_DASK = """
import sys
sys.modules.update(dask=None, distributed=None, tornado=None)
import wattnap_sdk
wattnap_sdk.Booking("main", 1), wattnap_sdk.AsyncBooking("main", 1)
try:
    from wattnap_sdk import ElasticCluster
except ImportError as error:
    print(error)
"""


@pytest.fixture
def nowhere(tmp_path):
    return {"kubeconfig": tmp_path / "absent"}


def test_bookings_need_no_dask_and_the_cluster_names_the_extra():
    result = subprocess.run([sys.executable, "-c", WITHOUT_DASK], capture_output=True, text=True)

    assert "pip install '.[dask]'" in result.stdout, result.stderr


@settings(derandomize=True)
@given(maximum=st.integers(1, 40), per_node=st.integers(0, 50), waiting=st.integers(0, 1000))
def test_a_steady_queue_books_one_node_at_a_time_until_it_is_short(maximum, per_node, waiting):
    growth, booked = Growth(maximum, per_node), 0
    while (more := growth.nodes(booked, waiting)) != booked:
        assert more == booked + 1
        booked = more

    needed = math.ceil(waiting / per_node) if per_node else maximum * bool(waiting)
    assert booked == min(needed, maximum)


@pytest.mark.parametrize(
    ("wishes", "cause"),
    [
        ({}, "either a number of nodes or a list of devices"),
        ({"devices": "tape"}, "either a number of nodes or a list of devices"),
        ({"nodes": 1.5}, "nodes: 1.5 is not a whole number"),
        ({"nodes": -1}, "nodes: -1 is not from 0"),
        ({"nodes": 1, "lease_seconds": "2m"}, "lease_seconds: '2m' is not a number of seconds"),
        ({"nodes": 1, "timeout_seconds": math.nan}, "timeout_seconds: nan"),
        ({"nodes": 1, "name": "My Job"}, "name: 'My Job'"),
        ({"nodes": 1, "namespace": "a/b"}, "namespace: 'a/b'"),
        ({"nodes": 1}, "cannot load .*absent"),
    ],
)
def test_a_bad_booking_is_refused_with_its_cause(wishes, cause, nowhere):
    with pytest.raises(BadInputError, match=cause), Booking("main", **wishes, **nowhere):
        pytest.fail("the block began")


def test_a_booking_is_of_no_use_outside_its_block(nowhere):
    with pytest.raises(BookingError, match="outside its `with` block"):
        Booking("main", 1, **nowhere).resize(2)


@pytest.mark.parametrize(
    ("wishes", "cause"),
    [
        ({"nodes": 3}, "nodes: 3 is not from 0 to 2"),
        ({"queue_per_node": math.nan}, "queue_per_node"),
        ({"security": Security()}, "must require encryption"),
        ({}, "cannot load .*absent"),
    ],
)
def test_a_bad_cluster_is_refused_with_its_cause(wishes, cause, nowhere):
    with pytest.raises(BadInputError, match=cause):
        ElasticCluster("main", image="dask", maximum=2, **wishes, **nowhere)


@pytest.mark.parametrize(
    "words",
    [
        "",
        "sh -c true",
        "dask scheduler",
        "dask worker tcp://127.0.0.1:1",
        "dask worker tls://elsewhere.invalid:1",
        "dask worker tls://127.0.0.1:1 --preload=x",
        "dask worker tls://127.0.0.1:1 --dashboard-address=:0",
    ],
)
def test_the_lab_runs_no_other_command_for_a_worker(words):
    with pytest.raises(ValueError, match=r"is not"):
        worker_command(words.split())
