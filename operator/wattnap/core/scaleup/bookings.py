"""Has the nodes and equipment of each booking ready by its start, and keeps them until its end."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.headroom import held_back
from wattnap.core.model.device import SHEDDING, Phase
from wattnap.core.model.plan import Booked
from wattnap.core.model.snapshot import Booking, NodeView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.floors import READIEST_FIRST, wake_rank
from wattnap.core.scaleup.upcoming_pods import lead_seconds


class LimitedBooking(Booking, frozen=True, kw_only=True):
    """A booking in a pool that limits the nodes which each namespace holds at a time."""

    namespace: str
    namespace_nodes: int


def serve_bookings(cycle: Cycle) -> None:
    """Keep or wake the nodes of each booking that has begun, or is about to."""
    if not cycle.snapshot.bookings:
        return
    nodes = {node.name: node for node in cycle.snapshot.nodes}
    due = [each for each in cycle.snapshot.bookings if _is_due(cycle, each, nodes)]
    due.sort(key=lambda each: (each.start, each.key))
    over = _over_limit(due, nodes)
    due = [over.get(each.key, each) for each in due]
    # What a booking was given stays its own, even against one that starts earlier.
    holders: dict[str, Booking] = {}
    for booking in due:
        had = booking.assigned if booking.names else booking.assigned[: booking.count]
        for name in had:
            if name not in holders or booking.exclusive:
                holders[name] = booking
    for booking in due:
        why = Why(Reason.BOOKED, f"it is booked by {booking.key}")
        serve = _named if booking.names else _counted
        cycle.plan.booked[booking.key] = serve(cycle, booking, why, nodes, holders)
    for key, cut in over.items():
        limit = f"the pool allows a namespace at most {cut.namespace_nodes} nodes at a time"
        cycle.plan.booked[key] = Booked(cycle.plan.booked[key].names, Why(Reason.OVER_LIMIT, limit))


def _over_limit(due: Sequence[Booking], nodes: Mapping[str, NodeView]) -> dict[str, LimitedBooking]:
    """Return the bookings that their namespace has no room for, cut down to what it has."""
    limited = [each for each in due if isinstance(each, LimitedBooking)]
    asked = {each.key: each.count + sum(name in nodes for name in each.names) for each in limited}
    had = {each.key: sum(name in nodes for name in each.assigned) for each in limited}
    allowed: Counter[str] = Counter()
    used: Counter[tuple[str, str]] = Counter()
    # What is held comes first, so that a booking which grows takes nothing from another.
    for claims in (had, asked):
        for each in limited:
            key, tenant = each.key, (each.pool, each.namespace)
            wanted = min(claims[key], asked[key]) - allowed[key]
            more = min(wanted, each.namespace_nodes - used[tenant])
            allowed[key] += more
            used[tenant] += more
    return {
        each.key: _cut(each, allowed[each.key], nodes)
        for each in limited
        if allowed[each.key] < asked[each.key]
    }


def _cut(booking: LimitedBooking, most: int, nodes: Mapping[str, NodeView]) -> LimitedBooking:
    named = [name for name in booking.names if name in nodes]
    lost = sorted(named, key=lambda name: name not in booking.assigned)[most:]
    return replace(
        booking,
        count=min(booking.count, most),
        names=tuple(name for name in booking.names if name not in lost),
        assigned=tuple(name for name in booking.assigned if name not in lost),
    )


def _is_due(cycle: Cycle, booking: Booking, nodes: Mapping[str, NodeView]) -> bool:
    cycle.requeue_at(booking.end)
    if cycle.now >= booking.start:
        return cycle.now < booking.end
    boots = [
        lead_seconds(n.profile) + n.wait_seconds for n in nodes.values() if n.pool == booking.pool
    ]
    if booking.names:
        # Named equipment may stand behind other equipment, each booting in turn.
        wiring = cycle.snapshot.wiring
        names = set(booking.names).union(
            *(wiring.needs.get(n, ()) for n in booking.names if wiring)
        )
        boots.append(
            sum(lead_seconds(e.profile) for e in cycle.snapshot.equipment if e.name in names)
        )
    begins = booking.start - max(boots, default=0)
    cycle.requeue_at(begins)
    return cycle.now >= begins


def _named(
    cycle: Cycle,
    booking: Booking,
    why: Why,
    nodes: Mapping[str, NodeView],
    holders: dict[str, Booking],
) -> Booked:
    given: list[str] = []
    short = None
    for name in booking.names:
        node, holder = nodes.get(name), holders.get(name, booking)
        if node is None:
            cycle.kept[name] = why
        elif holder is not booking and (holder.exclusive or booking.exclusive):
            short = Why(Reason.BOOKING_SHORT, f"{name} is booked by {holder.key}")
            continue
        elif blocker := _take(cycle, node, why):
            short = blocker
            continue
        holders.setdefault(name, booking)
        given.append(name)
    return Booked(tuple(given), short)


def _counted(
    cycle: Cycle,
    booking: Booking,
    why: Why,
    nodes: Mapping[str, NodeView],
    holders: dict[str, Booking],
) -> Booked:
    def preference(node: NodeView) -> tuple[object, ...]:
        in_use = bool(node.workload) or node.name in cycle.claimed
        return in_use, READIEST_FIRST.index(node.state.phase), wake_rank(cycle, node)

    members = [node for node in nodes.values() if node.pool == booking.pool and node.usable]
    had = (
        nodes[name] for name in booking.assigned if holders.get(name) is booking and name in nodes
    )
    offers = [node for node in had if node.pool == booking.pool and node.usable]
    free = (node for node in members if node.name not in holders)
    offers += sorted((n for n in free if not (booking.exclusive and n.workload)), key=preference)
    given: list[str] = []
    short = None
    for node in offers:
        if len(given) == booking.count:
            break
        if blocker := _take(cycle, node, why):
            short = blocker
        else:
            holders[node.name] = booking
            given.append(node.name)
    if len(given) == booking.count:
        return Booked(tuple(given))
    lacking = Why(Reason.BOOKING_SHORT, f"the pool has only {len(given)} nodes free for it")
    return Booked(tuple(given), short or lacking)


def _take(cycle: Cycle, node: NodeView, why: Why) -> Why | None:
    """Keep or wake the node, or say what prevents it."""
    if not node.usable:
        return Why(Reason.BOOKING_SHORT, f"{node.name} is cordoned, not Ready or Failed")
    order = cycle.plan.orders.get(node.name)
    if order and order.why.reason in SHEDDING:
        return Why(Reason.RULE_CAP, f"{node.name} was taken back: {order.why.message}")
    if node.state.phase is not Phase.AWAKE:
        if rule := cycle.forbids(node):
            return held_back(rule)
        cycle.wake(node, why)
    cycle.kept[node.name] = why
    return None
