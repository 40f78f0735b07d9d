"""Under either preset, a drain moves few and cheap pods, and none for nothing."""

import msgspec
import pytest
from msgspec.structs import replace

from support.residents import Residents, replica
from support.views import only, plan_for, policy, sleeper, woken
from wattnap.core.lifecycle.state_machine import Command
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import Drain
from wattnap.core.reasons import Reason, Why
from wattnap.kube.convert import disruption
from wattnap.kube.types.pods import Pod

HOUR, DAY = 3600, 86400
_PINNED = {"eviction_blocker": Why(Reason.LOCAL_DATA, "")}


@pytest.fixture(params=[False, True], ids=["Cautious", "Standard"])
def rules(request):
    return lambda drain=None, **options: policy(
        drain=Drain(repacks=request.param, **drain or {}), **options
    )


def anchor(cpu=1):
    return [replica("anchor", cpu, view=_PINNED)]


def test_few_large_pods_are_moved_rather_than_many_small_ones(rules):
    many = [replica("many", 0.25) for _ in range(8)]
    world = Residents(rules(), new1=many, new2=[replica("few", 3)]).run(HOUR)
    assert (world.awake, world.evictions.total()) == ({"new1"}, 1)


def test_the_pod_whose_eviction_disturbs_least_is_moved(rules):
    dear = [replica("dear", view={"eviction_weight": 5})]
    world = Residents(rules(), new1=dear, new2=[replica("cheap", 2), replica("cheap")]).run(HOUR)
    assert world.awake == {"new1"}


@pytest.mark.parametrize(("age_seconds", "moved"), [(60, 1), (5 * HOUR, 0)])
def test_a_pod_is_not_moved_if_it_would_lose_more_work_than_is_saved(rules, age_seconds, moved):
    job = replica("job", view={"working_since": -age_seconds})
    world = Residents(rules(), new1=anchor(), new2=[job]).run(DAY)
    assert world.evictions.total() == moved
    assert moved or world.reason("new2") is Reason.NOT_WORTH_IT


def test_a_pod_stays_if_its_replacement_would_not_fit(rules):
    grown = replica("web", view={"replacement": replica("web", 4).needs})
    world = Residents(rules(), new1=anchor(5), new2=[grown]).run(HOUR)
    assert (world.log, world.reason("new2")) == ([], Reason.NO_ROOM)
    assert "replacement" in world.plan.reasons["new2"].message


def test_a_move_that_did_not_help_is_not_repeated(rules):
    world = Residents(rules(), new1=anchor(5), new2=[replica("web")], new3=None)
    # Something that Wattnap does not read makes each new pod too large, and then shrinks it.
    small, world.successors["web"] = replica("web").needs, replica("web", 4).needs

    def shrink():
        for machine in world.nodes.values():
            machine.pods[:] = [
                replace(p, needs=small) if p.owner == "web" else p for p in machine.pods
            ]

    world.check = shrink
    assert world.run(DAY - 1).evictions.total() == 1
    (home,) = world.nodes_of("web")
    assert world.reason(home) is Reason.MOVE_DID_NOT_HELP
    assert world.run(30 * DAY).evictions.total() <= 5


def test_replicas_that_prefer_to_be_apart_stay_on_two_nodes(rules):
    web = [[replica("web", spread=True)] for _ in range(3)]
    world = Residents(rules(), new1=anchor(5) + web[0], new2=web[1], new3=web[2]).run(HOUR)
    assert len(world.nodes_of("web")) == len(world.awake) == 2
    assert Reason.SPREAD_REPLICAS in map(world.reason, world.awake)


@pytest.mark.parametrize("slots", [1, 9])
def test_a_stuck_drain_holds_up_no_other_node(rules, slots):
    world = Residents(rules(max_sleeps=slots), new1=anchor(), new2=[replica("stuck")])
    world.protected.add("stuck")
    assert world.run(10).phases(Phase.DRAINING) == {"new2"}
    for name, pods in (("new3", []), ("new4", [replica("free")])):
        world.nodes[name] = type(world.nodes["new1"])(world.nodes["new1"].profile, pods=pods)
    world.run(280)
    assert world.times(Command.SHUT_DOWN).keys() == {"new3", "new4"}


def test_a_long_grace_period_is_no_stall_and_costs_no_further_eviction(rules):
    class SlowEnds(Residents):
        def _obey(self, machine, command):
            before = list(machine.pods)
            super()._obey(machine, command)
            for pod in (each for each in before if each not in machine.pods):
                ending.append((self.now + 200, machine, replace(pod, terminating=True)))
                machine.pods.append(ending[-1][2])
            self.protected = {pod.owner for _, _, pod in ending}

    ending, loads = [], {f"new{n}": [replica(f"app{n}")] for n in range(3)}
    world = SlowEnds(rules(max_sleeps=1), **loads, new9=anchor(5))
    for _ in range(100):
        for at, machine, pod in ending:
            if at <= world.now and pod in machine.pods:
                machine.pods.remove(pod)
        world.run(10)
    assert (world.awake, world.evictions.total()) == ({"new9"}, 3)
    assert world.now > ending[-1][0] > 600


def test_no_room_is_kept_for_an_expendable_pod(rules):
    filler = replica("filler", 4, view={"priority": -20})
    assert Residents(rules(), new1=anchor(5), new2=[filler]).run(HOUR).log == []
    world = Residents(rules({"expendable_below": -10}), new1=anchor(5), new2=[filler]).run(DAY)
    assert (world.awake, world.wakes(), len(world.pending)) == ({"new1"}, [], 1)
    assert [why.reason for why in world.plan.unserved.values()] == [Reason.EXPENDABLE]


def test_an_expendable_pod_still_wakes_a_pool_that_does_not_expend_it():
    pools = policy(drain=Drain(expendable_below=-10)) | {"other": policy()["main"]}
    nodes = [sleeper("a"), sleeper("b", pool="other")]
    for host, expected in (("a", set()), ("b", {"b"})):
        filler = replica("filler", node_affinity=only("host", host), view={"priority": -20})
        assert woken(plan_for(nodes, [filler], pools)) == expected


def read(metadata=None, status=None, **spec):
    metadata = {"labels": {"app": "web"}} | (metadata or {})
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": status or {}}, Pod)


@pytest.mark.parametrize(("app", "asks"), [("web", True), ("other", False)])
def test_a_pod_asks_to_be_spread_only_by_a_rule_that_selects_itself(app, asks):
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": app}}}
    soft = {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": term}]}
    hard = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    spread = term | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    pods = [read(affinity={"podAntiAffinity": each}) for each in (soft, hard)]
    pods.append(read(topologySpreadConstraints=[spread]))
    assert [disruption.apart(pod) is not None for pod in pods] == [asks] * 3


@pytest.mark.parametrize(
    ("cost", "weight"), [("0", 1), ("2000", 3), ("2147483647", 10), ("-9000", 0.5), ("x", 1)]
)
def test_the_deletion_cost_weighs_an_eviction_within_bounds(cost, weight):
    annotations = {"controller.kubernetes.io/pod-deletion-cost": cost}
    assert disruption.eviction_weight(read({"annotations": annotations})) == weight


def test_only_a_pod_that_runs_to_completion_has_work_to_lose():
    status = {"startTime": "1970-01-01T00:01:00Z"}
    assert disruption.working_since(read(status=status)) is None
    assert disruption.working_since(read(status=status, restartPolicy="Never")) == 60
