"""Counts a pod's resource requests as kube-scheduler does."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from wattnap.core.model.constraints import Requests
from wattnap.kube.types.objects import Resources
from wattnap.kube.types.pods import PodSpec, PodStatus
from wattnap.kube.types.quantity import LARGEST, units


@lru_cache(maxsize=8192)
def amount(resource: str, quantity: str) -> int:
    """Parse a quantity into millicores for CPU and whole units otherwise, rounding up."""
    return units(quantity, 1000 if resource == "cpu" else 1)


def check_countable(requests: Requests) -> None:
    """Raise ValueError for a request that overflows in kube-scheduler, so that no fit is known."""
    for resource, count in requests:
        if count >= LARGEST:
            raise ValueError(f"it requests more {resource} than Kubernetes can count")


def amounts(quantities: Mapping[str, str]) -> Counter[str]:
    """Parse the quantity of each resource."""
    return Counter({name: amount(name, quantity) for name, quantity in quantities.items()})


# Plain dicts, since a Counter's arithmetic was half of the cost of taking in a pod.
def _asked(resources: Resources | None) -> dict[str, int]:
    # A limit stands in for a missing request. Pods come with that done, but templates do not.
    quantities = resources.limits | resources.requests if resources else {}
    return {name: amount(name, quantity) for name, quantity in quantities.items()}


def _sum(one: Mapping[str, int], other: Mapping[str, int]) -> dict[str, int]:
    return {**one, **{name: n + one.get(name, 0) for name, n in other.items()}}


def _larger(one: Mapping[str, int], other: Mapping[str, int]) -> dict[str, int]:
    return {**one, **{name: n for name, n in other.items() if n > one.get(name, 0)}}


def larger_requests(one: Requests, other: Requests) -> Requests:
    """Return the larger of the two requests for each resource."""
    return tuple(sorted(_larger(dict(one), dict(other)).items()))


def pod_requests(spec: PodSpec, status: PodStatus) -> Requests:
    """Return a pod's effective requests, with init containers, sidecars and overhead."""
    # While a container is resized in place, the larger of its two sizes counts.
    actual = {each.name: each.resources for each in status.container_statuses}
    total: dict[str, int] = {}
    for container in spec.containers:
        total = _sum(
            total, _larger(_asked(container.resources), _asked(actual.get(container.name)))
        )

    sidecars: dict[str, int] = {}
    init_peak: dict[str, int] = {}
    for container in spec.init_containers:
        # It runs beside the sidecars that started before it.
        with_it = _sum(sidecars, _asked(container.resources))
        if container.restart_policy == "Always":
            sidecars = with_it
        else:
            init_peak = _larger(init_peak, with_it)
    if spec.init_containers:
        total = _larger(_sum(total, sidecars), init_peak)

    if spec.resources:
        total.update(amounts(spec.resources.requests))
    if spec.overhead:
        total = _sum(total, amounts(spec.overhead))
    total["pods"] = total.get("pods", 0) + 1
    return tuple(sorted([each for each in total.items() if each[1] > 0]))
