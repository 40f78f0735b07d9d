"""A kube-scheduler extender. `prioritize` fills nodes in strict order, and `filter` holds a pod
back, for a bounded time, while a holder of its data boots. `choose` does both in one call.

The scheduler goes on without an answer. It needs `nodeCacheCapable`, to be sent names.
"""

import itertools
import math
import time
from collections.abc import Collection, Mapping

import msgspec
from aiohttp import web

from wattnap.controllers.placement.data_locality import Readers
from wattnap.controllers.state.time_limits import TimeLimits
from wattnap.core.data.locality import locfirst
from wattnap.core.model.constraints import PodTerm
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import NodeView
from wattnap.core.scheduling.score import Preference, emptying_together, preference, steered_grades
from wattnap.core.scheduling.spreading import Spreading
from wattnap.kube.convert import disruption
from wattnap.kube.convert.requests import pod_requests
from wattnap.kube.types.pods import Pod

PATH = "/extender/prioritize"
FILTER_PATH = "/extender/filter"
CHOOSE_PATH = "/extender/choose"

_TOP_SCORE = 10
_BINDING_SECONDS = 10
"""How long a pod that was sent to a node counts there, if its binding is not seen."""
_STALE_SECONDS = 60
"""Longer than the control loop ever rests."""
_MOST_PLACED = 10_000
_UNSTEERED: Preference = (False, 0, False, 0, 0)


class _Arguments(msgspec.Struct, rename="pascal"):
    pod: Pod
    node_names: list[str]


class _Placed(msgspec.Struct):
    node: str
    share: float
    at: float
    apart: PodTerm | None = None
    ends_at: float = math.inf


def _answer(result: object, *, hang_up: bool) -> web.Response:
    response = web.Response(body=msgspec.json.encode(result), content_type="application/json")
    if hang_up:
        # The scheduler keeps a connection while it can. Its next may reach the leader.
        response.force_close()
    return response


def _refusal(error: Exception) -> web.Response:
    text = f"expected the ExtenderArgs of a nodeCacheCapable extender: {error}\n"
    return web.Response(status=400, text=text)


