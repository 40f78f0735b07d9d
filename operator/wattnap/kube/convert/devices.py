"""Works out which DRA devices a pod's resource claims ask for, and which a node has.

What cannot be judged of a claim is left out, so that no node is ruled out wrongly, and is reported
as not modelled.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

from wattnap.core.model.constraints import ANY_DEVICE, DEVICES, NOWHERE
from wattnap.core.model.dra import DeviceRequest, DraDevice
from wattnap.kube.convert.claim_needs import ClaimNeeds
from wattnap.kube.convert.device_selectors import Selectors, only_driver
from wattnap.kube.convert.selectors import from_node_selector
from wattnap.kube.types.dra import (
    DeviceClass,
    DeviceId,
    ExactRequest,
    ResourceClaim,
    ResourceClaimSpec,
    ResourceClaimTemplate,
    ResourceSlice,
)
from wattnap.kube.types.pods import Pod, PodClaim

_MOST_SELECTORS = 4096


def resource_claim_keys(pod: Pod) -> list[str]:
    """Return the keys of the ResourceClaims that the pod uses, as far as they are known yet."""
    return [key for each in pod.spec.resource_claims if (key := _claim_key(pod, each))]


def _claim_key(pod: Pod, wanted: PodClaim) -> str | None:
    """None if the claim has yet to be made from its template."""
    made = (each for each in pod.status.resource_claim_statuses if each.name == wanted.name)
    name = next(made, wanted).resource_claim_name
    return f"{pod.metadata.namespace}/{name}" if name else None


def devices_in(slices: Collection[ResourceSlice]) -> dict[DeviceId, DraDevice]:
    """Return the devices that the slices offer. Only the newest generation of each pool counts."""
    newest: dict[tuple[str, str], int] = {}
    specs = [each.spec for each in slices]
    for spec in specs:
        pool = spec.driver, spec.pool.name
        newest[pool] = max(spec.pool.generation, newest.get(pool, 0))
    return {
        (spec.driver, spec.pool.name, device.name): device.as_seen(spec.driver)
        for spec in specs
        if spec.pool.generation == newest[spec.driver, spec.pool.name]
        for device in spec.devices
    }


def count_devices(devices: Iterable[DeviceId]) -> Counter[str]:
    """Count the devices of each driver, and of all drivers together."""
    return Counter(key for driver, _, _ in devices for key in (DEVICES + driver, ANY_DEVICE))


@dataclass
class Devices:
    """The cluster's ResourceClaims, their templates and the DeviceClasses."""

    claims: Mapping[str, ResourceClaim] = field(default_factory=dict)
    templates: Mapping[str, ResourceClaimTemplate] = field(default_factory=dict)
    classes: Mapping[str, DeviceClass] = field(default_factory=dict)
    users: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The keys of the unfinished pods that name each claim."""
    readable: bool = False
    """Whether these objects could be listed. Before Kubernetes 1.34 they have other versions."""
    uncountable: frozenset[str] = frozenset()
    """The drivers with devices that belong to no single node, or that are not plain."""
    offered: Callable[[], Iterable[DraDevice]] = tuple
    _doubts: dict[Selectors, bool] = field(default_factory=dict)
    """Whether each fails on some device, upon which the scheduler gives the whole pod up."""

    def review_doubts(self, added: Collection[DraDevice]) -> bool:
        """Return whether a change of the slices may change which selectors can be evaluated."""
        doubts = self._doubts.items()
        if changed := any(doubt or None in map(selectors, added) for selectors, doubt in doubts):
            self._doubts.clear()
        return changed

    def held_by(self, pod: Pod) -> list[DeviceId]:
        """Return the devices of those claims that only this pod uses."""
        own = (key for key in resource_claim_keys(pod) if len(self.users.get(key, ())) == 1)
        return [device for key in own if key in self.claims for device in self.claims[key].held]

    def gather(self, needs: ClaimNeeds, pod: Pod, *, replacing: bool) -> None:
        """Add the needs of the pod's resource claims.

        With `replacing`, add what they would need for the pod that takes this one's place after an
        eviction.
        """
        if pod.spec.resource_claims and not self.readable:
            needs.unmodelled.append("a resource claim")
            return
        seen = set()
        for wanted in pod.spec.resource_claims:
            key, template_name = _claim_key(pod, wanted), wanted.resource_claim_template_name
            if template_name and (replacing or key not in self.claims):
                if template := self.templates.get(f"{pod.metadata.namespace}/{template_name}"):
                    self._gather_requests(needs, template.spec.spec)
                else:
                    needs.places.append(NOWHERE)
            elif key in seen:
                # kube-scheduler 1.34 finds such a pod a node, and then fails to bind it.
                needs.unmodelled.append(f"the resource claim {key} under two names")
            elif key:
                seen.add(key)
                self._gather_existing(needs, pod, key, replacing)

    def _gather_existing(self, needs: ClaimNeeds, pod: Pod, key: str, replacing: bool) -> None:
        claim = self.claims.get(key)
        if claim is None or claim.metadata.deletion_timestamp:
            needs.places.append(NOWHERE)
        if claim is None:
            return
        allocation, shared = claim.status.allocation, len(self.users.get(key, ())) > 1
        # A claim gives its devices back when its last pod is gone.
        if allocation is None or (replacing and not shared):
            self._gather_requests(needs, claim.spec)
            if shared:
                needs.unmodelled.append(f"the unallocated claim {key} together with another pod")
            return
        if allocation.node_selector:
            needs.places.append(from_node_selector(allocation.node_selector))
        if pod.spec.node_name and not shared:
            for entry, count in count_devices(claim.held).items():
                needs.counts[entry] += count

    def _gather_requests(self, needs: ClaimNeeds, spec: ResourceClaimSpec) -> None:
        if spec.devices.constraints:
            needs.unmodelled.append("a resource claim with constraints among its devices")
        for request in spec.devices.requests or ():
            if request.exactly is None:
                needs.unmodelled.append("a resource claim with firstAvailable")
            if options := (request.exactly,) if request.exactly else request.first_available:
                self._gather_request(needs, options)

    def _gather_request(self, needs: ClaimNeeds, options: tuple[ExactRequest, ...]) -> None:
        """Add the least that any of the options would take."""
        if any(each.device_class_name not in self.classes for each in options):
            needs.places.append(NOWHERE)
            return
        selectors = Selectors(tuple(map(self._expressions, options)))
        named = [set(filter(None, map(only_driver, each))) for each in selectors.alternatives]
        drivers = set.intersection(*named)
        if self._doubts_about(selectors):
            name = options[0].device_class_name
            needs.unmodelled.append(f"a CEL selector that fails on a device of the class {name}")
        if len(drivers) > 1:
            needs.places.append(NOWHERE)
        elif odd := (self.uncountable & drivers if drivers else self.uncountable):
            needs.unmodelled.append(f"the shared, partitioned or tainted devices of {min(odd)}")
        elif any(each.admin_access for each in options):
            needs.unmodelled.append("a resource claim with adminAccess")
        else:
            if any(each.allocation_mode != "ExactCount" or each.capacity for each in options):
                needs.unmodelled.append("a resource claim that asks for more than a device count")
            count = min(each.count for each in options)
            needs.devices.append(DeviceRequest(count, selectors))
            for key in (ANY_DEVICE, *(DEVICES + driver for driver in drivers)):
                needs.counts[key] += count

    def _expressions(self, request: ExactRequest) -> tuple[str, ...]:
        of_class = self.classes[request.device_class_name].spec.selectors
        return tuple(each.cel.expression for each in (*of_class, *request.selectors))

    def _doubts_about(self, selectors: Selectors) -> bool:
        if selectors not in self._doubts:
            if len(self._doubts) >= _MOST_SELECTORS:
                del self._doubts[next(iter(self._doubts))]
            self._doubts[selectors] = None in map(selectors, self.offered())
        return self._doubts[selectors]
