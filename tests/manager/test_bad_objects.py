"""One bad object keeps awake the nodes that it touches, and no others."""

import asyncio

import pytest

from support.fed_operator import POOLS, SLEEP, YEAR_0, FedOperator, device_spec, pod_spec
from wattnap.controllers.data.catalog import CatalogReader
from wattnap.controllers.state import cluster, pod_blockers
from wattnap.controllers.status import pools
from wattnap.core import decide
from wattnap.core.reasons import Reason
from wattnap.kube.types.pods import Pod
from wattnap.manager.tasks import GuardedTasks

ALL = set(POOLS)
OLD_TEMPLATE = {"template": {"metadata": {"creationTimestamp": YEAR_0}, "spec": pod_spec()}}
YEAR_1 = {"type": "Price", "unit": "EUR/MWh", "timeZone": "Pacific/Kiritimati"}
YEAR_1["series"] = [{"start": "0001-01-01T00:00:00+14:00", "step": "1h", "values": [1]}]
PRICELESS = {"type": "Price", "unit": "EUR/MWh", "weekly": {"timeZone": "UTC", "default": 1e308}}
RULE = {"name": "dear", "when": {"schedule": "x", "above": 100}, "maxNodes": 1}
KURED_LOCK = {"weave.works/kured-node-lock": '{"locks":[' * 5000}


@pytest.fixture
def operator():
    operator = FedOperator().run()
    assert operator.sleepers == ALL
    return operator


def broken(*_, **__):
    raise ZeroDivisionError


def pod(node, cpu="1", **more):
    return {"spec": pod_spec(cpu, nodeName=node)} | more


def daemon(cpu):
    return {"spec": {"template": {"spec": pod_spec(cpu)}}}


@pytest.mark.parametrize(
    ("plural", "key", "body", "awake"),
    [
        ("pods", "t/x", pod("", "1e400"), set()),
        ("pods", "t/x", pod("", "1e1000000000"), set()),
        ("pods", "t/x", pod("a1", "1e400"), {"a1"}),
        ("pods", "t/x", pod("a1", status={"startTime": YEAR_0}), {"a1"}),
        ("daemonsets", "t/x", daemon("1e400"), set()),
        ("daemonsets", "t/x", {"spec": OLD_TEMPLATE}, set()),
        ("daemonsets", "t/x", daemon("1") | {"metadata": {"annotations": KURED_LOCK}}, set()),
        ("jobs", "t/x", {"spec": OLD_TEMPLATE}, set()),
        ("cronjobs", "t/x", {"spec": {"jobTemplate": {"spec": OLD_TEMPLATE}}}, set()),
        ("volumeattachments", "x", {"spec": {"nodeName": "b1"}}, {"b1"}),
        ("replicas", "t/x", {"spec": {"nodeID": "b1"}, "metadata": {"finalizers": 1}}, {"b1"}),
        ("persistentvolumes", "x", {"spec": {"capacity": []}}, set()),
        ("energyschedules", "x", {"spec": YEAR_1}, set()),
        ("energyschedules", "x", {"spec": PRICELESS}, set()),
        ("powerprofiles", "x", {"spec": {}}, set()),
        ("datasets", "x", {"spec": {"blocks": [{"nodes": ["a2"]}]}}, {"a2"}),
    ],
)
def test_it_is_told_of_once_and_taken_back_when_deleted(operator, plural, key, body, awake):
    operator.put(plural, key, **body)

    assert operator.run().run().sleepers == ALL - awake
    assert list(operator.set_aside.values()) == [1]
    told = [(e["reason"], e["type"], e["involvedObject"]["name"]) for e in operator.events]
    assert told == [("SetAside", "Warning", "x")]
    assert (operator.readiness("a"), operator.readiness("b")) == ("Ready", "Ready")

    operator.delete(plural, key)
    assert (operator.run().sleepers, operator.set_aside) == (ALL, {})


def test_a_pod_that_is_corrected_is_taken_back(operator):
    operator.pod("t/x", "a1", status={"startTime": YEAR_0}, metadata={"generation": 1})
    assert operator.run().fleet.views["a1"].blocker.reason is Reason.SET_ASIDE
    operator.pod("t/x", "a1", metadata={"generation": 1})
    assert (operator.run().fleet.views["a1"].blocker, operator.set_aside) == (None, {})


@pytest.mark.parametrize("cpu", ["9", "1e400"])
def test_a_daemon_that_no_node_can_hold_takes_no_room_and_keeps_none_awake(operator, cpu):
    operator.put("daemonsets", "t/x", **daemon(cpu))
    assert {view.free["cpu"] for view in operator.run().fleet.views.values()} == {8000}
    operator.pod("t/x-a1", "a1", "1e400", owner="DaemonSet")
    assert operator.run().sleepers == ALL


def evictable(operator):
    views = operator.run().fleet.views.values()
    return {pod.key for view in views for pod in view.pods if not pod.eviction_blocker}


