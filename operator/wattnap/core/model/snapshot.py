"""The cluster as the core sees it. Views are immutable, so callers rebuild only those that
changed, and everything that one node's pods imply is worked out once, when its view is built."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from wattnap.core.energy.signal import Signal
from wattnap.core.model.constraints import HostPort, Labels, Needs, PodTerm, Resources, Taint
from wattnap.core.model.dependency_graph import Equipment, Wiring
from wattnap.core.model.device import DeviceState
from wattnap.core.model.dra import NodeDevices
from wattnap.core.model.job_events import WorkEvent
from wattnap.core.model.profile import ASSUMED_PROFILE, Profile
from wattnap.core.reasons import Why

if TYPE_CHECKING:
    from wattnap.core.model.catalog import Catalog, Cover

HOSTNAME = "kubernetes.io/hostname"


class PodView(Struct, frozen=True):
    """A pod as the core sees it: its needs, its owner, and whether it may be evicted."""

    uid: str
    name: str
    needs: Needs
    namespace: str = "default"
    labels: Labels = {}
    priority: int = 0
    daemon: bool = False
    """A DaemonSet's pod or a static pod. It belongs to its node, and keeps none awake."""
    eviction_blocker: Why | None = None
    """Why it must not be evicted."""
    terminating: bool = False
    unschedulable: bool = False
    """The scheduler has tried it and found no node. Until then it wakes nothing."""
    nominated_node: str = ""
    owner: str = ""
    """The UID of its controller."""
    blocks: str = ""
    """What it reads, as its annotation says."""
    replacement: Needs | None = None
    """What the pod that its controller would create in its place needs, if that differs."""
    apart: PodTerm | None = None
    """The replicas from which it asks to run apart, by a rule or by a preference."""
    ready: bool = True
    working_since: float | None = None
    """When it began work that an eviction would throw away. None for a pod that serves."""
    eviction_weight: float = 1
    """How much its eviction disturbs, in multiples of an ordinary pod's."""

    @property
    def key(self) -> str:
        """The pod's NAMESPACE/NAME."""
        return f"{self.namespace}/{self.name}"


class NodeView(Struct, frozen=True):
    """A node as the core sees it, with its pods and its free room. Build it with `node_view`."""

    name: str
    pool: str
    state: DeviceState
    profile: Profile
    labels: Labels
    taints: tuple[Taint, ...]
    allocatable: Resources
    usable: bool
    """If awake, it takes pods. If not, it could be woken and would take them then."""
    blocker: Why | None
    """Why it must not sleep, whatever runs on it."""
    hold: Why | None
    """Why it must be awake now."""
    pods: tuple[PodView, ...]
    workload: tuple[PodView, ...]
    free: Resources
    utilization: float
    """The largest share of any resource that its workload requests."""
    eviction_blocker: Why | None
    host_ports: tuple[HostPort, ...]
    repels: tuple[PodTerm, ...]
    shared_watts: float = 0
    """Its share of what it depends on. A decision sets this and the next two."""
    rack: int = 0
    """Equal for nodes that depend on the same things."""
    wait_seconds: float = 0
    """How long those take to come up."""
    dra_devices: NodeDevices = ()
    """Empty also if only their number is known."""


def node_view(
    name: str,
    allocatable: Resources,
    pods: Sequence[PodView] = (),
    *,
    pool: str = "",
    state: DeviceState = DeviceState(),  # noqa: B008 (frozen)
    profile: Profile = ASSUMED_PROFILE,
    labels: Labels | None = None,
    taints: tuple[Taint, ...] = (),
    usable: bool = True,
    blocker: Why | None = None,
    hold: Why | None = None,
    dra_devices: NodeDevices = (),
) -> NodeView:
    """Build a node's view, working out its free room and its utilization from its pods.

    `pods` includes the daemons that the node will run once awake. `taints` leaves out those that
    only say that it sleeps.
    """
    free = dict(allocatable)
    used: dict[str, int] = {}
    workload = []
    eviction_blocker = None
    ports: tuple[HostPort, ...] = ()
    repels: tuple[PodTerm, ...] = ()
    for pod in pods:
        for resource, amount in pod.needs.requests:
            free[resource] = free.get(resource, 0) - amount
            if not pod.daemon:
                used[resource] = used.get(resource, 0) + amount
        ports += pod.needs.host_ports
        repels += pod.needs.anti_affinity
        if pod.daemon:
            blocker = blocker or pod.eviction_blocker
        else:
            workload.append(pod)
            eviction_blocker = eviction_blocker or pod.eviction_blocker
    shares = [amount / (allocatable.get(resource) or amount) for resource, amount in used.items()]
    return NodeView(
        name=name,
        pool=pool,
        state=state,
        profile=profile,
        labels=labels or {},
        taints=taints,
        allocatable=allocatable,
        usable=usable,
        blocker=hold or blocker,
        hold=hold,
        pods=tuple(pods),
        workload=tuple(workload),
        free=free,
        utilization=max(shares, default=0.0),
        eviction_blocker=eviction_blocker,
        host_ports=ports,
        repels=repels,
        dra_devices=dra_devices,
    )


