"""The verdicts of the blocker rules, under each preset, rule and annotation."""

import asyncio
import itertools
import math
import time
from datetime import UTC, datetime

import msgspec
import pytest

from wattnap.api.v1alpha1.policy import DrainSpec
from wattnap.controllers.state.pod_blockers import Blockers
from wattnap.core.model.constraints import Needs
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.snapshot import PodView
from wattnap.kube.blockers import budgets, kubevirt, longhorn
from wattnap.kube.blockers.pod_policy import to_pod_policy
from wattnap.kube.blockers.registry import judge_pod
from wattnap.kube.blockers.subjects import NO_FACTS, DrainSituation
from wattnap.kube.cache import Cache
from wattnap.kube.client.rest import ApiError
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.eviction import evict
from wattnap.kube.types.objects import Meta, Node
from wattnap.kube.types.pods import PODS, Pod

CA = "cluster-autoscaler.kubernetes.io"
SAFE, DISRUPT = f"{CA}/safe-to-evict", "karpenter.sh/do-not-disrupt"
STARTED = "2026-03-02T12:00:00Z"  # A Monday.
START = datetime.fromisoformat(STARTED).timestamp()
STANDARD = {"preset": "Standard"}
EVICT_ALL = {"pods": [{"action": "Evict"}]}
AWAKE, DRAINING = DeviceState(), DeviceState(phase=Phase.DRAINING)
MANAGER = {"kind": "InstanceManager", "labels": longhorn.INSTANCE_MANAGER}


def pod(name="web", kind="ReplicaSet", labels=None, annotations=None, meta=None, **spec):
    owners = [{"kind": kind, "name": "web-abc", "uid": "owner", "controller": True}] if kind else []
    labels = labels or {"app": name, "pod-template-hash": "abc"}
    metadata = {"name": name, "namespace": "shop", "uid": name, "ownerReferences": owners}
    metadata |= {"labels": labels, "annotations": annotations or {}} | (meta or {})
    status = {"phase": "Running", "startTime": STARTED}
    return {"metadata": metadata, "spec": {"nodeName": "a"} | spec, "status": status}


def volume(**source):
    return {"volumes": [{"name": "data"} | source]}


class Site:
    """The operator's cache and verdicts, fed by hand. Its one node is `a`."""

    def __init__(self, *pods, zone="UTC", **drain):
        self.cache = Cache(None, lambda: None)
        self.blockers = Blockers(self.cache)
        self.policy = to_pod_policy(DrainSpec.model_validate(drain), zone)
        self._versions = itertools.count()
        self.put("/api/v1/namespaces", {"metadata": {"name": "shop"}})
        for each in pods:
            self.put(PODS, each)

    def watch(self, path):
        return next(each for each in self.cache.watches if each.path == path)

    def put(self, path, body):
        watch = self.watch(path)
        item = msgspec.convert(body, watch._shape)
        item.metadata.resource_version = str(next(self._versions))
        watch._store(item)

    def add(self, path, name, **body):
        self.put(path, {"metadata": {"name": name, "namespace": "shop"}} | body)

    def budget(self, name, expected, desired, app="web"):
        status = {"expectedPods": expected, "desiredHealthy": desired}
        spec = {"selector": {"matchLabels": {"app": app}} if app else {}}
        self.add(budgets.BUDGETS, name, spec=spec, status=status)

    def bound_claim(self, **source):
        disk = {"metadata": {"name": "disk"}, "spec": source}
        self.put("/api/v1/persistentvolumes", disk)
        self.add("/api/v1/persistentvolumeclaims", "data", spec={"volumeName": "disk"})
        self.put(PODS, pod(**volume(persistentVolumeClaim={"claimName": "data"})))

    def judge(self, now=START, state=AWAKE):
        self.cache.settle()
        self.blockers.refresh({"pool": self.policy}, now)
        pods = self.cache.pods_on("a")
        return self.blockers.judge_node(Node(Meta("a")), pods, "pool", state, now)

    def reason(self, now=START, state=AWAKE):
        """Why the node stays awake, or None."""
        views, own = self.judge(now, state)
        why = own or next((view.eviction_blocker for view in views if view.eviction_blocker), None)
        return why and why.reason

    def is_current(self, now=START):
        self.cache.changed_nodes.clear()
        self.blockers.refresh({"pool": self.policy}, now)
        current = self.blockers.is_current("a", "pool", AWAKE, now)
        return current and not self.cache.changed_nodes


