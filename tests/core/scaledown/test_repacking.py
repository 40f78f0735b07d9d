"""Under Standard, pods end up on the cheapest set of nodes, and are seldom moved twice."""

import itertools
import math
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from support.mixed import NEW
from support.residents import Residents, replica, standard
from support.views import only, policy, seeded, term
from support.world import SWITCH, Machine
from wattnap.core.energy.rules import Fallback, Rule, Rules, Threshold
from wattnap.core.framework.memory import Memory
from wattnap.core.model.constraints import Spread
from wattnap.core.model.dependency_graph import wire
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.reasons import Reason, Why
from wattnap.core.scaledown.drain import HISTORY
from wattnap.core.scaledown.repack.cheapest_sets import Item, cheapest_sets
from wattnap.core.scaledown.repack.state import REPACKING

HOUR = 3600


def replicas(app, count, *args, **options):
    return [replica(app, *args, **options) for _ in range(count)]


@pytest.mark.parametrize("slots", [1, 9])
def test_small_nodes_wake_so_that_gpu_nodes_can_sleep(slots):
    loads = {f"gpu{n}": replicas(f"app{n}", 4) for n in range(3)}
    world = Residents(standard(60, max_sleeps=slots), **loads, new1=None, new2=None, new3=None)
    world.run(HOUR)
    assert (len(world.awake), set(world.wakes())) == (2, world.awake)
    assert list(world.evictions.values()) == [1] * 12


def test_one_large_node_replaces_many_small_ones_if_it_draws_less():
    loads = {f"old{n}": replicas(f"app{n}", 1, 6) for n in range(5)}
    assert Residents(standard(), **loads, gpu=None).run(HOUR).awake == {"gpu"}
    few = dict(list(loads.items())[:2])
    assert Residents(standard(), **few, gpu=None).run(HOUR).log == []


def test_nodes_above_the_utilization_limit_are_emptied_too():
    world = Residents(standard(), **{f"new{n}": replicas(f"app{n}", 5) for n in range(3)})
    assert (len(world.run(HOUR).awake), world.evictions.total()) == (2, 5)


def test_of_equal_savings_the_one_with_the_fewest_evictions_is_taken():
    world = Residents(standard(), new1=replicas("many", 3), new2=replicas("few", 1, 4)).run(HOUR)
    assert (world.awake, world.evictions.total()) == ({"new1"}, 1)


def test_pods_that_only_one_packing_holds_are_each_put_in_their_place():
    sizes = {"old1": (5, 2), "old2": (3, 3), "old3": (3,)}
    loads = {
        name: [replica(f"{name}-{n}", c) for n, c in enumerate(s)] for name, s in sizes.items()
    }
    world = Residents(standard(), **loads, new1=None, new2=None).run(HOUR)
    assert (world.awake, world.pending) == ({"new1", "new2"}, [])
    assert set(world.evictions.values()) == {1}


def test_pods_move_between_pools():
    rules = standard() | {"gpu": standard()["main"]}
    world = Residents(rules, gpu=replicas("web", 3), new=None)
    world.nodes["gpu"].options["pool"] = "gpu"
    assert world.run(HOUR).awake == {"new"}


def test_a_node_that_must_stay_takes_the_pods_of_the_others():
    pinned = replica("db", view={"eviction_blocker": Why(Reason.LOCAL_DATA, "")})
    world = Residents(standard(), gpu=[pinned], new1=replicas("a", 6), new2=replicas("b", 6))
    assert world.run(HOUR).awake == {"gpu"}


def test_a_large_node_that_a_young_job_holds_is_no_home():
    job = replica("job", view={"eviction_blocker": Why(Reason.RUNNING_JOB, ""), "working_since": 1})
    world = Residents(standard(), gpu=[job], new=replicas("web", 2))
    assert world.run(HOUR - 10).log == []
    assert world.run(HOUR).awake == {"gpu"}


def test_pods_do_not_chase_short_jobs_from_node_to_node():
    world = Residents(standard(60), new1=replicas("web", 2), new2=None, new3=None)
    for _ in range(10):
        running = {"eviction_blocker": Why(Reason.RUNNING_JOB, ""), "working_since": world.now + 1}
        free = min(set(world.nodes) - world.nodes_of("web"))
        world.pending.append(replica("job", view=running, node_affinity=only("host", free)))
        (home,) = world.run(300).nodes_of("job")
        world.nodes[home].pods[:] = [pod for pod in world.nodes[home].pods if pod.owner != "job"]
    assert world.evictions.total() == 2


