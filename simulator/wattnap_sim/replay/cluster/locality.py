"""Places the jobs that read blocks as the extender would, and counts the pods beside their data."""

from collections.abc import Sequence

from wattnap.api.convert_dataset import to_dataset
from wattnap.api.v1alpha1.dataset import DatasetSpec
from wattnap.core.data.locality import by_locality, coming_home, locfirst
from wattnap.core.model.catalog import Catalog
from wattnap.core.model.device import Phase
from wattnap.core.model.plan import Plan
from wattnap.core.model.policy import Policy
from wattnap.core.scheduling.score import preference, steered_grades
from wattnap.errors import BadInputError
from wattnap.manifests.load import Resource
from wattnap_sim.replay.cluster.nodes import Cluster, ReplayNode
from wattnap_sim.replay.cluster.scheduler import Scheduler, Seats
from wattnap_sim.replay.cluster.shapes import JobShape
from wattnap_sim.replay.traces.trace import Machine, Trace


def read_catalog(
    resources: Sequence[Resource], trace: Trace, machines: Sequence[Machine]
) -> Catalog | None:
    """Build the catalog of the Datasets, or return None if there are none.

    Blocks that jobs name and no Dataset has are added to the trace's notes.
    """
    names = {machine.name for machine in machines}
    found = [(each, each.spec) for each in resources if isinstance(each.spec, DatasetSpec)]
    for resource, spec in found:
        for place, block in spec.located():
            if strangers := set(block.nodes) - names:
                cause = (
                    f"the replay has no node {min(strangers)}; its nodes go from {min(names)} to "
                    f"{max(names)}, and --node-list names others"
                )
                raise BadInputError(str(resource.problem(("spec", *place, "nodes"), cause)))
    catalog = Catalog(to_dataset(resource.name, spec) for resource, spec in found)
    if problems := [p for j in trace.jobs if j.blocks and (p := catalog.reads(j.blocks).problem)]:
        trace.notes.append(f"Jobs that name unknown blocks: {len(problems):,}; {problems[0]}.")
    return catalog if found else None


class Locality:
    """Places jobs near their blocks, and counts how many pods read locally."""

    def __init__(
        self, catalog: Catalog, cluster: Cluster, scheduler: Scheduler, policy: Policy, steers: bool
    ) -> None:
        """Without `steers` there is no extender, so a pod is beside its data only by chance."""
        self._catalog, self._scheduler, self._policy = catalog, scheduler, policy
        self._nodes = {node.machine.name: node for node in cluster.nodes}
        self._steers = steers and any(by_locality(view, policy) for view in cluster.views)
        self._grades = steered_grades(cluster.views, policy)
        self._plan = Plan()
        self._held: str | None = None
        self.pods = self.local_pods = 0

    def follow(self, plan: Plan) -> bool:
        """Take note of a plan, and return whether to retry the job that was held back."""
        self._plan = plan
        return self._held in plan.remote and self._held not in plan.awaiting

    def place(self, uid: str, shape: JobShape, blocks: str, now: float) -> list[Seats] | None:
        """Choose nodes for a job, or return None if it lacks room or should wait for its data."""
        reads, plan, self._held = self._catalog.reads(blocks), self._plan, None
        if not reads.bytes_on:
            return self._scheduler.place(shape)

        def order(node: ReplayNode) -> tuple[object, ...]:
            view = node.view
            return locfirst(reads, view, preference(view, self._grades.get(view.name, 0), False))

        placed = self._scheduler.place(shape, order if self._steers else None)
        if placed is None:
            return None
        seats = [(n.view.name, count) for part in placed for nodes, count in part for n in nodes]
        pods = sum(count for _, count in seats)
        local = sum(count for name, count in seats if name in reads.homes)
        if self._steers and local < pods and (uid in plan.awaiting or uid not in plan.remote):
            # No fence outlasts a boot here, so only the nodes that are not awake can be coming.
            homes = (self._nodes[name].view for name in reads.homes)
            away = (view for view in homes if view.state.phase is not Phase.AWAKE)
            if coming_home(away, shape.parts[0].needs, self._policy, plan.barred, now):
                self._held = uid
                return None
        self.pods += pods
        self.local_pods += local
        return placed
