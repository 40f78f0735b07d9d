"""Everything that decisions read from the cluster, kept current by watches."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, overload

from msgspec.structs import replace

from wattnap.api.v1alpha1.kinds import KINDS
from wattnap.api.v1alpha1.pool import POOL
from wattnap.core.model.snapshot import PodView
from wattnap.core.reasons import Why
from wattnap.kube.blockers.reach import Reach, reach_of
from wattnap.kube.blockers.registry import is_daemon
from wattnap.kube.client.decoding import Unreadable
from wattnap.kube.client.node_marks import NODES, RANK, STOPPING, UNCOUNTED
from wattnap.kube.client.rest import ApiError, Client
from wattnap.kube.client.set_aside import BadObject
from wattnap.kube.client.watch import Watch
from wattnap.kube.convert.requests import check_countable
from wattnap.kube.fit_inputs import FitInputs
from wattnap.kube.pod_views import daemon_view, pod_view, stand_in_view
from wattnap.kube.types.interning import Siblings
from wattnap.kube.types.jobs import CRON_JOBS, JOBS, CronJob, Job
from wattnap.kube.types.objects import Custom, Node, Object
from wattnap.kube.types.pods import PODS, UNFINISHED, DaemonSet, Pod, PodSpec

T = TypeVar("T", bound=Object)
J = TypeVar("J", Job, CronJob)
PodHandler = Callable[[Pod | None, Pod | None, PodView | None], None]
"""Takes the old pod, the new pod and the new pod's view."""

_CONVERTING = "converting it"


def _same_metadata(old: Object, new: Object) -> bool:
    return replace(old.metadata, resource_version=new.metadata.resource_version) == new.metadata


def _is_heartbeat(old: Node, new: Node) -> bool:
    """Whether nothing that Wattnap reads has changed."""
    return _same_metadata(old, new) and (old.spec, old.status) == (new.spec, new.status)


class _BarePod(Pod):
    """Stands for a pod that cannot be decoded, so that its node does not seem empty."""


def _bare_pod(pod: Unreadable) -> Pod:
    return _BarePod(pod.metadata, PodSpec(node_name=pod.node))


