"""CEL selectors say yes or no as Kubernetes does, and otherwise that they do not know."""

import msgspec
import pytest

from support.devices import GPU, SELECTORS
from wattnap.kube.convert.device_selectors import Selectors
from wattnap.kube.convert.devices import devices_in
from wattnap.kube.types.dra import ResourceSlice

SPEC = {"driver": "gpu.example.com", "pool": {"name": "a"}, "devices": [GPU]}
(DEVICE,) = devices_in([msgspec.convert({"metadata": {}, "spec": SPEC}, ResourceSlice)]).values()


@pytest.mark.parametrize(("expression", "expected"), SELECTORS.items())
def test_a_selector_is_evaluated(expression, expected):
    assert Selectors(((expression,),))(DEVICE) is expected


@pytest.mark.parametrize(
    "expression",
    [
        "device.attributes['gpu.example.com'].missing == 1",
        "device.attributes['gpu.example.com'].model",
        "device.attributes['gpu.example.com'].exists(name, name.startsWith('m'))",
        "size(device.attributes['gpu.example.com']) > 1",
        "device.capacity['gpu.example.com'].memory.compareTo(semver('1.0.0')) > 0",
        "device.capacity['gpu.example.com'].memory.isLessThan(quantity('1e400'))",
        "ip('10.0.0.1').family() == 4",
        "device.driver ==",
        "(" * 5000 + "true" + ")" * 5000,
    ],
    ids=lambda expression: expression[-50:],
)
def test_a_selector_that_cannot_be_evaluated_is_unknown_unless_an_earlier_one_says_no(expression):
    assert Selectors(((expression, "false"),))(DEVICE) is None
    assert Selectors((("false", expression),))(DEVICE) is False
