"""Keeps a Device for each PowerDevice, and the core's view of each node."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from wattnap.api.v1alpha1.device import DEVICE
from wattnap.controllers.state.device import Device, first_state
from wattnap.controllers.state.device_blockers import device_blocker
from wattnap.controllers.state.driver_poller import Access, DriverPoller
from wattnap.controllers.state.inventory import Inventory, resolve
from wattnap.controllers.state.node_fit import NodeFit
from wattnap.controllers.state.pod_blockers import Blockers
from wattnap.core.lifecycle.state_machine import Cordon
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.policy import Limits, PoolPolicy
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.core.model.snapshot import NodeView, node_view
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.wake_test import wants_orders
from wattnap.kube.cache import Cache
from wattnap.kube.client.node_marks import cordon_of
from wattnap.kube.convert import nodes
from wattnap.kube.types.objects import Node

_ALWAYS_AWAKE = DeviceState()
_NO_DEVICE = Why(Reason.NO_DEVICE, "no PowerDevice names it")
_NO_POOL = Why(Reason.UNMANAGED, "no PowerPool selects it")
_NOT_READY = Why(Reason.NOT_READY, "it is not Ready")
_RUNS_OPERATOR = Why(Reason.RUNS_OPERATOR, "it runs the operator")
_OBSERVE_ONLY = Why(
    Reason.OBSERVE_ONLY, "it asks for Enforce, but is only observed: the chart has observeOnly set"
)
_DANGLING = (Reason.PROFILE_NOT_FOUND, Reason.SECRET_NOT_FOUND, Reason.DEVICE_NOT_FOUND)


class Fleet:
    """The devices, the pools' policies and the nodes' views, as of the last `refresh`."""

    def __init__(
        self, cache: Cache, access: Access, own_node: str, on_change: Callable[[], None]
    ) -> None:
        self.inventory = Inventory()
        self.devices: dict[str, Device] = {}
        self.views: dict[str, NodeView] = {}
        self.policy: dict[str, PoolPolicy] = {}
        self.observe_only = access.observe_only
        self.fit = NodeFit(cache)
        self.blockers = Blockers(cache)
        self._cache = cache
        self._access = access
        self._own_node = own_node
        self._on_change = on_change
        self._polls: dict[str, asyncio.Task[None]] = {}
        self._inputs: dict[str, tuple[object, ...]] = {}
        self._device_blockers: dict[str, tuple[tuple[object, ...], Why | None]] = {}

    def device_of(self, node: str) -> Device | None:
        """Return the node's device, or None.

        Of several that name the node, one that is not Awake speaks for it.
        """
        names = self.inventory.devices_of.get(node, ())
        if len(names) == 1:
            return self.devices[names[0]]
        rivals = [self.devices[name] for name in names]
        return min(rivals, key=lambda device: device.state.phase is Phase.AWAKE, default=None)

    def tests(self) -> list[NodeView]:
        """Return the nodes that a wake test has orders for, once their drivers were read anew."""
        return [
            view
            for device in self.devices.values()
            if device.state.test
            and wants_orders(device.state)
            and (view := self.views.get(device.entry.node))
            and (
                view.state.fenced
                or view.state.cycling
                or not device.poller
                or device.poller.read_at >= view.state.since
            )
        ]

    def refresh(self, tasks: asyncio.TaskGroup, now: float) -> None:
        """Catch up with the cache: enrol new devices, and rebuild the views that changed."""
        cache = self._cache
        cache.settle()
        if cache.inventory_changed:
            cache.inventory_changed = False
            self.inventory = resolve(cache)
            self._device_blockers.clear()
            if self.observe_only:
                self._stop_enforcing()
            self._enrol(tasks, now)
        self.policy = {name: pool.policy for name, pool in self.inventory.pools.items()}
        for name, device in self.devices.items():
            if not device.busy:
                device.catch_up(cache.custom[DEVICE.name].items[name])
            self._pause_if_dangling(device)
        pools = self.inventory.pools
        self.blockers.refresh({name: pool.pod_policy for name, pool in pools.items()}, now)
        for name in self.views.keys() - cache.nodes.items.keys():
            del self.views[name], self._inputs[name], self.blockers.nodes[name]
        for name, node in cache.nodes.items.items():
            self._update_view(name, node, now)
        cache.changed_nodes.clear()

    def _stop_enforcing(self) -> None:
        for pool in self.inventory.pools.values():
            if pool.policy.enforce:
                pool.policy = replace(pool.policy, enforce=False)
                pool.problem = pool.problem or _OBSERVE_ONLY

    def _enrol(self, tasks: asyncio.TaskGroup, now: float) -> None:
        resources = self._cache.custom[DEVICE.name].items
        for name, device in list(self.devices.items()):
            if (
                name not in resources
                or resources[name].metadata.uid != device.resource.metadata.uid
            ):
                self._hang_up(self.devices.pop(name))
        for name, entry in self.inventory.devices.items():
            if name not in self.devices:
                state = first_state(resources[name], self._cache.nodes.items.get(entry.node), now)
                self.devices[name] = Device(resources[name], entry, state)
            device = self.devices[name]
            device.entry, device.owners = entry, self.inventory.owners
            if self.observe_only:
                continue
            if entry.spec and (device.poller is None or not device.poller.serves(entry.spec)):
                self._hang_up(device)
                device.poller = DriverPoller(entry.spec, self._access, self._on_change)
                self._polls[name] = tasks.create_task(device.poller.run())

    def _hang_up(self, device: Device) -> None:
        if poll := self._polls.pop(device.name, None):
            poll.cancel()

    def _pause_if_dangling(self, device: Device) -> None:
        problem, pool = device.problem, self.inventory.pool_of.get(device.entry.key)
        if problem and problem.reason in _DANGLING and pool and not self.policy[pool].paused:
            why = Why(problem.reason, f"device {device.name}: {problem.message}")
            self.policy[pool] = replace(self.policy[pool], paused=why)

    def _update_view(self, name: str, node: Node, now: float) -> None:
        device = self.device_of(name)
        state = device.state if device else _ALWAYS_AWAKE
        profile = device.profile if device else ASSUMED_PROFILE
        pool = self.inventory.pool_of.get(name, "")
        if device and (device.deleting or len(self.inventory.devices_of[name]) > 1):
            pool = ""
        blocker = self._blocker(node, pool, device)
        wakeable = bool(device and device.poller and device.poller.connected)
        inputs = (node.metadata.resource_version, state, profile, pool, blocker, wakeable)
        if (
            inputs == self._inputs.get(name)
            and name not in self._cache.changed_nodes
            and self.blockers.is_current(name, pool, state, now)
        ):
            return
        pods, own_blocker = self.blockers.judge_node(node, self.fit.pods(node), pool, state, now)
        self._inputs[name] = inputs

        running = state.phase in (Phase.AWAKE, Phase.DRAINING)
        if running and not node.ready:
            blocker = _NOT_READY
        usable = node.ready if running else wakeable and state.phase is not Phase.FAILED
        self.views[name] = node_view(
            name,
            self.fit.allocatable(node, state),
            pods,
            pool=pool,
            state=state,
            profile=profile,
            labels=node.metadata.labels,
            taints=self.fit.taints(node, state, self.policy.get(pool)),
            usable=usable and not state.in_test and cordon_of(node) is not Cordon.THEIRS,
            blocker=own_blocker or blocker,
            hold=nodes.hold(node),
        )

    def _blocker(self, node: Node, pool: str, device: Device | None) -> Why | None:
        name = node.metadata.name
        if name == self._own_node:
            return _RUNS_OPERATOR
        if device is None:
            return _NO_DEVICE
        if not pool and (name in self.inventory.contested or not device.state.in_test):
            return self.inventory.contested.get(name) or device.problem or _NO_POOL
        return self._device_blocker(device, node, pool)

    def _device_blocker(self, device: Device, node: Node, pool: str) -> Why | None:
        """Worked out again only when what it reads has changed, the inventory included."""
        poller = device.poller
        read = (poller.read_at, poller.reading, poller.problem) if poller else None
        basis = (node, pool, device.state, device.commanded_at, read)
        known = self._device_blockers.get(device.name)
        if known is None or known[0] != basis:
            limits = self.policy[pool].limits if pool else Limits()
            known = self._device_blockers[device.name] = basis, device_blocker(device, node, limits)
        return known[1]
