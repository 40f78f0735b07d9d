"""Follows each decision with the marks that steer kube-scheduler, and tells the extender."""

from collections.abc import Collection

from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.controllers.placement.extender import Extender
from wattnap.core.data.replicas import with_replica_blockers
from wattnap.core.model.plan import Plan
from wattnap.core.scheduling.soft_taints import Ranking, Steering, label, steer
from wattnap.kube.client.node_marks import AVOID, CLOSED, RANK, has_taint
from wattnap.kube.types.objects import Taint


class PlacementController:
    """Works out the taints, rank labels and extender scores that steer the scheduler."""

    def __init__(self, context: Context, extender: Extender) -> None:
        self.steering = Steering()
        self.ranking = Ranking()
        self._extender = extender
        self._fleet, self._nodes = context.fleet, context.cache.nodes.items
        self._started = False
        self._closed: Collection[str] = ()

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add nothing."""

    def report(self, decision: Decision, now: float) -> None:
        """Steer pods to the nodes that the plan keeps, and the most efficient first."""
        seen, plan, policy = decision.snapshot, decision.plan, self._fleet.policy
        self._closed = plan.closed
        if not self._started:
            self._started = True
            self._adopt_marks(now)
        self.steering = steer(seen, policy, plan, self.steering, now)
        self.ranking = label(seen, policy, self.ranking, now)
        # A copy, because the views go on changing in a pass that ends before its decision.
        views = dict(self._fleet.views)
        if plan.cover:
            # The holders that stay awake anyway are the cheapest to fill.
            views.update(
                (node.name, node) for node in with_replica_blockers(views.values(), plan.cover)
            )
        self._extender.follow(views, policy, plan)

    def taint_for(self, node: str) -> Taint | None:
        """Return the taint by which the node should steer pods away, if any."""
        return CLOSED if node in self._closed else AVOID if node in self.steering.avoid else None

    def in_force(self, plan: Plan) -> bool:
        """Return whether the taints that steer a drain's pods to their homes are in place."""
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
