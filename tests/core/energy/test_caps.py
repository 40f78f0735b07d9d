"""What a cap does to a pool."""

from hypothesis import given
from hypothesis import strategies as st

from support.views import pod, pods, policy, seeded
from support.world import World
from wattnap.core.energy.rules import Rule, Rules, Threshold
from wattnap.core.energy.signal import Signal, SignalKind
from wattnap.core.lifecycle.state_machine import Command
from wattnap.core.model.device import Phase
from wattnap.core.model.policy import Sleep, Strategy
from wattnap.core.model.profile import Profile
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.over_cap import candidates

HOUR = 3600
HUNGRY = Profile(5, 200, 400, 300, 200, boot_seconds=60, shutdown_seconds=10)
URGENT = {"priority": 1000}


def capped(size, nodes=None, watts=None, *, evict=False, **options):
    """A world in which the rule holds in the second hour only."""
    rule = Rule("peak", Threshold("s", True, 1), nodes, watts, evict=evict)
    rules = Rules((rule,), size, exempt_priority=1000)
    world = World(size, policy(**{"idle_seconds": 30} | options, rules=rules))
    pieces = [(0, HOUR, 0), (HOUR, 2 * HOUR, 2), (2 * HOUR, 9 * HOUR, 0)]
    world.extras["signals"] = {"s": Signal.of(SignalKind.PRICE, "ratio", pieces)}
    return world


def test_pods_over_the_cap_wait_and_are_told_the_rule_and_run_when_it_ends():
    world = capped(5, 2).run(HOUR)
    world.pending = pods(4, 8)
    world.run(HOUR - 1)
    assert len(world.awake) == 2
    assert set(world.plan.unserved.values()) == {
        Why(Reason.RULE_CAP, "the rule peak caps the pool")
    }
    assert len(world.run(100).awake) == 4
    assert not world.pending


def test_the_least_efficient_nodes_are_cordoned_and_their_work_finishes():
    world = capped(4, 2)
    world.nodes["n0"].profile = world.nodes["n2"].profile = HUNGRY
    world.pending = pods(4, 8)
    world.run(1.5 * HOUR)
    assert (world.phases(Phase.DRAINING), world.log) == ({"n0", "n2"}, [])
    world.nodes["n0"].pods.clear()
    assert world.run(60).phases(Phase.ASLEEP) == {"n0"}
    assert world.run(HOUR).awake == {"n1", "n2", "n3"}
    assert not world.nodes["n2"].state.evictions


def test_a_rule_that_evicts_spares_the_pods_that_must_not_be_moved():
    world = capped(3, 1, evict=True)
    world.nodes["n0"].profile = world.nodes["n1"].profile = HUNGRY
    world.pending = [pod(8), pod(8, view={"eviction_blocker": Why(Reason.RUNNING_JOB, "")}), pod(8)]
    world.run(1.5 * HOUR)
    assert set(world.times(Command.EVICT)) == world.phases(Phase.ASLEEP) == {"n0"}
    assert world.phases(Phase.DRAINING) == {"n1"}


def test_exempt_pods_exceed_the_cap_and_take_no_others_with_them():
    world = capped(6, 1).run(HOUR)
    world.pending = pods(3, 8) + pods(2, 8, view=URGENT)
    world.pending.sort(key=lambda each: -each.priority)
    world.run(600)
    assert len(world.times(Command.POWER_ON)) == len(world.awake) == 2
    assert [each.priority for each in world.pending] == [0, 0, 0]


def test_the_floor_and_a_hold_outrank_the_cap():
    world = capped(5, 0, min_awake=2, idle_seconds=9 * HOUR).run(HOUR + 100)
    assert len(world.awake) == 2
    assert candidates(world.plan.caps["main"], world.rules["main"], world.snapshot.nodes) == 2
    for name in ("n0", "n1", "n2"):
        world.nodes[name].options["hold"] = Why(Reason.HELD, "")
    assert world.run(600).awake == {"n0", "n1", "n2"}


def test_the_cap_outranks_the_strategy_never_and_the_spares():
    for options in ({"sleep": Sleep(Strategy.NEVER)}, {"spare_nodes": 4}):
        world = capped(4, 1, **options)
        assert len(world.run(1.9 * HOUR).awake) == 1
        assert len(world.run(HOUR).awake) == 4
        assert len(world.log) == 6


def test_an_observed_pool_only_says_what_the_cap_would_switch_off():
    world = capped(4, 1, enforce=False, idle_seconds=9 * HOUR).run(HOUR + 1)
    assert (len(world.plan.would_sleep), world.log) == (3, [])


@seeded(60)
@given(
    st.lists(st.integers(150, 600), min_size=2, max_size=7),
    st.integers(0, 2000),
    st.lists(st.tuples(st.integers(0, 8), st.integers(1, 200)), min_size=1, max_size=12),
    st.integers(0, 3),
    st.booleans(),
)
def test_no_wake_lets_the_pool_pass_max_watts(peaks, limit, script, spares, evict):
    world = capped(len(peaks), watts=limit, spare_nodes=spares, evict=evict)
    for machine, peak in zip(world.nodes.values(), peaks, strict=True):
        machine.profile = Profile(5, 100, peak, 140, 100, 60, 10)
    world.run(HOUR)

    def check():
        if world.now in world.times(Command.POWER_ON).values() and world.now >= HOUR:
            on = (m.profile.busy_watts if m.powered(world.now) else 5 for m in world.nodes.values())
            assert sum(on) <= limit

    world.check = check
    for cpu, seconds in script:
        if cpu:
            world.pending += pods(2, cpu)
        else:
            for machine in world.nodes.values():
                del machine.pods[:1]
        world.run(seconds)
