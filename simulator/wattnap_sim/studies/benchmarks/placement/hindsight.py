"""The least that any placement uses if pods stay where they start, with every job known ahead.

It is a linear program that splits each job's CPUs among the kinds of node. Like the plain bound it
pays full-load watts for each CPU, and nothing for boots, idling or partly filled nodes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from wattnap.core.model.profile import JOULES_PER_KWH
from wattnap.errors import WattnapError
from wattnap_sim.replay.scenario import Scenario


def staying_kwh(scenario: Scenario, waits: Sequence[float]) -> float:
    """Return the energy of the best such placement, for jobs that start after these waits."""
    tasks, kinds = scenario.tasks, scenario.kinds
    starts = np.array([task.arrival for task in tasks]) + waits
    ends = starts + [task.run_seconds for task in tasks]
    cpus = [task.shape.cpu_milli / 1000 for task in tasks]
    # The variables are each job's CPUs on each kind, and then each kind's busy CPUs at each time.
    times, jobs = np.unique([starts, ends]), np.arange(len(tasks))
    places = times.searchsorted(np.concatenate([starts, ends])), np.tile(jobs, 2)
    changes = sparse.coo_array((np.repeat([1.0, -1.0], len(jobs)), places))
    carried = sparse.eye_array(len(times), k=-1) - sparse.eye_array(len(times))
    each_kind = sparse.eye_array(len(kinds))
    shares = sparse.kron(np.ones((1, len(kinds))), sparse.eye_array(len(jobs)))
    blocks: Any = [
        [sparse.kron(each_kind, changes), sparse.kron(each_kind, carried)],
        [shares, None],
    ]
    sizes = [(kind.machines[0].truth, kind.allocatable["cpu"] / 1000) for kind in kinds]
    watts = [(profile.busy_watts - profile.off_watts) / size for profile, size in sizes]
    seconds = np.minimum(ends, scenario.end) - np.minimum(starts, scenario.end)
    capacities = [len(kind.machines) * kind.allocatable["cpu"] / 1000 for kind in kinds]
    levels = np.zeros(len(kinds) * len(times))
    best = linprog(
        np.concatenate([np.outer(watts, seconds).ravel() / JOULES_PER_KWH, levels]),
        A_eq=sparse.block_array(blocks),
        b_eq=np.concatenate([levels, cpus]),
        bounds=[(0, None)] * (len(kinds) * len(jobs)) + [(0, c) for c in capacities for _ in times],
    )
    if best.fun is None:
        raise WattnapError(f"no placement with hindsight was found: {best.message}")
    off_watts = sum(machine.truth.off_watts for machine in scenario.machines)
    return best.fun + off_watts * (scenario.end - scenario.begin) / JOULES_PER_KWH
