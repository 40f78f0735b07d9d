"""What a pool reports without PowerDevices, and of its last day."""

import pytest

from support.fed_operator import FedOperator, pool_spec
from wattnap.api.base.status import epoch


def without_devices(mode):
    operator = FedOperator()
    for name in ("a1", "a2"):
        operator.delete("powerdevices", name)
    operator.put("powerpools", "a", spec=pool_spec("a") | {"mode": mode})
    return operator.run().run()


def test_an_observed_pool_needs_no_device():
    operator = without_devices("Observe")
    status = operator.statuses["powerpools/a"]
    assert (status["wouldSleep"], status["withoutDevice"]) == (2, 2)
    assert (status["watts"], status["wouldSaveWatts"]) == (2 * 26.3, 2 * 20.5)
    assert operator.sleepers == {"b1"}


def test_under_enforce_a_node_without_a_device_stays_awake():
    operator = without_devices("Enforce")
    assert operator.sleepers == {"b1"}
    assert operator.statuses["powerpools/a"]["withoutDevice"] == 2


def test_the_last_day_goes_on_after_a_restart_and_forgets_what_is_older():
    first = FedOperator().run()
    for _ in range(8):
        first.run(after_seconds=900)
    before = first.statuses["powerpools/a"]["lastDay"]
    assert [each["watts"] for each in before] == pytest.approx([2 * 115] * 8)

    second = FedOperator()
    second.now = first.now + 22.5 * 3600
    second.put("powerpools", "a", spec=pool_spec("a"), status={"lastDay": before})
    after = second.run().run(after_seconds=900).statuses["powerpools/a"]["lastDay"]
    assert 0 < len(after) - 1 < 8 and after[:-1] == before[-len(after) + 1 :]
    assert epoch(after[0]["start"]) >= second.now - 86400
