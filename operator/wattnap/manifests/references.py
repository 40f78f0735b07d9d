"""Checks between resources. Nodes and Secrets are in the cluster, and are not checked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from wattnap.api.base.model import Kind, Model
from wattnap.api.conflicts import clashes
from wattnap.api.convert import to_rests
from wattnap.api.v1alpha1.booking import BookingSpec
from wattnap.api.v1alpha1.dataset import DatasetSpec
from wattnap.api.v1alpha1.device import DEVICE, DeviceSpec
from wattnap.api.v1alpha1.policy import POLICY, PolicySpec
from wattnap.api.v1alpha1.pool import POOL, PoolSpec
from wattnap.api.v1alpha1.profile import PROFILE, ProfileSpec
from wattnap.api.v1alpha1.schedule import SCHEDULE
from wattnap.api.v1alpha1.workload import WORKLOAD
from wattnap.core.model.dependency_graph import wire
from wattnap.manifests.load import Resource
from wattnap.manifests.problems import Problem, suggestion

_MOST_FLAWS = 20


def dangling(resources: Sequence[Resource]) -> Iterator[Problem]:
    """Yield a problem for each reference to a resource that is not among the resources."""
    by_kind: defaultdict[str, set[str]] = defaultdict(set)
    for resource in resources:
        by_kind[resource.kind.name].add(resource.name)
    for resource in resources:
        for field, kind, name in _references(resource.spec):
            names = by_kind[kind.name]
            if name not in names:
                hint = suggestion(name, names) or "; add its file, or pass --partial"
                cause = f"no {kind.name} {name!r} in these files{hint}"
                yield resource.problem(("spec", *field), cause)
    yield from _unprofiled_depths(resources)


def _unprofiled_depths(resources: Sequence[Resource]) -> Iterator[Problem]:
    profiles = {each.name: each.spec for each in resources if isinstance(each.spec, ProfileSpec)}
    for resource in resources:
        spec = resource.spec
        if isinstance(spec, DeviceSpec) and (spec.profile is None or spec.profile in profiles):
            try:
                to_rests(spec.sleep_depths, profiles.get(spec.profile or ""))
            except ValueError as error:
                yield resource.problem(("spec", "sleepDepths"), str(error))


def _references(spec: Model | None) -> Iterator[tuple[tuple[str | int, ...], Kind, str]]:
    match spec:
        case PoolSpec():
            yield ("policy",), POLICY, spec.policy
        case BookingSpec():
            yield ("pool",), POOL, spec.pool
            yield from ((("devices", i), DEVICE, n) for i, n in enumerate(spec.devices or ()))
        case DeviceSpec():
            if spec.profile:
                yield ("profile",), PROFILE, spec.profile
            if spec.pool:
                yield ("pool",), POOL, spec.pool
            yield from ((("dependsOn", i), DEVICE, n) for i, n in enumerate(spec.depends_on))
        case PolicySpec():
            if spec.sleep.model:
                yield ("sleep", "model"), WORKLOAD, spec.sleep.model
            if spec.price_schedule:
                yield ("priceSchedule",), SCHEDULE, spec.price_schedule
            if spec.carbon_schedule:
                yield ("carbonSchedule",), SCHEDULE, spec.carbon_schedule
            for index, rule in enumerate(spec.rules):
                if rule.when.schedule:
                    yield ("rules", index, "when", "schedule"), SCHEDULE, rule.when.schedule


def conflicts(resources: Sequence[Resource]) -> Iterator[Problem]:
    """Yield the problems between resources, such as two devices for one node or machine.

    It also finds a resource that is defined twice, flawed blocks, and cycles in `dependsOn`.
    """
    defined: dict[str, Resource] = {}
    devices: list[tuple[int, DeviceSpec]] = []
    for index, resource in enumerate(resources):
        first = defined.setdefault(str(resource), resource) if resource.name else resource
        if first is not resource:
            yield resource.problem(("metadata", "name"), f"is also defined at {first.place}")
        elif isinstance(resource.spec, DeviceSpec):
            devices.append((index, resource.spec))
        elif isinstance(resource.spec, DatasetSpec):
            for place, cause in islice(resource.spec.flaws(), _MOST_FLAWS):
                yield resource.problem(("spec", *place), cause)
    for clash in clashes(devices):
        (first, _), *rivals = ((resources[index], field) for index, field in clash.fields.items())
        for rival, field in rivals:
            cause = f"is also the {clash.target.kind} of {first} at {first.place}"
            yield rival.problem(("spec", *field), cause)
    links = {r.name: r.spec.depends_on for r in resources if isinstance(r.spec, DeviceSpec)}
    cyclic = wire(links).cyclic
    for resource in resources:
        if resource.kind is DEVICE and resource.name in cyclic:
            yield resource.problem(("spec", "dependsOn"), "leads back to this device")
