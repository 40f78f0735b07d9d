"""Has the nodes and equipment of each booking ready by its start, and keeps them until its end."""

from collections.abc import Mapping

from wattnap.core.framework.cycle import Draft
from wattnap.core.framework.headroom import held_back
from wattnap.core.model.device import SHEDDING, Phase
from wattnap.core.model.plan import Booked
from wattnap.core.model.snapshot import Booking, NodeView
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.floors import READIEST_FIRST, wake_rank
from wattnap.core.scaleup.upcoming_pods import lead_seconds


def serve_bookings(draft: Draft) -> None:
    nodes = {node.name: node for node in draft.snapshot.nodes}
    due = [each for each in draft.snapshot.bookings if _is_due(draft, each, nodes)]
    due.sort(key=lambda each: (each.start, each.key))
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
        draft.plan.booked[booking.key] = serve(draft, booking, why, nodes, holders)


def _is_due(draft: Draft, booking: Booking, nodes: Mapping[str, NodeView]) -> bool:
    draft.look_at(booking.end)
    if draft.now >= booking.start:
        return draft.now < booking.end
    boots = [
        lead_seconds(n.profile) + n.wait_seconds for n in nodes.values() if n.pool == booking.pool
    ]
    if booking.names:
        # Named equipment may stand behind other equipment, each booting in turn.
        wiring = draft.snapshot.wiring
        names = set(booking.names).union(
            *(wiring.needs.get(n, ()) for n in booking.names if wiring)
        )
        boots.append(
            sum(lead_seconds(e.profile) for e in draft.snapshot.equipment if e.name in names)
        )
    begins = booking.start - max(boots, default=0)
    draft.look_at(begins)
    return draft.now >= begins


def _named(
    draft: Draft,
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
            draft.kept[name] = why
        elif holder is not booking and (holder.exclusive or booking.exclusive):
            short = Why(Reason.BOOKING_SHORT, f"{name} is booked by {holder.key}")
            continue
        elif objection := _take(draft, node, why):
            short = objection
            continue
        holders.setdefault(name, booking)
        given.append(name)
    return Booked(tuple(given), short)


def _counted(
    draft: Draft,
    booking: Booking,
    why: Why,
    nodes: Mapping[str, NodeView],
    holders: dict[str, Booking],
) -> Booked:
    def preference(node: NodeView) -> tuple[object, ...]:
        in_use = bool(node.workload) or node.name in draft.claimed
        return in_use, READIEST_FIRST.index(node.state.phase), wake_rank(draft, node)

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
        if objection := _take(draft, node, why):
            short = objection
        else:
            holders[node.name] = booking
            given.append(node.name)
    if len(given) == booking.count:
        return Booked(tuple(given))
    lacking = Why(Reason.BOOKING_SHORT, f"the pool has only {len(given)} nodes free for it")
    return Booked(tuple(given), short or lacking)


def _take(draft: Draft, node: NodeView, why: Why) -> Why | None:
    """Keep or wake the node, or say what prevents it."""
    if not node.usable:
        return Why(Reason.BOOKING_SHORT, f"{node.name} is cordoned, not Ready or Failed")
    order = draft.plan.orders.get(node.name)
    if order and order.why.reason in SHEDDING:
        return Why(Reason.RULE_CAP, f"{node.name} was taken back: {order.why.message}")
    if node.state.phase is not Phase.AWAKE:
        if rule := draft.forbids(node):
            return held_back(rule)
        draft.wake(node, why)
    draft.kept[node.name] = why
    return None
