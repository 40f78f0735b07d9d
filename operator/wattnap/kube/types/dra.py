"""The fields that Wattnap reads of the objects of dynamic resource allocation (DRA)."""

from typing import Any

from msgspec import field

from wattnap.core.model.dra import DraDevice
from wattnap.kube.types.objects import Fields, Named, NodeSelector, Object

RESOURCE_API = "/apis/resource.k8s.io/v1"

DeviceId = tuple[str, str, str]
"""The names of its driver, its pool and itself."""


class _Cel(Fields):
    expression: str = ""


class DeviceSelector(Fields):
    """A CEL expression that chooses among devices."""

    cel: _Cel = field(default_factory=_Cel)


class _ClassSpec(Fields):
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceClass(Object):
    """A DeviceClass, whose selectors say which devices belong to it."""

    spec: _ClassSpec = field(default_factory=_ClassSpec)


class _Capacity(Fields):
    value: str


class _Device(Fields):
    name: str
    attributes: dict[str, dict[str, Any]] = {}
    """Each has one key, which is the type of its value."""
    capacity: dict[str, _Capacity] = {}
    taints: tuple[Named, ...] = ()
    consumes_counters: tuple[Named, ...] = ()
    allow_multiple_allocations: bool = False

    def as_seen(self, driver: str) -> DraDevice:
        attributes = (
            (name, f"{kind}:{str(value).lower() if kind == 'bool' else value}")
            for name, typed in self.attributes.items()
            for kind, value in typed.items()
            if kind in ("string", "int", "bool", "version")
        )
        capacity = ((name, each.value) for name, each in self.capacity.items())
        return DraDevice(driver, tuple(sorted(attributes)), tuple(sorted(capacity)))


class _Pool(Fields):
    name: str
    generation: int = 0


class _SliceSpec(Fields):
    driver: str
    pool: _Pool
    node_name: str = ""
    devices: tuple[_Device, ...] = ()


class ResourceSlice(Object):
    """A ResourceSlice: some of the devices that a driver offers."""

    spec: _SliceSpec

    @property
    def plain(self) -> bool:
        """Whether each of the slice's devices serves exactly one claim, whichever that is."""
        return not any(
            each.taints or each.consumes_counters or each.allow_multiple_allocations
            for each in self.spec.devices
        )


class ExactRequest(Fields):
    """A claim's request for a number of devices of one class."""

    device_class_name: str
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    capacity: Named | None = None


class _Request(Fields):
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()


class _Wanted(Fields):
    requests: tuple[_Request, ...] | None = None
    constraints: tuple[Named, ...] = ()


class ResourceClaimSpec(Fields):
    """The device requests of a ResourceClaim or of its template."""

    devices: _Wanted = field(default_factory=_Wanted)


class _Result(Fields):
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None


class _Results(Fields):
    results: tuple[_Result, ...] = ()


class _Allocation(Fields):
    devices: _Results = field(default_factory=_Results)
    node_selector: NodeSelector | None = None


class _ClaimStatus(Fields):
    allocation: _Allocation | None = None


class ResourceClaim(Object):
    """A ResourceClaim, with the devices that are allocated to it."""

    spec: ResourceClaimSpec = field(default_factory=ResourceClaimSpec)
    status: _ClaimStatus = field(default_factory=_ClaimStatus)

    @property
    def held(self) -> list[DeviceId]:
        """The devices that no other claim can get while this one is allocated."""
        results = self.status.allocation.devices.results if self.status.allocation else ()
        return [(each.driver, each.pool, each.device) for each in results if not each.admin_access]


class _TemplateSpec(Fields):
    spec: ResourceClaimSpec = field(default_factory=ResourceClaimSpec)


class ResourceClaimTemplate(Object):
    """A ResourceClaimTemplate, from which each pod gets a claim of its own."""

    spec: _TemplateSpec
