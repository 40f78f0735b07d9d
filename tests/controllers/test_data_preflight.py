"""The operator's Datasets: the last check after the cluster has changed, and the metrics."""

import asyncio
from types import SimpleNamespace

import pytest

from support.views import node
from wattnap.api.v1alpha1.kinds import KINDS
from wattnap.controllers.data.controller import DataController
from wattnap.controllers.metrics.resources import StatusMetrics
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.profile import Power
from wattnap.core.reasons import Reason
from wattnap.kube.client.set_aside import SetAside
from wattnap.kube.types.objects import Custom, Meta

SPEC = {"blocks": [{"name": "x", "nodes": ["a", "b"]}]}


def datasets(spec=SPEC, *, generation=1, ready="True", phase=Phase.AWAKE, power=Power.ON):
    """The cache has both nodes up. The keywords say what has since become true of `b`."""

    async def request(*_, **__):
        return {"items": [{"metadata": {"name": "d", "uid": "u", "generation": generation}}]}

    async def get(path):
        assert path.endswith("/nodes/b")
        return {"metadata": {}, "status": {"conditions": [{"type": "Ready", "status": ready}]}}

    poller = SimpleNamespace(reading=SimpleNamespace(power=power))
    device = SimpleNamespace(state=DeviceState(phase), poller=poller)
    items = {"d": Custom(Meta("d", uid="u", generation=1), spec)}
    return DataController(
        SimpleNamespace(
            client=SimpleNamespace(request=request, get=get),
            cache=SimpleNamespace(
                custom={"Dataset": SimpleNamespace(items=items, aside=SetAside("Dataset"))}
            ),
            fleet=SimpleNamespace(
                views={name: node(name) for name in "ab"}, device_of={"b": device}.get
            ),
        )
    )


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, None),
        ({"ready": "Unknown"}, Reason.HOLDS_DATA),
        ({"phase": Phase.STOPPING}, Reason.HOLDS_DATA),
        ({"power": Power.OFF}, Reason.HOLDS_DATA),
        ({"generation": 2}, Reason.CHECK_FAILED),
        ({"spec": SPEC | {"fieldOfALaterRelease": 1}}, Reason.HOLDS_DATA),
    ],
)
def test_a_holder_goes_only_if_another_is_still_up(change, reason):
    why = asyncio.run(datasets(**change).replica_blocker("a"))
    assert (why and why.reason) == reason


def test_the_metrics_mirror_the_status():
    custom = {kind: SimpleNamespace(items={}) for kind in KINDS}
    status = {"blocks": 3, "awakeBlocks": 2, "shortBlocks": 1}
    custom["Dataset"].items["d"] = Custom(Meta("d"), SPEC, status)
    samples = (
        s
        for m in StatusMetrics(SimpleNamespace(custom=custom, watches=[])).collect()
        for s in m.samples
    )
    assert {s.labels["state"]: s.value for s in samples} == {"all": 3, "awake": 2, "short": 1}


def test_a_node_that_holds_nothing_goes_whatever_becomes_of_the_holders():
    assert asyncio.run(datasets(ready="False").replica_blocker("c")) is None
