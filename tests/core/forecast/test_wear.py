import pytest

from support.traces import DAY, MONDAY, job, scenario_of
from support.views import node, plan_for, slept
from wattnap.api.base.status import load_state, store_state
from wattnap.api.convert_sleep import to_sleep
from wattnap.api.v1alpha1.policy import SleepSpec
from wattnap.core.model.device import DeviceState
from wattnap.core.model.policy import PoolPolicy, Sleep, Strategy
from wattnap.core.reasons import Reason
from wattnap_sim.replay.engine import replay


@pytest.mark.parametrize("strategy", [Strategy.TIMEOUT, Strategy.WDPM, Strategy.ADAPTIVE])
def test_no_node_is_shut_down_more_often_than_the_limit_in_any_day(strategy):
    scenario = scenario_of([job(MONDAY + hour * 3600, 60) for hour in range(72)], 2)
    shutdowns = {}

    def watch(now, snapshot, plan, memory):
        for name in slept(plan):
            shutdowns.setdefault(name, []).append(now)

    replay(scenario, PoolPolicy(Sleep(strategy, cycles_per_day=3, target_wait_seconds=999)), watch)

    spans = [t[i + 3] - t[i] for t in shutdowns.values() for i in range(len(t) - 3)]
    assert min(spans) == DAY


def test_the_count_survives_a_restart():
    before = DeviceState(shutdowns=(MONDAY - 7200, MONDAY - 3600))
    status = {key: value for key, value in store_state(before, before.why).items() if value}
    worn = node("a", state=load_state(status))
    rules = {"main": PoolPolicy(Sleep(idle_seconds=0, cycles_per_day=2))}

    plan = plan_for([worn], rules=rules, now=MONDAY)

    assert plan.reasons["a"].reason is Reason.CYCLE_LIMIT
    assert plan.requeue_time == MONDAY - 7200 + DAY
    assert slept(plan_for([worn], rules=rules, now=plan.requeue_time)) == {"a"}


def test_a_node_at_its_limit_serves_as_the_spare():
    nodes = [node("worn", state=DeviceState(shutdowns=(-1,))), node("fresh")]
    sleep = Sleep(idle_seconds=0, spare_nodes=1, cycles_per_day=1)

    assert slept(plan_for(nodes, rules={"main": PoolPolicy(sleep)})) == {"fresh"}


def test_the_default_is_adaptive_with_a_limit_on_cycles_in_place_of_a_least_time_awake():
    default, timeout = to_sleep(SleepSpec()), to_sleep(SleepSpec(strategy="Timeout"))

    assert (default.strategy, default.target_wait_seconds) == (Strategy.ADAPTIVE, 30)
    assert (default.cycles_per_day, default.min_awake_seconds) == (24, 0)
    assert (timeout.cycles_per_day, timeout.min_awake_seconds) == (None, 600)
