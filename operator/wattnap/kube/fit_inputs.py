"""Watches the objects, other than pods and nodes, that decide where a pod fits.

It notes which pods and nodes each change concerns, so that the cache converts only those again,
and only once for a whole burst.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Protocol, TypeVar

from wattnap.core.model.snapshot import PodView
from wattnap.kube.client.watch import Watch
from wattnap.kube.convert import csi
from wattnap.kube.convert.admission import Admission, LimitRange, ResourceQuota, RuntimeClass
from wattnap.kube.convert.devices import Devices, devices_in, resource_claim_keys
from wattnap.kube.convert.node_drivers import NodeDrivers
from wattnap.kube.convert.spec_needs import selects_namespaces
from wattnap.kube.convert.templates import CONTROLLERS, Controller
from wattnap.kube.convert.volumes import Storage, claim_keys, is_free
from wattnap.kube.pod_views import Surroundings
from wattnap.kube.types import dra
from wattnap.kube.types.objects import Claim, Node, Object, PersistentVolume, StorageClass
from wattnap.kube.types.pods import Pod

T = TypeVar("T", bound=Object)

_RUNTIME_CLASSES = "/apis/node.k8s.io/v1/runtimeclasses"


class Follow(Protocol):
    """The cache's function that starts a watch on one more collection."""

    def __call__(
        self,
        path: str,
        shape: type[T],
        on_change: Callable[[T | None, T | None], None],
        *,
        optional: bool = False,
        shrink: Callable[[T], None] = ...,
    ) -> Watch[T]:
        """Add a watch that calls `on_change` for each change, and return it."""


