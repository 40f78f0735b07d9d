"""The inputs of a BlockerRule: a pod or a node, and what is known of the cluster around it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from wattnap.core.model.constraints import Needs
from wattnap.core.reasons import Reason, Why
from wattnap.kube.blockers.budgets import Budgets
from wattnap.kube.blockers.kubevirt import VirtualMachines
from wattnap.kube.blockers.longhorn import ByNode
from wattnap.kube.blockers.pod_policy import CAUTIOUS, PodPolicy
from wattnap.kube.blockers.reach import Reach
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.types.objects import Node, Object
from wattnap.kube.types.pods import Pod


@dataclass
class Facts:
    """The other objects that the rules read. By default there are none."""

    jobs: Mapping[str, Object] = field(default_factory=dict)
    budgets: Budgets = field(default_factory=Budgets)
    machines: VirtualMachines = field(default_factory=VirtualMachines)
    longhorn_replicas: ByNode = field(default_factory=ByNode)
    longhorn_volumes: ByNode = field(default_factory=ByNode)
    longhorn_known: bool = False
    """Whether Longhorn's Replicas could be listed."""
    set_aside: Reach = field(default_factory=Reach)


NO_FACTS = Facts()


class DrainSituation(Struct, frozen=True):
    """The policy and the state of a drain, which all pods of one node share."""

    policy: PodPolicy = CAUTIOUS
    leaving: bool = False
    """Wattnap has begun to take the node out of service. A rule must then disregard whatever the
    drain itself may have caused."""
    evicting: bool = False
    """A drain has begun to move the node's pods, having found no blocker among them."""
    window_opens_at: float | None = None
    """When the next of the policy's windows opens. None while evictions are allowed."""


class PodSubject(Struct):
    """One pod, with everything that a rule may read about it."""

    pod: Pod
    needs: Needs
    storage: Storage
    facts: Facts
    situation: DrainSituation
    now: float
    kept_by: str = ""
    """The rule of drain.pods that says Keep, if that is the first to match."""
    look_again_at: float = math.inf
    """A rule lowers this if it will find a blocker later though nothing changes."""

    @property
    def standard(self) -> bool:
        """Whether the policy's preset is Standard, and not Cautious."""
        return self.situation.policy.standard

    @property
    def terminating(self) -> bool:
        """Whether the pod is being deleted already."""
        return self.pod.metadata.deletion_timestamp is not None

    def why(self, reason: Reason, predicate: str) -> Why:
        """Return a reason whose message is "pod NAMESPACE/NAME" and then the predicate."""
        return Why(reason, f"pod {self.pod.metadata.key} {predicate}")


class NodeSubject(Struct, frozen=True):
    """One node, with everything that a rule may read about it."""

    node: Node
    facts: Facts
    leaving: bool = False
    pods: Sequence[Pod] = ()
