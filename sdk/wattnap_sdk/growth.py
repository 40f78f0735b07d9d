"""The rule by which an elastic cluster books one more node.

It is pure, so that a simulation can run the same rule.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Growth:
    """The rule that books one more node while the task queue is long."""

    maximum: int
    queue_per_node: float = 10
    interval_seconds: float = 5
    """How often the rule is applied."""

    def nodes(self, booked: int, waiting_tasks: float) -> int:
        """Return how many nodes to have booked. `booked` includes nodes that still boot.

        The paper's threshold is one number. Here it is per node, or a queue would book another
        node at every look, for all the minutes that the first one takes to boot.
        """
        long_queue = waiting_tasks > self.queue_per_node * booked
        return booked + 1 if long_queue and booked < self.maximum else booked
