"""Works out what a pod's volumes ask of a node, as kube-scheduler's volume plugins do."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from wattnap.core.model.constraints import (
    ANYWHERE,
    CAPACITY,
    NOWHERE,
    VOLUMES,
    Alternatives,
    Requirement,
    SharedVolume,
    UnboundClaim,
    only_node,
    selects,
)
from wattnap.kube.convert.claim_needs import ClaimNeeds
from wattnap.kube.convert.csi import CsiDriver, CsiNode
from wattnap.kube.convert.requests import amount
from wattnap.kube.convert.selectors import from_expressions, from_label_selector, from_node_selector
from wattnap.kube.types.objects import Claim, ClaimSpec, Meta, PersistentVolume, StorageClass
from wattnap.kube.types.pods import Pod, Volume

_STATIC = "kubernetes.io/no-provisioner"
_IN_TREE = "kubernetes.io/"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_OLD_CLASS = "volume.beta.kubernetes.io/storage-class"
_MANY_NODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})
# Each label of a zone or a region, with the label that a node may have in its place.
_ZONE_LABELS = {
    f"{domain}/{name}": f"topology.kubernetes.io/{name}"
    for domain in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for name in ("zone", "region")
}
_IN_NO_ZONE = tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS)


def claim_keys(pod: Pod) -> list[str]:
    """Return the keys of the pod's PersistentVolumeClaims, ephemeral ones included."""
    return [key for volume in pod.spec.volumes if (key := _claim_key(pod, volume))]


def _claim_key(pod: Pod, volume: Volume) -> str | None:
    if claim := volume.persistent_volume_claim:
        return f"{pod.metadata.namespace}/{claim.claim_name}"
    return f"{pod.metadata.key}-{volume.name}" if volume.ephemeral else None


def is_free(volume: PersistentVolume) -> bool:
    """Return whether a claim that is not bound yet could get the volume."""
    return not volume.metadata.deletion_timestamp and volume.status.phase in ("", "Available")


