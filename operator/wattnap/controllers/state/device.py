"""The operator's record of one PowerDevice: its resource, its state and its drivers."""

import math
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from wattnap.api.base.status import load_state
from wattnap.api.v1alpha1.wake_test import digest
from wattnap.controllers.state.bmc_uuid import telling_uuid
from wattnap.controllers.state.driver_poller import DriverPoller
from wattnap.controllers.state.inventory import DeviceEntry
from wattnap.controllers.state.meter import Meter, is_believable
from wattnap.core.lifecycle.identity import Proof, verify_identity
from wattnap.core.lifecycle.state_machine import Cordon, Observation
from wattnap.core.metering.sampling import Sample
from wattnap.core.model.depths import Depth, choose
from wattnap.core.model.device import DeviceState, PendingShutdown, Phase
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import Power, Profile
from wattnap.core.reasons import Reason, Why
from wattnap.kube.client.node_marks import FENCE, STOPPING, boot_label, cordon_of, has_taint
from wattnap.kube.convert import nodes
from wattnap.kube.types.objects import Custom, Node

FINALIZER = "wattnap.io/wake-first"
# The time-out is a little over three times this. Metal3 waits 180 s for a soft power-off, and
# reads the power once a minute.
_METAL3_SHUTDOWN_SECONDS = 90

_FOUND_STOPPING = Why(Reason.SHUTDOWN_TIMEOUT, "it was found shutting down")


def first_state(resource: Custom, node: Node | None, now: float) -> DeviceState:
    """Return the state that a device starts with: the stored one, else one read from its Node."""
    if stored := load_state(resource.status):
        return stored
    # The status was lost, as in a restore from backup. A fence shows that the sleep is ours.
    return (fenced_state(node, now) if node else None) or DeviceState(since=now)


def fenced_state(node: Node, now: float) -> DeviceState | None:
    """Return the state that a Node's marks stand for, or None if it has no fence."""
    if not has_taint(node, FENCE):
        return None
    if node.ready and node.metadata.labels.get(STOPPING) == boot_label(node):
        pending = PendingShutdown(1, now, Limits().late_shutdown_seconds, 0)
        boot_id = node.status.node_info.boot_id
        return DeviceState(Phase.FAILED, _FOUND_STOPPING, now, boot_id=boot_id, pending=pending)
    return DeviceState(Phase.ASLEEP, Why(Reason.EMPTY, "it was found asleep"), since=now)


