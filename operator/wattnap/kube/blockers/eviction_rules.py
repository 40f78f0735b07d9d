"""The BlockerRules for pods that a drain would have to move.

They find what an eviction would lose, and what would keep it from emptying the node.
"""

from wattnap.core.model.blocker import Blocker
from wattnap.core.model.constraints import Taint, tolerates
from wattnap.core.reasons import Reason, Why
from wattnap.kube.blockers import kubevirt
from wattnap.kube.blockers.protection_rules import SAFE_TO_EVICT
from wattnap.kube.blockers.subjects import PodSubject
from wattnap.kube.client.node_marks import FENCE
from wattnap.kube.convert.spec_needs import selects_namespaces
from wattnap.kube.convert.volumes import claim_keys
from wattnap.kube.types.pods import Volume

_SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
_REPLACING_KINDS = ("ReplicaSet", "StatefulSet", "ReplicationController")
_STOCK_SCHEDULERS = ("default-scheduler", "wattnap-scheduler")
_CORDON = (Taint("node.kubernetes.io/unschedulable", "", "NoSchedule"),)
_FENCE = (Taint(FENCE.key, FENCE.value, FENCE.effect),)
_OUTSIDE_WINDOW = Why(Reason.OUTSIDE_WINDOW, "its pods may be evicted only during drain.windows")


def kept_by_rule(subject: PodSubject) -> Blocker | None:
    """Block a pod that a rule in the policy's drain.pods keeps."""
    if not subject.kept_by:
        return None
    why = subject.why(Reason.DO_NOT_EVICT, f"is kept by the policy's {subject.kept_by}")
    return Blocker(why, f"Remove or narrow the rule {subject.kept_by}.")


def no_controller(subject: PodSubject) -> Blocker | None:
    """Block a pod that has no controller to start it again."""
    if subject.pod.metadata.controller or (subject.standard and _vouched_for(subject)):
        return None
    why = subject.why(Reason.NO_CONTROLLER, "has no controller to start it again")
    return Blocker(why, waivable=True)


def running_job(subject: PodSubject) -> Blocker | None:
    """Block a pod of a Job, whose work an eviction would lose."""
    owner = subject.pod.metadata.controller
    if not owner or owner.kind != "Job" or (subject.standard and _vouched_for(subject)):
        return None
    why = subject.why(Reason.RUNNING_JOB, f"belongs to the running Job {owner.name}")
    return Blocker(why, waivable=True)


def local_persistent_volume(subject: PodSubject) -> Blocker | None:
    """Block a pod whose claim is bound to a local or hostPath volume. No rule waives this."""
    for key in claim_keys(subject.pod):
        if (bound := subject.storage.bound(key)) and (bound.spec.local or bound.spec.host_path):
            predicate = f"keeps data in the local volume {bound.metadata.name}"
            fix = "Move the data to a volume that other nodes can attach. No rule overrides this."
            return Blocker(subject.why(Reason.LOCAL_DATA, predicate), fix)
    return None


def unknown_controller(subject: PodSubject) -> Blocker | None:
    """Block a pod whose kind of controller is not known to replace evicted pods."""
    owner = subject.pod.metadata.controller
    if not owner or owner.kind in _REPLACING_KINDS or owner.kind == "Job" or _vouched_for(subject):
        return None
    predicate = f"belongs to a {owner.kind}, which may not start it again"
    return Blocker(subject.why(Reason.NO_CONTROLLER, predicate), waivable=True)


def local_data(subject: PodSubject) -> Blocker | None:
    """Block a pod with a hostPath volume or, under Cautious, with scratch data on disk.

    A pod is let go if its annotations declare the eviction or the volume safe.
    """
    for volume in subject.pod.spec.volumes:
        scratch = volume.ephemeral or (volume.empty_dir and volume.empty_dir.medium != "Memory")
        if volume.host_path or (scratch and not subject.standard):
            listed = subject.pod.metadata.annotations.get(_SAFE_VOLUMES, "").split(",")
            if not _vouched_for(subject) and volume.name not in map(str.strip, listed):
                predicate = f"keeps data in the local volume {volume.name}"
                return Blocker(subject.why(Reason.LOCAL_DATA, predicate), waivable=True)
    return None


def virtual_machine(subject: PodSubject) -> Blocker | None:
    """Block the pod of a KubeVirt virtual machine, unless its eviction starts a migration."""
    pod, machines = subject.pod, subject.facts.machines
    if pod.metadata.labels.get(kubevirt.ROLE) == "hotplug-disk":
        predicate = "attaches a disk to a running virtual machine"
        return _machine(subject, predicate, "Migrate the virtual machine yourself.")
    if not kubevirt.is_launcher(pod.metadata.labels) or subject.terminating:
        return None
    instance = machines.instance_of(pod)
    if instance is None:
        predicate = "runs a virtual machine whose VirtualMachineInstance is not known"
        return _machine(subject, predicate, "Check that virtualmachineinstances may be listed.")
    if instance.status.node_name != pod.spec.node_name:
        # On a node that is being drained, this is the pod that the virtual machine has just left.
        predicate = "belongs to a virtual machine that is starting or migrating"
        return None if subject.situation.leaving else _machine(subject, predicate, "Wait for it.")
    if (strategy := machines.strategy_of(instance)) not in kubevirt.MIGRATING_STRATEGIES:
        predicate = f"runs a virtual machine with the evictionStrategy {strategy}"
        fix = "Set evictionStrategy: LiveMigrate, on the virtual machine or for the cluster."
        return _machine(subject, f"{predicate}, which an eviction may shut down", fix)
    if not instance.migratable:
        fix = "See the condition LiveMigratable of its VirtualMachineInstance."
        return _machine(subject, "runs a virtual machine that cannot be live-migrated", fix)
    return None