@dataclass(frozen=True)
class Storage:
    """The cluster's claims, volumes, StorageClasses and CSI drivers."""

    claims: Mapping[str, Claim] = field(default_factory=dict)
    volumes: Mapping[str, PersistentVolume] = field(default_factory=dict)
    classes: Mapping[str, StorageClass] = field(default_factory=dict)
    drivers: Mapping[str, CsiDriver] = field(default_factory=dict)
    csi_nodes: Mapping[str, CsiNode] = field(default_factory=dict)
    users: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The keys of the unfinished pods that name each claim."""
    free_by_class: dict[str, list[PersistentVolume]] = field(default_factory=dict)
    """Filled on demand. Whoever changes a free volume in `volumes` clears it."""

    def bound(self, claim_key: str) -> PersistentVolume | None:
        """Return the volume that a claim is bound to, or None."""
        claim = self.claims.get(claim_key)
        return self.volumes.get(claim.spec.volume_name) if claim else None

    def gather(self, needs: ClaimNeeds, pod: Pod, *, replacing: bool) -> None:
        """Add the needs of the pod's volumes.

        With `replacing`, add what they would need for the pod that takes this one's place after an
        eviction.
        """
        seen = set()
        for volume in pod.spec.volumes:
            key = _claim_key(pod, volume)
            if key is None:
                # kube-scheduler does not look at an inline CSI volume, but the kubelet does.
                if not _needs_no_driver(volume) and (replacing or not volume.csi):
                    needs.unmodelled.append(_of_unknown_limits(volume.name))
            elif volume.ephemeral and (replacing or key not in self.claims):
                spec = volume.ephemeral.volume_claim_template.spec
                self._gather_new(needs, pod, key, spec, replacing)
            elif key not in seen:
                seen.add(key)
                self._gather_existing(needs, pod, key, replacing)

    def _gather_new(
        self, needs: ClaimNeeds, pod: Pod, key: str, spec: ClaimSpec, replacing: bool
    ) -> None:
        """For the claim of a generic ephemeral volume, which is made anew for each pod."""
        name = self._default_class() if spec.storage_class_name is None else spec.storage_class_name
        storage_class, present = self.classes.get(name), self.bound(key)
        if storage_class and storage_class.volume_binding_mode != "Immediate":
            self._gather_unbound(needs, pod, Claim(Meta(), spec), storage_class, replacing)
        elif not (replacing and present):
            needs.places.append(NOWHERE)
        elif not storage_class or storage_class.provisioner == _STATIC or _is_confined(present):
            needs.unmodelled.append(
                f"the ephemeral claim {key}, whose next volume is chosen without regard to the pod"
            )
        if storage_class:
            self._count(needs, pod, _driver_of_class(storage_class), replacing)

    def _gather_existing(self, needs: ClaimNeeds, pod: Pod, key: str, replacing: bool) -> None:
        claim = self.claims.get(key)
        if claim is None or claim.metadata.deletion_timestamp:
            # kube-scheduler places no pod with such a claim.
            needs.places.append(NOWHERE)
        if claim is None:
            return
        volume, storage_class = self.bound(key), self.classes.get(_class_of(claim))
        shared, driver = len(self.users.get(key, ())) > 1, ""
        if volume and claim.status.phase in ("", "Bound"):
            needs.places += [_reach(volume), *_zones(volume)]
            spec = volume.spec
            driver = spec.csi.driver if spec.csi else ""
            if not (spec.csi or spec.nfs or spec.local or spec.host_path):
                needs.unmodelled.append(_of_unknown_limits(key))
            if replacing and shared and not spec.nfs and _MANY_NODES.isdisjoint(spec.access_modes):
                # kube-scheduler could part the pods, and the volume attaches to one node only.
                needs.places.append(NOWHERE)
                needs.unmodelled.append(f"the ReadWriteOnce claim {key} together with another pod")
        elif (
            claim.spec.volume_name
            or not storage_class
            or storage_class.volume_binding_mode == "Immediate"
        ):
            # The pod waits for its volume, which no wake would bring.
            needs.places.append(NOWHERE)
        else:
            self._gather_unbound(needs, pod, claim, storage_class, replacing)
            driver = _driver_of_class(storage_class)
            if shared:
                needs.unmodelled.append(f"the unbound claim {key} together with another pod")
        one_pod = "ReadWriteOncePod" in claim.spec.access_modes
        if shared and (driver or one_pod):
            needs.shared.append(SharedVolume(key, driver and VOLUMES + driver, one_pod))
        self._count(needs, pod, driver, replacing, 0 if shared else 1)

    def _count(
        self, needs: ClaimNeeds, pod: Pod, driver: str, replacing: bool, volumes: int = 1
    ) -> None:
        if driver and volumes:
            needs.counts[VOLUMES + driver] += volumes
        # A driver that registers with this node would register with any other that it runs on.
        home = self.csi_nodes.get(pod.spec.node_name) if replacing else None
        if home and any(each.name == driver for each in home.spec.drivers or ()):
            needs.installed.add(VOLUMES + driver)

    def _gather_unbound(
        self, needs: ClaimNeeds, pod: Pod, claim: Claim, of_class: StorageClass, replacing: bool
    ) -> None:
        if pod.spec.node_name and not replacing:
            return
        size = amount("storage", claim.spec.resources.requests.get("storage", "0"))
        provisioned_on = NOWHERE
        if of_class.provisioner != _STATIC:
            terms = (each.match_label_expressions for each in of_class.allowed_topologies)
            provisioned_on = tuple(map(from_expressions, terms)) or ANYWHERE
            if not _driver_of_class(of_class):
                needs.unmodelled.append(f"the in-tree provisioner {of_class.provisioner}")
        volumes: tuple[tuple[str, Alternatives], ...] = ()
        if node := claim.metadata.annotations.get(_SELECTED_NODE):
            needs.places.append(only_node(node))
        else:
            matching = self._matching(claim, of_class.metadata.name, size)
            volumes = tuple((each.metadata.name, _reach(each)) for each in matching)
        driver = self.drivers.get(of_class.provisioner)
        reports = driver is not None and driver.spec.storage_capacity
        capacity = CAPACITY + of_class.metadata.name if reports else ""
        needs.unbound.append(UnboundClaim(size, volumes, provisioned_on, capacity))
        places = dict.fromkeys([*provisioned_on, *(t for _, reach in volumes for t in reach)])
        needs.places.append(ANYWHERE if () in places else tuple(places))

    def _matching(self, claim: Claim, class_name: str, size: int) -> list[PersistentVolume]:
        if class_name not in self.free_by_class:
            free = (v for v in self.volumes.values() if is_free(v) and _class_of(v) == class_name)
            self.free_by_class[class_name] = sorted(free, key=_size)
        spec, selector = claim.spec, from_label_selector(claim.spec.selector) or ()
        found = []
        for volume in self.free_by_class[class_name]:
            if (
                _size(volume) < size
                or volume.spec.volume_mode != spec.volume_mode
                or volume.spec.volume_attributes_class_name != spec.volume_attributes_class_name
            ):
                continue
            if reserved := volume.spec.claim_ref:
                if reserved.key == claim.metadata.key and reserved.uid in ("", claim.metadata.uid):
                    return [volume]
            elif selects(selector, volume.metadata.labels) and all(
                mode in volume.spec.access_modes for mode in spec.access_modes
            ):
                found.append(volume)
        return found

    def _default_class(self) -> str:
        """Of several default classes, the API server takes the newest."""
        metas = (each.metadata for each in self.classes.values())
        defaults = [meta for meta in metas if meta.annotations.get(_DEFAULT_CLASS) == "true"]
        defaults.sort(key=lambda meta: meta.name)
        return max(defaults, key=lambda meta: str(meta.creation_timestamp), default=Meta()).name


def _class_of(item: Claim | PersistentVolume) -> str:
    return item.metadata.annotations.get(_OLD_CLASS, item.spec.storage_class_name or "")


def _driver_of_class(storage_class: StorageClass) -> str:
    return "" if storage_class.provisioner.startswith(_IN_TREE) else storage_class.provisioner


def _size(volume: PersistentVolume) -> int:
    return amount("storage", volume.spec.capacity.get("storage", "0"))


def _reach(volume: PersistentVolume) -> Alternatives:
    affinity = volume.spec.node_affinity
    return from_node_selector(affinity.required) if affinity and affinity.required else ANYWHERE


def _zones(volume: PersistentVolume) -> Iterator[Alternatives]:
    """Yield the node affinities that the volume's zone labels imply.

    A node must be in the zones that the volume's labels name, unless it is in none at all.
    """
    for key, successor in _ZONE_LABELS.items():
        if value := volume.metadata.labels.get(key):
            zones = tuple(value.split("__"))
            by_successor = (Requirement(key, "DoesNotExist"), Requirement(successor, "In", zones))
            yield (Requirement(key, "In", zones),), by_successor, _IN_NO_ZONE


def _is_confined(volume: PersistentVolume) -> bool:
    return _reach(volume) != ANYWHERE or any(_zones(volume))


def _needs_no_driver(volume: Volume) -> bool:
    from_api = volume.projected or volume.config_map or volume.secret or volume.downward_api
    return bool(from_api or volume.empty_dir or volume.host_path or volume.nfs or volume.image)


def _of_unknown_limits(name: str) -> str:
    return f"the volume {name}, whose driver may limit where it attaches"
