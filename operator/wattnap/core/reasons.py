"""The reason codes that every action and refusal carries into status, Events and metrics."""

from enum import StrEnum

from msgspec import Struct


class Reason(StrEnum):
    # Why a node goes to sleep.
    EMPTY = "Empty"
    LIGHTLY_USED = "LightlyUsed"
    INEFFICIENT = "Inefficient"
    REPACKED = "Repacked"
    WOULD_SLEEP = "WouldSleep"
    OVER_CAP = "OverCap"
    RULE_EVICTION = "RuleEviction"
    NOT_NEEDED = "NotNeeded"
    TESTING = "Testing"
    HARD_POWER_OFF = "HardPowerOff"

    # Why it wakes, or is kept awake.
    PENDING_POD = "PendingPod"
    EXPECTED_POD = "ExpectedPod"
    BOOKED = "Booked"
    HOLDS_DATA = "HoldsData"
    DEPENDED_ON = "DependedOn"
    ALWAYS_ON = "AlwaysOn"
    AWAITING_DEPENDENCY = "AwaitingDependency"
    CONSOLIDATION = "Consolidation"
    ROLLOUT = "Rollout"
    MAX_SLEEP_TIME = "MaxSleepTime"
    REBOOT_LOCK = "RebootLock"
    BOUND_POD = "BoundPod"
    HELD = "Held"
    MIN_AWAKE = "MinAwake"
    SPARE = "Spare"
    FORECAST = "Forecast"
    STRATEGY_NEVER = "StrategyNever"
    UNMANAGED = "Unmanaged"
    POWERED_ON_EXTERNALLY = "PoweredOnExternally"
    WARMING_UP = "WarmingUp"
    RUNNING = "Running"

    # Why it does not sleep yet.
    BUSY = "Busy"
    IDLE_TIMEOUT = "IdleTimeout"
    NO_HISTORY = "NoHistory"
    MIN_AWAKE_TIME = "MinAwakeTime"
    CYCLE_LIMIT = "CycleLimit"
    SLEEP_LIMIT = "SleepLimit"
    WAKE_LIMIT = "WakeLimit"
    EVICTION_BUDGET = "EvictionBudget"
    NO_ROOM = "NoRoom"
    RECEIVING_PODS = "ReceivingPods"
    SPREAD_REPLICAS = "SpreadReplicas"
    NOT_WORTH_IT = "NotWorthIt"
    MOVE_DID_NOT_HELP = "MoveDidNotHelp"
    BRAKE = "Brake"
    STALE_CACHE = "StaleCache"
    OBSERVE_ONLY = "ObserveOnly"

    # Why a pod on it cannot be moved.
    NO_CONTROLLER = "NoController"
    LOCAL_DATA = "LocalData"
    RUNNING_JOB = "RunningJob"
    DO_NOT_EVICT = "DoNotEvict"
    UNMODELLED_CONSTRAINT = "UnmodelledConstraint"
    TOLERATES_CORDON = "ToleratesCordon"
    VIRTUAL_MACHINE = "VirtualMachine"
    OUTSIDE_WINDOW = "OutsideWindow"

    # Why it cannot sleep at all.
    CONTROL_PLANE = "ControlPlane"
    STORAGE_NODE = "StorageNode"
    DATABASE_PRIMARY = "DatabasePrimary"
    RUNS_OPERATOR = "RunsOperator"
    CORDONED = "Cordoned"
    NOT_READY = "NotReady"
    NO_DEVICE = "NoDevice"
    NODE_NOT_FOUND = "NodeNotFound"
    POLICY_NOT_FOUND = "PolicyNotFound"
    MODEL_NOT_FOUND = "ModelNotFound"
    PROFILE_NOT_FOUND = "ProfileNotFound"
    SCHEDULE_NOT_FOUND = "ScheduleNotFound"
    UNIT_MISMATCH = "UnitMismatch"
    POOL_NOT_FOUND = "PoolNotFound"
    DEVICE_NOT_FOUND = "DeviceNotFound"
    DEPENDENCY_CYCLE = "DependencyCycle"
    SECRET_NOT_FOUND = "SecretNotFound"
    INVALID_SPEC = "InvalidSpec"
    POOL_CONFLICT = "PoolConflict"
    DEVICE_CONFLICT = "DeviceConflict"
    HOST_NOT_ALLOWED = "HostNotAllowed"
    BMC_UNREACHABLE = "BmcUnreachable"
    IDENTITY_MISMATCH = "IdentityMismatch"
    IDENTITY_UNVERIFIED = "IdentityUnverified"
    UNTESTED = "Untested"
    TEST_REFUSED = "TestRefused"
    NO_GRACEFUL_SHUTDOWN = "NoGracefulShutdown"

    # Why a sleep or a wake did not finish.
    POD_ARRIVED = "PodArrived"
    UNCORDONED = "Uncordoned"
    DISRUPTION_BUDGET = "DisruptionBudget"
    DRAIN_TIMEOUT = "DrainTimeout"
    DRAIN_STALLED = "DrainStalled"
    VOLUMES_ATTACHED = "VolumesAttached"
    CHECK_FAILED = "CheckFailed"
    SHUTDOWN_TIMEOUT = "ShutdownTimeout"
    BOOT_TIMEOUT = "BootTimeout"
    POWERED_OFF_EXTERNALLY = "PoweredOffExternally"

    # Why a schedule is not Ready.
    REFRESH_FAILED = "RefreshFailed"
    NO_VALUE = "NoValue"

    # Why a Dataset is not Ready.
    NO_REPLICA = "NoReplica"
    REPLICAS_SHORT = "ReplicasShort"

    # Why a booking is not ready.
    NOT_STARTED = "NotStarted"
    BOOKING_SHORT = "BookingShort"
    OVER_LIMIT = "OverLimit"
    EXPIRED = "Expired"

    # Why flexible work waits, or does not.
    DEFERRED = "Deferred"
    RELEASED = "Released"
    NOT_DEFERRED = "NotDeferred"
    BAD_ANNOTATION = "BadAnnotation"
    GATE_STUCK = "GateStuck"

    # Why nothing is woken for a pending pod.
    RULE_CAP = "RuleCap"
    NO_NODE_FITS = "NoNodeFits"
    EXPENDABLE = "Expendable"
    WAKE_DID_NOT_HELP = "WakeDidNotHelp"


class Why(Struct, frozen=True):
    """The message holds no running clock, so a status changes only when its cause does."""

    reason: Reason
    message: str