class FitInputs:
    """Follows volumes, devices, templates and namespaces, and which pods depend on each."""

    def __init__(self, follow: Follow, pods: Mapping[str, Pod], nodes: Mapping[str, Node]) -> None:
        self._pods = pods
        self.admission_changed = False
        """Whether the pods that DaemonSets would make may have changed. The reader clears it."""
        self._stale_pods: set[str] = set()
        self._stale_owners: set[str] = set()
        self._stale_namespaces: set[str] = set()
        self._claim_users: dict[str, set[str]] = {}
        self._device_users: dict[str, set[str]] = {}
        self._with_volumes: set[str] = set()
        self._with_devices: set[str] = set()
        self._with_unbound_claims: set[str] = set()
        self._selecting_namespaces: set[str] = set()
        self._groups = (
            self._with_volumes,
            self._with_devices,
            self._with_unbound_claims,
            self._selecting_namespaces,
        )
        self._controllers: dict[str, Controller] = {}
        self._limit_ranges: dict[str, dict[str, LimitRange]] = {}
        self._exceeded_quotas: dict[str, dict[str, ResourceQuota]] = {}
        self.drivers = NodeDrivers(nodes)
        self.storage = self._follow_storage(follow)
        self._devices = self._follow_devices(follow)
        for path in CONTROLLERS:
            follow(path, Controller, self._on_controller, shrink=Controller.shrink)
        follow("/api/v1/limitranges", LimitRange, self._on_limit_range)
        follow("/api/v1/resourcequotas", ResourceQuota, self._on_quota)
        runtimes = follow(_RUNTIME_CLASSES, RuntimeClass, self._on_runtime_class)
        self.surroundings = Surroundings(
            self._devices,
            follow("/api/v1/namespaces", Object, self._on_namespace).items,
            Admission(self._limit_ranges, runtimes.items, self._exceeded_quotas),
            self._controllers,
        )

    def _follow_storage(self, follow: Follow) -> Storage:
        on_claim = partial(self._on_claim, self._claim_users)
        for_all, api = partial(self._concerns, self._with_volumes), csi.STORAGE_API
        follow(csi.ATTACHMENTS, csi.Attachment, self.drivers.on_attachment)
        follow(f"{api}/csistoragecapacities", csi.StorageCapacity, self.drivers.on_capacity)
        return Storage(
            follow("/api/v1/persistentvolumeclaims", Claim, on_claim).items,
            follow("/api/v1/persistentvolumes", PersistentVolume, self._on_volume).items,
            follow(f"{api}/storageclasses", StorageClass, for_all).items,
            follow(f"{api}/csidrivers", csi.CsiDriver, for_all).items,
            follow(f"{api}/csinodes", csi.CsiNode, self._on_csi_node).items,
            self._claim_users,
        )

    def _follow_devices(self, follow: Follow) -> Devices:
        def optional(plural: str, shape: type[T], on_change: Any) -> Watch[T]:
            return follow(f"{dra.RESOURCE_API}/{plural}", shape, on_change, optional=True)

        for_all = partial(self._concerns, self._with_devices)
        slices = optional("resourceslices", dra.ResourceSlice, self._on_slice)
        claims = optional("resourceclaims", dra.ResourceClaim, self._on_resource_claim)
        templates = optional("resourceclaimtemplates", dra.ResourceClaimTemplate, for_all)
        classes = optional("deviceclasses", dra.DeviceClass, for_all)
        self._device_watches: list[Watch[Any]] = [slices, claims, templates, classes]
        found = claims.items, templates.items, classes.items, self._device_users
        return Devices(*found, offered=self.drivers.all_devices)

    def on_pod(self, old: Pod | None, new: Pod | None) -> None:
        """Record which claims a pod uses. Call it before the new pod is converted."""
        key = pod.metadata.key if (pod := new or old) else ""
        for users, keys_of in (
            (self._claim_users, claim_keys),
            (self._device_users, resource_claim_keys),
        ):
            before, after = (set(keys_of(each)) if each else set() for each in (old, new))
            for claim in before ^ after:
                pods = users.setdefault(claim, set())
                pods ^= {key}
                # A pod's needs say only whether a claim has other users, not how many.
                if len(pods) <= 2:
                    self._stale_pods |= pods - {key}
                if not pods:
                    del users[claim]
        if old:
            for group in self._groups:
                group.discard(key)

    def note(self, pod: Pod, view: PodView) -> None:
        """Remember which objects the pod's view was worked out from."""
        key, needs = view.key, view.replacement or view.needs
        if claim_keys(pod):
            self._with_volumes.add(key)
        if pod.spec.resource_claims:
            self._with_devices.add(key)
        if needs.from_drivers and needs.from_drivers.unbound:
            self._with_unbound_claims.add(key)
        else:
            self._with_unbound_claims.discard(key)
        if (needs.affinity or needs.anti_affinity) and selects_namespaces(pod.spec):
            self._selecting_namespaces.add(key)

    def take_stale_pods(self) -> list[Pod]:
        """Return the pods whose views may be out of date, for the caller to convert again."""
        devices = self._devices
        now = all(watch.served for watch in self._device_watches), self.drivers.uncountable()
        if now != (devices.readable, devices.uncountable):
            devices.readable, devices.uncountable = now
            self._stale_pods |= self._with_devices
            self.admission_changed = True
        keys, self._stale_pods = self._stale_pods, set()
        if self._stale_owners or self._stale_namespaces:
            keys.update(key for key, pod in self._pods.items() if self._has_stale_template(pod))
            self._stale_owners.clear()
            self._stale_namespaces.clear()
        return [self._pods[key] for key in keys if key in self._pods]

    def _has_stale_template(self, pod: Pod) -> bool:
        meta = pod.metadata
        for owner in meta.owner_references:
            if owner.uid in self._stale_owners:
                return True
        return meta.namespace in self._stale_namespaces

    def _concerns(self, pods: Iterable[str], *_: object) -> None:
        self._stale_pods.update(pods)
        self.admission_changed = True

    def _on_claim(self, users: Mapping[str, set[str]], *versions: Object | None) -> None:
        for claim in filter(None, versions):
            self._stale_pods.update(users.get(claim.metadata.key, ()))

    def _on_slice(self, old: dra.ResourceSlice | None, new: dra.ResourceSlice | None) -> None:
        self.drivers.on_slice(old, new)
        if self._devices.review_doubts(devices_in([new] if new else []).values()):
            self._concerns(self._with_devices)

    def _on_resource_claim(
        self, old: dra.ResourceClaim | None, new: dra.ResourceClaim | None
    ) -> None:
        self._on_claim(self._device_users, old, new)
        self.drivers.on_resource_claim(old, new)

    def _on_volume(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        for volume in filter(None, (old, new)):
            if claim := volume.spec.claim_ref:
                self._stale_pods.update(self._claim_users.get(claim.key, ()))
            if is_free(volume):
                self.storage.free_by_class.clear()
                self._stale_pods |= self._with_unbound_claims

    def _on_csi_node(self, old: csi.CsiNode | None, new: csi.CsiNode | None) -> None:
        if (name := self.drivers.on_csi_node(old, new)) is not None:
            pods = filter(None, map(self._pods.get, self._with_volumes))
            self._stale_pods.update(pod.metadata.key for pod in pods if pod.spec.node_name == name)

    def _on_namespace(self, old: Object | None, new: Object | None) -> None:
        if not (old and new) or old.metadata.labels != new.metadata.labels:
            self._concerns(self._selecting_namespaces)
            self.surroundings.replacements.clear()

    def _on_controller(self, old: Controller | None, new: Controller | None) -> None:
        if old:
            self._controllers.pop(old.metadata.uid, None)
        if new is None or new.spec.template is None:
            return
        self._controllers[new.metadata.uid] = new
        # Most changes are of its count of replicas.
        if self._pods and (old is None or old.outline != new.outline):
            self._stale_owners.add(new.metadata.uid)
            self.surroundings.replacements.clear()

    def _on_limit_range(self, old: LimitRange | None, new: LimitRange | None) -> None:
        self._file(self._limit_ranges, old, new)

    def _on_quota(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        was, now = (each if each and each.exceeded else None for each in (old, new))
        if bool(was) != bool(now):
            self._file(self._exceeded_quotas, was, now)

    def _file(self, by_namespace: dict[str, dict[str, T]], old: T | None, new: T | None) -> None:
        if old:
            del by_namespace[old.metadata.namespace][old.metadata.key]
        if new:
            by_namespace.setdefault(new.metadata.namespace, {})[new.metadata.key] = new
        self._readmit(each.metadata.namespace for each in (old, new) if each)

    def _on_runtime_class(self, *_: RuntimeClass | None) -> None:
        self._readmit(self.surroundings.namespaces)

    def _readmit(self, namespaces: Iterable[str]) -> None:
        self.admission_changed = True
        self.surroundings.replacements.clear()
        if self._pods:
            self._stale_namespaces.update(namespaces)
