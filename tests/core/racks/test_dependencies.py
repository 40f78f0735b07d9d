"""Nodes behind switches and storage, and bookings of either."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.views import only, pod, pods, policy, seeded
from support.world import World
from wattnap.core.energy.rules import Budget, Rule, Rules
from wattnap.core.lifecycle.state_machine import Command
from wattnap.core.model.dependency_graph import wire
from wattnap.core.model.device import Phase
from wattnap.core.model.snapshot import Booking
from wattnap.core.reasons import Reason, Why

HOUR = 3600


def racks(**options):
    """Two racks of three, whose nodes alternate by name, under one core switch."""
    links = {f"n{i}": ["odd" if i % 2 else "even"] for i in range(6)}
    links |= {"odd": ["core"], "even": ["core"]}
    rules = policy(**{"idle_seconds": 100} | options)
    return World(6, rules, equipment=("odd", "even", "core"), depends_on=links)


def test_equipment_goes_off_after_a_delay_from_the_leaves_inwards():
    off = racks().run(HOUR).times(Command.SHUT_DOWN)
    assert off["n0"] + 100 < off["even"] < off["core"] - 100


def test_each_link_is_ready_before_what_depends_on_it_is_powered():
    world = racks().run(HOUR)
    world.pending = [pod(node_affinity=only("host", "n1"))]
    on = world.run(600).times(Command.POWER_ON)
    assert on == {"core": HOUR, "odd": HOUR + 30, "n1": HOUR + 60}
    assert not world.pending


def test_wakes_fill_one_rack_before_they_light_another():
    world = racks().run(HOUR)
    world.pending = pods(2, 8)
    world.run(600).pending.append(pod(8))
    assert world.run(600).awake in (
        {"n0", "n2", "n4", "even", "core"},
        {"n1", "n3", "n5", "odd", "core"},
    )


def test_the_nodes_that_a_floor_keeps_share_a_rack():
    assert len(racks(min_awake=3, max_sleeps=1).run(HOUR).awake) == 5


def test_a_switch_that_does_not_come_up_sends_the_pod_to_another_rack():
    world = racks().run(HOUR)
    world.equipment["even"].deaf = True
    world.pending = [pod()]
    world.run(600)
    assert not world.pending
    assert {"odd", "core"} < world.awake


def test_equipment_declared_always_on_keeps_what_it_needs_on_too():
    world = racks()
    world.equipment["odd"].options["hold"] = Why(Reason.ALWAYS_ON, "")
    assert world.run(HOUR).awake == {"odd", "core"}


def test_equipment_is_left_alone_unless_an_enforced_pool_governs_it():
    assert racks(enforce=False).run(HOUR).log == []
    assert World(1, policy(), equipment=["lone"]).run(HOUR).awake == {"lone"}


def test_a_node_that_another_depends_on_stays_awake_and_wakes_first():
    world = World(2, policy(100), depends_on={"n0": ["n1"]}).run(HOUR)
    assert not world.awake
    world.pending = [pod(node_affinity=only("host", "n0"))]
    assert world.run(HOUR).times(Command.POWER_ON) == {"n1": HOUR, "n0": HOUR + 60}
    assert world.awake == {"n0", "n1"}


def test_a_cycle_is_found_and_what_hangs_on_it_still_needs_all_of_it():
    wiring = wire({"n": ["a"], "a": ["b"], "b": ["a", "c"]})
    assert wiring.cyclic == {"a", "b"}
    assert wiring.needs == {"n": ("a", "b", "c"), "a": ("c",), "b": ("c",)}


def test_a_later_booking_is_ready_with_its_dependencies_by_its_start_and_not_long_before():
    world = racks()
    world.bookings = [Booking("a", "main", 2 * HOUR, 3 * HOUR, count=2)]
    assert not world.run(2 * HOUR - 150).awake
    assert len(world.run(150).awake) == 4
    assert len(world.run(HOUR - 1).awake) == 4
    assert not world.run(HOUR).awake


def test_a_booking_keeps_its_nodes_when_it_is_resized():
    world = World(5, policy(100))
    world.bookings = [Booking("a", "main", 0, 9 * HOUR, count=2)]
    first = world.run(HOUR).awake
    world.bookings = [replace(world.bookings[0], count=4)]
    assert first < world.run(HOUR).awake
    world.bookings = [replace(world.bookings[0], count=2)]
    assert world.run(HOUR).awake == first


def test_overlapping_bookings_keep_a_device_on_until_the_last_ends():
    world = racks()
    world.bookings = [Booking(f"b{end}", "main", 0, end * HOUR, names=("odd",)) for end in (1, 2)]
    assert world.run(2 * HOUR - 1).awake == {"odd", "core"}
    assert not world.run(HOUR).awake


def test_counted_bookings_share_no_node_and_say_what_is_lacking():
    world = World(3, policy(100))
    world.bookings = [Booking(key, "main", 0, HOUR, count=2) for key in "ab"]
    a, b = world.run(600).plan.booked.values()
    assert sorted(a.names + b.names) == ["n0", "n1", "n2"]
    assert (a.short, b.short.reason) == (None, Reason.BOOKING_SHORT)


def test_an_exclusive_booking_takes_no_node_that_is_in_use():
    world = World(2, policy(100))
    world.pending = [pod(8)]
    world.run(HOUR).bookings = [Booking("a", "main", HOUR, 2 * HOUR, count=2, exclusive=True)]
    assert world.run(600).plan.booked["a"].names == ("n1",)


def test_a_rule_caps_a_booking_without_cycling_its_nodes():
    world = World(5, policy(100, rules=Rules((Rule("budget", Budget(1), 2),), 5)))
    world.bookings = [Booking("a", "main", 0, 9 * HOUR, count=4)]
    world.run(HOUR).extras["month_kwh"] = {"main": 2}
    booked = world.run(HOUR).plan.booked["a"]
    assert (set(booked.names), booked.short.reason) == (world.awake, Reason.RULE_CAP)
    assert len(world.awake) == 2
    assert not world.times(Command.POWER_ON)


NAMES = ["e0", "e1", "e2", "e3", "n0", "n1", "n2", "n3"]
graphs = st.tuples(*(st.sets(st.sampled_from(NAMES[:i]), max_size=2) for i in range(1, 8)))
actions = st.tuples(
    st.sampled_from(["pod", "clear", "book", "name", "deaf", "mend", "restart"]),
    st.sampled_from(NAMES),
    st.integers(1, 400),
)


@seeded(150)
@given(graphs, st.lists(actions, max_size=14), st.sampled_from([0, 20]))
def test_nothing_is_ever_off_under_something_that_runs(graph, script, idle_seconds):
    links = {name: sorted(needs) for name, needs in zip(NAMES[1:], graph, strict=True)}
    world = World(NAMES[4:], policy(idle_seconds), equipment=NAMES[:4], depends_on=links)

    def check():
        for name, needs in links.items():
            if world.machines[name].powered(world.now):
                assert all(world.machines[each].running(world.now) for each in needs), name

    world.check = check
    for number, (action, name, seconds) in enumerate(script):
        times = (world.now + seconds // 2, world.now + 2 * seconds)
        if action == "pod":
            world.pending.append(pod(5))
        elif action == "clear":
            world.machines[name].pods.clear()
        elif action == "book":
            world.bookings.append(Booking(str(number), "main", *times, count=seconds % 3))
        elif action == "name":
            world.bookings.append(Booking(str(number), "main", *times, names=(name,)))
        elif action == "restart":
            world.memory = type(world.memory)()
        else:
            world.machines[name].deaf = action == "deaf"
        world.run(seconds)
    for machine in world.machines.values():
        machine.deaf = False
    world.pending = [pod(8) for machine in world.nodes.values() if not machine.pods]
    assert not world.run(24 * HOUR).pending
    assert not world.phases(Phase.FAILED)
