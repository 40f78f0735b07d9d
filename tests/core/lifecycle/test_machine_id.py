import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.views import seeded
from wattnap.core.lifecycle.machine_id import machine_id


@seeded(50)
@given(st.uuids(version=4))
def test_case_and_byte_order_do_not_change_a_machines_identity(written):
    swapped = uuid.UUID(bytes=written.bytes_le)
    assert machine_id(str(written)) == machine_id(f" {swapped}\n".upper()) is not None
    assert machine_id(str(written)) != machine_id(str(uuid.UUID(int=written.int ^ 1)))


@pytest.mark.parametrize(
    "text",
    [
        None,
        "",
        "Not Settable",
        "0" * 32,
        "F" * 32,
        "03000200-0400-0500-0006-000700080009",
        "00020003-0004-0005-0006-000700080009",
    ],
)
def test_a_placeholder_identifies_nothing(text):
    assert machine_id(text) is None
