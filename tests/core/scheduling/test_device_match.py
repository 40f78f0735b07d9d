"""Pods that are said to fit get their devices, in whatever order the scheduler takes them."""

from itertools import permutations

from hypothesis import given
from hypothesis import strategies as st

from support.views import seeded
from wattnap.core.model.dra import DeviceRequest, DraDevice
from wattnap.core.scheduling.device_match import devices_suffice


def wants(count, models):
    return DeviceRequest(count, lambda device: device.driver in models)


def test_a_pod_that_takes_any_device_does_not_fit_beside_one_that_needs_the_only_large_one():
    free = [DraDevice("l"), DraDevice("s")]
    assert not devices_suffice(free, [[wants(1, "l")]], [wants(1, "ls")])
    assert devices_suffice(free, [[wants(1, "l")]], [wants(1, "s")])
    assert devices_suffice(free, [], [wants(1, "ls"), wants(1, "l")])


@seeded(200)
@given(
    st.text("abc", max_size=8),
    st.lists(st.tuples(st.integers(1, 2), st.text("abc", min_size=1, max_size=3)), max_size=4),
)
def test_the_admitted_pods_are_served_in_any_order(models, pods):
    free, placed = [DraDevice(model) for model in models], []
    for pod in pods:
        if devices_suffice(free, [[each] for each in placed], [wants(*pod)]):
            placed.append(wants(*pod))
    for order in permutations(placed):
        left = list(free)
        for request in order:
            taken = [device for device in left if request.accepts(device)][: request.count]
            assert len(taken) == request.count
            for device in taken:
                left.remove(device)
