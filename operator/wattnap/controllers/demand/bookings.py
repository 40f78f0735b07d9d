"""Turns Bookings into the core's, and reports on them in their status and on their nodes."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import asdict

from wattnap.api.base.fields import duration_text, seconds, share
from wattnap.api.base.status import epoch, timestamp
from wattnap.api.v1alpha1.booking import BOOKING, BookingLimits, BookingSpec
from wattnap.api.v1alpha1.pool import POOL
from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.state.cluster import Fleet
from wattnap.controllers.state.inventory import Inventory, parse
from wattnap.core.model.device import Phase
from wattnap.core.model.plan import Booked, Plan
from wattnap.core.model.snapshot import Booking
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.bookings import LimitedBooking
from wattnap.kube.client.node_marks import BOOKING_PREFIX
from wattnap.kube.client.rest import Json
from wattnap.kube.types.objects import Custom, Meta

_LABEL_LENGTH = 63
_FURTHEST_START_SECONDS = 3653 * 86400
_NOT_YET = Why(Reason.NOT_STARTED, "its start is still to come")
_EXPIRED = Why(Reason.EXPIRED, "its duration is over, or its lease was not renewed")
_WAKING = Why(Reason.WARMING_UP, "what it was given is on its way up")


def label_of(meta: Meta) -> str:
    """Return the key of the label that marks a Booking's nodes, hashed if it is too long."""
    # A namespace has no dot in its name, so no two bookings share a label.
    name = f"{meta.namespace}.{meta.name}"
    if len(name) > _LABEL_LENGTH:
        name = f"{name[:50].rstrip('-.')}_{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return BOOKING_PREFIX + name


@dataclass
class _Entry:
    resource: Custom
    spec: BookingSpec | Why
    assigned: tuple[str, ...]
    booking: Booking | Why = _NOT_YET


