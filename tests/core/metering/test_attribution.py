from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattnap.cli.show.top_data import Picture, Price
from wattnap.cli.show.top_rows import Report
from wattnap.core.metering.attribution import Move, Usage, attribute, best_moves
from wattnap.core.model.constraints import Needs, Taint
from wattnap.core.model.device import DeviceState, Phase
from wattnap.core.model.profile import ASSUMED_PROFILE
from wattnap.core.model.snapshot import PodView, node_view

OLD = replace(ASSUMED_PROFILE, off_watts=10, idle_watts=100, busy_watts=300)
NEW = replace(ASSUMED_PROFILE, off_watts=10, idle_watts=50, busy_watts=150)


def node(name, cpus=(), watts=0, *, system_cpus=0, profile=OLD, **options):
    """A node of ten CPUs, with a pod for each of `cpus` that requests one."""
    needs = Needs((("cpu", 1000), ("pods", 1)))
    pods = [PodView(f"{name}{n}", f"{name}{n}", needs, f"ns{n % 3}") for n in range(len(cpus))]
    view = node_view(name, {"cpu": 10_000, "pods": 110}, pods, profile=profile, **options)
    used = {pod.key: each for pod, each in zip(pods, cpus, strict=True)}
    return Usage(view, watts, used, sum(cpus) + system_cpus)


def test_pods_share_what_is_drawn_above_idle_by_their_use():
    shares = attribute(node("a", (1, 3), 200, system_cpus=1))
    assert (shares.idle, shares.system) == pytest.approx((100, 20))
    assert shares.pods == pytest.approx({"ns0/a0": 20, "ns1/a1": 60})


def test_all_of_an_empty_nodes_draw_is_idle_and_all_of_a_sleepers_is_standby():
    assert attribute(node("a", (), 108)).idle == 108
    assert attribute(node("a", (1,), 6, state=DeviceState(Phase.ASLEEP))).standby == 6


CPUS = st.just(0.0) | st.floats(1e-9, 20)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(
        st.tuples(st.lists(CPUS, max_size=6), st.floats(0, 1000), CPUS, st.sampled_from(Phase)),
        max_size=5,
    )
)
def test_the_shares_add_up_to_the_metered_total(machines):
    nodes = [
        node(f"n{n}-", cpus, watts, system_cpus=system, state=DeviceState(phase))
        for n, (cpus, watts, system, phase) in enumerate(machines)
    ]
    picture = Picture(nodes, {each.view.name: "Measured" for each in nodes}, price=Price(0.3))
    report, metered = Report(picture, 3600), sum(each.watts for each in nodes)
    totals = report.summary()["totals"]
    apart = [totals[part] for part in ("idle", "standby", "system")]
    for rows in (report.nodes(), report.pods() + apart, report.namespaces() + apart):
        assert all(row["watts"] >= 0 for row in rows)
        for key, factor in (("watts", 1), ("energyKwh", 1e-3), ("cost", 3e-4)):
            assert sum(row[key] for row in rows) == pytest.approx(metered * factor, abs=1e-9)
    assert totals["idle"]["watts"] <= sum(
        OLD.idle_watts if each.cpus or each.pod_cpus else each.watts for each in nodes
    )


def test_a_move_saves_the_difference_in_marginal_watts():
    moves = best_moves([node("a", (2, 1)), node("b", (1,), profile=NEW), node("c", (1,))])
    assert moves["ns0/a0"] == Move("b", pytest.approx(2 * (20 - 10)))
    assert moves["ns0/b0"].saved_watts == pytest.approx(-10)


def test_a_faster_node_needs_less_cpu_for_the_same_work():
    slow, fast = replace(OLD, speed=1), replace(OLD, speed=4)
    moves = best_moves([node("a", (2, 1), profile=slow), node("b", (1,), profile=fast)])
    assert moves["ns0/a0"].saved_watts == pytest.approx(40 - 10)


def test_idle_watts_count_where_a_move_empties_a_node_or_keeps_one_awake():
    last, other = node("a", (1,), pool="p"), node("b", (1, 1), pool="p")
    assert best_moves([last, other])["ns0/a0"].saved_watts == pytest.approx(90)
    empty = node("c", profile=NEW, pool="p")
    assert best_moves([other, empty])["ns0/b0"].saved_watts == pytest.approx(20 - 10 - 40)


@pytest.mark.parametrize(
    "target",
    [
        node("b", (0,) * 10),
        node("b", (9.5,)),
        node("b", usable=False),
        node("b", state=DeviceState(Phase.ASLEEP)),
        node("b", taints=(Taint("gpu", "", "NoSchedule"),)),
    ],
)
def test_no_move_is_offered_to_a_node_that_cannot_take_the_pod(target):
    assert "ns0/a0" not in best_moves([node("a", (1,)), target])
