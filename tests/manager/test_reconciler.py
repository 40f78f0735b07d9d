"""An error in one controller or stage stops sleeping, and costs no other feature."""

from types import SimpleNamespace

import pytest

from support.views import node, pods, policy, sleeper, woken
from wattnap.core import decide
from wattnap.core.energy.rules import Fallback, Rule, Rules, Threshold
from wattnap.core.model.snapshot import Booking
from wattnap.core.reasons import Reason
from wattnap.manager.controllers import Controllers
from wattnap.manager.reconciler import Reconciler

CAP = Rules((Rule("cap", Threshold("unknown", True, 1), 3, fallback=Fallback.CAP),), 6)
BOOKING = Booking("team/demo", "main", 0, 9999, names=("s4",))


class Fleet:
    devices, tests = {}, list
    inventory, blockers = SimpleNamespace(wiring=None), SimpleNamespace(requeue_time=9999)

    def __init__(self):
        self.views = {n.name: n for n in (node("idle"), *(sleeper(f"s{i}") for i in range(5)))}

    def refresh(self, tasks, now):
        self.policy = policy(0, rules=CAP)


class Feature:
    fails_in = None

    def __init__(self):
        self.plans = []

    def contribute(self, inputs, now):
        assert self.fails_in != "contribute"

    def report(self, decision, now):
        assert self.fails_in != "report"
        self.plans.append(decision.plan)


class Booker(Feature):
    def contribute(self, inputs, now):
        super().contribute(inputs, now)
        inputs.standing.bookings = [BOOKING]


class Power(Feature):
    pass


class Operator:
    def __init__(self):
        self.fleet, self.pending = Fleet(), []
        self.first, self.booker, self.power = Feature(), Booker(), Power()
        controllers = Controllers((self.first, self.booker), (self.power,))
        self.reconciler = Reconciler(self.fleet, lambda: list(self.pending), controllers)

    def run(self, now):
        self.reconciler.refresh(None, now)
        plan = self.reconciler.reconcile(None, True, now).plan
        assert self.power.plans[-1] is plan
        return plan

    def check_impaired(self, name):
        assert "idle" not in self.run(2).orders
        paused = self.fleet.policy["main"].paused
        assert (paused.reason, name in paused.message) == (Reason.CHECK_FAILED, True)
        self.pending = pods(6, 8)
        plan = self.run(3)
        assert (len(woken(plan)), "cap" in plan.caps["main"].holding) == (2, True)
        self.pending = []
        assert woken(self.run(4)) == {"s4"}


@pytest.mark.parametrize("step", ["contribute", "report"])
@pytest.mark.parametrize("broken", ["first", "booker"])
def test_a_failed_controller_is_named_and_caps_and_bookings_hold(broken, step, caplog):
    operator = Operator()
    assert not operator.run(0).orders["idle"].awake
    controller = getattr(operator, broken)
    controller.fails_in = step
    operator.run(1)

    operator.check_impaired(type(controller).__name__)

    assert [r.getMessage().split()[0] for r in caplog.records] == [type(controller).__name__]
    assert len((operator.booker if broken == "first" else operator.first).plans) == 5
    controller.fails_in = None
    assert "idle" not in operator.run(20).orders
    assert not operator.run(40).orders["idle"].awake


def test_a_failed_stage_is_left_out_and_only_the_actuators_get_that_plan(monkeypatch, caplog):
    def broken_stage(cycle):
        raise ZeroDivisionError

    monkeypatch.setattr(decide, "STAGES", (broken_stage, *decide.STAGES))
    operator = Operator()

    operator.check_impaired("broken_stage")

    assert operator.booker.plans == []
    assert "ZeroDivisionError" in caplog.text