@pytest.mark.parametrize(("spread_nodes", "awake"), [(1, 1), (2, 2), (3, 3)])
def test_replicas_that_ask_to_be_spread_stay_on_several_nodes(spread_nodes, awake):
    loads = {f"gpu{n}": replicas("web", 1, spread=True) for n in range(4)}
    sleepers = dict.fromkeys(f"new{n}" for n in range(4))
    world = Residents(standard(drain={"spread_nodes": spread_nodes}), **loads, **sleepers).run(HOUR)
    assert len(world.nodes_of("web")) == len(world.awake) == awake
    assert all(name.startswith("new") for name in world.awake)


@pytest.mark.parametrize("slots", [1, 9])
def test_a_hard_spread_is_packed_without_moving_a_pod_twice(slots):
    spreads = (Spread(term("host"), 1, honor_taints=True),)
    loads = {f"new{n}": replicas("web", 1, spread=True, spreads=spreads) for n in range(6)}
    world = Residents(standard(max_sleeps=slots), **loads).run(HOUR)
    assert (len(world.awake), list(world.evictions.values())) == (2, [1] * 4)
    assert {world.reason(name) for name in world.awake} == {Reason.SPREAD_REPLICAS}


def test_half_of_the_replicas_keep_running_while_the_others_move():
    world = Residents(standard(), gpu1=replicas("web", 2), gpu2=replicas("web", 2), new=None)
    running = []
    world.check = lambda: running.append(sum(len(each.pods) for each in world.nodes.values()))
    assert (world.run(HOUR).awake, min(running)) == ({"new"}, 2)


def test_the_floor_and_the_eviction_budget_hold():
    loads = {f"gpu{n}": replicas(f"app{n}", 3) for n in range(3)}
    rules = standard(drain={"evictions_per_hour": 6}, min_awake=2)
    world = Residents(rules, **loads, new1=None, new2=None)
    counts = []
    world.check = lambda: counts.append(len(world.awake))
    assert world.run(HOUR - 1).evictions.total() <= 6
    assert (world.run(4 * HOUR).awake, min(counts)) == ({"new1", "new2"}, 2)


@pytest.mark.parametrize("idle_seconds", [0, 120])
@pytest.mark.parametrize("small", [[], None], ids=["awake", "asleep"])
def test_the_node_that_idles_most_cheaply_makes_up_the_floor(idle_seconds, small):
    world = Residents(standard(idle_seconds, min_awake=1), gpu=[], old=small).run(24 * HOUR)
    assert (world.awake, len(world.wakes())) == ({"old"}, small is None)


def test_no_node_wakes_on_watts_that_are_only_assumed():
    world = Residents(standard(), gpu=replicas("web", 2), new=None)
    for machine in world.nodes.values():
        machine.profile = replace(machine.profile, trusted=False)
    assert world.run(HOUR).log == []


def test_a_pinned_pod_that_arrives_during_the_boot_ends_the_repack():
    world = Residents(standard(), gpu=replicas("web", 2), new=None).run(30)
    assert world.phases(Phase.WAKING) == {"new"}
    world.nodes["gpu"].pods.append(
        replica("db", view={"eviction_blocker": Why(Reason.LOCAL_DATA, "")})
    )
    assert (world.run(HOUR).awake, world.evictions, world.plan.closed) == ({"gpu"}, {}, set())


def test_a_closed_node_opens_again_for_a_pod_that_fits_nowhere_else():
    world = Residents(standard(max_sleeps=1), old1=[replica("a")], old2=[replica("b")], new=[])
    world.protected = {"a", "b"}
    (closed,) = world.run(5).plan.closed
    world.pending.append(replica("late", node_affinity=only("host", closed)))
    assert (world.run(5).pending, world.nodes_of("late")) == ([], {closed})