def attached_or_claimed(subject: PodSubject) -> Blocker | None:
    """Under Cautious, block a pod with attached volumes, devices or a namespace selector.

    That preset does not rely on Wattnap's model of these.
    """
    if subject.standard:
        return None
    spec, storage = subject.pod.spec, subject.storage
    attached = [volume.name for volume in spec.volumes if _needs_driver(volume)]
    for key in claim_keys(subject.pod):
        if not ((bound := storage.bound(key)) and bound.spec.nfs):
            attached.append(key)
    if attached:
        what = f"the volume {attached[0]}, whose driver may limit where it attaches"
    elif spec.resource_claims:
        what = "a resource claim"
    elif spec.affinity and selects_namespaces(spec):
        what = "a pod affinity with a namespace selector"
    else:
        return None
    return Blocker(_unproved(subject, what), waivable=True)


def unmodelled(subject: PodSubject) -> Blocker | None:
    """Block a pod whose fit on another node cannot be proved, such as under another scheduler.

    No room is kept for an expendable pod, so its fit does not have to be proved.
    """
    spec = subject.pod.spec
    # An evicted pod and its replacement can fill a quota, or share a claim, for a moment.
    what = "" if subject.situation.evicting else subject.needs.unmodelled
    if spec.scheduler_name not in _STOCK_SCHEDULERS:
        what = f"the scheduler {spec.scheduler_name}"
    if not what or spec.priority < subject.situation.policy.expendable_below:
        return None
    return None if subject.terminating else Blocker(_unproved(subject, what))


def tolerates_cordon(subject: PodSubject) -> Blocker | None:
    """Block a pod whose replacement could land on a cordoned or sleeping node."""
    tolerations = subject.needs.tolerations
    if subject.terminating:
        return None
    if tolerates(tolerations, _CORDON):
        predicate = "tolerates a cordon, so its replacement could land on the same node"
    elif tolerates(tolerations, _FENCE):
        predicate = f"tolerates {FENCE.key}, so its replacement could land on a sleeping node"
    else:
        return None
    return Blocker(subject.why(Reason.TOLERATES_CORDON, predicate), waivable=True)


def disruption_budgets(subject: PodSubject) -> Blocker | None:
    """Block a pod whose PodDisruptionBudgets would never allow its eviction.

    The Eviction API enforces all other budgets.
    """
    meta = subject.pod.metadata
    # Older releases of KubeVirt give each virtual machine a budget that allows no eviction.
    if subject.terminating or kubevirt.is_launcher(meta.labels):
        return None
    budgets = subject.facts.budgets.covering(meta)
    if len(budgets) > 1:
        names = " and ".join(sorted(budget.key for budget in budgets)[:5])
        predicate = f"is under the budgets {names}, and Kubernetes evicts no pod that has several"
        fix = "Delete or narrow the PodDisruptionBudgets, so that only one selects the pod."
        return Blocker(subject.why(Reason.DISRUPTION_BUDGET, predicate), fix)
    if not budgets or not subject.standard or subject.situation.evicting:
        return None
    if subject.now < budgets[0].shut_from:
        subject.look_again_at = min(subject.look_again_at, budgets[0].shut_from)
        return None
    predicate = f"is under the budget {budgets[0].key}, which can never allow an eviction"
    return Blocker(subject.why(Reason.DISRUPTION_BUDGET, predicate))


def touched_by_bad_object(subject: PodSubject) -> Blocker | None:
    """Block a pod whose eviction depends on an object that is set aside."""
    why = subject.facts.set_aside.of_pod(subject.pod.metadata)
    return Blocker(why) if why else None


def outside_window(subject: PodSubject) -> Blocker | None:
    """Block a pod until the policy's next drain window opens."""
    opens_at = subject.situation.window_opens_at
    if opens_at is None or subject.terminating:
        return None
    return Blocker(_OUTSIDE_WINDOW, until=opens_at)


def _vouched_for(subject: PodSubject) -> bool:
    """Whether the pod's owner, and the loss of its local data, are no reason to keep it."""
    meta = subject.pod.metadata
    # A virtual machine is not lost by an eviction: `virtual_machine` allows only a migration.
    migrates = subject.standard and kubevirt.is_launcher(meta.labels)
    return migrates or meta.annotations.get(SAFE_TO_EVICT) == "true"


def _machine(subject: PodSubject, predicate: str, fix: str) -> Blocker:
    return Blocker(subject.why(Reason.VIRTUAL_MACHINE, predicate), fix)


def _unproved(subject: PodSubject, what: str) -> Why:
    predicate = f"uses {what}, so its fit elsewhere cannot be proved"
    return subject.why(Reason.UNMODELLED_CONSTRAINT, predicate)


def _needs_driver(v: Volume) -> bool:
    from_api = v.projected or v.config_map or v.secret or v.downward_api
    judged_by_claim = v.persistent_volume_claim or v.ephemeral
    return not (from_api or judged_by_claim or v.empty_dir or v.host_path or v.nfs or v.image)