class Cache:
    """The watched objects, with a view of each pod.

    The reader clears `inventory_changed` and `changed_nodes` when it has caught up.
    """

    def __init__(self, client: Client, on_change: Callable[[], None]) -> None:
        self._client = client
        self._notify = on_change
        self.forbidden: list[str] = []
        """The plurals of the added kinds that `read_once` was not allowed to list."""
        self._added: list[Watch[Any]] = []
        self.inventory_changed = True
        """A spec, or a node's labels or identity, changed."""
        self.changed_nodes: set[str] = set()
        """The nodes whose pods changed."""
        self.daemons: dict[str, PodView] = {}
        self._bound: defaultdict[str, dict[str, PodView]] = defaultdict(dict)
        self._pending: dict[str, PodView] = {}
        self.readers: dict[str, PodView] = {}
        """The pods that name blocks."""
        self._handlers: dict[type, list[Callable[..., None]]] = {Pod: [], Job: [], CronJob: []}

        self.nodes = Watch(client, NODES, Node, self._on_node)
        self.pods = Watch(
            client,
            PODS,
            Pod,
            self._on_pod,
            {"fieldSelector": UNFINISHED},
            large=True,
            shrink=Siblings().share,
            stand_in=_bare_pod,
        )
        self.custom = {
            name: Watch(
                client,
                kind.path(),
                Custom,
                self._on_pool if kind is POOL else self._on_custom,
                optional=True,
            )
            for name, kind in KINDS.items()
        }
        self.daemon_sets = Watch(client, "/apis/apps/v1/daemonsets", DaemonSet, self._on_daemon_set)
        self.watches: list[Watch[Any]] = [self.nodes, *self.custom.values(), self.daemon_sets]
        self._fit = FitInputs(self.watch, self.pods.items, self.nodes.items)
        self._before_pods = list(self._added)
        self.storage, self.drivers = self._fit.storage, self._fit.drivers
        self.devices = self._fit.surroundings.devices
        self.controllers = self._fit.surroundings.controllers
        """The ReplicaSets, StatefulSets and ReplicationControllers that have replicas, by UID."""
        self.watches.append(self.pods)
        self.jobs = Watch(client, JOBS, Job, self._on_job)
        self.cron_jobs = Watch(client, CRON_JOBS, CronJob, self._on_cron_job)
        self.watches += [self.jobs, self.cron_jobs]
        for watch in self.watches:
            watch.aside.on_change = on_change
        for name, watch in self.custom.items():
            watch.aside.kind = name

    @overload
    def subscribe(self, kind: type[Pod], handler: PodHandler) -> None: ...

    @overload
    def subscribe(self, kind: type[J], handler: Callable[[J | None, J | None], None]) -> None: ...

    def subscribe(self, kind: type, handler: Callable[..., None]) -> None:
        """Have the handler called with the old and the new object at each change of that kind.

        None stands for an object that did not or does not exist. For any other kind, use `watch`.
        If the handler raises, the object is set aside.
        """
        self._handlers[kind].append(handler)

    def watch(
        self,
        path: str,
        shape: type[T],
        on_change: Callable[[T | None, T | None], None],
        *,
        optional: bool = False,
        shrink: Callable[[T], None] = lambda _: None,
    ) -> Watch[T]:
        """Follow one more collection. Call this before `run` or `read_once`.

        An `optional` collection is empty for as long as its CRD is not installed.
        """

        def changed(old: T | None, new: T | None) -> None:
            on_change(old, new)
            self._notify()

        watch = Watch(self._client, path, shape, changed, optional=optional, shrink=shrink)
        watch.aside.on_change = self._notify
        self.watches.append(watch)
        self._added.append(watch)
        return watch

    @property
    def synced(self) -> bool:
        """Whether every watch has finished its first list."""
        return all(watch.synced for watch in self.watches)

    @property
    def fresh(self) -> bool:
        """Whether every watch has synced, and none is failing or overdue."""
        return all(watch.fresh for watch in self.watches)

    @property
    def heard_at(self) -> float:
        """The time.monotonic at which the most silent watch last heard from the server."""
        return min(watch.heard_at for watch in self.watches)

    async def run(self) -> None:
        """Run all watches until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for watch in self.watches:
                tasks.create_task(self._run_pods() if watch is self.pods else watch.run())

    async def _run_pods(self) -> None:
        """Watch the pods, once the objects that they depend on have synced.

        A pod that was listed before its claims and its controller would be converted twice.
        """
        while not all(watch.synced for watch in self._before_pods):
            await asyncio.sleep(0.02)
        await self.pods.run()

    async def read_once(self) -> None:
        """List everything once, for a command.

        A kind whose CRD is not installed has no resources.
        """
        for watch in self.watches:
            try:
                await watch.read_once()
            except ApiError as error:
                if error.status == 403 and watch in self._added:
                    self.forbidden.append(watch.path.rpartition("/")[2])
                elif error.status != 404:
                    raise

    def settle(self) -> None:
        """Apply the changes of other objects to the pods and nodes that they concern."""
        for pod in self._fit.take_stale_pods():
            self._file(pod)
        if self._fit.admission_changed:
            self._fit.admission_changed = False
            for daemon_set in self.daemon_sets.items.values():
                self._file_daemon(daemon_set)
        self.changed_nodes |= self.drivers.take_changed_nodes()

    def reach(self) -> Reach:
        """Return the nodes and pods that the objects which are set aside keep as they are."""
        return reach_of(self._bad_objects())

    def _bad_objects(self) -> Iterator[tuple[str, BadObject]]:
        for watch in self.watches:
            for bad in watch.aside:
                pod = self.pods.items.get(bad.meta.key) if watch is self.pods else None
                # What a daemon needs has no bearing on whether its node may sleep.
                if pod and not (bad.step == _CONVERTING and is_daemon(pod)):
                    yield "pods", replace(bad, node=pod.spec.node_name)
                else:
                    yield watch.path.rpartition("/")[2], bad

    def pods_on(self, node: str) -> list[PodView]:
        """Return the views of the unfinished pods that are bound to the node."""
        return list(self._bound[node].values()) if node in self._bound else []

    def pending(self) -> list[PodView]:
        """Return the views of the pods that wait for a node."""
        return list(self._pending.values())

    def view_of(self, pod: Pod) -> PodView:
        """Convert a pod with the cached volumes and devices, whether or not it is cached itself."""
        return pod_view(pod, self.storage, self._fit.surroundings)

    def countable_view_of(self, pod: Pod) -> PodView:
        """Return `view_of` the pod, or raise ValueError if its requests cannot be counted."""
        view = self.view_of(pod)
        check_countable(view.needs.requests)
        return view

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            key, node = old.metadata.key, old.spec.node_name
            self.readers.pop(key, None)
            if node:
                self._bound[node].pop(key, None)
                self.changed_nodes.add(node)
            elif new is None:
                self._pending.pop(key, None)
        self._fit.on_pod(old, new)
        view = self._file(new) if new else None
        self._tell(self.pods, self._handlers[Pod], old, new, view)
        self._notify()

    def _tell(
        self,
        watch: Watch[T],
        handlers: list[Callable[..., None]],
        old: T | None,
        new: T | None,
        *more: object,
    ) -> None:
        """Call every subscriber, even if one of them fails."""
        if item := new or old:
            with watch.aside.guard(item, "following it"):
                failure = None
                for handler in handlers:
                    try:
                        handler(old, new, *more)
                    except Exception as error:
                        failure = error
                if failure:
                    raise failure

    def _file(self, pod: Pod) -> PodView:
        key, node = pod.metadata.key, pod.spec.node_name
        view = self.pods.aside.attempt(pod, _CONVERTING, self.countable_view_of, pod)
        unknown = isinstance(view, Why) or isinstance(pod, _BarePod)
        if isinstance(view, Why):
            view = stand_in_view(pod, view)
        self._fit.note(pod, view)
        if view.blocks:
            self.readers[key] = view
        if node and self._bound[node].get(key) != view:
            self._bound[node][key] = view
            self.changed_nodes.add(node)
        if node or unknown or view.daemon or view.terminating or pod.spec.scheduling_gates:
            self._pending.pop(key, None)
        else:
            self._pending[key] = view
        return view

    def _on_job(self, old: Job | None, new: Job | None) -> None:
        self._tell(self.jobs, self._handlers[Job], old, new)
        if any(job and job.spec.suspend for job in (old, new)):
            self._notify()

    def _on_cron_job(self, old: CronJob | None, new: CronJob | None) -> None:
        self._tell(self.cron_jobs, self._handlers[CronJob], old, new)
        self._notify()

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if old and new and _is_heartbeat(old, new):
            return
        self.inventory_changed |= not (old and new) or (
            self._relabelled(old, new)
            or old.status.node_info.system_uuid != new.status.node_info.system_uuid
        )
        self._notify()

    def _relabelled(self, old: Node, new: Node) -> bool:
        """Wattnap's own labels change in bursts, and count only if a pool mentions them."""
        keys = {key for key, _ in old.metadata.labels.items() ^ new.metadata.labels.items()}
        pools = self.custom[POOL.name].items.values()
        return any(
            key not in (UNCOUNTED, RANK, STOPPING) or any(key in str(pool.spec) for pool in pools)
            for key in keys
        )

    def _on_pool(self, old: Custom | None, new: Custom | None) -> None:
        """Pass on a change of a pool, but not a new status, which is the operator's own."""
        if not (old and new and _same_metadata(old, new)):
            self._on_custom(old, new)

    def _on_custom(self, old: Custom | None, new: Custom | None) -> None:
        self.inventory_changed |= not (old and new) or (
            (old.metadata.uid, old.metadata.generation)
            != (new.metadata.uid, new.metadata.generation)
        )
        self._notify()

    def _on_daemon_set(self, old: DaemonSet | None, new: DaemonSet | None) -> None:
        self._notify()
        if old and new and (old.metadata.uid, old.spec) == (new.metadata.uid, new.spec):
            return
        if old:
            self.daemons.pop(old.metadata.uid, None)
        if new:
            self._file_daemon(new)
        self.changed_nodes.update(self.nodes.items)

    def _file_daemon(self, daemon_set: DaemonSet) -> None:
        uid = daemon_set.metadata.uid
        before = self.daemons.get(uid)
        with self.daemon_sets.aside.guard(daemon_set, _CONVERTING) as converting:
            view = daemon_view(daemon_set, self.storage, self._fit.surroundings)
            check_countable(view.needs.requests)
            self.daemons[uid] = view
        if converting.why:
            self.daemons.pop(uid, None)
        if self.daemons.get(uid) != before:
            self.changed_nodes.update(self.nodes.items)
