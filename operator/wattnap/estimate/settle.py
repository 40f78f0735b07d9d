"""Calls the operator's `decide` until it moves nothing more, and carries out each plan at once.

Every pod lands on the node that the decision chose for it. The limits on pace are lifted, since
they change when a cluster settles, and not where.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.model.catalog import Catalog
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.policy import UNLIMITED, PoolPolicy, Sleep, Upkeep
from wattnap.core.model.snapshot import NodeView, PodView, Snapshot, node_view
from wattnap.core.scaledown.repack.choices import MOST_MOVABLE
from wattnap.core.scaledown.repack.state import REPACKING, Repacking
from wattnap.core.scaledown.reschedule import successor

_ROUND_SECONDS = 31
"""Longer than the pause between two searches."""
_MOST_SEARCHED_NODES = 3000
"""The decisions that may search, times the nodes. It bounds the time on a large cluster."""
_LARGE = 4 * MOST_MOVABLE
_MOST_PLAIN_ROUNDS = 50


class Settling:
    """A copy of the cluster's nodes, on which one pool's plans are carried out."""

    def __init__(self, nodes: Iterable[NodeView], data: Catalog | None, now: float) -> None:
        self.nodes = {node.name: node for node in nodes}
        self._data, self._now = data, now

    def run(self, pool: str, policy: PoolPolicy) -> None:
        """Let the pool settle under the policy."""
        drain = replace(policy.drain, evictions_per_hour=UNLIMITED)
        policy = replace(policy, enforce=True, paused=None, max_sleeps=UNLIMITED, upkeep=Upkeep())
        policy = replace(policy, sleep=Sleep(idle_seconds=0), drain=drain)
        if not drain.repacks:
            self._rounds(pool, policy, _MOST_PLAIN_ROUNDS, 1)
            return
        if len(self.nodes) > _LARGE:
            # A search takes a few nodes at a time. Plain drains do most of the work much sooner.
            plain = replace(drain, repacks=False, max_utilization=1, payback_seconds=0)
            self._rounds(pool, replace(policy, drain=plain), 3, 1)
        turns = 1 + 2 * len(self.nodes) // MOST_MOVABLE
        self._rounds(pool, policy, max(_MOST_SEARCHED_NODES // len(self.nodes), 2), turns)

    def _rounds(self, pool: str, policy: PoolPolicy, most: int, most_in_vain: int) -> None:
        memory, in_vain = Memory(), 0
        for _ in range(most):
            snapshot = Snapshot(self.nodes.values(), data=self._data)
            plan, memory = decide(snapshot, {pool: policy}, memory, self._now)
            awake, targets = {n: order.awake for n, order in plan.orders.items()}, plan.targets
            if repack := memory[REPACKING].current:
                awake |= dict.fromkeys(repack.sources, False) | dict.fromkeys(repack.homes, True)
                targets |= repack.targets
                memory = memory.with_value(REPACKING, Repacking(turn=memory[REPACKING].turn))
            self._carry_out(awake, targets)
            self._now += _ROUND_SECONDS
            in_vain = 0 if awake else in_vain + 1
            if in_vain >= most_in_vain:
                return

    def _carry_out(self, awake: Mapping[str, bool], targets: Mapping[str, str]) -> None:
        arriving: defaultdict[str, list[PodView]] = defaultdict(list)
        for name, stays in awake.items():
            node = self.nodes[name]
            if stays:
                self.nodes[name] = replace(node, state=DeviceState())
                continue
            for pod in node.workload:
                # An expendable pod is given no room.
                if pod.uid in targets:
                    arriving[targets[pod.uid]].append(successor(pod))
            asleep = replace(node, state=DeviceState(Phase.ASLEEP, since=self._now))
            self.nodes[name] = _with_pods(asleep, [pod for pod in node.pods if pod.daemon])
        for name, pods in arriving.items():
            self.nodes[name] = _with_pods(self.nodes[name], [*self.nodes[name].pods, *pods])


def _with_pods(node: NodeView, pods: list[PodView]) -> NodeView:
    like = node_view(node.name, node.allocatable, pods)
    fields = ("pods", "workload", "free", "utilization", "eviction_blocker", "host_ports", "repels")
    return replace(node, **{name: getattr(like, name) for name in fields})