@dataclass
class Device:
    """One PowerDevice, with its state, its drivers' last reading and its meter."""

    resource: Custom
    """The newest version known, from the cache or from our own last write."""
    entry: DeviceEntry
    state: DeviceState
    poller: DriverPoller | None = None
    busy: bool = False
    """A write or a command is under way. `state` may then be ahead of what is stored."""
    obstacle: Why | None = None
    evict_now: frozenset[str] | None = None
    """The UIDs of the pods of its drain whose turn it is. None stands for all."""
    commanded_at: float = 0
    """When the last power command returned."""
    owners: Mapping[str, str] = field(default_factory=dict)
    """The inventory's."""
    settled: tuple[object, ...] = ()
    """What its status was last worked out from, if the stored one would do."""
    rest: tuple[float, tuple[object, ...]] | None = None
    """When its last step was worked out and from what, if that step did nothing."""
    meter: Meter = field(init=False)
    quiet_since: float = field(init=False)
    """Since when, by time.monotonic, no request to shut down is known to have been sent."""

    def __post_init__(self) -> None:
        self.meter = Meter(self.resource.status)
        self.quiet_since = time.monotonic()

    @property
    def profile(self) -> Profile:
        """The profile for decisions, with the learned figures and the depth of sleep applied.

        Time-outs use the declared profile, which no meter can bend.
        """
        profile = self.meter.profile(self.entry.profile)
        if self.entry.rests and self.state.phase in (Phase.AWAKE, Phase.DRAINING):
            # Its break-even time is that of the depth which it would take.
            return choose(profile, self.entry.rests, self.state.slept_seconds).applied(profile)
        return self._at_depth(profile) if self.entry.rests else profile

    @property
    def name(self) -> str:
        """The PowerDevice's name, which need not be its node's."""
        return self.resource.metadata.name

    @property
    def deleting(self) -> bool:
        """Whether the PowerDevice is being deleted."""
        return self.resource.metadata.deletion_timestamp is not None

    @property
    def problem(self) -> Why | None:
        """The fault in the device's spec or in reaching its drivers, or None."""
        return self.entry.problem or (self.poller.problem if self.poller else None)

    def catch_up(self, resource: Custom) -> None:
        """Take a version that someone else wrote. The cluster's state overrules ours."""
        if int(resource.metadata.resource_version) > int(self.resource.metadata.resource_version):
            self.resource = resource
            before, self.state = self.state.pending, load_state(resource.status) or self.state
            if self.state.pending and self.state.pending.requests != (before and before.requests):
                self.quiet_since = time.monotonic()

    def address(self, node: Node) -> str:
        """Return a digest of what the drivers switch and of the node's UUID.

        A wake test holds only as long as this stays the same.
        """
        return digest(self.entry.switches, node.status.node_info.system_uuid)

    def proof(self, node: Node) -> Proof:
        """Return which of the drivers are known to reach this node, by their last reading."""
        if self.poller is None:
            return Proof()
        reading, info = self.poller.reading, node.status.node_info
        # Around a boot, the reading and the Node tell of different kernels for a while.
        settled = self.state.phase is not Phase.WAKING or reading.boot_id == info.boot_id
        declared = self.poller.spec.reported_uuids
        return verify_identity(
            self.entry.node,
            info.system_uuid,
            info.boot_id if settled and node.ready else "",
            self.owners,
            wake_uuid=telling_uuid(reading.uuid, declared, self.owners),
            shutdown_uuid=telling_uuid(reading.shutdown_uuid, declared, self.owners),
            inside_boot_id=reading.boot_id,
            needs_waker=self.poller.spec.wake_driver is not None,
        )

    def power(self) -> Power:
        """Return whether the machine is on, or UNKNOWN if no reading since its last change says."""
        poller, state = self.poller, self.state
        if poller is None or poller.read_at < max(state.since, self.commanded_at):
            return Power.UNKNOWN
        if poller.reading.throttled and state.fenced:
            return Power.OFF
        if poller.reading.silent and state.depth is Depth.THROTTLE:
            return Power.UNKNOWN
        if poller.reading.silent and poller.reading.power is Power.OFF:
            # Silence begins before a shutdown ends, and lasts for most of a boot.
            stopped_at = state.commanded_at + self._at_depth(self.entry.profile).shutdown_seconds
            stopping = state.phase is Phase.STOPPING and poller.read_at < stopped_at
            if stopping or state.phase is Phase.WAKING:
                return Power.UNKNOWN
        return poller.reading.power

    def _at_depth(self, profile: Profile) -> Profile:
        rest = next((each for each in self.entry.rests if each.depth is self.state.depth), None)
        return rest.applied(profile) if rest else profile

    def _for_timeouts(self) -> Profile:
        profile, test, rests = self._at_depth(self.entry.profile), self.state.test, self.entry.rests
        if self.poller and self.poller.spec.metal3:
            seconds = max(profile.shutdown_seconds, _METAL3_SHUTDOWN_SECONDS)
            profile = replace(profile, shutdown_seconds=seconds)
        tested_depth = not rests or rests[0].depth is self.state.depth
        if test and tested_depth and test.longest_boot_seconds > profile.boot_seconds:
            return replace(profile, boot_seconds=test.longest_boot_seconds)
        return profile

    def observe(
        self, node: Node | None, workload: Collection[str], needed_at: float = math.inf
    ) -> Observation:
        """Gather the state machine's input from the Node and the drivers' last reading."""
        power, rests = self.power(), self.entry.rests
        return Observation(
            profile=self._for_timeouts(),
            power=power,
            ready=bool(node and node.ready),
            boot_id=node.status.node_info.boot_id if node else "",
            resources=nodes.extended_resources(node) if node else (),
            zeroed=nodes.zeroed_resources(node) if node else (),
            told_off=self._told_off(),
            starting=bool(node and nodes.is_starting(node)),
            cordon=cordon_of(node) if node else Cordon.NONE,
            workload=workload,
            can_shut_down=self.poller is None or self.poller.reading.can_shut_down,
            obstacle=self.obstacle,
            rests=rests,
            needed_at=needed_at,
            answers=bool(rests and node and power is Power.ON and self.proof(node).shuts_down),
            quiet_seconds=time.monotonic() - self.quiet_since if self.state.pending else 0,
        )

    def _told_off(self) -> bool:
        poller = self.poller
        if not (self.state.fenced and poller and poller.spec.holds_desired_state):
            return False
        stale = poller.read_at < max(self.state.since, self.commanded_at)
        return stale or not poller.reading.wanted_on

    def sample(self) -> Sample | None:
        """Return the meter's last reading, whether believable or not."""
        if self.entry.meter:
            return self.meter.remote if isinstance(self.meter.remote, Sample) else None
        poller = self.poller
        return (
            Sample(poller.metered_at, poller.watts) if poller and poller.watts is not None else None
        )

    def meter_problem(self) -> str | None:
        """Return why the meter of a running machine gives no usable reading, or None."""
        # An exporter may run on the machine itself, and be off with it.
        if self.state.phase not in (Phase.AWAKE, Phase.DRAINING):
            return None
        if self.entry.meter and isinstance(self.meter.remote, str):
            return self.meter.remote
        sample = self.sample()
        if sample and sample.at >= self.state.since and not self._believes(sample):
            return "its meter's reading is too far from its profile's watts to be believed"
        return None

    def _believes(self, sample: Sample) -> bool:
        running = self.state.phase in (Phase.AWAKE, Phase.DRAINING)
        return is_believable(self.entry.profile, sample.watts, running=running)

    def draw(self, cpu_load: float) -> tuple[float, bool]:
        """Return the device's watts, and whether they are measured and not modelled."""
        sample, profile, phase = self.sample(), self.profile, self.state.phase
        if sample and sample.at >= self.state.since and self._believes(sample):
            return sample.watts, True
        if phase is Phase.ASLEEP or self.power() is Power.OFF:
            return profile.off_watts, False
        changing = {Phase.STOPPING: profile.shutdown_watts, Phase.WAKING: profile.boot_watts}
        return changing.get(phase, profile.watts_at(cpu_load)), False