class BookingsController:
    """Gives the decision the Bookings, and shows in their status what each was given."""

    def __init__(self, context: Context) -> None:
        self.marks: dict[str, dict[str, bool]] | None = None
        """For each node, the labels of its bookings and whether each is exclusive, once known."""
        self._context = context
        self._resources = context.cache.custom[BOOKING.name].items
        self._pools = context.cache.custom[POOL.name].items
        self._entries: dict[str, _Entry] = {}

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add every Booking that its pool admits."""
        inputs.standing.bookings = self._read(inputs.fleet.inventory)

    def report(self, decision: Decision, now: float) -> None:
        """Work out the labels of the booked nodes, and write the status of each Booking."""
        fleet, statuses = self._context.fleet, self._context.statuses
        self.marks = self._marks(fleet, decision.plan)
        for booking, status, problem in self._statuses(fleet, decision.plan, now):
            statuses.offer(decision.tasks, BOOKING, booking, status, problem, now)

    def _read(self, inventory: Inventory) -> list[Booking]:
        entries, limits = {}, self._namespace_limits(inventory) if self._resources else {}
        for resource in self._resources.values():
            meta = resource.metadata
            entry = self._entries.get(meta.uid)
            if entry is None or entry.resource.metadata.generation != meta.generation:
                assigned = entry.assigned if entry else tuple(resource.status.get("nodes", ()))
                entry = _Entry(resource, parse(BookingSpec, resource.spec), assigned)
            entry.resource, entry.booking = resource, _admit(entry, inventory, limits)
            entries[meta.uid] = entry
        self._entries = entries
        return [each.booking for each in entries.values() if isinstance(each.booking, Booking)]

    def _namespace_limits(self, inventory: Inventory) -> dict[str, int]:
        """Return the most nodes for one namespace, in each pool that sets such a limit."""
        most = {}
        for name in inventory.pools.keys() & self._pools.keys():
            limits = parse(BookingLimits, self._pools[name].spec.get("bookings", {}))
            if isinstance(limits, BookingLimits) and limits.max_nodes_per_namespace is not None:
                size = len(inventory.pools[name].nodes)
                most[name] = int(share(limits.max_nodes_per_namespace, size))
        return most

    def _marks(self, fleet: Fleet, plan: Plan) -> dict[str, dict[str, bool]]:
        marks: dict[str, dict[str, bool]] = {}
        for entry in self._entries.values():
            booking, meta = entry.booking, entry.resource.metadata
            entry.assigned = plan.booked[meta.key].names if meta.key in plan.booked else ()
            if isinstance(booking, Booking) and fleet.policy[booking.pool].enforce:
                for name in entry.assigned:
                    marks.setdefault(name, {})[label_of(meta)] = booking.exclusive
        return marks

    def _statuses(
        self, fleet: Fleet, plan: Plan, now: float
    ) -> Iterator[tuple[Custom, Json, Why | None]]:
        for entry in self._entries.values():
            booking, meta = entry.booking, entry.resource.metadata
            booked = plan.booked.get(meta.key, Booked(()))
            ready = [name for name in booked.names if _is_ready(fleet, name, label_of(meta))]
            devices = (fleet.device_of(name) for name in ready)
            nodes = [fleet.views[name] for name in booked.names if name in fleet.views]
            pauses = [node.profile.break_even_seconds for node in nodes]
            problem: Why | None
            if isinstance(booking, Why):
                phase, problem = "Refused", booking
            elif now >= booking.end:
                phase, problem = "Expired", _EXPIRED
            elif meta.key not in plan.booked:
                phase, problem = "Scheduled", _NOT_YET
            else:
                problem = booked.short or (_WAKING if len(ready) < len(booked.names) else None)
                phase = "Pending" if problem else "Ready"
            status = {
                "phase": phase,
                "nodes": [node.name for node in nodes],
                "readyNodes": [name for name in ready if name in fleet.views],
                "readyDevices": [device.name for device in devices if device],
                "ready": len(ready),
                "label": label_of(meta),
                "endsAt": None if isinstance(booking, Why) else timestamp(booking.end, "seconds"),
                "breakEvenTime": duration_text(max(pauses)) if pauses else None,
            }
            yield entry.resource, status, problem


def _is_ready(fleet: Fleet, name: str, label: str) -> bool:
    view, device = fleet.views.get(name), fleet.device_of(name)
    if view is None:
        return device is not None and device.state.phase is Phase.AWAKE
    marked = label in view.labels or not (view.pool and fleet.policy[view.pool].enforce)
    return view.state.phase is Phase.AWAKE and view.usable and marked


def _admit(entry: _Entry, inventory: Inventory, limits: Mapping[str, int]) -> Booking | Why:
    spec, meta = entry.spec, entry.resource.metadata
    if isinstance(spec, Why):
        return spec
    pool = inventory.pools.get(spec.pool)
    if pool is None:
        return Why(Reason.POOL_NOT_FOUND, f"there is no PowerPool {spec.pool}")
    names, size = [], spec.nodes or 0
    for name in dict.fromkeys(spec.devices or ()):
        device = inventory.devices.get(name)
        if device is None or (device.node and inventory.pool_of.get(device.node) != spec.pool):
            return Why(Reason.DEVICE_NOT_FOUND, f"the pool {spec.pool} has no PowerDevice {name}")
        names.append(device.key)
        size += bool(device.node)
    most_nodes, most_seconds = pool.booking_limits
    if size > most_nodes or not most_nodes:
        return Why(Reason.OVER_LIMIT, f"the pool allows a booking at most {most_nodes} nodes")
    if (limit := limits.get(spec.pool)) is not None and size > limit:
        return Why(Reason.OVER_LIMIT, f"the pool allows a namespace at most {limit} nodes")
    if seconds(spec.duration) > most_seconds:
        return Why(Reason.OVER_LIMIT, f"the pool allows at most {duration_text(most_seconds)}")

    created = meta.creation_timestamp.timestamp() if meta.creation_timestamp else 0
    start = epoch(spec.start) if spec.start else created
    if start > created + _FURTHEST_START_SECONDS:
        return Why(Reason.OVER_LIMIT, "its start is more than ten years away")
    end = max(start + min(seconds(spec.duration), _FURTHEST_START_SECONDS), 0)
    if spec.lease_duration:
        end = min(end, max(epoch(spec.renew_time), created) + seconds(spec.lease_duration))
    booking = Booking(
        meta.key,
        spec.pool,
        start,
        end,
        spec.nodes or 0,
        tuple(names),
        spec.exclusive,
        entry.assigned,
    )
    if limit is None:
        return booking
    return LimitedBooking(**asdict(booking), namespace=meta.namespace, namespace_nodes=limit)
