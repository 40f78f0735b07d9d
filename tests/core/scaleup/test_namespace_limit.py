"""The limit on the nodes that the bookings of one namespace hold at a time."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.views import policy
from support.world import World
from wattnap.core.reasons import Reason
from wattnap.core.scaleup.bookings import LimitedBooking

HOUR = 3600


def booking(key, start=0, end=9 * HOUR, limit=3, **wishes):
    namespace = key.partition("/")[0]
    return LimitedBooking(
        key, "main", start, end, namespace=namespace, namespace_nodes=limit, **wishes
    )


def served(world):
    booked = world.plan.booked.items()
    return {key: (len(each.names), each.short and each.short.reason) for key, each in booked}


def test_a_namespace_gets_no_more_than_its_limit_and_others_are_untouched():
    world = World(8, policy(100))
    world.bookings = [booking(key, count=2) for key in ("red/a", "red/b", "blue/a")]
    assert len(world.run(HOUR).awake) == 5
    expected = {"red/a": (2, None), "red/b": (1, Reason.OVER_LIMIT), "blue/a": (2, None)}
    assert served(world) == expected


def test_a_booking_over_the_limit_is_served_when_another_ends():
    world = World(8, policy(100))
    world.bookings = [booking("red/a", end=HOUR, count=3), booking("red/b", count=3)]
    assert served(world.run(HOUR - 1))["red/b"] == (0, Reason.OVER_LIMIT)
    assert served(world.run(HOUR)) == {"red/b": (3, None)}


def test_an_earlier_booking_that_grows_takes_nothing_from_a_later_one():
    world = World(8, policy(100))
    world.bookings = [booking("red/a", count=1), booking("red/b", 60, count=2)]
    before = world.run(HOUR).awake
    world.bookings[0] = replace(world.bookings[0], count=3)
    assert world.run(HOUR).awake == before
    assert served(world) == {"red/a": (1, Reason.OVER_LIMIT), "red/b": (2, None)}


def test_named_nodes_count_and_equipment_does_not():
    world = World(4, policy(100), equipment=("tape",))
    named = booking("red/b", names=("n2", "tape", "n3"))
    world.bookings = [booking("red/a", names=("n0", "n1")), named]
    assert world.run(HOUR).awake == {"n0", "n1", "n2", "tape"}


def test_a_lowered_limit_lets_nodes_sleep():
    world = World(4, policy(100))
    world.bookings = [booking("red/a", count=2), booking("red/b", count=1)]
    world.run(HOUR).bookings = [replace(each, namespace_nodes=2) for each in world.bookings]
    assert len(world.run(HOUR).awake) == 2


WISHES = st.one_of(
    st.fixed_dictionaries({"count": st.integers(0, 3)}),
    st.fixed_dictionaries({"names": st.sets(st.sampled_from(["n0", "n1", "n2"])).map(tuple)}),
)


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(1, 300), WISHES), max_size=6))
def test_no_run_of_short_bookings_holds_more_than_the_limit_while_its_nodes_boot(wanted):
    def check():
        assert sum(len(each.names) for each in world.plan.booked.values()) <= 3

    world = World(8, policy(100))
    world.check = check
    world.bookings = [
        booking(f"red/{number}", start, start + seconds, **wishes)
        for number, (start, seconds, wishes) in enumerate(wanted)
    ]
    world.run(600)