def test_a_bad_budget_keeps_the_pods_of_its_namespace_until_it_works(operator, monkeypatch):
    operator.pod("t/x", "a1")
    operator.pod("u/y", "a2")
    assert evictable(operator) == {"t/x", "u/y"}
    with monkeypatch.context() as patch:
        patch.setattr("wattnap.kube.blockers.budgets._shut_from", broken)
        operator.put("poddisruptionbudgets", "t/budget")
    assert evictable(operator) == {"u/y"}
    operator.put("poddisruptionbudgets", "t/budget")
    assert evictable(operator) == {"t/x", "u/y"}


def test_a_bad_owner_keeps_only_its_own_pods(operator):
    operator.pod("t/x", "a1")
    operator.pod("t/y", "a2")
    operator.put("replicasets", "t/web", {"uid": "t/x-owner"}, spec=OLD_TEMPLATE)
    assert evictable(operator) == {"t/y"}


def test_a_bad_schedule_pauses_only_the_pool_that_names_it(operator):
    operator.put("energyschedules", "x", spec=YEAR_1)
    operator.put("energypolicies", "a", spec={"sleep": SLEEP, "rules": [RULE]})
    assert operator.run().run().sleepers == {"b1"}
    assert (operator.readiness("a"), operator.readiness("b")) == ("SetAside", "Ready")
    weekly = {"timeZone": "UTC", "default": 1}
    operator.put("energyschedules", "x", spec=YEAR_1 | {"series": None, "weekly": weekly})
    assert (operator.run().sleepers, operator.readiness("a")) == (ALL, "Ready")


def test_a_subscriber_that_fails_on_a_pod_costs_no_other_subscriber(operator):
    heard = []
    operator.cache.subscribe(Pod, broken)
    operator.cache.subscribe(Pod, lambda old, new, view: heard.append(view.key))
    operator.pod("t/x", "a1", owner="DaemonSet")
    assert (operator.run().sleepers, heard) == (ALL - {"a1"}, ["t/x"])


def test_a_rule_that_fails_on_a_pod_keeps_its_node(operator, monkeypatch):
    monkeypatch.setattr(pod_blockers, "judge_pod", broken)
    operator.pod("t/x", "a1", owner="DaemonSet")
    assert (operator.run().sleepers, operator.set_aside) == (ALL - {"a1"}, {"Pod": 1})


def test_a_node_that_cannot_be_converted_is_held_awake(operator):
    operator.node("a1", allocatable={"cpu": "many"})
    assert operator.run().fleet.views["a1"].hold.reason is Reason.SET_ASIDE
    assert (operator.sleepers, operator.readiness("a")) == (ALL - {"a1"}, "Ready")
    operator.node("a1")
    assert operator.run().run().sleepers == ALL


def test_a_node_that_cannot_be_decoded_is_left_alone(operator):
    operator.node("a1", ready={"lastTransitionTime": YEAR_0})
    assert (operator.run().sleepers, operator.set_aside) == (ALL - {"a1"}, {"Node": 1})
    assert operator.reconciler.failed_at == {}


def test_a_pool_whose_status_fails_is_paused_alone_and_says_so(operator, monkeypatch):
    tally = pools.tally
    monkeypatch.setattr(pools, "tally", lambda *it: broken() if it[2] == "a" else tally(*it))
    assert operator.run().run().sleepers == {"b1"}
    assert (operator.readiness("a"), operator.readiness("b")) == ("SetAside", "Ready")


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (pools.StatusController, "contribute", broken),
        (pools.StatusController, "report", broken),
        (CatalogReader, "read", broken),
        (cluster, "resolve", broken),
        (decide, "STAGES", (broken, *decide.STAGES)),
    ],
)
def test_no_pool_is_ready_while_a_part_fails(operator, monkeypatch, owner, name, value):
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        operator.cache.inventory_changed = True
        assert operator.run().run(after_seconds=60).run().sleepers == set()
        assert (operator.readiness("a"), operator.readiness("b")) == ("CheckFailed",) * 2
    assert (operator.run(after_seconds=60).sleepers, operator.readiness("a")) == (ALL, "Ready")


def test_a_cache_that_stays_stale_shows_in_every_pool(operator):
    assert operator.run(fresh=False).readiness("a") == "Ready"
    assert operator.run(fresh=False, after_seconds=4).readiness("a") == "StaleCache"
    assert operator.run().readiness("a") == "Ready"


def test_nothing_sleeps_while_a_crd_is_missing(operator):
    operator.watch("datasets")._take_as_empty()
    assert (operator.run().sleepers, operator.readiness("a")) == (set(), "CRDMissing")


async def test_a_task_that_fails_ends_no_other():
    async def fail():
        broken()

    failed = []
    async with GuardedTasks(failed.append) as tasks:
        tasks.create_task(fail())
        tasks.create_task(fail()).cancel()
        other = tasks.create_task(asyncio.sleep(0.01, "done"))
    assert (other.result(), [name.rpartition(".")[2] for name in failed]) == ("done", ["fail"])


def test_the_slowest_speed_that_a_profile_may_have_can_be_ranked(operator):
    watts = {"offWatts": 5, "idleWatts": 100, "busyWatts": 200, "bootTime": "1m"}
    operator.put("powerprofiles", "x", spec=watts | {"speed": 5e-324})
    operator.put("powerdevices", "a1", spec=device_spec("a1") | {"profile": "x"})
    assert (operator.run().sleepers, operator.set_aside) == (ALL, {})
