"""The Controller protocol, by which a feature takes part in the control loop.

In each pass, every controller contributes to the inputs, the core decides, and every controller
then gets the decision. `manager.controllers` lists the controllers in their order.
"""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from msgspec.structs import replace

from wattnap.controllers.state.cluster import Fleet
from wattnap.controllers.state.driver_poller import Access
from wattnap.controllers.state.equipment import equipment_view
from wattnap.controllers.state.node_marks import NodeMarks
from wattnap.controllers.state.statuses import Statuses
from wattnap.core.energy.signal import Signal
from wattnap.core.framework.memory import Memory
from wattnap.core.model.catalog import Catalog
from wattnap.core.model.job_events import WorkEvent
from wattnap.core.model.plan import Plan
from wattnap.core.model.snapshot import Booking, Gang, NodeRequest, PodView, Snapshot, UpcomingPods
from wattnap.core.reasons import Why
from wattnap.kube.cache import Cache
from wattnap.kube.client.events import Events
from wattnap.kube.client.lease import Lease
from wattnap.kube.client.rest import Client


@dataclass(frozen=True)
class Context:
    """The clients and the state that all controllers share. Each controller is built from it."""

    client: Client
    cache: Cache
    fleet: Fleet
    lease: Lease
    access: Access
    events: Events
    marks: NodeMarks
    statuses: Statuses
    request_reconcile: Callable[[], None]
    """Starts a new pass soon. A change that the cache sees does so by itself."""


@dataclass
class Standing:
    """The inputs that one controller each replaces in every pass.

    They last from pass to pass, so that caps and bookings hold while their controller fails.
    """

    signals: Mapping[str, Signal] = field(default_factory=dict)
    month_kwh: Mapping[str, float] = field(default_factory=dict)
    bookings: Sequence[Booking] = ()
    data: Catalog | None = None


@dataclass
class Inputs:
    """The inputs that the controllers gather for one decision."""

    tasks: asyncio.TaskGroup
    """Runs all I/O, since a pass never awaits."""
    fleet: Fleet
    pending: list[PodView]
    standing: Standing
    memory: Memory
    fresh: bool
    """A controller clears it if its inputs may be out of date. No node then goes to sleep."""
    events: Sequence[WorkEvent] = ()
    requeue_time: float = math.inf
    ending: set[str] = field(default_factory=set)
    """The UIDs of the pods that are about to be stopped."""
    _upcoming: list[UpcomingPods] = field(default_factory=list)
    _gangs: list[Gang] = field(default_factory=list)
    _node_requests: dict[str, NodeRequest] = field(default_factory=dict)

    def add_pending(self, pods: Iterable[PodView]) -> None:
        """Have nodes claimed or woken now for pods that the scheduler does not see yet."""
        self.pending += pods

    def add_upcoming(self, upcoming: Iterable[UpcomingPods]) -> None:
        """Have nodes ready by the time at which these pods will arrive."""
        self._upcoming += upcoming

    def add_gang(self, gang: Gang) -> None:
        """Have nodes claimed or woken for all of these pods, or for none."""
        self._gangs.append(gang)

    def request_node(self, name: str, request: NodeRequest) -> None:
        """Have one particular node awake. A request that is a floor outranks one that is not."""
        if request.floor or name not in self._node_requests:
            self._node_requests[name] = request

    def pause_pool(self, name: str, why: Why) -> None:
        """Put none of the pool's nodes to sleep in this pass, and show why in its status."""
        self.fleet.policy[name] = replace(self.fleet.policy[name], paused=why)

    def requeue_at(self, time: float) -> None:
        """Have another pass at this time, or before it."""
        self.requeue_time = min(self.requeue_time, time)

    def snapshot(self) -> Snapshot:
        """Return the cluster with all that has been contributed so far."""
        fleet, standing = self.fleet, self.standing
        return Snapshot(
            fleet.views.values(),
            tuple(self.pending),
            self.fresh,
            events=self.events,
            expected=tuple(self._upcoming),
            tests=fleet.tests(),
            node_requests=self._node_requests,
            bookings=standing.bookings,
            equipment=[equipment_view(d) for d in fleet.devices.values() if not d.entry.node],
            wiring=fleet.inventory.wiring,
            signals=standing.signals,
            month_kwh=standing.month_kwh,
            data=standing.data,
            gangs=tuple(self._gangs),
            ending=self.ending,
        )


@dataclass
class Decision:
    """A plan, with the snapshot from which it was made."""

    tasks: asyncio.TaskGroup
    snapshot: Snapshot
    plan: Plan
    requeue_time: float

    def requeue_at(self, time: float) -> None:
        """Have another pass at this time, or before it."""
        self.requeue_time = min(self.requeue_time, time)


class Controller(Protocol):
    """One feature of the running operator. Neither method may block or await.

    If either raises, the log names the controller and no node goes to sleep until the controller
    works again. The other controllers go on.
    """

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add to what the decision reads."""

    def report(self, decision: Decision, now: float) -> None:
        """Act on the decision, or show it in a status."""
