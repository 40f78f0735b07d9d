"""Wakes all the nodes that a gang needs or none, and keeps the early ones until it starts.

Each decision places the gang afresh, on awake and booting nodes first. A node that fails to boot
is thereby replaced, and if its rack has no other, the gang moves to another rack.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial

from msgspec import Struct
from msgspec.structs import replace

from wattnap.core.framework.cycle import Cycle
from wattnap.core.framework.headroom import has_room_for, held_back
from wattnap.core.framework.memory import Key
from wattnap.core.model.device import Phase
from wattnap.core.model.dra import NO_SINGLE_POD
from wattnap.core.model.plan import GangPlan
from wattnap.core.model.snapshot import Gang, NodeView, PodView, node_view
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaleup.expendable import EXPENDABLE, is_expendable
from wattnap.core.scaleup.floors import wake_price, wake_rank
from wattnap.core.scaleup.reserve import tiers_to_wake
from wattnap.core.scaleup.starting_nodes import still_starting
from wattnap.core.scaleup.upcoming_pods import keep_seconds, lead_seconds
from wattnap.core.scheduling.simulation import Simulation
from wattnap.core.scheduling.together import Seating, Seats, nodes_of

_FIRST_BACKOFF_SECONDS = 300
_LONGEST_BACKOFF_SECONDS = 6 * 3600
_TERMINATION_SECONDS = 60
"""How long a gang waits for the room of terminating pods: twice the default grace period."""
_PASSING_TAINTS = ("node.kubernetes.io/", "wattnap.io/", "booking.wattnap.io/")
_NOT_USED = Why(
    Reason.WAKE_DID_NOT_HELP,
    "its scheduler did not use the nodes that were ready for it; they are tried again later",
)
_NOT_DUE = Why(Reason.GANG_WAITS, "it is not expected yet")
_TOO_LATE = Why(Reason.GANG_WAITS, "the nodes that it needs could not boot before its deadline")


class Progress(Struct, frozen=True):
    """What earlier decisions did for a gang."""

    domain: str | None = None
    ready_since: float = math.inf
    strikes: int = 0
    retry_at: float = -math.inf
    waits_until: float = math.inf
    """After this, it no longer counts on the room of pods that are terminating."""


PROGRESS: Key[Mapping[str, Progress]] = Key("gangs", {})

_Fit = tuple[str | None, Seats]


def serve_gangs(cycle: Cycle) -> None:
    """Claim and wake nodes for each gang that fits whole, the highest priority first."""
    before, after = cycle.recall(PROGRESS), {}
    planner = _Planner(cycle)
    for gang in sorted(cycle.snapshot.gangs, key=_turn):
        progress = _reviewed(before.get(gang.name, Progress()), gang, cycle.now)
        cycle.requeue_at(progress.retry_at)
        waits = cycle.now < progress.retry_at
        plan = GangPlan(_NOT_USED) if waits else planner.serve(gang, progress)
        if plan.awaits_pods and math.isinf(progress.waits_until):
            progress = replace(progress, waits_until=cycle.now + _TERMINATION_SECONDS)
        cycle.requeue_at(progress.waits_until)
        due = cycle.now if gang.expected_at is None else max(gang.expected_at, cycle.now)
        since = min(progress.ready_since, due) if plan.ready else math.inf
        cycle.requeue_at(since + gang.patience_seconds)
        after[gang.name] = replace(progress, domain=plan.domain, ready_since=since)
        cycle.plan.gangs[gang.name] = plan
        if not plan.nodes:
            cycle.plan.unserved.update((p.key, plan.why) for p in gang.pods if p.unschedulable)
    cycle.remember(PROGRESS, after)


def _turn(gang: Gang) -> tuple[bool, float]:
    """Forecasts come last, and in the order of time."""
    return (False, -_priority(gang)) if gang.expected_at is None else (True, gang.expected_at)


def _priority(gang: Gang) -> int:
    return min(pod.priority for pod in gang.pods)


def _reviewed(progress: Progress, gang: Gang, now: float) -> Progress:
    if now < progress.ready_since + gang.patience_seconds:
        return progress
    pause = min(_FIRST_BACKOFF_SECONDS * 2**progress.strikes, _LONGEST_BACKOFF_SECONDS)
    return Progress(strikes=progress.strikes + 1, retry_at=now + pause)


class _Planner:
    def __init__(self, cycle: Cycle) -> None:
        self._cycle = cycle

    def serve(self, gang: Gang, progress: Progress) -> GangPlan:
        cycle = self._cycle
        if gang.expected_at is not None and cycle.now < (
            begin := gang.expected_at - self._horizon(gang)
        ):
            cycle.requeue_at(begin)
            return GangPlan(_NOT_DUE)
        # Kueue hands on a job's quota before its pods have ended. Without their room, the next
        # job would wake as many nodes again.
        patient = cycle.now < progress.waits_until
        ending = [
            (node, pod)
            for node in self._unpromised
            for pod in node.workload
            if pod.uid in gang.after
            or (patient and (pod.terminating or pod.uid in cycle.snapshot.ending))
        ]
        for node, pod in ending:
            cycle.simulation.remove(node, pod)
        plan = self._place(gang, progress.domain)
        for node, pod in ending:
            cycle.simulation.add(node, pod)
        rooms = (cycle.simulation.room(node) for node, _ in ending if node.name in plan.nodes)
        if gang.expected_at is None and any(min(room.values()) < 0 for room in rooms):
            why = Why(Reason.GANG, f"{plan.why.message}, but pods are still terminating there")
            return replace(plan, why=why, ready=False, awaits_pods=True)
        return plan

    @cached_property
    def _unpromised(self) -> list[NodeView]:
        """The awake nodes, without those where a pod that preempts gets the room that frees up."""
        promised = {pod.nominated_node for pod in self._cycle.snapshot.pending}
        return [node for node in self._cycle.usable(Phase.AWAKE) if node.name not in promised]

    def _horizon(self, gang: Gang) -> float:
        """Further off than this, a forecast neither keeps nor wakes any node."""
        cycle = self._cycle
        nodes = [node for node in cycle.snapshot.nodes if node.pool]
        at_once = min((cycle.pools[node.pool].policy.max_wakes for node in nodes), default=1)
        rounds = math.ceil(min(len(gang.pods), len(nodes)) / max(at_once, 1))
        profiles = {node.profile for node in nodes}
        longest = max((keep_seconds(p) + rounds * lead_seconds(p) for p in profiles), default=0)
        return longest + max((node.wait_seconds for node in nodes), default=0)

    def _place(self, gang: Gang, last_domain: str | None) -> GangPlan:
        cycle = self._cycle
        if is_expendable(cycle, gang.pods[0]):
            return GangPlan(EXPENDABLE)
        why = Why(Reason.GANG, f"it is wanted for the {gang.name}")
        awake = cycle.usable(Phase.AWAKE)
        if gang.admitted:
            for node in _open_to(gang, awake):
                cycle.kept.setdefault(node.name, why)
        # Nodes in use come first, so that as few empty ones as possible are kept from sleeping.
        tiers = [[n for n in awake if n.workload], [n for n in awake if not n.workload]]
        tiers += [starting := still_starting(cycle, awake), *tiers_to_wake(cycle)]
        tiers = [sorted(tier, key=partial(wake_rank, cycle)) for tier in tiers]
        free = Seating(cycle.simulation, tiers, partial(wake_price, cycle))
        capped = Seating(free.simulation, tiers, free.price, partial(self._within_caps, gang))
        if (fit := self._best(capped, gang, last_domain)) is None:
            return GangPlan(self._no_fit(free, gang))

        domain, seats = fit
        nodes = nodes_of(seats)
        late = [node for node in nodes if node.state.phase is not Phase.AWAKE]
        late += [node for node in nodes if any(node is each for each in starting)]
        ready_at = self._ready_at(late)
        if late and ready_at > gang.deadline:
            return GangPlan(_TOO_LATE)
        if self._too_early(gang, late, ready_at):
            awake_seats = [seat for seat in seats if seat[0].state.phase is Phase.AWAKE]
            self._take(awake_seats, why, _priority(gang))
            return GangPlan(_NOT_DUE, domain=domain)
        self._take(seats, why, _priority(gang))
        where = f" with {gang.topology.label}={domain}" if gang.topology and domain else ""
        text = f"{len(nodes) - len(late)} of its {len(nodes)} nodes{where} are ready"
        names = frozenset(node.name for node in nodes)
        return GangPlan(Why(Reason.GANG, text), names, domain, not late, ready_at)

    def _too_early(self, gang: Gang, late: Sequence[NodeView], ready_at: float) -> bool:
        """Whether the nodes of a forecast would still be in time if they were woken later."""
        if gang.expected_at is None or not late:
            return False
        if any(node.state.phase is Phase.WAKING for node in late):
            return False
        margin = max(lead_seconds(node.profile) - node.profile.boot_seconds for node in late)
        slack = gang.expected_at - ready_at - margin
        if slack > 0:
            self._cycle.requeue_at(self._cycle.now + slack)
        return slack > 0

    def _take(self, seats: Seats, why: Why, priority: int) -> None:
        cycle = self._cycle
        for node, pod in seats:
            cycle.simulation.add(node, pod)
        for node in nodes_of(seats):
            cycle.claimed.add(node.name)
            if node.state.phase is Phase.AWAKE:
                cycle.kept[node.name] = why
            else:
                cycle.wake(node, why)
            if cycle.pools[node.pool].exempts(priority):
                cycle.exempt.add(node.name)

    def _best(self, seating: Seating, gang: Gang, last_domain: str | None = None) -> _Fit | None:
        def cost(fit: _Fit) -> tuple[int, bool, int]:
            nodes, wanted = nodes_of(fit[1]), self._cycle.wanted
            down = [node for node in nodes if node.state.phase is not Phase.AWAKE]
            wakes = sum(n.state.phase is not Phase.WAKING and n.name not in wanted for n in down)
            return wakes, fit[0] != last_domain, len(down)

        topology = gang.topology
        for count in dict.fromkeys((len(gang.pods), gang.at_least)):
            pods = gang.pods[:count]
            if topology and (fits := list(seating.by_domain(pods, topology))):
                return min(fits, key=cost)
            if not (topology and topology.required) and (seats := seating.anywhere(pods)):
                return None, seats
        return None

    def _within_caps(self, gang: Gang, node: NodeView, seats: Seats) -> bool:
        cycle, pool = self._cycle, self._cycle.pools[node.pool]
        if pool.headroom is None or node.state.phase is Phase.AWAKE:
            return True
        priority = _priority(gang)
        if cycle.forbids(node, priority):
            return False
        beside = [n for n in nodes_of(seats) if n.pool == node.pool and n.name != node.name]
        return pool.exempts(priority) or has_room_for(pool.headroom, [*beside, node], cycle.wanted)

    def _ready_at(self, late: Sequence[NodeView]) -> float:
        """Estimate from the boot times, with the rounds that maxConcurrentWakes makes of them."""
        cycle, booting = self._cycle, dict[str, int]()
        latest = cycle.now if late else math.inf
        for node in sorted(late, key=lambda node: node.state.phase is not Phase.WAKING):
            phase, profile = node.state.phase, node.profile
            if phase in (Phase.AWAKE, Phase.DRAINING):
                continue
            booting[node.pool] = booting.get(node.pool, 0) + 1
            if phase is Phase.WAKING:
                latest = max(latest, node.state.since + profile.boot_seconds)
                continue
            rounds = math.ceil(booting[node.pool] / max(cycle.pools[node.pool].policy.max_wakes, 1))
            wait = node.wait_seconds + (profile.shutdown_seconds if phase is Phase.STOPPING else 0)
            latest = max(latest, cycle.now + wait + rounds * profile.boot_seconds)
        return latest

    def _no_fit(self, uncapped: Seating, gang: Gang) -> Why:
        cycle, topology = self._cycle, gang.topology
        if any(pool.headroom for pool in cycle.named_pools) and (fit := self._best(uncapped, gang)):
            caps = (cycle.pools[node.pool].headroom for node in nodes_of(fit[1]))
            return held_back(next(cap.rule for cap in caps if cap))
        within = f" within one {topology.label}" if topology and topology.required else ""
        pods = f"its {gang.at_least} pods do not fit{within}"
        # A pod that must run beside others cannot be judged on an empty cluster.
        sure = cycle.snapshot.fresh and not any(pod.needs.affinity for pod in gang.pods)
        if any(pod.needs.from_drivers and pod.needs.from_drivers.devices for pod in gang.pods):
            # Nor does emptying a node give back the devices of a claim that several pods share.
            holders = (uid for node in cycle.snapshot.nodes for _, uid in node.dra_devices)
            sure = sure and NO_SINGLE_POD not in holders
        if sure and self._best(self._on_empty_nodes, gang) is None:
            cause = _cause(gang.pods[: gang.at_least], self._on_empty_nodes.tiers[0])
            return Why(Reason.GANG_NEVER_FITS, f"{pods}, even with every node empty{cause}")
        return Why(Reason.GANG_WAITS, f"{pods} until other pods end or more nodes can be woken")

    @cached_property
    def _on_empty_nodes(self) -> Seating:
        nodes = [
            node_view(
                node.name,
                {**node.allocatable, **dict(node.state.resources)},
                [pod for pod in node.pods if pod.daemon],
                labels=node.labels,
                taints=tuple(t for t in node.taints if not t.key.startswith(_PASSING_TAINTS)),
                dra_devices=node.dra_devices,
            )
            for node in self._cycle.snapshot.nodes
        ]
        return Seating(Simulation(nodes), [nodes])


def _open_to(gang: Gang, nodes: Sequence[NodeView]) -> list[NodeView]:
    """Return the nodes that whoever places the gang may choose."""
    needs, topology = {pod.needs for pod in gang.pods}, gang.topology
    if topology and topology.value is not None and needs <= topology.needs:
        nodes = [node for node in nodes if node.labels.get(topology.label) == topology.value]
    return [n for n in nodes if any(each.suits(n.name, n.labels, n.taints) for each in needs)]


def _cause(pods: Sequence[PodView], nodes: Sequence[NodeView]) -> str:
    for needs in dict.fromkeys(pod.needs for pod in pods):
        suited = [node for node in nodes if needs.suits(node.name, node.labels, node.taints)]
        if not suited:
            return ": no node matches a pod's selector, affinity, tolerations and volumes"
        for resource, amount in needs.requests:
            if all(node.free.get(resource, 0) < amount for node in suited):
                return f": no node has enough {resource} for one pod"
    return ""
