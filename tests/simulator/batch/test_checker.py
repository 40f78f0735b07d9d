"""The checker passes a plan that was worked out by hand, and names each way of breaking it."""

from dataclasses import replace

import pytest

from wattnap.errors import WattnapError
from wattnap_sim.batch import planner
from wattnap_sim.batch.checker import violations
from wattnap_sim.batch.model import Batch, Block, Copy, Link, Machine, Plan, Slot, Task, TaskRun

# Every resource is used to the full at some time.
A = Machine("a", (2, 0), 4, 0, (0, 2), idle_watts=10, busy_watts=30, cycle_joules=100)
B = Machine("b", (1, 1), 3, 7, (1,), idle_watts=20, busy_watts=60, cycle_joules=200)
LINKS = (Link("a", 9), Link("b", 9), Link("rack", 8))
TASKS = (
    Task("one", "maps", 0, Slot.MAP, 1, memory=2, blocks=(0,)),
    Task("two", "maps", 0, Slot.MAP, 2, memory=2, blocks=(0,)),
    Task("far", "maps", 0, Slot.MAP, 1, disk=2, blocks=(0,)),
    Task("sum", "sums", 0, Slot.REDUCE, 1, memory=3, after=(0, 1, 2), shuffle=((0, 3), (2, 50))),
)
BATCH = Batch((A, B), ("job",), TASKS, (Block("d/b", 5, (0,), 2),), LINKS, 5, 10, deadline=4)
RUNS = (TaskRun(0, 0), TaskRun(0, 0), TaskRun(1, 2), TaskRun(1, 3))
COPY = Copy(block=0, source=0, target=1, start=0, dropped=3)
JOULES = (100 + 10 * 40 + 10 * 30) + (200 + 20 * 40 + 20 * 20)
PLAN = Plan(RUNS, (COPY,), ((0, 4), (0, 4)), (4,), JOULES)


def test_a_valid_plan_passes():
    assert violations(BATCH, PLAN) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"machines": (replace(A, slots=(1, 1)), B)}, "a lacks map slots at step 0"),
        ({"machines": (A, replace(B, slots=(2, 0)))}, "b lacks reduce slots at step 3"),
        ({"machines": (replace(A, memory=3), B)}, "a lacks memory at step 0"),
        ({"machines": (A, replace(B, disk=6))}, "b lacks disk at step 2"),
        ({"machines": (A, replace(B, disk=4))}, "b lacks disk at step 0"),
        # The copy meets a shuffle that is reserved from its sender's end, long before it is read.
        ({"links": (*LINKS[:2], Link("rack", 7))}, "the link of rack lacks bandwidth at step 1"),
        ({"links": (LINKS[0], Link("b", 4), LINKS[2])}, "the link of b lacks bandwidth at step 0"),
        ({"deadline": 3}, "sum ends after the deadline"),
    ],
)
def test_a_plan_that_takes_more_than_there_is_fails(change, cause):
    (found,) = violations(replace(BATCH, **change), PLAN)
    assert found.startswith(cause)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"runs": RUNS[:3]}, "3 runs for 4 tasks"),
        ({"runs": (TaskRun(2, 0), *RUNS[1:])}, "one is on no machine"),
        ({"runs": (TaskRun(0, -1), *RUNS[1:])}, "one starts before time 0"),
        ({"runs": (*RUNS[:3], TaskRun(1, 2))}, "sum starts before far ends"),
        ({"copies": ()}, "far runs without its block"),
        ({"copies": (replace(COPY, start=1),)}, "far runs without its block"),
        ({"copies": (replace(COPY, dropped=2),)}, "far runs without its block"),
        ({"copies": (replace(COPY, start=-1),)}, "starts before time 0"),
        ({"copies": (replace(COPY, source=1),)}, "from a machine that has no replica"),
        ({"copies": (COPY, replace(COPY, target=0))}, "to a machine that has a replica"),
        ({"copies": (replace(COPY, block=1),)}, "a copy is of no block"),
        ({"awake": ((0, 4),)}, "does not say of every machine"),
        ({"awake": (None, (0, 4))}, "a is off while needed"),
        ({"awake": ((0, 2), (0, 4))}, "a is off while needed, in steps 1 to 4"),
        ({"awake": ((0, 4), (2, 4))}, "b is off while needed, in steps 0 to 2"),
        ({"completions": (3,)}, "the completion times"),
        ({"joules": JOULES - 1}, "the energy is 2200.0 J"),
    ],
)
def test_a_broken_plan_fails(change, cause):
    assert any(cause in found for found in violations(BATCH, replace(PLAN, **change)))


def test_a_plan_that_fails_is_never_returned(monkeypatch):
    monkeypatch.setattr(planner, "locfirst", lambda _: (replace(PLAN, copies=()), 0))
    with pytest.raises(WattnapError, match="breaks a rule"):
        planner.make_plan(BATCH, planner.Solver.LOCFIRST)