class Snapshot(Struct, frozen=True):
    """The whole input of one decision, apart from the policy and the memory."""

    nodes: Collection[NodeView]
    """Every node, since those outside the pools take pods too."""
    pending: Sequence[PodView] = ()
    """Unbound pods, oldest first, without daemons and gated pods."""
    fresh: bool = True
    """False when it may be out of date, which stops sleeping."""
    patience_seconds: float = 30
    """How long the scheduler may leave a pod pending beside a node that seems to fit it, before
    the core concludes that it has misjudged the fit."""
    events: Sequence[WorkEvent] = ()
    """What happened to work since the last decision, oldest first."""
    expected: Sequence["UpcomingPods"] = ()
    tests: Sequence[NodeView] = ()
    """Those of the nodes that a wake test has orders for."""
    node_requests: Mapping[str, "NodeRequest"] = {}
    """By the node's name."""
    bookings: Sequence["Booking"] = ()
    equipment: Sequence[Equipment] = ()
    wiring: Wiring | None = None
    """Set if there is any equipment or dependency."""
    signals: Mapping[str, Signal] = {}
    """By the schedule's name."""
    month_kwh: Mapping[str, float] = {}
    """What each pool has used in this month."""
    data: "Catalog | None" = None
    """Set if there is any Dataset."""
    cover: "Cover | None" = None
    """The holders that keep the Datasets' replicas awake. The decision itself fills it in."""
    gangs: Sequence["Gang"] = ()
    """Oldest first. Their pods are not among the pending ones."""
    ending: Collection[str] = ()
    """The UIDs of the pods that are about to be stopped, and may not be terminating yet."""


class UpcomingPods(Struct, frozen=True):
    """Pods that are known to come, as from a CronJob. Their nodes are to be ready by then."""

    at: float
    pods: tuple[PodView, ...]
    why: Why
    pools: frozenset[str] | None = None
    """Those whose nodes may be kept or woken for them. None stands for all."""
    confined: bool = False
    """Whether only room in those pools will do."""


class NodeRequest(Struct, frozen=True):
    """A reason to have one particular node awake."""

    why: Why
    floor: bool = False
    """It neither waits its turn nor yields to a rule's cap."""


class Booking(Struct, frozen=True):
    """A reservation of some nodes or of named devices, from a start to an end."""

    key: str
    pool: str
    start: float
    end: float
    count: int = 0
    names: tuple[str, ...] = ()
    """Nodes and equipment, in place of a count."""
    exclusive: bool = False
    assigned: tuple[str, ...] = ()
    """What the last plan gave it."""


class Topology(Struct, frozen=True):
    """Asks that some of a gang's pods run on nodes that have one value of a label."""

    label: str
    needs: frozenset[Needs]
    """Those of the pods that it applies to."""
    required: bool = True
    value: str | None = None
    """Set once the choice has been made known, and so cannot change any more."""


class Gang(Struct, frozen=True):
    """Pods that have no node yet, and are of use only if they all start."""

    name: str
    """Its kind and key, as in "PodGroup ml/train"."""
    pods: tuple[PodView, ...]
    at_least: int
    """If not all the pods fit, this many from the front will do."""
    topology: Topology | None = None
    admitted: bool = False
    """Someone else is choosing nodes for it, and may choose any that is awake."""
    deadline: float = math.inf
    """Nothing is woken that would be ready only after this."""
    patience_seconds: float = math.inf
    """How long it may stay unbound beside nodes that are ready for it."""
    expected_at: float | None = None
    """Set while it is only a forecast. Its nodes are to be ready by this time."""
    after: frozenset[str] = frozenset()
    """The UIDs of the pods that will have ended by then."""
