"""Small builders of the core's pods, nodes and policies. CPU is in whole cores here."""

import itertools

from hypothesis import HealthCheck, settings
from msgspec.structs import replace

from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.model.constraints import Needs, PodTerm, Requirement
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.policy import PoolPolicy, Sleep
from wattnap.core.model.snapshot import PodView, Snapshot, node_view

_serial = itertools.count()


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def pod(cpu=1, memory=0, *, app="web", view=None, **needs):
    """`view` holds further fields of the PodView, and the other keywords go to its Needs."""
    name = f"{app}-{next(_serial)}"
    amounts = (("cpu", cpu * 1000), ("memory", memory), ("pods", 1))
    wants = Needs(tuple(each for each in amounts if each[1]), **needs)
    built = PodView(name, name, wants, labels={"app": app}, unschedulable=True)
    return replace(built, **(view or {}))


def pods(count, *args, **options):
    return [pod(*args, **options) for _ in range(count)]


def node(name, residents=(), *, cpu=8, memory=64, phase=Phase.AWAKE, zone=None, **options):
    options = {"pool": "main", "state": DeviceState(phase)} | options
    labels = {"host": name} | ({"zone": zone} if zone else {})
    room = {"cpu": cpu * 1000, "memory": memory, "pods": 110}
    return node_view(name, room, residents, labels=labels, **options)


def sleeper(name, *args, **options):
    return node(name, *args, phase=Phase.ASLEEP, **options)


def term(key, app="web"):
    return PodTerm(key, (Requirement("app", "In", (app,)),), ("default",))


def only(key, *values):
    """A node affinity or a volume affinity."""
    return (((Requirement(key, "In", values),),),)


def policy(idle_seconds=0, spare_nodes=0, min_awake_seconds=0, **options):
    sleep = Sleep(
        idle_seconds=idle_seconds, spare_nodes=spare_nodes, min_awake_seconds=min_awake_seconds
    )
    return {"main": PoolPolicy(**{"sleep": sleep} | options)}


def plan_for(nodes, pending=(), rules=None, *, now=0, fresh=True):
    """The first decision, with nothing remembered."""
    return decide(Snapshot(nodes, pending, fresh), rules or policy(), Memory(), now)[0]


def woken(plan):
    return {name for name, order in plan.orders.items() if order.awake}


def slept(plan):
    return {name for name, order in plan.orders.items() if not order.awake}
