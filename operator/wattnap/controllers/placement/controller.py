"""Follows each decision with the marks that steer kube-scheduler, and tells the extender."""

from collections.abc import Collection, Mapping

from wattnap.controllers.placement.extender import Extender
from wattnap.core.data.replicas import with_replica_blockers
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import Policy
from wattnap.core.model.snapshot import NodeView, Snapshot
from wattnap.core.scheduling.soft_taints import Ranking, Steering, label, steer
from wattnap.kube.client.node_marks import AVOID, CLOSED, RANK, has_taint
from wattnap.kube.types.objects import Node, Taint


class PlacementController:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self.extender = Extender()
        self.steering = Steering()
        self.ranking = Ranking()
        self._nodes = nodes
        self._started = False
        self._closed: Collection[str] = ()

    def follow(
        self, views: Mapping[str, NodeView], seen: Snapshot, policy: Policy, plan: Plan, now: float
    ) -> None:
        if not self._started:
            self._started = True
            self._adopt_marks(now)
        self.steering = steer(seen, policy, plan, self.steering, now)
        self._closed = plan.closed
        self.ranking = label(seen, policy, self.ranking, now)
        # A copy, because the views go on changing in a pass that ends before its decision.
        views = dict(views)
        if plan.cover:
            # The holders that stay awake anyway are the cheapest to fill.
            views.update(
                (node.name, node) for node in with_replica_blockers(views.values(), plan.cover)
            )
        self.extender.follow(views, policy, plan)

    def taint_for(self, node: str) -> Taint | None:
        """Return the taint by which the node should steer pods away, if any."""
        return CLOSED if node in self._closed else AVOID if node in self.steering.avoid else None

    def reopen(self) -> None:
        """Keep no pod off any node. This is for a pass that could not plan."""
        self._closed = ()

    def in_force(self, plan: Plan) -> bool:
        """Whether the pods of a drain would now be steered to the homes found for them."""
        nodes = self._nodes
        return (
            all(has_taint(nodes[name], CLOSED) for name in plan.closed)
            and all(has_taint(nodes[name], AVOID) for name in plan.avoid - plan.closed)
            and not any(has_taint(nodes[name], t) for name in plan.homes for t in (AVOID, CLOSED))
        )

    def _adopt_marks(self, now: float) -> None:
        """Go on from the last leader's marks, so that a restart rewrites none."""
        nodes = self._nodes.items()
        self.steering = Steering(frozenset(name for name, n in nodes if has_taint(n, AVOID)))
        labels = ((name, node.metadata.labels.get(RANK, "")) for name, node in nodes)
        if grades := {name: int(text) for name, text in labels if text.isdecimal()}:
            self.ranking = Ranking(grades, now)
