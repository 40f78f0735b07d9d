"""The reason codes that every action and refusal carries into status, Events and metrics."""

from enum import StrEnum
from typing import Self

from msgspec import Struct


class Reason(StrEnum):
    """A reason code, with its meaning and, if a user can do something about it, its remedy.

    The codes are public. `explain`, `doctor` and the reference page of reasons show the texts, so
    run `make docs` after changing one.
    """

    meaning: str
    remedy: str | None

    def __new__(cls, code: str, meaning: str = "", remedy: str | None = None) -> Self:
        """Make the member whose value is the code."""
        reason = str.__new__(cls, code)
        reason._value_ = code
        reason.meaning = meaning
        reason.remedy = remedy
        return reason

    # Why a node goes to sleep.
    EMPTY = "Empty", "The node has no pods that need it."
    LIGHTLY_USED = "LightlyUsed", "The node is lightly used, and its pods fit on other nodes."
    INEFFICIENT = "Inefficient", "The node's pods draw fewer watts on more efficient nodes."
    REPACKED = (
        "Repacked",
        "The node is not in the cheapest set of nodes that holds the pods.",
        "Its pods draw fewer watts on other nodes. To stop such moves, set the policy's "
        "drain.paybackTime to 0s.",
    )
    WOULD_SLEEP = (
        "WouldSleep",
        "The node would sleep, but its pool only observes.",
        "Set the pool's mode to Enforce.",
    )
    OVER_CAP = (
        "OverCap",
        "More nodes are awake than a rule allows.",
        "It takes pods again when the rule ends. See `wattnap schedule preview`.",
    )
    RULE_EVICTION = "RuleEviction", "The node is over the cap of a rule that evicts pods."
    NOT_NEEDED = "NotNeeded", "No awake device depends on this equipment."
    TESTING = "Testing", "A wake test is powering the machine off and on."
    HARD_POWER_OFF = "HardPowerOff", "The machine does not shut down, so its power is cut."

    # Why it wakes, or is kept awake.
    PENDING_POD = "PendingPod", "A pending pod needs the node."
    EXPECTED_POD = (
        "ExpectedPod",
        "A pod that is known to come, such as a CronJob's, needs the node.",
    )
    GANG = "Gang", "A PodGroup, a ProvisioningRequest or a Workload needs the node, with others."
    HEADROOM = (
        "Headroom",
        "The node has room that the pool's headroom or a CapacityBuffer keeps free.",
        "Lower the pool's headroom, or see `kubectl get capacitybuffers --all-namespaces`.",
    )
    BOOKED = (
        "Booked",
        "A Booking keeps the device awake.",
        "See `kubectl get bookings --all-namespaces`.",
    )
    HOLDS_DATA = (
        "HoldsData",
        "The node holds a replica of a Dataset that must stay readable.",
        "See `kubectl get datasets`. Fewer awakeReplicas keep fewer nodes awake.",
    )
    DEPENDED_ON = "DependedOn", "Another device depends on this one."
    ALWAYS_ON = "AlwaysOn", "The PowerDevice has alwaysOn set."
    AWAITING_DEPENDENCY = (
        "AwaitingDependency",
        "The device wakes once the devices that it depends on are up.",
        "See `kubectl get powerdevices` for what it waits on.",
    )
    CONSOLIDATION = "Consolidation", "The node is to take the pods of less efficient nodes."
    ROLLOUT = "Rollout", "A DaemonSet that tolerates every taint is rolling out."
    MAX_SLEEP_TIME = "MaxSleepTime", "The node has slept for the pool's maxSleepTime."
    REBOOT_LOCK = "RebootLock", "The node holds kured's reboot lock."
    BOUND_POD = "BoundPod", "A pod is already bound to the node."
    HELD = (
        "Held",
        "Someone holds the node awake with `wattnap wake`.",
        "End the hold with `wattnap release`.",
    )
    MIN_AWAKE = (
        "MinAwake",
        "The node makes up the pool's minAwake or minAwakePerZone.",
        "Lower the pool's minAwake.",
    )
    SPARE = (
        "Spare",
        "The node is one of the policy's spare nodes.",
        "Lower the policy's sleep.spareNodes.",
    )
    FORECAST = (
        "Forecast",
        "The sleep strategy expects to need the node soon.",
        "Raise the policy's sleep.targetWait, or shorten the WorkloadModel's period.",
    )
    STRATEGY_NEVER = (
        "StrategyNever",
        "The policy's sleep strategy is Never.",
        "Choose another sleep.strategy in the policy.",
    )
    UNMANAGED = (
        "Unmanaged",
        "No PowerPool selects the node.",
        "Give it the labels of a PowerPool's nodeSelector.",
    )
    POWERED_ON_EXTERNALLY = (
        "PoweredOnExternally",
        "Something other than Wattnap powered the machine on.",
    )
    WARMING_UP = "WarmingUp", "The node is Ready, but its devices or its network are not."
    STARTING_DAEMONS = (
        "StartingDaemons",
        "The node is Ready, and cordoned for a moment so that DaemonSets get their room first.",
    )
    RUNNING = "Running", "The machine is running, and nothing else applies."

    # Why it does not sleep yet.
    BUSY = (
        "Busy",
        "The node's pods request too much of it to be moved.",
        "Raise the policy's drain.maxUtilizationPercent to have its pods moved.",
    )
    IDLE_TIMEOUT = "IdleTimeout", "The device has not been idle for long enough."
    NO_HISTORY = "NoHistory", "The strategy has seen too little work, and acts as Timeout."
    MIN_AWAKE_TIME = "MinAwakeTime", "The node woke less than the policy's minAwakeTime ago."
    CYCLE_LIMIT = (
        "CycleLimit",
        "The node was shut down maxCyclesPerDay times in 24 hours.",
        "Wait, or raise the policy's sleep.maxCyclesPerDay.",
    )
    SLEEP_LIMIT = "SleepLimit", "The node waits for other drains and shutdowns to end."
    WAKE_LIMIT = (
        "WakeLimit",
        "The node is wanted, but maxConcurrentWakes nodes are booting.",
        "Wait, or raise the pool's maxConcurrentWakes.",
    )
    EVICTION_BUDGET = (
        "EvictionBudget",
        "Moving the node's pods would exceed maxEvictionsPerHour.",
        "Wait, or raise the policy's drain.maxEvictionsPerHour.",
    )
    NO_ROOM = "NoRoom", "A pod, or its replacement, fits on no node that stays awake."
    RECEIVING_PODS = "ReceivingPods", "The node is to take the pods of nodes that go to sleep."
    SPREAD_REPLICAS = (
        "SpreadReplicas",
        "A drain would leave spread replicas on too few nodes.",
        "Lower the policy's drain.minSpreadNodes.",
    )
    NOT_WORTH_IT = (
        "NotWorthIt",
        "Moving the node's pods would cost more energy than it saves.",
        "Raise the policy's drain.paybackTime.",
    )
    MOVE_DID_NOT_HELP = (
        "MoveDidNotHelp",
        "An earlier eviction of these pods did not go as planned.",
        "Check what made the scheduler place the evicted pods elsewhere than planned, such as a "
        "preferred affinity or an admission webhook.",
    )
    BRAKE = (
        "Brake",
        "Too many of the pool's nodes died or failed to wake within an hour.",
        "Look at the Failed and NotReady nodes. It lifts as they return, or in an hour.",
    )
    STALE_CACHE = (
        "StaleCache",
        "A watch is failing, so the operator's view may be out of date.",
        "The operator's log says which watch is failing.",
    )
    OBSERVE_ONLY = (
        "ObserveOnly",
        "The pool asks for Enforce, but the chart has observeOnly set.",
        "Upgrade the chart with observeOnly: false.",
    )

    # Why a pod on it cannot be moved.
    NO_CONTROLLER = (
        "NoController",
        "A pod has no controller, or one that may not start it again.",
        "Run the pod under a Deployment or StatefulSet, or let it end. `wattnap doctor` prints "
        "the drain.pods rule that would evict it.",
    )
    LOCAL_DATA = (
        "LocalData",
        "A pod keeps data on the node.",
        "If the data may be lost, `wattnap doctor` prints the change to the policy that lets the "
        "pod move.",
    )
    RUNNING_JOB = (
        "RunningJob",
        "A pod belongs to a Job, and is left to finish.",
        "None is needed: the node is free once the Job ends.",
    )
    GANG_MEMBER = (
        "GangMember",
        "A pod belongs to a gang, whose other pods would be of no use without it.",
        "Let the gang run to its end. No rule overrides this.",
    )
    DO_NOT_EVICT = (
        "DoNotEvict",
        "An annotation or a Keep rule protects the node or one of its pods.",
        "Remove the annotation, or the Keep rule in the policy's drain.pods.",
    )
    UNMODELLED_CONSTRAINT = (
        "UnmodelledConstraint",
        "Wattnap cannot predict where a pod fits. The message says why.",
        "If drain.preset: Standard does not move the pod, move it yourself. The node sleeps once "
        "it is empty.",
    )
    TOLERATES_CORDON = (
        "ToleratesCordon",
        "A pod's replacement could land on this node or a sleeping one.",
        "Replace the pod's blanket toleration with the taints that it needs.",
    )
    VIRTUAL_MACHINE = (
        "VirtualMachine",
        "An eviction would not live-migrate a KubeVirt virtual machine.",
        "Make the virtual machine live-migratable, with evictionStrategy: LiveMigrate.",
    )
    OUTSIDE_WINDOW = (
        "OutsideWindow",
        "None of the policy's drain windows is open.",
        "Wait for the next window, or widen the policy's drain.windows.",
    )

    # Why it cannot sleep at all.
    CONTROL_PLANE = "ControlPlane", "The node runs the control plane."
    STORAGE_NODE = (
        "StorageNode",
        "The node serves Ceph or Longhorn storage.",
        "Keep storage on nodes outside the pools.",
    )
    DATABASE_PRIMARY = (
        "DatabasePrimary",
        "The node runs a CloudNativePG primary.",
        "Promote an instance on a node that stays awake anyway.",
    )
    RUNS_OPERATOR = (
        "RunsOperator",
        "The node runs one of Wattnap's own pods.",
        "Run Wattnap outside the pools, with the chart's nodeSelector.",
    )
    CORDONED = (
        "Cordoned",
        "Someone else cordoned the node.",
        "Uncordon it when its maintenance is over.",
    )
    RESOURCES_MISSING = (
        "ResourcesMissing",
        "The node reports none of an extended resource, such as a GPU, that it had.",
        "Check its device plugin. If the device is gone for good, remove the resource from the "
        "Node's status.",
    )
    NOT_READY = "NotReady", "The node is not Ready."
    NO_DEVICE = (
        "NoDevice",
        "No PowerDevice names the node.",
        "Apply a PowerDevice with this nodeName.",
    )
    NODE_NOT_FOUND = "NodeNotFound", "The PowerDevice names a Node that does not exist."
    POLICY_NOT_FOUND = (
        "PolicyNotFound",
        "The pool names an EnergyPolicy that does not exist.",
        "Apply the EnergyPolicy, or correct the pool's policy.",
    )
    MODEL_NOT_FOUND = (
        "ModelNotFound",
        "The policy names a WorkloadModel that does not exist.",
        "Apply the WorkloadModel, or correct the policy's sleep.model.",
    )
    PROFILE_NOT_FOUND = (
        "ProfileNotFound",
        "The device names a PowerProfile that does not exist.",
        "Apply the PowerProfile, or correct the device's profile.",
    )
    SCHEDULE_NOT_FOUND = (
        "ScheduleNotFound",
        "The policy names an EnergySchedule that does not exist.",
        "Apply the EnergySchedule, or correct the rule's schedule.",
    )
    UNIT_MISMATCH = "UnitMismatch", "The unit of a rule does not convert to that of its schedule."
    POOL_NOT_FOUND = "PoolNotFound", "The resource names a PowerPool that does not exist."
    DEVICE_NOT_FOUND = (
        "DeviceNotFound",
        "The resource names a PowerDevice that does not exist.",
        "Apply the PowerDevice, or correct dependsOn.",
    )
    DEPENDENCY_CYCLE = (
        "DependencyCycle",
        "Devices depend on each other in a cycle, and all stay on.",
        "Remove one of the links in dependsOn.",
    )
    SECRET_NOT_FOUND = (
        "SecretNotFound",
        "A Secret, or a key of it, is missing.",
        "Create the Secret, with the keys that the driver needs.",
    )
    INVALID_SPEC = "InvalidSpec", "The resource's spec is invalid. The message names the field."
    SET_ASIDE = (
        "SetAside",
        "Wattnap cannot work with the object that the message names, and keeps awake the nodes "
        "that it touches.",
        "Correct or delete that object. If it looks right, report the message as a bug.",
    )
    CRD_MISSING = (
        "CRDMissing",
        "One of Wattnap's CRDs is not installed, so no node goes to sleep.",
        "Apply the CRDs again, or finish the uninstall with `wattnap retire`.",
    )
    POOL_CONFLICT = (
        "PoolConflict",
        "Two pools select the node.",
        "Narrow the pools' selectors so that one selects it.",
    )
    DEVICE_CONFLICT = (
        "DeviceConflict",
        "Two PowerDevices name the same node or the same controller.",
        "Delete or correct one of the devices.",
    )
    HOST_NOT_ALLOWED = (
        "HostNotAllowed",
        "The resource names a host that the operator may not contact.",
        "Add the host to allowedHosts in the chart's values.",
    )
    BMC_UNREACHABLE = (
        "BmcUnreachable",
        "The device's driver has not reported a power state.",
        "Check the device's address, credentials and certificate.",
    )
    IDENTITY_MISMATCH = (
        "IdentityMismatch",
        "The driver's UUID or boot ID is not that of this Node.",
        "The device's address points at another machine. Correct it.",
    )
    IDENTITY_UNVERIFIED = (
        "IdentityUnverified",
        "Nothing proves that the device's drivers reach this Node.",
        "Run `wattnap devices test` on it.",
    )
    UNTESTED = (
        "Untested",
        "The pool requires a wake test, and the device has not passed one.",
        "Run `wattnap devices test` on it.",
    )
    TEST_REFUSED = "TestRefused", "The wake test cannot run. The message says why."
    NO_GRACEFUL_SHUTDOWN = (
        "NoGracefulShutdown",
        "The device's drivers can only cut the power.",
        "If a hard cut is acceptable, set the pool's allowHardPowerOff.",
    )

    # Why a sleep or a wake did not finish.
    POD_ARRIVED = "PodArrived", "A pod landed on the node after the decision to sleep."
    UNCORDONED = (
        "Uncordoned",
        "Someone uncordoned the node during a drain, which keeps it awake for 30 minutes.",
    )
    DISRUPTION_BUDGET = (
        "DisruptionBudget",
        "A PodDisruptionBudget does not allow an eviction.",
        "Add replicas, or loosen the PodDisruptionBudget.",
    )
    DRAIN_TIMEOUT = (
        "DrainTimeout",
        "The node's pods were not gone within the pool's drainTimeout.",
        "Raise the pool's drainTimeout above the pods' grace period.",
    )
    DRAIN_STALLED = (
        "DrainStalled",
        "The drain made no progress, and another one needed its slot.",
        "Check why the pod is not evicted or its replacement is not Ready. The drain is tried "
        "again later.",
    )
    VOLUMES_ATTACHED = (
        "VolumesAttached",
        "The node's volumes were not detached within drainTimeout.",
        "See `kubectl get volumeattachments`, and the CSI driver's log.",
    )
    CHECK_FAILED = (
        "CheckFailed",
        "The preflight check before a power-off failed, or one of the operator's controllers "
        "raised an error, which pauses sleeping in every pool.",
        "If it lasts, read the operator's log, which names a controller that fails.",
    )
    SHUTDOWN_TIMEOUT = (
        "ShutdownTimeout",
        "The machine did not shut down in time. Since it still may, its node takes no pods until "
        "it reboots or the pool's lateShutdownTimeout has passed.",
        "Check that its operating system acts on the ACPI power button. Reboot it to have it back "
        "sooner.",
    )
    BOOT_TIMEOUT = (
        "BootTimeout",
        "The node did not become Ready in time.",
        "Look at its console. It is taken back as soon as it is Ready.",
    )
    POWERED_OFF_EXTERNALLY = (
        "PoweredOffExternally",
        "Something other than Wattnap powered the machine off.",
        "Power it on, or run `wattnap wake`.",
    )

    # Why a schedule is not Ready.
    REFRESH_FAILED = "RefreshFailed", "The schedule's source is down, slow or unreadable."
    NO_VALUE = "NoValue", "The schedule has no value for the present time."

    # Why a Dataset is not Ready.
    NO_REPLICA = "NoReplica", "A block of the Dataset has no replica."
    REPLICAS_SHORT = "ReplicasShort", "A block has fewer awake replicas than awakeReplicas."

    # Why a booking is not ready.
    NOT_STARTED = "NotStarted", "The Booking's start is still to come."
    BOOKING_SHORT = "BookingShort", "The pool cannot supply all that the Booking asks for."
    OVER_LIMIT = "OverLimit", "The Booking exceeds one of the limits in the pool's `bookings`."
    EXPIRED = "Expired", "The Booking's duration is over, or its lease was not renewed."

    # Why flexible work waits, or does not.
    DEFERRED = "Deferred", "The flexible pod waits for its planned start."
    RELEASED = "Released", "The flexible pod's window has come, and its gate is lifted."
    NOT_DEFERRED = "NotDeferred", "The flexible pod starts at once. The message says why."
    BAD_ANNOTATION = "BadAnnotation", "One of the pod's wattnap.io annotations is missing or wrong."
    GATE_STUCK = "GateStuck", "The API server refuses to lift the pod's scheduling gate."

    # Why nothing is woken for a pending pod.
    RULE_CAP = "RuleCap", "A rule's cap allows no more awake nodes."
    NO_NODE_FITS = (
        "NoNodeFits",
        "No sleeping node could run the pod. The message says what is lacking.",
    )
    GANG_WAITS = "GangWaits", "The gang cannot start whole now, so nothing is woken for it."
    QUOTA_EXPECTED = (
        "QuotaExpected",
        "The time limits of running Workloads tell when Kueue can admit this one.",
    )
    GANG_NEVER_FITS = (
        "GangNeverFits",
        "The gang would not fit even if every node were awake and empty.",
        "Ask for fewer or smaller pods, or for a wider topology level.",
    )
    EXPENDABLE = (
        "Expendable",
        "The pod's priority is below drain.expendableBelowPriority.",
        "Raise the pod's priority, or lower drain.expendableBelowPriority.",
    )
    WAKE_DID_NOT_HELP = "WakeDidNotHelp", "The pod stayed pending after a node woke for it."


def remedy_for(code: str | None) -> str | None:
    """Return the remedy for a code from a status, which another release may have written."""
    return next((reason.remedy for reason in Reason if reason == code), None)


class Why(Struct, frozen=True):
    """The message holds no running clock, so a status changes only when its cause does."""

    reason: Reason
    message: str
