"""From the changes of pods and Jobs to the events that the strategies learn from."""

import itertools
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.views import node, seeded, sleeper
from wattnap.controllers.forecast.job_events import Tracker
from wattnap.controllers.forecast.pool_matcher import PoolMatcher
from wattnap.core.model.job_events import Stage
from wattnap.kube.client.scheduling_gates import DURATION
from wattnap.kube.convert.volumes import Storage
from wattnap.kube.pod_views import pod_view
from wattnap.kube.types.jobs import Job
from wattnap.kube.types.pods import Pod

QUEUED, ARRIVED, STARTED, FINISHED = Stage
GATED = {"schedulingGates": [{"name": "queue"}]}


def view_of(pod):
    return pod_view(pod, Storage())


def pod_spec(cpu=4, **spec):
    return {"containers": [{"resources": {"requests": {"cpu": str(cpu)}}}]} | spec


class World:
    def __init__(self):
        nodes = [node("a"), sleeper("big", cpu=32, pool="large"), node("master", pool="")]
        self.now, self.jobs, self.evicted, self._serial = 1e6, {}, set(), itertools.count()
        homes = PoolMatcher({each.name: each for each in nodes})
        self.tracker = Tracker(homes, self.jobs, lambda pod: pod.metadata.uid in self.evicted)

    def meta(self, name, age=0, **more):
        created = datetime.fromtimestamp(self.now - age, UTC)
        return {"name": name, "uid": name, "namespace": "team", "creationTimestamp": created} | more

    def add(self, owner="job", count=1, *, kind="Job", age=0, annotations=None, **spec):
        owners = [{"kind": kind, "name": owner, "uid": owner, "controller": True}] if owner else []
        made = []
        for _ in range(count):
            name = f"pod-{next(self._serial)}"
            meta = self.meta(name, age, ownerReferences=owners, annotations=annotations or {})
            made.append(msgspec.convert({"metadata": meta, "spec": pod_spec(**spec)}, Pod))
            self.tracker.on_pod(made[-1], view_of(made[-1]), True, self.now)
        return made

    def change(self, pods, **spec):
        for pod in pods:
            pod.spec = msgspec.structs.replace(pod.spec, **spec)
            self.tracker.on_pod(pod, view_of(pod), False, self.now)

    def remove(self, pods):
        for pod in pods:
            self.tracker.on_pod_gone(pod, self.now)

    def job(self, **spec):
        body = {"metadata": self.meta("job"), "spec": {"template": {"spec": pod_spec()}} | spec}
        old, self.jobs["team/job"] = self.jobs.get("team/job"), msgspec.convert(body, Job)
        self.tracker.on_job(old, self.jobs["team/job"], view_of, self.now)

    def events(self, after=1):
        self.now += after
        return self.tracker.collect(self.now)

    def stages(self, after=1):
        return [(event.stage, event.work.nodes) for event in self.events(after)]


@pytest.fixture
def world():
    return World()


def test_pods_of_one_owner_that_come_together_are_one_work(world):
    began, first = world.now, world.add()
    assert world.events(0.2) == []
    rest = world.add(count=2)
    (event,) = world.events()
    assert (event.time, event.stage) == (began, ARRIVED)
    assert (event.work.user, event.work.pool, event.work.nodes) == ("team", "main", 1.5)
    world.change(first, node_name="a")
    assert world.stages() == []
    world.change(rest, node_name="a")
    assert world.stages() == [(STARTED, 1.5)]
    world.remove(first + rest)
    assert world.stages() == [(FINISHED, 1.5)]


def test_the_pods_of_a_job_are_waited_for_though_they_come_in_rounds(world):
    world.job(parallelism=3)
    world.add()
    assert world.stages(2) == []
    world.add(count=2)
    assert world.stages() == [(ARRIVED, 1.5)]


def test_a_later_scale_up_and_pods_without_an_owner_are_works_of_their_own(world):
    world.add(count=2)
    world.events()
    world.add()
    world.add(None, 2)
    world.add("agent", kind="DaemonSet")
    assert world.stages() == [(ARRIVED, 0.5)] * 3


@pytest.mark.parametrize(
    ("spec", "home"),
    [
        ({"cpu": 16}, ("large", 0.5)),
        ({"nodeSelector": {"host": "big"}}, ("large", 0.125)),
        ({"nodeName": "big"}, ("large", 0.125)),
        ({"nodeName": "master"}, ("", 0.5)),
        ({"cpu": 64}, ("", 1)),
    ],
)
def test_work_falls_to_the_pool_whose_nodes_suit_it(world, spec, home):
    world.add(**spec)
    work = world.events()[0].work
    assert (work.pool, work.nodes) == home


