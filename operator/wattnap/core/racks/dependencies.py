"""Powers what a node depends on before the node, and switches it off once nothing needs it."""

from collections.abc import Mapping

from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle, Pool
from wattnap.core.framework.memory import Key, Memory
from wattnap.core.model.dependency_graph import Equipment, Wiring
from wattnap.core.model.depths import Depth
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.plan import Order
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import NodeView, Snapshot
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.floors import UNMANAGED

Thing = NodeView | Equipment

UNNEEDED_SINCE: Key[Mapping[str, float]] = Key("unneeded since", {})
"""Since when each piece of equipment has been on though nothing needs it."""

_UNNEEDED = Why(Reason.NOT_NEEDED, "nothing that is awake needs it")
_DELAY = Why(Reason.IDLE_TIMEOUT, "nothing needs it, and it waits out its delay")


def may_be_on(state: DeviceState) -> bool:
    """Return whether a device in this state may be running, and so needs its dependencies."""
    if state.depth is Depth.THROTTLE:
        return True
    return state.phase is not Phase.ASLEEP and state.why.reason is not Reason.POWERED_OFF_EXTERNALLY


def _things(snapshot: Snapshot) -> dict[str, Thing]:
    things: dict[str, Thing] = {node.name: node for node in snapshot.nodes}
    return things | {each.name: each for each in snapshot.equipment}


def add_shared_watts(snapshot: Snapshot, policy: Policy, memory: Memory, now: float) -> Snapshot:
    """Charge each node for what it depends on, so that every later choice counts it.

    The fewer nodes are awake behind a switch, the more each is charged: they are the first to
    sleep and the last to be joined, and so whole racks empty.
    """
    if not (wiring := snapshot.wiring):
        return snapshot
    things = _things(snapshot)
    running = {name for name, thing in things.items() if may_be_on(thing.state)}
    sharers = {name: len(running.intersection(users)) for name, users in wiring.users.items()}
    racks = {needs: index for index, needs in enumerate(sorted(set(wiring.needs.values())), 1)}
    charges: dict[tuple[int, bool], tuple[float, float, bool]] = {}
    nodes = []
    for node in snapshot.nodes:
        if needs := wiring.needs.get(node.name):
            key = racks[needs], node.name in running
            if key not in charges:
                known = [things[name] for name in needs if name in things]
                charges[key] = _charge(known, sharers, joining=not key[1])
            watts, seconds, failed = charges[key]
            usable = node.usable and (key[1] or not failed)
            node = replace(
                node, shared_watts=watts, rack=key[0], wait_seconds=seconds, usable=usable
            )
        nodes.append(node)
    return replace(snapshot, nodes=nodes)


def _charge(
    needed: list[Thing], sharers: Mapping[str, int], *, joining: bool
) -> tuple[float, float, bool]:
    """Return a node's share of its dependencies' watts, their boot time, and if any failed."""
    watts = sum(
        (each.profile.idle_watts - each.profile.off_watts) / max(sharers[each.name] + joining, 1)
        for each in needed
        if not each.hold
    )
    # Were it to shrink as they came up, a booking that had been due would no longer be.
    seconds = sum(each.profile.boot_seconds for each in needed if not each.hold)
    return watts, seconds, any(each.state.phase is Phase.FAILED for each in needed)


def keep_needed(cycle: Cycle) -> None:
    """Before anything sleeps, set aside the nodes that others depend on."""
    if not (wiring := cycle.snapshot.wiring):
        return
    things = _things(cycle.snapshot)
    for name in wiring.users:
        if why := _need(cycle, wiring, things, name):
            cycle.kept[name] = why
            cycle.exempt.add(name)


