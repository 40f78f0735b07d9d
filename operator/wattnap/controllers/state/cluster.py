"""Keeps a Device for each PowerDevice, and the core's view of each node."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from wattnap.api.v1alpha1.device import DEVICE
from wattnap.api.v1alpha1.pool import POOL
from wattnap.api.v1alpha1.schedule import SCHEDULE
from wattnap.controllers.state.device import Device, first_state
from wattnap.controllers.state.device_blockers import device_blocker
from wattnap.controllers.state.driver_poller import Access, DriverPoller
from wattnap.controllers.state.inventory import DeviceEntry, Inventory, resolve
from wattnap.controllers.state.node_fit import NodeFit
from wattnap.controllers.state.pod_blockers import Blockers
from wattnap.core.energy.rules import Threshold
from wattnap.core.lifecycle.state_machine import Cordon
from wattnap.core.metering.guess import guess_profile
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.policy import Limits, PoolPolicy
from wattnap.core.model.profile import ASSUMED_PROFILE, Profile
from wattnap.core.model.snapshot import NodeView, node_view
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.wake_test import wants_orders
from wattnap.kube.cache import Cache
from wattnap.kube.client.node_marks import cordon_of
from wattnap.kube.convert import nodes
from wattnap.kube.types.objects import Custom, Node

_ALWAYS_AWAKE = DeviceState()
_NO_DEVICE = Why(Reason.NO_DEVICE, "no PowerDevice names it")
_NO_POOL = Why(Reason.UNMANAGED, "no PowerPool selects it")
_NOT_READY = Why(Reason.NOT_READY, "it is not Ready")
_RUNS_OPERATOR = Why(Reason.RUNS_OPERATOR, "it runs the operator")
_OBSERVE_ONLY = Why(
    Reason.OBSERVE_ONLY, "it asks for Enforce, but is only observed: the chart has observeOnly set"
)
_DANGLING = (Reason.PROFILE_NOT_FOUND, Reason.SECRET_NOT_FOUND, Reason.DEVICE_NOT_FOUND)


def _new_device(resource: Custom, entry: DeviceEntry, node: Node | None, now: float) -> Device:
    return Device(resource, entry, first_state(resource, node, now))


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

    def observes(self, pool: str) -> bool:
        """Return whether there is such a pool, and it only observes. It needs no PowerDevices."""
        return pool in self.policy and not self.policy[pool].enforce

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
            self.inventory = resolve(cache)
            self._device_blockers.clear()
            if self.observe_only:
                self._stop_enforcing()
            self._enrol(tasks, now)
            cache.inventory_changed = False
        self.policy = {name: self._policy(name) for name in self.inventory.pools}
        watch = cache.custom[DEVICE.name]
        for name, device in self.devices.items():
            if not device.busy:
                with watch.aside.guard(watch.items[name], "reading its status"):
                    device.catch_up(watch.items[name])
            self._pause_if_dangling(device)
        pools = self.inventory.pools
        self.blockers.refresh({name: pool.pod_policy for name, pool in pools.items()}, now)
        for name in self.views.keys() - cache.nodes.items.keys():
            del self.views[name], self._inputs[name], self.blockers.nodes[name]
        for node in cache.nodes.items.values():
            if why := cache.nodes.aside.attempt(
                node, "converting it", self._update_view, node, now
            ):
                self._hold_awake(node, why)
        cache.changed_nodes.clear()

    def _policy(self, name: str) -> PoolPolicy:
        """Return the pool's policy, paused while it is set aside, or a schedule that it names."""
        policy, custom = self.inventory.pools[name].policy, self._cache.custom
        why = custom[POOL.name].aside.why(name)
        rules = policy.rules.each if policy.rules else ()
        named = [rule.when.schedule for rule in rules if isinstance(rule.when, Threshold)]
        for schedule in filter(None, (*named, policy.tariffs.price, policy.tariffs.carbon)):
            if not why and custom[SCHEDULE.name].aside.why(schedule):
                why = Why(Reason.SET_ASIDE, f"the EnergySchedule {schedule} is set aside")
        return replace(policy, paused=why) if why and not policy.paused else policy

    def _hold_awake(self, node: Node, why: Why) -> None:
        """Give a node whose view cannot be built one that wakes it, and offers no room."""
        name = node.metadata.name
        device = self.device_of(name)
        self._inputs[name] = ()
        self.blockers.block_node(name, why)
        self.views[name] = node_view(
            name,
            {},
            self._cache.pods_on(name),
            pool=self.inventory.pool_of.get(name, ""),
            state=device.state if device else _ALWAYS_AWAKE,
            labels=node.metadata.labels,
            usable=False,
            hold=why,
        )

    def _stop_enforcing(self) -> None:
        for pool in self.inventory.pools.values():
            if pool.policy.enforce:
                pool.policy = replace(pool.policy, enforce=False)
                pool.problem = pool.problem or _OBSERVE_ONLY

    def _enrol(self, tasks: asyncio.TaskGroup, now: float) -> None:
        watch = self._cache.custom[DEVICE.name]
        resources, aside = watch.items, watch.aside
        for name, device in list(self.devices.items()):
            if (
                name not in resources
                or resources[name].metadata.uid != device.resource.metadata.uid
            ):
                self._hang_up(self.devices.pop(name))
        for name, entry in self.inventory.devices.items():
            if name not in self.devices:
                resource, node = resources[name], self._cache.nodes.items.get(entry.node)
                made = aside.attempt(
                    resource, "enrolling it", _new_device, resource, entry, node, now
                )
                if isinstance(made, Why):
                    # Without its status, the fence still tells whether the machine sleeps.
                    made = _new_device(replace(resource, status={}), entry, node, now)
                self.devices[name] = made
            device = self.devices[name]
            device.entry, device.owners = entry, self.inventory.owners
            if self.observe_only:
                continue
            if entry.spec and (device.poller is None or not device.poller.serves(entry.spec)):
                self._hang_up(device)
                device.poller = DriverPoller(entry.spec, self._access, self._on_change)
                polling = aside.supervise(resources[name], "polling it", device.poller.run)
                self._polls[name] = tasks.create_task(polling)

    def _hang_up(self, device: Device) -> None:
        if poll := self._polls.pop(device.name, None):
            poll.cancel()

    def _pause_if_dangling(self, device: Device) -> None:
        problem, pool = device.problem, self.inventory.pool_of.get(device.entry.key)
        if problem and problem.reason in _DANGLING and pool and not self.policy[pool].paused:
            why = Why(problem.reason, f"device {device.name}: {problem.message}")
            self.policy[pool] = replace(self.policy[pool], paused=why)

    def _update_view(self, node: Node, now: float) -> None:
        name = node.metadata.name
        device = self.device_of(name)
        state = device.state if device else _ALWAYS_AWAKE
        pool = self.inventory.pool_of.get(name, "")
        profile = device.profile if device else self._profile_without_device(node, pool)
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
            dra_devices=self.fit.dra_devices(node, state),
        )

    def _profile_without_device(self, node: Node, pool: str) -> Profile:
        """Guess the watts only where no decision that is carried out rests on them."""
        if self.policy and not self.observes(pool):
            return ASSUMED_PROFILE
        return guess_profile(self.fit.allocatable(node, _ALWAYS_AWAKE), node.metadata.labels)

    def _blocker(self, node: Node, pool: str, device: Device | None) -> Why | None:
        name = node.metadata.name
        if name == self._own_node:
            return _RUNS_OPERATOR
        if device is None:
            return None if self.observes(pool) else _NO_DEVICE
        if not pool and (name in self.inventory.contested or not device.state.in_test):
            return self.inventory.contested.get(name) or device.problem or _NO_POOL
        set_aside = self._cache.custom[DEVICE.name].aside.why(device.name)
        return set_aside or self._device_blocker(device, node, pool)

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
