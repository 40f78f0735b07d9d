"""Counts the DRA devices that a pod's resource claims ask for, and those that a node has.

Devices are told apart only by their driver. A claim that is choosier than that is counted as if it
were not, so that no node is ruled out wrongly, and is reported as not modelled.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from wattnap.core.model.constraints import ANY_DEVICE, DEVICES, NOWHERE
from wattnap.kube.convert.claim_needs import ClaimNeeds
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

_BY_DRIVER = re.compile(r"""\s*device\.driver\s*==\s*(["'])([\w.-]+)\1\s*""")


def resource_claim_keys(pod: Pod) -> list[str]:
    """Return the keys of the ResourceClaims that the pod uses, as far as they are known yet."""
    return [key for each in pod.spec.resource_claims if (key := _claim_key(pod, each))]


def _claim_key(pod: Pod, wanted: PodClaim) -> str | None:
    """None if the claim has yet to be made from its template."""
    made = (each for each in pod.status.resource_claim_statuses if each.name == wanted.name)
    name = next(made, wanted).resource_claim_name
    return f"{pod.metadata.namespace}/{name}" if name else None


def devices_in(slices: Collection[ResourceSlice]) -> set[DeviceId]:
    """Return the devices that the slices offer. Only the newest generation of each pool counts."""
    newest: dict[tuple[str, str], int] = {}
    specs = [each.spec for each in slices]
    for spec in specs:
        pool = spec.driver, spec.pool.name
        newest[pool] = max(spec.pool.generation, newest.get(pool, 0))
    return {
        (spec.driver, spec.pool.name, device.name)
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
            if request.exactly:
                self._gather_request(needs, request.exactly)
            else:
                needs.unmodelled.append("a resource claim with firstAvailable")

    def _gather_request(self, needs: ClaimNeeds, request: ExactRequest) -> None:
        device_class = self.classes.get(request.device_class_name)
        if device_class is None:
            needs.places.append(NOWHERE)
            return
        drivers = set()
        for selector in (*device_class.spec.selectors, *request.selectors):
            if match := _BY_DRIVER.fullmatch(selector.cel.expression):
                drivers.add(match[2])
            else:
                needs.unmodelled.append(
                    f"a CEL selector for devices of the class {request.device_class_name}"
                )
        if len(drivers) > 1:
            needs.places.append(NOWHERE)
        elif odd := (self.uncountable & drivers if drivers else self.uncountable):
            needs.unmodelled.append(f"the shared, partitioned or tainted devices of {min(odd)}")
        elif request.admin_access:
            needs.unmodelled.append("a resource claim with adminAccess")
        else:
            if request.allocation_mode != "ExactCount" or request.capacity:
                needs.unmodelled.append("a resource claim that asks for more than a device count")
            for key in (ANY_DEVICE, *(DEVICES + driver for driver in drivers)):
                needs.counts[key] += request.count
