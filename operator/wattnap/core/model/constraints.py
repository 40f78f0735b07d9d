"""A pod's hard constraints, and the checks of kube-scheduler that look at one node alone."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct

from wattnap.core.model.dra import DeviceRequest

Labels = Mapping[str, str]
Resources = Mapping[str, int]
"""CPU is in thousandths of a core; everything else, `pods` included, in whole units."""
Requests = tuple[tuple[str, int], ...]

NAME_FIELD = "field:metadata.name"
"""Stands for the node's name in a Requirement. No label can have this key."""

# What CSI and DRA drivers offer on a node is listed in its allocatable resources, under these
# prefixes. No resource of Kubernetes has a colon in its name.
VOLUMES = "volumes:"
"""Before a CSI driver's name: its attach limit. A node without the entry has no limit."""
CAPACITY = "capacity:"
"""Before a StorageClass's name: the largest volume that can be provisioned, in bytes."""
DEVICES = "devices:"
"""Before a DRA driver's name: how many devices it offers."""
ANY_DEVICE = f"{DEVICES}*"
"""How many devices all DRA drivers offer together."""


class Requirement(Struct, frozen=True):
    """One expression of a selector: a key, an operator and values."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Return whether a label's value, or None for a missing label, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        try:
            difference = int(value or "") - int(self.values[0])
        except (ValueError, IndexError):
            return False
        return difference > 0 if self.operator == "Gt" else difference < 0


Selector = tuple[Requirement, ...]
"""All must hold."""
Alternatives = tuple[Selector, ...]
"""One must hold."""
NOWHERE: Alternatives = ()
ANYWHERE: Alternatives = ((),)


def only_node(name: str) -> Alternatives:
    """Return the node affinity that matches only the named node."""
    return ((Requirement(NAME_FIELD, "In", (name,)),),)


def selects(selector: Selector, labels: Labels) -> bool:
    """Return whether the labels meet every requirement of the selector."""
    return all(need.accepts(labels.get(need.key)) for need in selector)


def node_matches(conditions: tuple[Alternatives, ...], name: str, labels: Labels) -> bool:
    """Return whether the node matches at least one alternative of every condition."""
    return all(
        any(
            all(r.accepts(name if r.key == NAME_FIELD else labels.get(r.key)) for r in selector)
            for selector in alternatives
        )
        for alternatives in conditions
    )


class Taint(Struct, frozen=True):
    """A node's taint, reduced to what the scheduler compares."""

    key: str
    value: str
    effect: str


class Toleration(Struct, frozen=True):
    """A pod's toleration, reduced to what the scheduler compares."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def covers(self, taint: Taint) -> bool:
        """Return whether this toleration matches the taint."""
        equal = self.operator in ("", "Equal") and self.value == taint.value
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (equal or self.operator == "Exists")
        )


@lru_cache(maxsize=4096)
def tolerates(tolerations: tuple[Toleration, ...], taints: tuple[Taint, ...]) -> bool:
    """Return whether every taint is tolerated, apart from those that are PreferNoSchedule."""
    return all(
        taint.effect == "PreferNoSchedule" or any(each.covers(taint) for each in tolerations)
        for taint in taints
    )


class HostPort(Struct, frozen=True):
    """A port that a pod binds on its node. An empty address stands for all addresses."""

    port: int
    protocol: str = "TCP"
    address: str = ""
    """Empty for all of the node's addresses."""

    def clashes(self, other: "HostPort") -> bool:
        """Return whether the two ports cannot be bound on one node."""
        same_address = not self.address or not other.address or self.address == other.address
        return self.port == other.port and self.protocol == other.protocol and same_address


class PodTerm(Struct, frozen=True, cache_hash=True):
    """A selection of pods, with the topology key by which nodes count as the same place."""

    topology_key: str
    selector: Selector | None
    """None selects no pod."""
    namespaces: tuple[str, ...] | None
    """None stands for all."""

    def selects(self, namespace: str, labels: Labels) -> bool:
        """Return whether a pod with this namespace and these labels is among the term's."""
        return (
            self.selector is not None
            and (self.namespaces is None or namespace in self.namespaces)
            and selects(self.selector, labels)
        )


class Spread(Struct, frozen=True):
    """A topology spread constraint that is DoNotSchedule."""

    term: PodTerm
    max_skew: int
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class SharedVolume(Struct, frozen=True):
    """A PersistentVolumeClaim that several pods use. On one node it is attached only once."""

    claim: str
    limit: str
    """The attach limit that it counts towards, or "" for none."""
    one_pod: bool = False
    """It is ReadWriteOncePod."""


class UnboundClaim(Struct, frozen=True, cache_hash=True):
    """A PersistentVolumeClaim that gets its volume once its pod has a node."""

    size: int
    volumes: tuple[tuple[str, Alternatives], ...] = ()
    """The free PersistentVolumes that match it, the smallest first, each with its nodes."""
    provisioned_on: Alternatives = NOWHERE
    capacity: str = ""
    """The storage capacity that a new volume must fit in, or "" if its driver reports none."""


class DriverNeeds(Struct, frozen=True):
    """The needs of a pod that a node's CSI and DRA drivers must meet.

    Volumes and devices that no other pod uses are only counted, so that replicas have equal needs.
    """

    counts: Requests = ()
    shared: tuple[SharedVolume, ...] = ()
    unbound: tuple[UnboundClaim, ...] = ()
    """The smallest first, which is the order in which kube-scheduler matches them."""
    installed: tuple[str, ...] = ()
    """The entries of the CSI drivers that the node must have."""
    devices: tuple[DeviceRequest, ...] = ()
    """The selectors of those devices among the counts that are not allocated yet."""


class Needs(Struct, frozen=True, cache_hash=True):
    """The hard constraints of a pod. Pods with equal needs are placed as a group."""

    requests: Requests
    """Without zeros, and with ("pods", 1)."""
    node_affinity: tuple[Alternatives, ...] = ()
    volume_affinity: tuple[Alternatives, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spreads: tuple[Spread, ...] = ()
    unmodelled: str = ""
    """Names a further constraint that the core cannot judge."""
    from_drivers: DriverNeeds | None = None

    def suits(self, name: str, labels: Labels, taints: tuple[Taint, ...]) -> bool:
        """Return whether the node's labels and taints admit the pod, whatever its free room."""
        if taints and not tolerates(self.tolerations, taints):
            return False
        conditions = self.node_affinity + self.volume_affinity
        return not conditions or node_matches(conditions, name, labels)


def how_many(requests: Requests, room: Resources, at_most: int) -> int:
    """Return how many pods with these requests fit in the room, up to `at_most`."""
    for resource, amount in requests:
        fit = room.get(resource, 0) // amount
        if fit < at_most:
            if fit <= 0:
                return 0
            at_most = fit
    return at_most


def less(room: Resources, requests: Requests, count: int = 1) -> dict[str, int]:
    """Return the room that is left after `count` pods with these requests."""
    left = dict(room)
    for resource, amount in requests:
        left[resource] = left.get(resource, 0) - amount * count
    return left