class Extender:
    """Answers kube-scheduler's calls from the latest decision."""

    def __init__(self, limits: TimeLimits | None = None) -> None:
        self._limits = limits or TimeLimits({}, {})
        self._ends_at: dict[str, float] = {}
        """When the pods of each node will have ended, as far as a pod has asked since `_sort`."""
        self._views: Mapping[str, NodeView] = {}
        self._policy: Policy = {}
        self._avoid: Collection[str] = ()
        self._heard_at: float | None = None
        self._asked_at = -math.inf
        self._placed: dict[str, _Placed] = {}
        self._added: dict[str, float] = {}
        self._readers = Readers()
        self._grades: dict[str, int] = {}
        self._order: dict[str, Preference] | None = None
        self._spreading = Spreading(())

    @property
    def busy(self) -> bool:
        """Whether the scheduler has asked within the last second."""
        return time.monotonic() < self._asked_at + 1

    def follow(self, views: Mapping[str, NodeView], policy: Policy, plan: Plan) -> None:
        """Take the latest decision. The order is worked out only when a pod asks for it."""
        self._views, self._policy, self._avoid = views, policy, plan.avoid
        self._heard_at, self._order = time.monotonic(), None
        self._spreading = Spreading(views.values())
        self._readers.follow(views, policy, plan)

    async def filter(self, request: web.Request) -> web.Response:
        """Pass every node, or none while the pod should wait for a holder of its data."""
        return await self._pass(request, only_best=False)

    async def choose(self, request: web.Request) -> web.Response:
        """Filter, and pass only the best node. The scheduler then scores none and asks no more."""
        return await self._pass(request, only_best=True)

    async def _pass(self, request: web.Request, *, only_best: bool) -> web.Response:
        now = self._asked_at = time.monotonic()
        try:
            asked = msgspec.json.decode(await request.read(), type=_Arguments)
            unaware, names = self._unaware(now), asked.node_names
            holder = None if unaware else self._readers.awaited(asked.pod, names)
            if only_best and not (unaware or holder):
                names = self._choose(asked.pod, names, now) or names
        except (ValueError, msgspec.DecodeError) as error:
            return _refusal(error)
        # Unresolvable, or the scheduler would preempt other pods to make room.
        failed = dict.fromkeys(names, f"waiting for {holder}, which has its data") if holder else {}
        result = {"NodeNames": [] if holder else names, "FailedAndUnresolvableNodes": failed}
        return _answer(result, hang_up=unaware)

    async def prioritize(self, request: web.Request) -> web.Response:
        """Give the top score to the best of the nodes that the scheduler offers."""
        now = self._asked_at = time.monotonic()
        try:
            asked = msgspec.json.decode(await request.read(), type=_Arguments)
            best = None if self._unaware(now) else self._choose(asked.pod, asked.node_names, now)
        except (ValueError, msgspec.DecodeError) as error:
            return _refusal(error)
        # A node that is left out scores 0.
        scores = [{"Host": name, "Score": _TOP_SCORE} for name in best or ()]
        return _answer(scores, hang_up=best is None)

    def _unaware(self, now: float) -> bool:
        return self._heard_at is None or now > self._heard_at + _STALE_SECONDS

    def _choose(self, pod: Pod, names: list[str], now: float) -> list[str]:
        order = self._sort(now) if self._order is None else self._order
        if reads := self._readers.reads(pod, names):
            views = [self._views[name] for name in names if name in self._views]
            views.sort(key=lambda n: (locfirst(reads, n, order.get(n.name, _UNSTEERED)), n.name))
            names = [view.name for view in views[:1]]
        # Nodes that Wattnap does not steer are awake anyway. Among them the scheduler chooses.
        unsteered = list(itertools.filterfalse(order.__contains__, names))
        if unsteered or not names:
            return unsteered
        if earlier := self._placed.pop(pod.metadata.uid, None):
            self._count(order, earlier.node, -earlier.share)
        if apart := disruption.apart(pod):
            names = self._keeping_apart(apart, names)
        best, name = min(zip(map(order.__getitem__, names), names, strict=True))
        if (ends_at := self._limits.of_pod(pod, time.time())) < math.inf and not best[2]:
            rivals = [name for name in names if order[name][:3] == best[:3]]
            name = min((emptying_together(order[n], ends_at, self._ends(n)), n) for n in rivals)[1]
        size = self._views[name].allocatable
        share = max(
            (n / (size.get(r) or n) for r, n in pod_requests(pod.spec, pod.status)), default=0
        )
        if len(self._placed) < _MOST_PLACED:
            self._placed[pod.metadata.uid] = _Placed(name, share, now, apart, ends_at)
            self._ends_at.pop(name, None)
            self._count(order, name, share)
        return [name]

    def _ends(self, name: str) -> float:
        if name not in self._ends_at:
            sent = self._placed.values() if self._added.get(name) else ()
            bound = self._limits.of_node(self._views[name], time.time())
            self._ends_at[name] = max([bound, *(p.ends_at for p in sent if p.node == name)])
        return self._ends_at[name]

    def _keeping_apart(self, replicas: PodTerm, names: list[str]) -> list[str]:
        """Leave out the nodes of the other replicas, until they are on minSpreadNodes nodes."""
        used = self._spreading.nodes(replicas)
        used.update(placed.node for placed in self._placed.values() if placed.apart == replicas)
        floor = max(self._policy[self._views[name].pool].drain.spread_nodes for name in names)
        return names if len(used) >= floor else [n for n in names if n not in used] or names

    def _sort(self, now: float) -> dict[str, Preference]:
        views, self._added, self._ends_at = self._views, {}, {}
        self._grades = steered_grades(views.values(), self._policy)
        hosts = {placed.node for placed in self._placed.values()} & self._grades.keys()
        bound = {pod.uid for name in hosts for pod in views[name].pods}
        self._placed = {
            uid: placed
            for uid, placed in self._placed.items()
            if placed.node in hosts and uid not in bound and now < placed.at + _BINDING_SECONDS
        }
        self._order = {
            name: preference(views[name], grade, name in self._avoid)
            for name, grade in self._grades.items()
        }
        for placed in self._placed.values():
            self._count(self._order, placed.node, placed.share)
        return self._order

    def _count(self, order: dict[str, Preference], name: str, share: float) -> None:
        added = self._added[name] = round(self._added.get(name, 0) + share, 9)
        order[name] = preference(self._views[name], self._grades[name], name in self._avoid, added)
