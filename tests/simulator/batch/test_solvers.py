"""The solvers and their bounds, against a brute force and against cases worked out by hand."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.batches import brute_force, tiny_batch
from wattnap.errors import BadInputError
from wattnap_sim.batch.checker import violations
from wattnap_sim.batch.instances import SCENARIOS, large_instance, paper_instance
from wattnap_sim.batch.model import Batch, Block, Link, Machine, Objective, Slot, Task, TaskRun
from wattnap_sim.batch.planner import NoPlanError, Solver, make_plan
from wattnap_sim.batch.solvers import exact, search
from wattnap_sim.batch.solvers.bounds import least_completions, priced_bound
from wattnap_sim.batch.solvers.energy import energy_bound
from wattnap_sim.batch.solvers.pooled import pooled_program
from wattnap_sim.batch.solvers.shape import BatchShape
from wattnap_sim.batch.solvers.whole import WholeModel

SEEDS = st.integers(0, 10**6)


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


@pytest.fixture
def little_search(monkeypatch):
    """So that the integer program has better plans to find, and not only proofs."""
    monkeypatch.setattr(search, "_MOST_EFFORT", 1)


def task(job, slot, steps, **needs):
    return Task(f"j{job}/t", f"j{job}/t", job, slot, steps, **needs)


@pytest.mark.parametrize("seed", range(30))
def test_exact_agrees_with_brute_force_and_no_bound_is_above_it(seed, little_search):
    batch = tiny_batch(seed, deadline=6)
    shape, optima = BatchShape(batch), brute_force(batch)
    for objective, optimum in zip(Objective, optima, strict=True):
        if optimum is None:
            with pytest.raises(NoPlanError, match=r"is impossible|no plan exists"):
                make_plan(batch, Solver.EXACT, objective)
            continue
        answer = make_plan(batch, Solver.EXACT, objective)
        assert answer.value == answer.bound == pytest.approx(optimum)
        # The whole model by itself, without a plan to beat or a bound to stop at.
        model = WholeModel(shape, objective, [6] * len(batch.jobs))
        solution = model.program.solve(600)
        assert solution.bound == pytest.approx(optimum)
        assert violations(batch, model.plan(solution.values)) == []
    if optima[0] is not None:
        assert sum(least_completions(shape)) <= optima[0]
        assert priced_bound(shape, (6,) * len(batch.jobs))[0] <= optima[0]
        assert pooled_program(shape, [6] * len(batch.jobs))[0].solve(600).bound <= optima[0] + 1e-6
        assert energy_bound(shape) <= optima[1] + 1e-6


@quick(15)
@given(SEEDS)
def test_on_larger_batches_no_bound_is_above_the_whole_models_optimum(seed):
    batch = tiny_batch(seed, tasks=8, machines=2)
    shape, first = BatchShape(batch), make_plan(batch, Solver.LOCFIRST)
    ends = [max(first.plan.completions)] * len(batch.jobs)
    optimum = WholeModel(shape, Objective.COMPLETION, ends).program.solve(600).bound
    assert first.bound <= round(optimum) <= first.value
    assert pooled_program(shape, ends)[0].solve(600).bound <= optimum + 1e-6


@quick(40)
@given(SEEDS, st.integers(1, 40), st.sampled_from((2, 3, 5, 14)), st.sampled_from(Objective))
def test_every_plan_passes_the_checker_and_best_is_never_worse(seed, tasks, machines, objective):
    batch = tiny_batch(seed, tasks, machines)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_MOST_EFFORT", 15_000)
        first, best = (make_plan(batch, s, objective) for s in (Solver.LOCFIRST, Solver.BEST))
    assert violations(batch, first.plan) == violations(batch, best.plan) == []
    assert max(first.bound, best.bound) <= best.value <= first.value


def test_locfirst_places_local_tasks_of_all_jobs_before_any_other():
    small, large = Machine("small", (1, 0), 1, 9), Machine("large", (1, 0), 2, 9)
    blocks = (Block("d/small", 1, (0,), 1), Block("d/large", 1, (1,), 1))
    tasks = (
        task(0, Slot.MAP, 3, blocks=(0,), disk=1),
        task(0, Slot.MAP, 3, blocks=(0,), disk=2),
        task(1, Slot.MAP, 1, blocks=(1,)),
    )
    plan = make_plan(Batch((small, large), ("a", "b"), tasks, blocks), Solver.LOCFIRST).plan
    # The hungrier task of the first job gets the holder; the other yields to the second job's.
    assert plan.runs == (TaskRun(1, 1), TaskRun(0, 0), TaskRun(1, 0))
    assert [(copy.source, copy.target, copy.start) for copy in plan.copies] == [(0, 1, 0)]


def test_locfirst_keeps_the_order_of_submission_and_best_does_not():
    tasks = (task(0, Slot.MAP, 5), task(1, Slot.MAP, 1))
    batch = Batch((Machine("m", (1, 0), 0, 0),), ("long", "short"), tasks)
    first, best = make_plan(batch, Solver.LOCFIRST), make_plan(batch)
    assert (first.value, first.bound, best.value, best.bound) == (11, 7, 7, 7)


def test_a_job_whose_shuffle_fits_no_link_stays_on_one_machine():
    hosts = tuple(Machine(f"m{n}", (1, 1), 0, 0, (n,)) for n in range(2))
    reduce = task(0, Slot.REDUCE, 1, after=(0, 1), shuffle=((0, 2), (1, 2)))
    tasks = (task(0, Slot.MAP, 1), task(0, Slot.MAP, 1), reduce)
    batch = Batch(hosts, ("j",), tasks, links=(Link("m0", 1), Link("m1", 1)))
    answer = make_plan(batch, Solver.LOCFIRST)
    assert (answer.value, answer.rescued_jobs) == (3, 1)
    assert make_plan(batch, Solver.EXACT).bound == 3

    apart = (replace(hosts[0], slots=(2, 0)), replace(hosts[1], slots=(0, 1)))
    with pytest.raises(NoPlanError, match="no plan exists: the links are too narrow"):
        make_plan(replace(batch, machines=apart), Solver.EXACT)


def test_a_looser_deadline_leaves_the_thirstier_machines_off():
    hosts = tuple(Machine(f"m{n}", (2, 0), 0, 0, (), 90 - n, 200 - n, 500) for n in range(20))
    batch = Batch(hosts, ("j",), (task(0, Slot.MAP, 5),) * 40)
    for deadline, needed in ((5, 20), (25, 4), (100, 1)):
        answer = make_plan(replace(batch, deadline=deadline), objective=Objective.ENERGY)
        assert [n for n, span in enumerate(answer.plan.awake) if span] == [*range(20 - needed, 20)]
        assert answer.value == answer.bound


@pytest.mark.parametrize(
    ("scenario", "tasks"), list(zip(SCENARIOS, (25, 33, 36, 38, 40, 46), strict=True))
)
def test_the_papers_instances_have_its_sizes_and_follow_their_seed(scenario, tasks):
    batch = paper_instance(scenario, 7)
    assert (len(batch.tasks), len(batch.blocks)) == (tasks, 10)
    assert {each.steps for each in batch.tasks} == {1, 2, 3}
    assert batch == paper_instance(scenario, 7) != paper_instance(scenario, 8)


def test_a_seed_gives_one_plan(monkeypatch):
    monkeypatch.setattr(search, "_MOST_EFFORT", 60_000)
    batch = large_instance(150, 14, 0)
    assert make_plan(batch, seed=3, seconds=600) == make_plan(batch, seed=3, seconds=600)


@pytest.mark.parametrize("solver", [Solver.BEST, Solver.EXACT])
def test_a_time_out_returns_the_best_plan_so_far_with_its_gap(solver):
    batch = paper_instance(6, 100)
    answer = make_plan(batch, solver, seconds=0)
    assert answer.timed_out
    assert 0 < answer.bound < answer.value <= make_plan(batch, Solver.LOCFIRST).value


def test_a_model_too_large_for_exact_is_refused_before_it_is_built(monkeypatch):
    monkeypatch.delattr(exact, "WholeModel")
    monkeypatch.delattr(exact, "pooled_program")
    with pytest.raises(BadInputError, match="too large for --solver exact: 2,000 tasks on 40 "):
        make_plan(large_instance(2000, 40, 0), Solver.EXACT)