@pytest.mark.parametrize("seconds", [30, 61, 62.5, 66])
def test_a_restart_in_the_middle_loses_no_pod_and_ends_on_the_same_nodes(seconds):
    loads = {f"gpu{n}": replicas(f"app{n}", 4) for n in range(3)}
    world = Residents(standard(max_sleeps=2), **loads, new1=None, new2=None).run(seconds)
    world.memory = Memory()
    assert (world.run(HOUR).awake, sum(world.loads().values())) == ({"new1", "new2"}, 12)


def test_a_cluster_larger_than_one_search_is_packed_part_by_part():
    loads = {f"new{n}": replicas(f"app{n}", 2) for n in range(60)}
    world = Residents(standard(drain={"evictions_per_hour": 1000}), **loads).run(HOUR)
    assert (len(world.awake), max(world.evictions.values())) == (15, 1)


def test_nodes_that_cannot_be_emptied_do_not_hide_the_others_from_the_search():
    tied = {f"old{n}": [replica(f"a{n}", node_affinity=only("host", f"old{n}"))] for n in range(50)}
    world = Residents(standard(), **tied, new=replicas("web", 4)).run(HOUR)
    assert world.awake == set(tied)


def least_watts(world):
    """The optimum, by trying every node for every pod."""
    views = [world.view(name) for name in world.nodes]
    sizes = [dict(p.needs.requests)["cpu"] for view in views for p in view.workload]
    best = math.inf
    for homes in itertools.product(range(len(views)), repeat=len(sizes)):
        loads = [0] * len(views)
        for home, size in zip(homes, sizes, strict=True):
            loads[home] += size / views[home].allocatable["cpu"]
        if max(loads) <= 1:
            used = zip(views, loads, strict=True)
            best = min(best, sum(view.profile.watts_at(load) for view, load in used if load))
    return best


def test_small_random_clusters_end_near_the_optimum():
    rng, gaps, moved_twice = random.Random(1), [], 0
    for _ in range(40):
        names = [f"{rng.choice(('new', 'mid', 'old', 'gpu'))}{n}" for n in range(5)]
        loads = {name: [replica(name, rng.randint(1, 6))] for name in names[:4]} | {names[4]: None}
        world = Residents(standard(max_sleeps=rng.choice((1, 9))), **loads)
        least = least_watts(world)
        gaps.append(world.run(6 * HOUR).watts() / least - 1)
        moved_twice += max(world.evictions.values(), default=1) > 1
    # In a tight packing, a pod may have to make way on a node that then wakes again for others.
    assert moved_twice <= 2
    assert sum(gaps) / len(gaps) < 0.01
    assert max(gaps) < 0.1


fleets = st.lists(
    st.tuples(
        st.sampled_from(["new", "mid", "old", "gpu"]),
        st.none() | st.lists(st.tuples(st.sampled_from("abcd"), st.integers(1, 2)), max_size=4),
    ),
    min_size=2,
    max_size=7,
)


@seeded(120)
@given(fleets, st.sampled_from([0, 120]), st.integers(0, 1), st.integers(0, 2), st.integers(1, 3))
def test_a_steady_load_comes_to_rest_with_its_replicas_spread(fleet, idle, spares, floor, slots):
    loads = {
        f"{kind}{number}": load and [replica(app, cpu, spread=app < "c") for app, cpu in load]
        for number, (kind, load) in enumerate(fleet)
    }
    world = Residents(
        standard(idle, spare_nodes=spares, min_awake=floor, max_sleeps=slots), **loads
    )
    count, spread = sum(world.loads().values()), {app: len(world.nodes_of(app)) for app in "ab"}
    commands = len(world.run(3 * HOUR).log)
    assert (world.run(5 * HOUR).log[commands:], world.plan.closed) == ([], set())
    assert (world.pending, sum(world.loads().values())) == ([], count)
    assert all(len(world.nodes_of(app)) >= min(nodes, 2) for app, nodes in spread.items())
    assert not world.memory[HISTORY].setbacks


items = st.builds(Item, st.integers(0, 9), st.tuples(st.integers(0, 5), st.integers(0, 5)))


