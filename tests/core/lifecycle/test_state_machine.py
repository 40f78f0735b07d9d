"""One device's way down and up, with plain values and then under random faults."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.views import seeded
from wattnap.core.lifecycle.state_machine import (
    MAX_ATTEMPTS,
    Command,
    Cordon,
    Observation,
    refuse,
    step,
)
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.plan import Order
from wattnap.core.model.policy import Limits
from wattnap.core.model.profile import ASSUMED_PROFILE, Power
from wattnap.core.reasons import Reason, Why

SLEEP = Order(False, Why(Reason.EMPTY, "empty"))
DRAIN = Order(False, Why(Reason.LIGHTLY_USED, "light"), frozenset({"old"}))
WAKE = Order(True, Why(Reason.PENDING_POD, "pod"))
HOLD = Order(True, Why(Reason.HELD, "held"))
GENTLE, HARD = Limits(), Limits(allow_hard_power_off=True)
POWER_OFFS = (Command.SHUT_DOWN, Command.CUT_POWER)
UP = Observation(ASSUMED_PROFILE, Power.ON, ready=True, boot_id="1", cordon=Cordon.OURS)
DOWN = replace(UP, power=Power.OFF, ready=False)


def settle(state, seen, order, limits, now):
    """Step to the fixed point. Returns that step, and the commands on the way."""
    commands = []
    for _ in range(8):
        move = step(state, seen, order, limits, now)
        commands += [move.command] if move.command else []
        if move.state == state:
            assert not move.command
            assert move.requeue_time > now
            return move, commands
        state = move.state
    raise AssertionError(f"no fixed point from {state}")


def until(phase, state, seen, order, limits=GENTLE):
    """Follow the timers while the machine stays as it is."""
    now, sent = 0, []
    for _ in range(500):
        move = step(state, seen, order, limits, now)
        sent += [move.command] if move.command else []
        if move.state.phase is phase:
            return move.state, sent
        now, state = move.requeue_time if move.state == state else now, move.state
    raise AssertionError(f"stuck in {state}")


@pytest.mark.parametrize(("limits", "last"), [(GENTLE, []), (HARD, [Command.CUT_POWER])])
def test_a_node_that_does_not_shut_down_is_cut_only_if_allowed(limits, last):
    state, sent = until(Phase.FAILED, DeviceState(), UP, SLEEP, limits)
    assert sent == [Command.SHUT_DOWN] * MAX_ATTEMPTS + last
    assert state.fenced
    assert until(Phase.AWAKE, state, UP, None)[0].failures == 1


def test_a_drain_waits_for_volumes_to_be_detached_and_gives_up_at_its_timeout():
    seen = replace(UP, volumes=["disk"])
    draining, _ = until(Phase.DRAINING, DeviceState(), seen, SLEEP)
    awake, sent = until(Phase.AWAKE, draining, seen, None)
    assert (awake.why.reason, awake.failures, sent) == (Reason.VOLUMES_ATTACHED, 1, [])
    assert until(Phase.STOPPING, draining, UP, None)[1] == [Command.SHUT_DOWN]


def test_a_shutdown_is_not_repeated_once_a_pod_is_seen():
    state, _ = until(Phase.STOPPING, DeviceState(), UP, SLEEP)
    assert until(Phase.AWAKE, state, replace(UP, workload=["late"]), None, HARD)[1] == []


def test_a_hard_cut_is_not_repeated_once_it_is_forbidden():
    state, sent = until(
        Phase.STOPPING, DeviceState(), replace(UP, can_shut_down=False), SLEEP, HARD
    )
    assert sent == [Command.CUT_POWER]
    assert until(Phase.FAILED, state, UP, None, GENTLE)[1] == []


@pytest.mark.parametrize("change", [{"workload": ["new"]}, {"cordon": Cordon.THEIRS}])
def test_an_outdated_order_starts_no_drain(change):
    assert step(DeviceState(), replace(UP, **change), SLEEP, GENTLE, 0).state == DeviceState()


def test_a_blocked_drain_gives_up_at_its_deadline_and_names_the_budget():
    budget = Why(Reason.DISRUPTION_BUDGET, "web allows none")
    seen = replace(UP, workload=["old"], obstacle=budget)
    state, sent = until(Phase.AWAKE, DeviceState(), seen, DRAIN)
    assert (state.why, state.since, set(sent)) == (budget, 300, {Command.EVICT})


def test_a_node_that_does_not_boot_fails_and_is_accepted_when_it_comes_late():
    state, sent = until(Phase.FAILED, DeviceState(Phase.ASLEEP), DOWN, WAKE)
    assert sent == [Command.POWER_ON] * MAX_ATTEMPTS
    assert settle(state, UP, None, GENTLE, 1000)[0].state.phase is Phase.AWAKE


def test_a_wake_waits_for_a_new_boot_and_then_for_the_gpus():
    state = DeviceState(Phase.WAKING, since=0, boot_id="1", resources=(("gpu", 1),))
    assert settle(state, UP, None, GENTLE, 1)[0].state.fenced
    cold = settle(state, replace(UP, boot_id="2"), None, GENTLE, 1)[0].state
    assert (cold.phase, cold.fenced) == (Phase.WAKING, False)
    warm = replace(UP, boot_id="2", resources=state.resources)
    assert step(cold, warm, None, GENTLE, 2).state.phase is Phase.AWAKE


def test_only_a_person_wakes_a_node_that_was_switched_off_by_hand():
    move, sent = settle(DeviceState(), DOWN, WAKE, GENTLE, 0)
    assert (move.state.why.reason, sent) == (Reason.POWERED_OFF_EXTERNALLY, [])
    assert step(move.state, DOWN, HOLD, GENTLE, 1).command is Command.POWER_ON


def test_a_sleeper_switched_on_by_hand_is_noticed():
    move = step(DeviceState(Phase.ASLEEP), replace(DOWN, power=Power.ON), None, GENTLE, 0)
    assert move.state.why.reason is Reason.POWERED_ON_EXTERNALLY


class Machine:
    """A server and its operator. Each fault strikes with the probability `trouble`."""

    def __init__(self, dice, trouble):
        self.dice, self.trouble = dice, trouble
        self.state, self.now = DeviceState(), 0
        self.on, self.switched_at, self.boots, self.ready = True, -1000, 1, True
        self.boot_id, self.workload = "1", []

    def fault(self, rarity=1):
        return self.dice.random() < self.trouble / rarity

    def switch(self, on):
        if on != self.on:
            self.on, self.switched_at, self.boots = on, self.now, self.boots + on

    def look(self):
        if self.fault(20):
            self.switch(not self.on)
        if self.fault(4):
            self.workload = self.dice.choice([[], [], ["old"], ["new"]])
        # The Node follows the machine late, on the way down as on the way up.
        if self.now - self.switched_at >= 55:
            self.ready, self.boot_id = self.on, str(self.boots)
        truth = Power.ON if self.on else Power.OFF
        cordon = Cordon.OURS if self.state.phase is Phase.DRAINING else Cordon.NONE
        return Observation(
            ASSUMED_PROFILE,
            self.dice.choice(list(Power)) if self.fault() else truth,
            ready=self.ready and not self.fault(10),
            boot_id=self.boot_id,
            cordon=self.dice.choice(list(Cordon)) if self.fault(4) else cordon,
            workload=self.workload,
            can_shut_down=not self.fault(),
        )

    def tick(self, seconds, order, limits):
        self.now += seconds
        seen = self.look()
        settle(self.state, seen, order, limits, self.now)
        move = step(self.state, seen, order, limits, self.now)
        if move.state == self.state:
            later = min(move.requeue_time - 0.001, self.now + 1e6)
            assert step(self.state, seen, order, limits, later).state == self.state
        self.state = move.state
        assert self.state.attempts <= MAX_ATTEMPTS + 1
        assert move.command is not Command.CUT_POWER or limits.allow_hard_power_off
        if move.command in POWER_OFFS:
            assert self.state.fenced
            assert not seen.workload
        if move.command is None or self.fault():
            return  # The operator crashed after storing the state, or the BMC lost the command.
        if move.command is Command.EVICT:
            self.workload = [uid for uid in self.workload if uid not in self.state.draining]
        elif move.command in POWER_OFFS and self.fault(4):
            self.state = refuse(self.state, Why(Reason.CHECK_FAILED, "no answer"), self.now)
        else:
            self.switch(move.command is Command.POWER_ON)


@seeded(200)
@given(st.integers(), st.sampled_from([0.05, 0.3, 0.7]))
def test_no_faults_make_a_device_unsafe_or_strand_it_once_they_clear(seed, trouble):
    dice = random.Random(seed)
    machine = Machine(dice, trouble)
    for _ in range(dice.randint(1, 150)):
        order = dice.choice([None, None, None, SLEEP, SLEEP, DRAIN, WAKE])
        machine.tick(dice.choice([0, 1, 5, 45, 200]), order, dice.choice([GENTLE, HARD]))
    machine.trouble = 0
    for seconds in [30] * 30 + [3600] * 12:
        by_hand = machine.state.why.reason is Reason.POWERED_OFF_EXTERNALLY
        machine.tick(seconds, HOLD if by_hand else WAKE, GENTLE)
    assert (machine.state.phase, machine.on) == (Phase.AWAKE, True)
