"""Resolves the custom resources against each other and the nodes: who manages what, and how."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec.structs import replace
from pydantic import ValidationError

from wattnap.api.base.fields import seconds, share
from wattnap.api.base.model import Model
from wattnap.api.conflicts import clashes
from wattnap.api.convert import to_pool_policy, to_profile, to_rests, to_selector
from wattnap.api.v1alpha1.device import DEVICE, DeviceSpec
from wattnap.api.v1alpha1.meter import PrometheusMeter
from wattnap.api.v1alpha1.policy import POLICY, PolicySpec
from wattnap.api.v1alpha1.pool import POOL, PoolSpec
from wattnap.api.v1alpha1.profile import PROFILE, ProfileSpec
from wattnap.api.v1alpha1.schedule import SCHEDULE
from wattnap.api.v1alpha1.workload import LONGEST_HISTORY_DAYS, WORKLOAD, WorkloadSpec
from wattnap.core.energy.units import convert
from wattnap.core.lifecycle.equipment import ASSUMED_EQUIPMENT
from wattnap.core.lifecycle.machine_id import machine_id
from wattnap.core.model.constraints import selects
from wattnap.core.model.dependency_graph import Wiring, wire
from wattnap.core.model.depths import Rest
from wattnap.core.model.policy import PoolPolicy
from wattnap.core.model.profile import ASSUMED_PROFILE, Profile
from wattnap.core.reasons import Reason, Why
from wattnap.kube.blockers.pod_policy import CAUTIOUS, PodPolicy, to_pod_policy
from wattnap.kube.cache import Cache
from wattnap.kube.client.watch import Watch
from wattnap.kube.types.objects import Custom, Node

S = TypeVar("S", bound=Model)

READING_SPEC = "reading its spec"

_FORGETS_NOTHING = WorkloadSpec(history=f"{LONGEST_HISTORY_DAYS}d")
"""Stands in for a missing model, whose history may have been longer than the default."""


def parse(model: type[S], spec: Mapping[str, object]) -> S | Why:
    """Validate a spec, and return its model or why it is invalid.

    The API server has checked it, but perhaps against the CRD of another release.
    """
    try:
        return model.model_validate(dict(spec))
    except ValidationError as error:
        first = error.errors()[0]
        return Why(Reason.INVALID_SPEC, f"spec.{'.'.join(map(str, first['loc']))}: {first['msg']}")


@dataclass
class PoolEntry:
    """One PowerPool, resolved to its policy and its nodes, or with the problem that it has."""

    policy_name: str
    policy: PoolPolicy
    nodes: list[str]
    problem: Why | None
    booking_limits: tuple[int, float] = (0, 0)
    """The most nodes, and the most seconds."""
    time_zone: str = "UTC"
    equipment: list[str] = field(default_factory=list)
    """The keys of the equipment whose watts count as the pool's."""
    pod_policy: PodPolicy = CAUTIOUS


@dataclass
class DeviceEntry:
    """One PowerDevice, resolved to its profile and its meter, or with the problem that it has."""

    node: str
    spec: DeviceSpec | None
    profile: Profile = ASSUMED_PROFILE
    problem: Why | None = None
    rests: tuple[Rest, ...] = ()
    switches: str = ""
    meter: PrometheusMeter | None = None
    key: str = ""
    """What the core calls it: its node's name, or for equipment, one that no node can have."""
    delay_seconds: float | None = None
    depended_on: bool = False


@dataclass
class Inventory:
    """All of Wattnap's resources, resolved against each other and the nodes."""

    pools: dict[str, PoolEntry] = field(default_factory=dict)
    devices: dict[str, DeviceEntry] = field(default_factory=dict)
    policies: dict[str, PolicySpec | Why] = field(default_factory=dict)
    models: dict[str, WorkloadSpec | Why] = field(default_factory=dict)
    pool_of: dict[str, str] = field(default_factory=dict)
    devices_of: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    contested: dict[str, Why] = field(default_factory=dict)
    """The nodes that several pools select. None of those pools manages them."""
    owners: dict[str, str] = field(default_factory=dict)
    """The node of each systemUUID that only one node has."""
    wiring: Wiring | None = None

    def model_of(self, policy: PolicySpec) -> WorkloadSpec | Why:
        """Return the WorkloadModel that a policy names, the default one, or why it is unusable."""
        if not (name := policy.sleep.model):
            return WorkloadSpec()
        return self.models.get(name) or Why(
            Reason.MODEL_NOT_FOUND, f"there is no WorkloadModel {name}"
        )