def switch_dependencies(cycle: Cycle) -> None:
    """Power on what the wanted nodes depend on, and switch off the equipment that none needs."""
    before, unneeded = cycle.recall(UNNEEDED_SINCE), dict[str, float]()
    cycle.remember(UNNEEDED_SINCE, unneeded)
    if not (wiring := cycle.snapshot.wiring):
        return
    things, plan = _things(cycle.snapshot), cycle.plan
    for each in cycle.snapshot.equipment:
        pools = _governors(cycle, wiring, things, each)
        released = None if pools and all(pool.policy.enforce for pool in pools) else UNMANAGED
        if why := each.hold or cycle.kept.get(each.name) or released:
            _keep_on(cycle, each, why)
    for name in wiring.users:
        if name in things and (why := _need(cycle, wiring, things, name)):
            _keep_on(cycle, things[name], why)
    for each in cycle.snapshot.equipment:
        if each.name not in cycle.wanted and each.name not in plan.reasons:
            _let_go(cycle, each, _governors(cycle, wiring, things, each), before, unneeded)

    for name in cycle.wanted & wiring.needs.keys():
        late = (things[n] for n in wiring.needs[name] if n in things and not _ready(things[n]))
        if not may_be_on(things[name].state) and (first := next(late, None)):
            plan.orders.pop(name, None)
            plan.reasons[name] = Why(
                Reason.AWAITING_DEPENDENCY, f"it wakes once {first.name} is up"
            )


def _need(cycle: Cycle, wiring: Wiring, things: Mapping[str, Thing], name: str) -> Why | None:
    need = None
    for user in wiring.users[name]:
        thing = things.get(user)
        if thing and thing.hold and thing.hold.reason is Reason.HELD:
            return Why(Reason.HELD, f"{user} is held awake, and depends on it")
        # One that is not known, such as a node that has left the cluster, may be running.
        if not need and (thing is None or may_be_on(thing.state) or user in cycle.wanted):
            need = Why(Reason.DEPENDED_ON, f"{user} depends on it")
    return need


def _ready(thing: Thing) -> bool:
    not_ready = thing.blocker is not None and thing.blocker.reason is Reason.NOT_READY
    return thing.state.phase is Phase.AWAKE and not not_ready


def _keep_on(cycle: Cycle, thing: Thing, why: Why) -> None:
    if thing.state.phase is Phase.AWAKE:
        cycle.plan.orders.pop(thing.name, None)
        cycle.plan.would_sleep.discard(thing.name)
        cycle.plan.reasons[thing.name] = why
    elif isinstance(thing, NodeView):
        cycle.wake(thing, why)
    elif thing.name not in cycle.wanted:
        cycle.wanted.add(thing.name)
        cycle.plan.orders[thing.name] = Order(True, why)


def _governors(
    cycle: Cycle, wiring: Wiring, things: Mapping[str, Thing], equipment: Equipment
) -> list[Pool]:
    users = (things.get(name) for name in wiring.users.get(equipment.name, ()))
    names = {equipment.pool} if equipment.pool else {u.pool for u in users if u and u.pool}
    return [cycle.pools[name] for name in sorted(names) if name in cycle.pools]


def _let_go(
    cycle: Cycle,
    each: Equipment,
    pools: list[Pool],
    before: Mapping[str, float],
    unneeded: dict[str, float],
) -> None:
    state = each.state
    blocker = each.blocker or next((pool.paused for pool in pools if pool.paused), None)
    if state.phase is Phase.DRAINING and blocker:
        _keep_on(cycle, each, blocker)
    if state.phase is not Phase.AWAKE:
        return
    if blocker:
        cycle.plan.reasons[each.name] = blocker
        return
    since = unneeded[each.name] = before.get(each.name, cycle.now)
    delay = each.delay_seconds
    if delay is None:
        delay = max(pool.policy.sleep.timeout_seconds(each.profile) for pool in pools)
    due = max(since + delay, state.retry_at)
    if cycle.now >= due:
        cycle.plan.orders[each.name] = Order(False, _UNNEEDED)
    else:
        cycle.requeue_at(due)
        cycle.plan.reasons[each.name] = state.why if due == state.retry_at else _DELAY
