"""Times one decision for a large cluster, in memory and in CPU time.

No drain starts while pods wait for room, so there are two plans: one with the pending pods, and
one without them, which drains the lightly used nodes.
"""

import itertools
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import msgspec
from msgspec.structs import replace

from wattnap.api.convert import to_pool_policy
from wattnap.api.v1alpha1.policy import PolicySpec
from wattnap.api.v1alpha1.pool import PoolSpec
from wattnap.api.v1alpha1.workload import WorkloadSpec
from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.model.constraints import Needs
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import Policy
from wattnap.core.model.profile import Profile
from wattnap.core.model.snapshot import NodeView, PodView, Snapshot, node_view
from wattnap.core.scaleup.node_requests import ZONE
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.pod_views import pod_view
from wattnap.kube.types.pods import Pod
from wattnap_sim.studies.benchmarks.scale import load

PODS_PER_NODE = 30
NODES_PER_PENDING_POD = 5

_LIGHT_SHARE = 0.01
_REPEATS = 7
_NOW = 1.8e9
_HOUR = 3600
_ALLOCATABLE = {"cpu": load.NODE_CPUS * 1000, "memory": load.NODE_GIB << 30, "pods": 110}
_DAEMON = PodView("agent", "agent", Needs((("cpu", 100), ("pods", 1))), daemon=True)
# Two generations, so that moves to thriftier nodes are considered.
_PROFILES = [Profile(6, idle, 3 * idle, 139, 119, 180, 30) for idle in (90, 120)]


@dataclass(frozen=True)
class Timed:
    """The CPU seconds of one decision, with the wakes and drains that it ordered."""

    seconds: float
    """The median of several decisions from the same start."""
    wakes: int
    drains: int


def _pod(app: load.GeneratedApp, number: int) -> PodView:
    name = f"{app.name}-{number}"
    return replace(_template(app), uid=name, name=name)


@cache
def _template(app: load.GeneratedApp) -> PodView:
    return pod_view(msgspec.convert(app.manifest(app.name), Pod), Storage())


def _nodes(chance: random.Random, count: int) -> Iterator[NodeView]:
    light = round(count * _LIGHT_SHARE)
    awake = int(count * load.BUSY_SHARE) + light
    dealt = load.deal(chance, count * (PODS_PER_NODE - 1), awake, light)
    serial = itertools.count()
    for number, apps in enumerate(dealt + [[]] * (count - awake)):
        name = f"node-{number:04}"
        yield node_view(
            name,
            _ALLOCATABLE,
            [_DAEMON, *(_pod(app, next(serial)) for app in apps)],
            pool="pool",
            state=DeviceState(Phase.AWAKE if apps else Phase.ASLEEP),
            profile=chance.choice(_PROFILES),
            labels={load.HOSTNAME: name, ZONE: load.zone_of(number)},
        )


def _pending(chance: random.Random, count: int) -> list[PodView]:
    """Small pods that fit beside others, and large ones that need a wake."""
    sizes = [load.apps(chance, f"new-{factor}", factor) for factor in (1, 8, 15)]
    apps = itertools.chain.from_iterable(zip(*sizes, strict=True))
    pods = (_pod(app, number) for app in apps for number in range(min(app.replicas, 10)))
    return [replace(pod, unschedulable=True) for pod in itertools.islice(pods, count)]


def cluster(nodes: int, seed: int) -> tuple[Snapshot, Policy]:
    """Generate a snapshot of one enforced pool, with every other setting at its default."""
    chance = random.Random(seed)
    pool = PoolSpec.model_validate({"nodeSelector": {}, "policy": "policy", "mode": "Enforce"})
    pending = _pending(chance, nodes // NODES_PER_PENDING_POD)
    snapshot = Snapshot(list(_nodes(chance, nodes)), pending)
    _template.cache_clear()
    return snapshot, {"pool": to_pool_policy(pool, PolicySpec(), nodes, WorkloadSpec())}


def plan_once(snapshot: Snapshot, policy: Policy) -> tuple[Plan, float]:
    """Return a plan and its CPU seconds, an hour after a decision that started the idle timers."""
    _, memory = decide(replace(snapshot, pending=()), policy, Memory(), _NOW - _HOUR)
    began = time.process_time()
    plan, _ = decide(snapshot, policy, memory, _NOW)
    return plan, time.process_time() - began


def _timed(runs: Sequence[tuple[Plan, float]]) -> Timed:
    orders = runs[0][0].orders.values()
    wakes = sum(order.awake for order in orders)
    return Timed(statistics.median(seconds for _, seconds in runs), wakes, len(orders) - wakes)


def time_plans(sizes: Sequence[int], seed: int) -> dict[str, list[Timed]]:
    """Time both plans for each number of nodes.

    The sizes take turns, so that other load hits them alike.
    """
    waiting = [cluster(nodes, seed) for nodes in sizes]
    quiet = [(replace(snapshot, pending=()), policy) for snapshot, policy in waiting]
    timed = {}
    for name, clusters in (("plan", waiting), ("drainPlan", quiet)):
        rounds = [[plan_once(*each) for each in clusters] for _ in range(_REPEATS)]
        timed[name] = [_timed(runs) for runs in zip(*rounds, strict=True)]
    return timed