def resolve(cache: Cache) -> Inventory:
    """Build the inventory from the cache, and record each resource's problem in its entry."""
    inventory, nodes = Inventory(), cache.nodes.items
    inventory.policies = _parse_all(cache.custom[POLICY.name], PolicySpec)
    inventory.models = _parse_all(cache.custom[WORKLOAD.name], WorkloadSpec)
    for name, spec in inventory.policies.items():
        if isinstance(spec, PolicySpec):
            inventory.policies[name] = _bad_rule(spec, cache.custom[SCHEDULE.name].items) or spec
    _add_pools(inventory, cache.custom[POOL.name], nodes)
    profiles = _parse_all(cache.custom[PROFILE.name], ProfileSpec)
    _add_devices(inventory, cache.custom[DEVICE.name], profiles, nodes)
    _find_device_conflicts(inventory)
    _wire_up(inventory)
    ids = {name: machine_id(node.status.node_info.system_uuid) for name, node in nodes.items()}
    uses = Counter(ids.values())
    inventory.owners = {id: name for name, id in ids.items() if id and uses[id] == 1}
    return inventory


def _parse_all(watch: Watch[Custom], model: type[S]) -> dict[str, S | Why]:
    return {
        name: watch.aside.attempt(resource, READING_SPEC, parse, model, resource.spec)
        for name, resource in watch.items.items()
    }


def _bad_rule(policy: PolicySpec, schedules: Mapping[str, Custom]) -> Why | None:
    for rule in policy.rules:
        name, unit = rule.when.schedule, rule.when.unit
        if name and name not in schedules:
            message = f"the rule {rule.name}: there is no EnergySchedule {name}"
            return Why(Reason.SCHEDULE_NOT_FOUND, message)
        try:
            if name and unit:
                convert(0, schedules[name].spec.get("unit") or unit, unit)
        except ValueError as error:
            return Why(Reason.UNIT_MISMATCH, f"the rule {rule.name}: {error}")
    return None


def _add_pools(inventory: Inventory, pools: Watch[Custom], nodes: Mapping[str, Node]) -> None:
    claims: defaultdict[str, list[str]] = defaultdict(list)
    for name, pool in sorted(pools.items.items()):
        entry = pools.aside.attempt(pool, READING_SPEC, _pool_entry, inventory, pool, nodes)
        if isinstance(entry, Why):
            entry = PoolEntry("", PoolPolicy(paused=entry), [], entry)
        inventory.pools[name] = entry
        for member in entry.nodes:
            claims[member].append(name)
    for node, names in sorted(claims.items()):
        if len(names) == 1:
            inventory.pool_of[node] = names[0]
            continue
        why = Why(Reason.POOL_CONFLICT, f"the pools {' and '.join(names)} each select {node}")
        inventory.contested[node] = why
        for name in names:
            inventory.pools[name].problem = inventory.pools[name].problem or why


def _pool_entry(inventory: Inventory, pool: Custom, nodes: Mapping[str, Node]) -> PoolEntry | Why:
    spec = parse(PoolSpec, pool.spec)
    if isinstance(spec, Why):
        return spec
    selector = to_selector(spec.node_selector)
    members = [n for n, node in nodes.items() if selects(selector, node.metadata.labels)]
    missing = Why(Reason.POLICY_NOT_FOUND, f"there is no EnergyPolicy {spec.policy}")
    found = inventory.policies.get(spec.policy, missing)
    problem, governing = (found, PolicySpec()) if isinstance(found, Why) else (None, found)
    if isinstance(model := inventory.model_of(governing), Why):
        problem, model = model, _FORGETS_NOTHING
    policy = replace(to_pool_policy(spec, governing, len(members), model), paused=problem)
    most_nodes = int(share(spec.bookings.max_nodes, len(members)))
    limits = most_nodes, seconds(spec.bookings.max_duration)
    pod_policy = to_pod_policy(governing.drain, spec.time_zone)
    return PoolEntry(
        spec.policy, policy, members, problem, limits, spec.time_zone, pod_policy=pod_policy
    )


