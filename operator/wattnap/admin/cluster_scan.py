"""One reading of a cluster, as the operator would see it. It writes nothing, contacts no BMC, and
needs none of Wattnap's CRDs."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from wattnap.api.base.status import ready_condition
from wattnap.controllers.data.catalog import CatalogReader
from wattnap.controllers.state.cluster import Fleet
from wattnap.controllers.state.driver_poller import Access
from wattnap.controllers.state.pod_blockers import JudgedPod
from wattnap.controllers.state.secrets import Secrets
from wattnap.core.data.replicas import find_cover
from wattnap.core.framework.memory import Memory
from wattnap.core.model.blocker import Blocker
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import NodeView, Snapshot
from wattnap.core.reasons import Reason, Why
from wattnap.drivers.hosts import AllowedHosts
from wattnap.kube.blockers.budgets import DisruptionBudget
from wattnap.kube.blockers.longhorn import is_instance_manager
from wattnap.kube.cache import Cache
from wattnap.kube.client.rest import ApiError, Client, Json


@dataclass(frozen=True)
class Finding:
    """A blocker of a node, with the pod or the budget that it comes from, if it comes from one."""

    blocker: Blocker
    pod: JudgedPod | None = None
    budget: str = ""


@dataclass
class ClusterScan:
    """The state of a cluster at one moment, with the kinds that could not be read."""

    client: Client
    cache: Cache
    fleet: Fleet
    unchecked: list[str] = field(default_factory=list)
    """What the user may not read."""

    async def refresh(self) -> None:
        """Catch up with the cache."""
        for cached in ("closed_budgets", "holders"):
            vars(self).pop(cached, None)
        async with asyncio.TaskGroup() as tasks:
            self.fleet.refresh(tasks, time.time())

    @cached_property
    def closed_budgets(self) -> dict[str, DisruptionBudget]:
        """The budgets that allow no eviction at this moment, by key."""
        budgets = self.fleet.blockers.budgets.items
        return {key: each for key, each in budgets.items() if not each.status.disruptions_allowed}

    @property
    def in_scope(self) -> list[NodeView]:
        """The nodes of the pools or, while there is no pool, all nodes."""
        views = self.fleet.views.values()
        return [view for view in views if view.pool or not self.fleet.policy]

    @cached_property
    def holders(self) -> dict[str, Why]:
        """The nodes that Datasets keep awake: the operator's choice, if it has made one."""
        fleet = self.fleet
        statuses = {device.entry.node: device.resource.status for device in fleet.devices.values()}
        chosen = {
            name: Why(Reason.HOLDS_DATA, status["message"])
            for name, status in statuses.items()
            if status.get("reason") == Reason.HOLDS_DATA
        }
        if chosen or not (catalog := CatalogReader(self.cache).read()):
            return chosen
        cover = find_cover(Snapshot(fleet.views.values()), catalog, fleet.policy, Memory(), 0)
        return {**cover.kept, **catalog.unreadable}

    async def optional(self, path: str) -> Json:
        """GET a path, and return an empty object if it is not installed or may not be read."""
        try:
            return await self.client.get(path)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            if error.status == 403:
                self.unchecked.append(path.rpartition("/")[2])
            return {}

    def findings(self, view: NodeView) -> list[Finding]:
        """Return everything that keeps the node awake. The operator reports only the first."""
        node, device = self.cache.nodes.items[view.name], self.fleet.device_of(view.name)
        judged = self.fleet.blockers.nodes[view.name]
        found = [Finding(blocker) for blocker in judged.own]
        others = [view.hold]
        for pod in view.pods:
            if (each := judged.pods.get(pod.uid)) is None:
                others.append(pod.eviction_blocker)
            elif each.verdict.blockers:
                found.append(Finding(each.verdict.blockers[0], each))
        if not node.ready:
            others.append(Why(Reason.NOT_READY, "it is not Ready"))
        if view.pool and device is None:
            others.append(Why(Reason.NO_DEVICE, "no PowerDevice names it"))
        if view.pool:
            others.append(self.fleet.policy[view.pool].paused)
        if device:
            others.append(stored_problem(device.resource.status))
        others.append(self.holders.get(view.name))
        found += [Finding(Blocker(why)) for why in others if why]
        # Under Standard the rules have found the budgets that stay closed.
        if not judged.situation.policy.standard:
            for key in self.budgets_on(view):
                why = Why(Reason.DISRUPTION_BUDGET, f"the budget {key} allows no eviction")
                found.append(Finding(Blocker(why), budget=key))
        return list({each.blocker.why: each for each in found}.values())

    def blockers(self, view: NodeView) -> list[Why]:
        """Return the reason of each of the node's findings."""
        return [each.blocker.why for each in self.findings(view)]

    def budgets_on(self, view: NodeView) -> list[str]:
        """Return the keys of the budgets that allow no eviction and select a pod of the node."""
        budgets, pods = self.fleet.blockers.facts.budgets, self.cache.pods.items
        return [
            budget.key
            for pod in view.workload
            # Longhorn removes this budget by itself, once the node is drained.
            if not is_instance_manager(pod.labels)
            for budget in budgets.covering(pods[pod.key].metadata)
            if budget.key in self.closed_budgets
        ]

    def all_findings(self) -> dict[str, list[Finding]]:
        """Return the findings of every node that is awake, by name."""
        views = self.fleet.views.values()
        return {view.name: self.findings(view) for view in views if view.state.phase is Phase.AWAKE}


def stored_problem(status: Json) -> Why | None:
    """Return why a device's status says that it is not Ready, or None.

    Only the operator can know some things, such as that a BMC is silent.
    """
    ready = ready_condition(status)
    reason = next((each for each in Reason if each == ready.get("reason")), None)
    return Why(reason, ready["message"]) if reason and ready["status"] == "False" else None


def passive_scan(client: Client, on_change: Callable[[], None]) -> ClusterScan:
    """Return a scan that is still empty. The caller reads its cache once, or runs it."""
    cache = Cache(client, on_change)
    access = Access(Secrets(client, ""), AllowedHosts(()), 0, client, observe_only=True)
    return ClusterScan(client, cache, Fleet(cache, access, "", on_change))


async def scan_cluster(client: Client) -> ClusterScan:
    """Read the cluster once, and build the operator's view of it."""
    scan = passive_scan(client, lambda: None)
    await scan.cache.read_once()
    await scan.refresh()
    scan.unchecked += scan.cache.forbidden
    return scan