def test_a_suspended_job_is_queued_until_its_pods_come(world):
    world.job(suspend=True, parallelism=6, completions=4, activeDeadlineSeconds=90)
    (queued,) = world.events()
    assert (queued.stage, queued.work.nodes, queued.work.requested_seconds) == (QUEUED, 2, 90)
    world.job(parallelism=6, completions=4, activeDeadlineSeconds=90)
    assert world.events(100) == []
    world.add(count=4)
    (arrived,) = world.events()
    assert (arrived.stage, arrived.work) == (ARRIVED, queued.work)


def test_a_job_that_is_deleted_or_admitted_elsewhere_leaves_the_queue(world):
    world.job(suspend=True)
    world.events()
    world.tracker.on_job(world.jobs.pop("team/job"), None, view_of, world.now)
    assert world.stages() == [(FINISHED, 0.5)]
    world.job(suspend=True)
    world.events()
    world.add(nodeSelector={"host": "big"})
    moves = [(event.stage, event.work.pool) for event in world.events()]
    assert moves == [(FINISHED, "main"), (ARRIVED, "large")]


def test_gated_pods_are_queued_and_may_be_let_in_by_parts(world):
    pods = world.add(count=4, **GATED)
    assert world.stages() == [(QUEUED, 2)]
    world.change(pods[:1], scheduling_gates=())
    assert set(world.stages()) == {(ARRIVED, 0.5), (QUEUED, 1.5)}
    world.change(pods[1:], scheduling_gates=())
    assert world.stages() == [(ARRIVED, 1.5)]


@pytest.mark.parametrize(("text", "expected"), [("1h30m", 5400), ("soon", 60), (None, 60)])
def test_the_annotation_comes_before_the_deadline_as_the_requested_time(world, text, expected):
    world.add(annotations=text and {DURATION: text}, activeDeadlineSeconds=60)
    assert world.events()[0].work.requested_seconds == expected


def test_the_replacement_of_an_evicted_pod_is_no_new_demand(world):
    (pod,) = world.add("web", nodeName="a")
    world.events()
    world.evicted.add(pod.metadata.uid)
    world.remove([pod])
    replacement = world.add("web", nodeName="big")
    assert world.stages() == []
    world.add("web")
    assert world.stages() == [(ARRIVED, 0.5)]
    world.remove(replacement)
    assert world.stages() == [(FINISHED, 0.5)]


def test_pods_that_are_seen_late_keep_the_times_at_which_they_came(world):
    now = world.now
    world.add("web", age=3600, nodeName="a")
    world.add("web", age=60)
    expected = [(now - 3600, ARRIVED), (now - 3600, STARTED), (now - 60, ARRIVED)]
    assert [(event.time, event.stage) for event in world.events()] == expected
    assert [(event.time, event.stage) for event in world.tracker.in_flight("main")] == expected


ACTS = st.sampled_from(["add", "gate", "lift", "bind", "remove", "evict", "wait", "suspend", "go"])


@seeded(200)
@given(st.lists(st.tuples(ACTS, st.integers(0, 5)), max_size=25))
def test_whatever_happens_all_work_ends_once_its_pods_and_job_are_gone(acts):
    world, pods, events = World(), [], []
    for act, n in acts:
        some = pods[n : 2 * n + 1]
        if act in ("add", "gate"):
            pods += world.add(count=n, **GATED if act == "gate" else {})
        elif act == "lift":
            world.change(some, scheduling_gates=())
        elif act == "bind":
            world.change([pod for pod in some if not pod.spec.scheduling_gates], node_name="a")
        elif act in ("remove", "evict"):
            world.evicted |= {p.metadata.uid for p in some if act == "evict" and p.spec.node_name}
            world.remove(some)
            del pods[n : 2 * n + 1]
        elif act == "wait":
            events += world.events(n / 4)
        else:
            world.job(suspend=act == "suspend", parallelism=n)
    world.remove(pods)
    world.tracker.on_job(world.jobs.get("team/job"), None, view_of, world.now)
    stages = {}
    for event in events + world.events(1000):
        stages.setdefault(event.work.uid, []).append(event.stage)
    for seen in stages.values():
        assert seen[-1] is FINISHED
        assert seen == sorted(seen, key=lambda stage: stage.value)
        assert seen.count(ARRIVED) <= seen.count(FINISHED) == 1
