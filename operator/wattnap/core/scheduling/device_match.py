"""Checks that a pod's requests for DRA devices can be met beside those of other pods.

kube-scheduler gives a claim the first devices that match, and may so take those that a choosier pod
needs. A pod therefore fits only if it does whichever devices the other pods get.
"""

from collections.abc import Sequence

from wattnap.core.model.dra import DeviceRequest, DraDevice

_Choice = tuple[int, set[int]]
"""A number of devices, and those that will do."""


def devices_suffice(
    free: Sequence[DraDevice],
    placed: Sequence[Sequence[DeviceRequest]],
    wanted: Sequence[DeviceRequest],
) -> bool:
    """Return whether the pod gets its devices, and leaves the placed pods theirs."""

    def choice(request: DeviceRequest) -> _Choice:
        return request.count, {i for i, it in enumerate(free) if request.accepts(it) is not False}

    pods = [[choice(request) for request in pod] for pod in (*placed, wanted)]
    contested = set[int]().union(*(devices for _, devices in pods[-1]))
    for pod in pods:
        before = [each for other in pods if other is not pod for each in other]
        # Within one pod the scheduler searches, so its choosiest request gets the first pick.
        for count, devices in sorted(pod, key=lambda each: len(each[1])):
            left = len(devices) - sum(min(n, len(devices & theirs)) for n, theirs in before)
            if left < count and (pod is pods[-1] or devices & contested):
                return False
            before.append((count, devices))
    return True