SELECTED_NAMESPACES = {
    "podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [
            {"topologyKey": "zone", "namespaceSelector": {"matchLabels": {"team": "a"}}}
        ]
    }
}
UNPROVED, TOLERATES = "UnmodelledConstraint", "ToleratesCordon"
# The reason under Cautious, under Standard, and under Standard with a rule that evicts all pods.
CASES = {
    "plain": (pod(), None, None, None),
    "emptyDir": (pod(**volume(emptyDir={})), "LocalData", None, None),
    "emptyDir in memory": (pod(**volume(emptyDir={"medium": "Memory"})), None, None, None),
    "hostPath": (pod(**volume(hostPath={})), "LocalData", "LocalData", None),
    "listed hostPath": (
        pod(annotations={f"{SAFE}-local-volumes": "other, data"}, **volume(hostPath={})),
        *(None, None, None),
    ),
    "namespace selector": (pod(affinity=SELECTED_NAMESPACES), UNPROVED, None, None),
    "other scheduler": (pod(schedulerName="volcano"), UNPROVED, UNPROVED, UNPROVED),
    "expendable": (pod(schedulerName="volcano", priority=-11), UNPROVED, None, None),
    "just not expendable": (pod(schedulerName="volcano", priority=-10), *[UNPROVED] * 3),
    "bare": (pod(kind=None), "NoController", "NoController", None),
    "safe bare": (pod(kind=None, annotations={SAFE: "true"}), "NoController", None, None),
    "job": (pod(kind="Job"), "RunningJob", "RunningJob", None),
    "safe job": (pod(kind="Job", annotations={SAFE: "true"}), "RunningJob", None, None),
    "custom": (pod(kind="StrimziPodSet"), "NoController", "NoController", None),
    "safe custom": (pod(kind="StrimziPodSet", annotations={SAFE: "true"}), None, None, None),
    "unsafe": (pod(annotations={SAFE: "false"}), *["DoNotEvict"] * 3),
    "on-completion": (pod(annotations={SAFE: "on-completion"}), *["DoNotEvict"] * 3),
    "daemon": (pod(kind="DaemonSet", **volume(hostPath={})), None, None, None),
    "unsafe daemon": (pod(kind="DaemonSet", annotations={SAFE: "false"}), *["DoNotEvict"] * 3),
    "daemonset-pod": (
        pod(kind="Agent", annotations={f"{CA}/daemonset-pod": "true"}),
        *("NoController", None, None),
    ),
    "wattnap": (pod(labels={"app.kubernetes.io/part-of": "wattnap"}), *["RunsOperator"] * 3),
    "ceph osd": (pod(labels={"app": "rook-ceph-osd"}), *["StorageNode"] * 3),
    "ceph monitor": (pod(labels={"app": "rook-ceph-mon"}), *["StorageNode"] * 3),
    "primary": (pod(labels={"cnpg.io/instanceRole": "primary"}), *["DatabasePrimary"] * 3),
    "another primary": (pod(labels={"role": "primary"}), None, None, None),
    "tolerates all": (pod(tolerations=[{"operator": "Exists"}]), TOLERATES, TOLERATES, None),
    "tolerates sleepers": (
        pod(tolerations=[{"key": "wattnap.io/asleep", "operator": "Exists"}]),
        *(TOLERATES, TOLERATES, None),
    ),
    "tolerates NoExecute": (
        pod(tolerations=[{"operator": "Exists", "effect": "NoExecute"}]),
        *(None, None, None),
    ),
    "unknown machine": (
        pod(kind="VirtualMachineInstance", labels=kubevirt.LAUNCHER),
        *("NoController", "VirtualMachine", "VirtualMachine"),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_pod_under_each_preset(case):
    manifest, *expected = CASES[case]
    policies = ({}, STANDARD, STANDARD | EVICT_ALL)
    assert [Site(manifest, **drain).reason() for drain in policies] == expected


@pytest.mark.parametrize(
    ("spec", "cautious"),
    [
        (volume(ephemeral={}), "LocalData"),
        (volume(persistentVolumeClaim={"claimName": "data"}), UNPROVED),
        ({"resourceClaims": [{"name": "gpu"}]}, UNPROVED),
    ],
)
def test_claims_move_only_under_standard_and_only_if_their_fit_is_modelled(spec, cautious):
    def reason(unmodelled, *, evicting=False, **drain):
        situation = DrainSituation(
            to_pod_policy(DrainSpec.model_validate(drain)), evicting=evicting
        )
        subject, needs = msgspec.convert(pod(**spec), Pod), Needs((), unmodelled=unmodelled)
        why = judge_pod(subject, needs, Storage(), NO_FACTS, situation, START).eviction_blocker
        return why and why.reason

    assert (reason(""), reason("", **STANDARD)) == (cautious, None)
    assert reason("a full quota", **STANDARD | EVICT_ALL) == UNPROVED
    assert reason("a full quota", evicting=True, **STANDARD) is None


def test_no_rule_moves_a_local_persistent_volume():
    site = Site(**STANDARD | EVICT_ALL)
    site.bound_claim(local={})
    assert site.reason() == "LocalData"


def test_the_first_rule_whose_keys_all_match_decides():
    rules = [
        {"namespaces": ["shop"], "selector": {"matchLabels": {"app": "db"}}, "action": "Keep"},
        {"namespaces": ["other"], "action": "Keep"},
        {"ownerKinds": ["Deployment", "CronJob", "Pod"], "action": "Evict"},
    ]

    def reason(manifest):
        site = Site(pods=rules)
        nightly = {"kind": "CronJob", "name": "nightly", "uid": "nightly", "controller": True}
        job = {"name": "web-abc", "namespace": "shop", "ownerReferences": [nightly]}
        site.put("/apis/batch/v1/jobs", {"metadata": job, "spec": {"template": {"spec": {}}}})
        site.put(PODS, manifest)
        return site.reason()

    assert reason(pod("db", annotations={SAFE: "true"})) == "DoNotEvict"
    assert reason(pod("db", kind="DaemonSet")) is None
    assert reason(pod(**volume(hostPath={}))) is None
    assert reason(pod(kind="Job")) is reason(pod(kind=None)) is None
    assert reason(pod(kind="StatefulSet", **volume(hostPath={}))) == "LocalData"


def test_a_duration_runs_out_under_standard_without_any_event():
    protected = pod(annotations={DISRUPT: "1h30m"})
    site, end = Site(protected, **STANDARD), START + 5400
    assert (site.reason(), site.blockers.requeue_time) == ("DoNotEvict", end)
    assert (site.is_current(end - 1), site.is_current(end)) == (True, False)
    assert site.reason(end) is None
    assert Site(protected).reason(end) == "DoNotEvict"


@pytest.mark.parametrize("value", ["true", "", "yes", "7d", "1e9h", "-", "9" * 5000 + "h", "1h\n"])
def test_any_other_value_of_do_not_disrupt_protects_for_good(value):
    assert Site(pod(annotations={DISRUPT: value}), **STANDARD).reason(2 * START) == "DoNotEvict"


def test_a_duration_does_not_run_before_the_pod_has_started():
    waiting = pod(annotations={DISRUPT: "1s"}) | {"status": {}}
    assert Site(waiting, **STANDARD).reason(2 * START) == "DoNotEvict"


def test_windows_open_and_close_by_the_clock_of_the_pools_time_zone():
    windows = [{"days": ["Mon"], "from": "22:00", "to": "02:00"}, {"from": "01:00", "to": "03:00"}]
    site = Site(pod(), zone="Europe/Berlin", windows=windows)
    opens = datetime(2026, 3, 2, 21, tzinfo=UTC).timestamp()
    assert (site.reason(), site.blockers.requeue_time) == ("OutsideWindow", opens)
    assert not site.is_current(opens)
    assert (site.reason(opens), site.blockers.requeue_time) == (None, opens + 5 * 3600)
    assert site.reason(opens + 5 * 3600, DRAINING) == "OutsideWindow"

    site.put(PODS, pod(meta={"deletionTimestamp": STARTED}))
    assert site.reason(opens + 5 * 3600, DRAINING) is None


def test_a_budget_that_needs_every_pod_blocks_under_standard_until_a_drain_has_begun():
    cautious, standard = Site(pod()), Site(pod(), **STANDARD)
    for site in (cautious, standard):
        assert site.reason() is None
        site.budget("all", expected=2, desired=2)
    assert (cautious.reason(), standard.reason()) == (None, "DisruptionBudget")
    assert standard.reason(state=DRAINING) is None


def test_a_budget_is_no_blocker_while_an_evicted_pod_is_replaced():
    site = Site(pod(), **STANDARD)
    site.budget("one-must-stay", expected=2, desired=1)
    assert site.reason() is None
    site.budget("one-must-stay", expected=1, desired=1)
    assert site.reason(time.time()) is None
    # No replacement came, so the workload was scaled down.
    assert site.reason(site.blockers.requeue_time) == "DisruptionBudget"


def test_only_the_pods_that_a_change_concerns_are_judged_again():
    site = Site(pod(), pod("db"), **STANDARD)
    site.budget("first", expected=3, desired=1)
    site.judge()
    before = dict(site.blockers.nodes["a"].pods)
    site.budget("first", expected=4, desired=1)
    site.budget("unrelated", expected=1, desired=1, app="cache")
    assert site.is_current()

    site.budget("second", expected=3, desired=1)
    assert not site.is_current()
    assert site.reason() == "DisruptionBudget"
    assert site.blockers.nodes["a"].pods["db"] is before["db"]
    assert site.blockers.requeue_time == math.inf


def test_a_budget_with_an_empty_selector_covers_its_whole_namespace():
    site = Site(pod())
    site.budget("everything", expected=3, desired=1, app=None)
    site.budget("web", expected=3, desired=1)
    assert site.reason() == "DisruptionBudget"


def test_a_longhorn_node_is_free_only_if_it_is_known_to_hold_nothing():
    site = Site(pod(**MANAGER), **STANDARD)
    assert site.reason() == "StorageNode"
    site.watch(longhorn.REPLICAS).served = True
    assert site.reason() is None

    site.add(longhorn.VOLUMES, "backup", status={"currentNodeID": "a"})
    assert (site.reason(), site.reason(state=DRAINING)) == ("VolumesAttached", None)
    site.add(longhorn.REPLICAS, "backup-r-1", spec={"nodeID": "a"})
    assert site.reason(state=DRAINING) == "StorageNode"
    site.add(longhorn.REPLICAS, "backup-r-1", spec={"nodeID": "b"})
    assert site.reason(state=DRAINING) is None


def test_a_machine_follows_the_clusters_strategy_and_its_other_pod_is_left_alone():
    domain = {"kubevirt.io/domain": "vm"}
    site = Site(pod("vm", "VirtualMachineInstance", kubevirt.LAUNCHER, domain), **STANDARD)
    status = {"nodeName": "a", "conditions": [{"type": "LiveMigratable", "status": "True"}]}
    site.add(kubevirt.INSTANCES, "vm", status=status)
    assert site.reason() == "VirtualMachine"
    default = {"configuration": {"evictionStrategy": "LiveMigrate"}}
    site.add(kubevirt.INSTALLATIONS, "kubevirt", spec=default)
    assert site.reason() is None

    site.add(kubevirt.INSTANCES, "vm", status=status | {"nodeName": "b"})
    assert (site.reason(), site.reason(state=DRAINING)) == ("VirtualMachine", None)


@pytest.mark.parametrize(
    "refusal",
    [
        None,
        ApiError(429, "Too many requests, please try again later."),
        ApiError(429, 'admission webhook "kubevirt.io" denied: VMI vm is not live-migratable'),
    ],
)
def test_a_machine_is_not_evicted_unless_the_dry_run_shows_that_it_would_migrate(refusal):
    sent = []

    class Server:
        async def request(self, method, path, body, params):
            sent.append(params.get("dryRun"))
            if refusal:
                raise refusal

    machine = PodView("vm", "vm", Needs(()), labels=kubevirt.LAUNCHER)
    assert asyncio.run(evict(Server(), [machine], sent.append))
    assert sent == ["All"]
