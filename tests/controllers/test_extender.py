"""The extender's answers, over HTTP, to requests shaped as kube-scheduler's are."""

import asyncio
import time
import uuid

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from support.mixed import machine
from support.views import node, pods, policy
from wattnap.controllers.placement.extender import CHOOSE_PATH, PATH, Extender
from wattnap.controllers.state.time_limits import TimeLimits
from wattnap.core.model.constraints import Taint
from wattnap.core.model.plan import Plan
from wattnap.kube.types.jobs import Job
from wattnap.kube.types.pods import Pod


def following(*nodes, rules=None, plan=None, extender=None):
    extender = extender or Extender()
    extender.follow({each.name: each for each in nodes}, rules or policy(), plan or Plan())
    return extender


def post(extender, path=PATH, **body):
    async def call():
        app = web.Application()
        app.router.add_post(PATH, extender.prioritize)
        app.router.add_post(CHOOSE_PATH, extender.choose)
        async with TestClient(TestServer(app)) as client:
            response = await client.post(path, **body)
            return response, await (response.json() if response.ok else response.text())

    return asyncio.run(call())


def arguments(names, cpu="1", uid=None):
    spec = {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}
    pod = {"metadata": {"uid": uid or str(uuid.uuid4())}, "spec": spec}
    return {"Pod": pod, "Nodes": None, "NodeNames": names}


def choice(extender, *names, **pod):
    return [each["Host"] for each in post(extender, json=arguments(names, **pod))[1]]


def test_the_fullest_feasible_node_of_the_best_grade_alone_gets_a_score():
    extender = following(machine("old", pods(7)), machine("new1"), machine("new2", pods(1)))
    answer = post(extender, json=arguments(["old", "new1", "new2"]))[1]
    assert answer == [{"Host": "new2", "Score": 10}]
    assert choice(extender, "old", "new1") == ["new1"]


def test_a_pod_just_placed_counts_until_a_decision_has_seen_it():
    nodes = machine("new1"), machine("new2"), machine("new3", pods(3))
    extender = following(*nodes)
    assert choice(extender, "new2", cpu="2", uid="just-placed") == ["new2"]
    assert choice(following(*nodes, extender=extender), "new1", "new2", cpu="0") == ["new2"]
    bound = machine("new2", pods(1, 2, view={"uid": "just-placed"}))
    following(nodes[0], bound, nodes[2], extender=extender)
    assert choice(extender, "new2", "new3") == ["new3"]


def test_a_pod_that_is_tried_again_counts_once():
    extender = following(machine("new1"), machine("new2", pods(3)))
    for _ in range(3):
        choice(extender, "new1", cpu="2", uid="retried")
    assert choice(extender, "new1", "new2") == ["new2"]


def test_what_a_drain_or_an_administrator_wants_avoided_comes_last():
    tainted = machine("new2", taints=(Taint("theirs", "", "PreferNoSchedule"),))
    extender = following(machine("new1"), tainted, machine("old"), plan=Plan(avoid={"new1"}))
    assert choice(extender, "new1", "new2", "old") == ["old"]


def test_among_nodes_that_are_not_steered_the_scheduler_chooses():
    extender = following(machine("new"), node("outside", pool=""))
    assert choice(extender, "new", "outside", "unheard-of") == ["outside", "unheard-of"]
    observing = following(machine("new"), machine("old"), rules=policy(enforce=False))
    assert choice(observing, "new", "old") == ["new", "old"]


def test_a_standby_has_no_opinion_and_hangs_up():
    response, scores = post(Extender(), json=arguments(["a", "b"]))
    assert (response.status, scores, response.headers["Connection"]) == (200, [], "close")


@pytest.mark.parametrize(
    "body", [{"data": "{"}, {"json": arguments(None)}, {"json": arguments(["new"], cpu="lots")}]
)
def test_a_request_that_is_not_understood_is_refused_with_the_cause(body):
    response, text = post(following(machine("new")), **body)
    assert (response.status, "nodeCacheCapable" in text) == (400, True)


def test_replicas_that_ask_to_be_spread_get_two_nodes_before_one_is_filled():
    extender, homes = following(machine("new1", pods(1)), machine("new2"), machine("new3")), []
    spread = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    for _ in range(3):
        asked = arguments(["new1", "new2", "new3"])
        asked["Pod"]["spec"]["topologySpreadConstraints"] = [spread | {"labelSelector": {}}]
        homes += [each["Host"] for each in post(extender, json=asked)[1]]
    assert homes == ["new1", "new2", "new1"]


def test_choosing_passes_only_the_best_node_and_a_standby_passes_all():
    extender = following(machine("old", pods(7)), machine("new1"), machine("new2", pods(1)))

    def passed(asked, *names):
        return post(asked, CHOOSE_PATH, json=arguments(names))[1]["NodeNames"]

    assert passed(extender, "old", "new1", "new2") == ["new2"]
    assert passed(extender, "new1", "outside", "unheard-of") == ["outside", "unheard-of"]
    assert passed(Extender(), "old", "new1") == ["old", "new1"]


@pytest.mark.parametrize(
    ("seconds", "home"), [(None, "new1"), (300, "new1"), (3000, "new2"), (90_000, "new2")]
)
def test_a_pod_with_a_time_limit_goes_where_it_keeps_a_node_on_the_least(seconds, home):
    fuller, lighter = machine("new1", pods(3)), machine("new2", pods(1))
    began = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 3000))
    template = {"spec": {"containers": []}}
    job = {"metadata": {"uid": "j"}, "spec": {"activeDeadlineSeconds": 9000, "template": template}}
    owner = {"kind": "Job", "name": "long", "uid": "j", "controller": True}
    soon = {"metadata": {}, "spec": {"activeDeadlineSeconds": 3600}}
    late = {"metadata": {"namespace": "default", "ownerReferences": [owner]}, "spec": {}}
    running = {
        view.key: msgspec.convert(pod | {"status": {"startTime": began}}, Pod)
        for host, pod in ((fuller, soon), (lighter, late))
        for view in host.pods
    }
    limits = TimeLimits(running, {"default/long": msgspec.convert(job, Job)})
    extender = following(fuller, lighter, machine("new3"), extender=Extender(limits))
    asked = arguments(["new1", "new2", "new3"])
    asked["Pod"]["spec"]["activeDeadlineSeconds"] = seconds

    assert [each["Host"] for each in post(extender, json=asked)[1]] == [home]