def _add_devices(
    inventory: Inventory,
    devices: Watch[Custom],
    profiles: Mapping[str, ProfileSpec | Why],
    nodes: Mapping[str, Node],
) -> None:
    for name, device in sorted(devices.items.items()):
        entry = devices.aside.attempt(device, READING_SPEC, _device_entry, device, profiles, nodes)
        if isinstance(entry, Why):
            entry = DeviceEntry(str(device.spec.get("nodeName", "")), None, problem=entry)
        inventory.devices[name] = entry
        entry.key = entry.node or f"device/{name}"
        inventory.devices_of[entry.key].append(name)


def _device_entry(
    device: Custom, profiles: Mapping[str, ProfileSpec | Why], nodes: Mapping[str, Node]
) -> DeviceEntry | Why:
    spec = parse(DeviceSpec, device.spec)
    if isinstance(spec, Why):
        return spec
    # The search for conflicts reads all devices at once, so each is first tried alone.
    list(clashes([("", spec)]))
    entry = DeviceEntry(spec.node_name or "", spec)
    if spec.node_name and spec.node_name not in nodes:
        entry.problem = Why(Reason.NODE_NOT_FOUND, f"there is no Node {spec.node_name}")
    entry.meter = spec.prometheus
    if not spec.node_name:
        entry.profile = ASSUMED_EQUIPMENT
        entry.delay_seconds = seconds(spec.off_delay) if spec.off_delay else None
    if spec.profile:
        missing = Why(Reason.PROFILE_NOT_FOUND, f"there is no PowerProfile {spec.profile}")
        if isinstance(profile := profiles.get(spec.profile, missing), Why):
            entry.problem = profile
        else:
            entry.profile = to_profile(profile)
            entry.meter = entry.meter or profile.prometheus
    _add_depths(entry, spec, profiles.get(spec.profile or ""))
    return entry


def _add_depths(entry: DeviceEntry, spec: DeviceSpec, profile: ProfileSpec | Why | None) -> None:
    entry.switches = spec.switches
    try:
        entry.rests = to_rests(spec.sleep_depths, None if isinstance(profile, Why) else profile)
    except ValueError as error:
        entry.problem = entry.problem or Why(Reason.INVALID_SPEC, f"spec.sleepDepths: {error}")


def _find_device_conflicts(inventory: Inventory) -> None:
    specs = ((name, entry.spec) for name, entry in inventory.devices.items() if entry.spec)
    rivals = [(f"the {clash.target}", list(clash.fields)) for clash in clashes(specs)]
    # A device whose spec cannot be read still names its node.
    rivals += [(f"the node {node}", names) for node, names in inventory.devices_of.items()]
    for what, names in rivals:
        if len(names) > 1:
            why = Why(Reason.DEVICE_CONFLICT, f"the devices {' and '.join(names[:5])} name {what}")
            for name in names:
                inventory.devices[name].problem = why


def _wire_up(inventory: Inventory) -> None:
    devices = inventory.devices
    links: defaultdict[str, list[str]] = defaultdict(list)
    for entry in devices.values():
        for name in entry.spec.depends_on if entry.spec else ():
            if name in devices:
                links[entry.key].append(devices[name].key)
                devices[name].depended_on = True
            else:
                entry.problem = Why(Reason.DEVICE_NOT_FOUND, f"there is no PowerDevice {name}")
    if not links and all(entry.node for entry in devices.values()):
        return
    wiring = inventory.wiring = wire(links)
    cycle = ", ".join(sorted(name for name, e in devices.items() if e.key in wiring.cyclic))
    for entry in devices.values():
        if entry.key in wiring.cyclic:
            entry.problem = Why(Reason.DEPENDENCY_CYCLE, f"dependsOn goes in a circle: {cycle}")
        if entry.node or not entry.spec:
            continue
        users = (inventory.pool_of.get(user) for user in wiring.users.get(entry.key, ()))
        pool = entry.spec.pool or min(filter(None, users), default="")
        if pool in inventory.pools:
            inventory.pool_of[entry.key] = pool
            inventory.pools[pool].equipment.append(entry.key)
        elif pool:
            entry.problem = Why(Reason.POOL_NOT_FOUND, f"there is no PowerPool {pool}")