@seeded(200)
@given(st.lists(st.lists(items, max_size=3), max_size=4), st.tuples(*[st.integers(-1, 9)] * 2))
def test_every_covering_set_is_listed_and_the_cheapest_first(kinds, demand):
    expected = []
    for counts in itertools.product(*(range(len(kind) + 1) for kind in kinds)):
        taken = [item for kind, count in zip(kinds, counts, strict=True) for item in kind[:count]]
        if all(sum(item.supply[row] for item in taken) >= demand[row] for row in (0, 1)):
            expected.append((sum(item.cost for item in taken), counts))
    found = list(cheapest_sets(kinds, demand, 10_000))
    assert sorted(found) == sorted(expected)
    assert [cost for cost, _ in found] == sorted(cost for cost, _ in expected)


class SlowStarts(Residents):
    """Replacements never become Ready, and with `refused` are not even scheduled."""

    refused = False

    def _bind(self, pod):
        if not pod.uid.startswith("new-"):
            return super()._bind(pod)
        return not self.refused and super()._bind(structs.replace(pod, ready=False))

    def ready(self):
        return sum(pod.ready for machine in self.nodes.values() for pod in machine.pods)

    def until(self, condition):
        assert any(condition() for _ in range(HOUR) if self.run(1))


def test_the_other_replicas_stay_if_the_first_replacements_cannot_be_scheduled():
    world = SlowStarts(standard(), gpu=replicas("web", 4), new=None)
    world.refused = True
    assert (world.run(HOUR).ready(), world.evictions.total()) == (2, 2)


def test_a_restart_does_not_evict_the_replicas_that_were_left_running():
    world = SlowStarts(standard(), gpu=replicas("web", 4), new=None)
    world.until(world.evictions.total)
    world.run(2).memory = Memory()
    assert world.run(30).ready() == 2


def test_a_node_that_was_emptied_is_not_closed_again_when_it_is_held_awake():
    loads = {f"gpu{n}": replicas(f"app{n}", 2) for n in range(5)}
    world = SlowStarts(standard(60, max_sleeps=1), {"new": 32}, **loads, new=None)
    world.until(lambda: world.phases(Phase.ASLEEP) & loads.keys())
    (name,) = world.phases(Phase.ASLEEP)
    world.nodes[name].options["hold"] = Why(Reason.HELD, "")
    world.until(lambda: name in world.awake)
    assert world.run(1).memory[REPACKING].current
    assert name not in world.plan.closed


def test_the_empty_nodes_of_a_cautious_pool_are_not_closed():
    world = Residents(standard() | {"other": policy(HOUR)["main"]}, gpu=replicas("a", 2), new=[])
    world.nodes["spare"] = type(world.nodes["new"])(NEW, options={"pool": "other"})
    world.protected.add("a")
    assert world.run(5).memory[REPACKING].current
    assert "spare" in world.plan.avoid - world.plan.closed


def test_a_cap_that_starts_while_the_new_nodes_boot_is_kept():
    loads = {f"gpu{n}": replicas(f"app{n}", 2, 7) for n in range(2)}
    world = Residents(standard(max_wakes=2), **loads, **dict.fromkeys(f"new{n}" for n in range(4)))
    assert len(world.run(10).phases(Phase.WAKING)) == 2
    rules = Rules((Rule("cap", Threshold("missing", True, 1), 5, fallback=Fallback.CAP),), 6)
    world.rules["main"] = structs.replace(world.rules["main"], rules=rules)
    powered = []
    world.check = lambda: powered.append(len(world.awake | world.phases(Phase.WAKING)))
    world.run(HOUR)
    assert max(powered) <= 5


@pytest.mark.parametrize("pods", [0, 2], ids=["floor", "pods"])
def test_no_switch_is_powered_on_to_save_less_than_it_draws(pods):
    world = Residents(standard(min_awake=1), old=replicas("web", pods), new=None)
    world.equipment = {"switch": Machine(SWITCH, state=DeviceState(Phase.ASLEEP), off_at=-1)}
    world.machines, world.wiring = world.nodes | world.equipment, wire({"new": ("switch",)})
    assert world.run(HOUR).log == []


def test_a_move_ends_if_its_new_node_never_starts_to_boot():
    world = SlowStarts(standard(), gpu=replicas("web", 2), new=None, old=[])
    world.wiring = wire({"new": ("old",)})
    world.nodes["old"].options |= {"blocker": Why(Reason.NOT_READY, ""), "usable": False}
    assert world.run(5).memory[REPACKING].current
    world.until(lambda: not world.memory[REPACKING].current)
    assert (world.now < 600, world.evictions) == (True, {})
