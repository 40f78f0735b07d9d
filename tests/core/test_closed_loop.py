"""The core against a toy cluster, whose scheduler spreads pods and whose nodes obey at once."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.views import node, pod, pods, policy, seeded
from wattnap.core.decide import decide
from wattnap.core.framework.memory import Memory
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.snapshot import Snapshot

HOUR = 3600


class Cluster:
    def __init__(self, size, rules, phase=Phase.AWAKE):
        self.states = {f"n{i}": DeviceState(phase) for i in range(size)}
        self.bound = {name: [] for name in self.states}
        self.rules, self.memory, self.now = rules, Memory(), 0
        self.pending, self.avoid, self.log = [], set(), []
        self.scheduler_agrees = True

    def run(self, seconds):
        """Returns the wakes (True) and sleeps (False) of that time, each with its moment."""
        end, start = self.now + seconds, len(self.log)
        while self.now < end:
            self.pending = [each for each in self.pending if not self._bind(each)]
            views = [node(name, self.bound[name], state=s) for name, s in self.states.items()]
            snapshot = Snapshot(views, self.pending)
            plan, self.memory = decide(snapshot, self.rules, self.memory, self.now)
            self.avoid = plan.avoid
            for name, order in plan.orders.items():
                self.log.append((self.now, order.awake))
                phase = Phase.AWAKE if order.awake else Phase.ASLEEP
                self.states[name] = replace(self.states[name], phase=phase, since=self.now)
                self.pending += self.bound[name]
                self.bound[name] = []
            self.now = self.now + 1 if plan.orders else min(plan.requeue_time, end)
        return self.log[start:]

    def _bind(self, guest):
        free = {
            name: node(name, [*self.bound[name], guest]).free["cpu"]
            for name, state in self.states.items()
            if state.phase is Phase.AWAKE and self.scheduler_agrees
        }
        feasible = [name for name in free if free[name] >= 0]
        if feasible:
            self.bound[max(feasible, key=lambda n: (n not in self.avoid, free[n]))].append(guest)
        return bool(feasible)

    def delete(self, guest):
        for residents in (self.pending, *self.bound.values()):
            if guest in residents:
                residents.remove(guest)


sizes = st.lists(st.integers(1, 6), min_size=1, max_size=7)


@seeded(100)
@given(sizes, st.integers(0, 2))
def test_a_steady_load_comes_to_rest_with_every_pod_running(load, spares):
    cluster = Cluster(8, policy(60, spares))
    cluster.pending = [pod(cpu) for cpu in load]
    cluster.run(HOUR)
    assert (cluster.run(HOUR), cluster.pending) == ([], [])


@seeded(30)
@given(sizes, st.integers(1, 6), st.integers(0, 1))
def test_a_load_that_hovers_within_the_idle_timeout_cycles_no_node(load, extra, spares):
    cluster = Cluster(9, policy(120, spares))
    cluster.pending = [pod(cpu) for cpu in load]
    for _ in range(40):
        cluster.pending.append(visitor := pod(extra))
        cluster.run(45)
        cluster.delete(visitor)
        cluster.run(45)
    assert [event for event in cluster.log if event[0] > HOUR / 2] == []


@pytest.mark.parametrize("replicas", [1, 100])
def test_pods_that_no_wake_helps_try_one_node_at_a_time_ever_more_rarely(replicas):
    cluster = Cluster(20, policy(60), Phase.ASLEEP)
    cluster.scheduler_agrees = False
    cluster.pending = pods(replicas)
    wakes = [time for time, awake in cluster.run(96 * HOUR) if awake]
    retries = [time for time in wakes if time > 0]
    assert len(wakes) - len(retries) == -(-replicas // 8)
    assert len(set(retries)) == len(retries) <= 7 + 96 / 6
    assert retries[0] >= 300


def test_a_pod_with_an_unmodelled_constraint_wakes_one_node_from_the_start():
    cluster = Cluster(20, policy(60), Phase.ASLEEP)
    cluster.scheduler_agrees = False
    cluster.pending = pods(100, 8, unmodelled="a resource claim")
    assert cluster.run(300).count((0, True)) == 1


def test_a_pod_that_every_node_once_refused_runs_after_the_cause_has_passed():
    cluster = Cluster(3, policy(60))
    cluster.scheduler_agrees = False
    cluster.pending = [pod()]
    assert [awake for _, awake in cluster.run(200)] == [False] * 3
    cluster.scheduler_agrees = True
    cluster.run(600)
    assert not cluster.pending
