"""The fewest watts at which a site's pods can run, from an integer program.

It reads the site's description and shares no code with the operator. It may put any pod anywhere
at no cost, except the pods of Jobs, which stay where they began.
"""

from collections import Counter
from collections.abc import Hashable, Mapping

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from wattnap.errors import WattnapError
from wattnap_sim.lab.software.apps import App
from wattnap_sim.studies.benchmarks.resident.sites import MachineModel, Site

SPREAD_NODES = 2
"""Replicas that ask to be apart need this many nodes, as under the default policy."""
ATTACH_LIMIT = 8
"""How many volumes of one driver a node takes."""
INSTANCE_MANAGER = App("instance-manager", 0, 100, 0, "DaemonSet")
_MOST_PODS = 110

Row = dict[Hashable, float]
"""A coefficient for each variable: a node's name says if it is on, and (app, node) counts pods."""


def least_watts(site: Site, jobs: Mapping[str, Counter[str]]) -> float:
    """Return the proven optimum. `jobs` counts the pods of each Job on each node."""
    models = {name: model for name, (_, model) in site.machines.items()}
    apps = [app for app in site.apps if app.kind != "DaemonSet"]
    daemons = [app for app in site.apps if app.kind == "DaemonSet"]
    daemons += [INSTANCE_MANAGER] * bool(site.longhorn_holders)
    watts: Row = {}
    bounds: dict[Hashable, tuple[float, float]] = {}
    rows: list[tuple[Row, float, float]] = []
    for node, model in models.items():
        own = [app for app in daemons if _suits(app, model)]
        per_millicpu = (model.busy_watts - model.idle_watts) / model.cpus / 1000
        watts[node] = model.idle_watts - model.off_watts
        watts[node] += per_millicpu * sum(app.millicpus for app in own)
        bounds[node] = (node in site.longhorn_holders, 1)
        for app in apps:
            watts[app.name, node] = per_millicpu * app.millicpus
            most = min(app.replicas, 1) if app.spread == "required" else app.replicas
            bounds[app.name, node] = (0, most * _suits(app, model))
            if app.kind == "Job":
                bounds[app.name, node] = (jobs[app.name][node],) * 2
            elif app.spread and app.replicas >= SPREAD_NODES:
                # With a floor of two nodes, it is enough that no node has all of the replicas.
                rows.append(({(app.name, node): 1}, 0, app.replicas - 1))
        rows += [(row, -np.inf, 0) for row in _capacity_rows(node, model, apps, own)]
    rows += [({(a.name, node): 1 for node in models}, a.replicas, a.replicas) for a in apps]

    matrix = np.array([[row.get(variable, 0) for variable in watts] for row, _, _ in rows])
    result = milp(
        np.array(list(watts.values())),
        constraints=LinearConstraint(matrix, [r[1] for r in rows], [r[2] for r in rows]),
        integrality=np.ones(len(watts), dtype=int),
        bounds=Bounds([bounds[v][0] for v in watts], [bounds[v][1] for v in watts]),
        options={"mip_rel_gap": 0},
    )
    if result.status != 0 or result.fun is None:
        raise WattnapError(f"the solver proved no optimum for {site.name}: {result.message}")
    return float(result.fun) + sum(model.off_watts for model in models.values())


def _suits(app: App, model: MachineModel) -> bool:
    return not app.models or model.name in app.models


def _capacity_rows(
    node: str, model: MachineModel, apps: list[App], daemons: list[App]
) -> list[Row]:
    """For each resource, what the pods take less what the node has if it is on."""
    drivers = sorted({app.driver for app in apps if app.driver})
    room = [model.cpus * 1000, model.gibibytes * 1024, model.gpus, _MOST_PODS]
    room += [ATTACH_LIMIT] * len(drivers)

    def requests(app: App) -> list[int]:
        return [app.millicpus, app.mebibytes, app.gpus, 1, *(app.driver == d for d in drivers)]

    rows = []
    for index, amount in enumerate(room):
        row: Row = {(app.name, node): requests(app)[index] for app in apps}
        row[node] = sum(requests(daemon)[index] for daemon in daemons) - amount
        rows.append(row)
    return rows
