"""Wakes for pods whose resource claims have CEL selectors."""

import pytest

from support.cluster import ON, condition, eventually, stays
from support.devices import GPU, SELECTORS

API = "/apis/resource.k8s.io/v1"


def offer(cluster, node, *devices, driver="gpu.example.com"):
    named = [each | {"name": f"gpu-{number}"} for number, each in enumerate(devices)]
    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": named}
    body = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "spec": spec}
    cluster.lab.apply(body | {"metadata": {"name": node}})


def claiming(cluster, name, expression):
    """The `resourceClaims` of a pod."""
    cluster.lab.api("POST", f"{API}/deviceclasses", {"metadata": {"name": name}, "spec": {}})
    request = {"deviceClassName": name, "selectors": [{"cel": {"expression": expression}}]}
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": request}]}}
    cluster.add(API, "resourceclaimtemplates", name, {"spec": spec})
    return [{"name": "gpu", "resourceClaimTemplateName": name}]


@pytest.mark.machines(1)
def test_the_real_scheduler_gives_the_answers_that_are_expected_of_wattnap(cluster):
    offer(cluster, cluster.nodes[0], *[GPU] * len(SELECTORS))
    for number, expression in enumerate(SELECTORS):
        name = f"pod-{number:02}"
        cluster.pod(name, "10m", resourceClaims=claiming(cluster, name, expression))

    def answers():
        found = (condition(pod, "PodScheduled") for pod in cluster.pods())
        return [c.get("status") == "True" or c.get("message", "")[-300:] for c in found]

    def refused(answer):
        return answer is not True and "cannot allocate all claims" in answer

    eventually(
        lambda: [False if refused(answer) else answer for answer in answers()],
        list(SELECTORS.values()),
    )
    cluster.lab.api("DELETE", f"{API}/resourceslices")


@pytest.mark.machines(4)
def test_selectors_choose_among_sleepers_that_have_lost_their_slices(cluster):
    _, small, large, other = cluster.nodes
    larger = GPU | {"capacity": {"memory": {"value": "80Gi"}}}
    for node, device in {small: GPU, large: larger, other: GPU}.items():
        offer(cluster, node, device, device)
    cluster.sleeping_pool()
    cluster.lab.api("DELETE", f"{API}/resourceslices")
    cluster.lab.kill_operator()

    memory = "device.capacity['gpu.example.com'].memory"
    for name, size in {"vast": "1Ti", "train": "64Gi"}.items():
        claims = claiming(cluster, name, f"{memory}.isGreaterThan(quantity('{size}'))")
        cluster.deployment(name, resourceClaims=claims)
    eventually(lambda: cluster.reason(large), "WarmingUp")
    offer(cluster, large, larger)
    stays(lambda: cluster.phase(large), "Waking")
    offer(cluster, large, larger, larger)
    cluster.reach("Awake", large)
    eventually(lambda: cluster.homes("train"), [large])
    assert cluster.resets().count(ON) == 1
    assert "draDevices" not in cluster.device(large)
