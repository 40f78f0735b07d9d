"""Rewires a lab's devices, and asks for wake tests as `wattnap devices test` does."""

import time

from support.cluster import eventually
from wattnap.api.base.status import timestamp
from wattnap.api.v1alpha1.device import DeviceSpec
from wattnap.api.v1alpha1.wake_test import CONFIRMED, REQUEST, digest


def without_bmc(cluster, node, **drivers):
    cluster.edit("powerdevices", node, redfish=None, **drivers)


def wake_test(cluster, node, *, confirm=False):
    """Returns its status once it has ended."""
    device = cluster.get("powerdevices", node)
    eventually(lambda: cluster.device(node)["observedGeneration"], device["metadata"]["generation"])
    uuid = cluster.node(node)["status"]["nodeInfo"]["systemUUID"]
    address = digest(DeviceSpec.model_validate(device["spec"]).switches, uuid)
    request = timestamp(time.time())
    cluster.edit_node(node, annotations={REQUEST: request, CONFIRMED: address if confirm else None})

    def ended():
        test = cluster.device(node).get("test", {})
        return (
            test.get("request") == request and test["result"] not in ("Pending", "Running") and test
        )

    return eventually(ended)


def heard(cluster, node):
    """What the machine was told over SSH."""
    return [e.value for e in cluster.lab.record() if (e.node, e.kind) == (node, "ssh")]
