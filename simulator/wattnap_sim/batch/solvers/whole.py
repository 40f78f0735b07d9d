"""The whole model as a time-indexed integer program, and the way back from it to a Plan."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wattnap_sim.batch.model import Copy, Objective, Plan, Slot
from wattnap_sim.batch.solvers.outcome import to_plan
from wattnap_sim.batch.solvers.program import ZERO, Program
from wattnap_sim.batch.solvers.shape import BatchShape
from wattnap_sim.batch.solvers.timing import (
    TaskKind,
    add_completions,
    add_precedence,
    add_starts,
    kinds_of,
)

Loads = defaultdict[tuple[int, int], list[tuple[int, float]]]
"""By machine or link, and time: the variables that use it, each with its amount."""


class WholeModel:
    """The integer program with every machine, link and block copy of the batch."""

    def __init__(self, shape: BatchShape, objective: Objective, latest: Sequence[int]) -> None:
        """`latest` is by job, the last completion that is considered."""
        self.shape, self.batch, self.program = shape, shape.batch, Program()
        self.horizon = max(latest)
        tasks = self.batch.tasks
        self._sites = range(len(self.batch.machines))
        # A shuffle ties two particular tasks, so those that take part stay apart.
        tied = {i for i, task in enumerate(tasks) if task.shuffle}
        tied |= {sender for task in tasks for sender, _ in task.shuffle}
        if not self.batch.links and objective is Objective.COMPLETION:
            tied.clear()
        traits = [(i if i in tied else -1, t.memory, t.disk, t.blocks) for i, t in enumerate(tasks)]
        self.kinds = kinds_of(shape, traits, latest)
        self._kind_of = {index: kind for kind in self.kinds for index in kind.members}
        for kind in self.kinds:
            head, task = shape.heads[kind.members[0]], kind.task
            sites = (site for site in self._sites if shape.fits(task, site))
            add_starts(self.program, kind, {m: max(head, shape.copy_steps(task, m)) for m in sites})
        add_precedence(self.program, shape, self.kinds)
        self._disks: Loads = defaultdict(list)
        self._links: Loads = defaultdict(list)
        self._copies: dict[tuple[int, int, int, int], int] = {}
        """By block, source, target and start."""
        self._add_copies()
        self._add_shuffles()
        self._add_capacities()
        if objective is Objective.ENERGY:
            self._add_energy()
        else:
            add_completions(self.program, shape, self.kinds, latest)

    def _add_copies(self) -> None:
        readers = defaultdict(list)
        for kind in self.kinds:
            for site in kind.counts:
                for block in self.shape.missing(kind.task, site):
                    readers[block, site].append(kind)
        program = self.program
        for (block, site), kinds in readers.items():
            data, there = self.batch.blocks[block], ZERO
            for time in range(data.copy_steps, max(k.last + k.task.steps for k in kinds)):
                start, arrivals = time - data.copy_steps, []
                for source in data.holders:
                    copy = self._copies[block, source, site, start] = program.variable()
                    arrivals.append((copy, -1))
                    for moment in range(start, time):
                        self._disks[site, moment].append((copy, data.size))
                        for link in self.shape.path(source, site):
                            self._links[link, moment].append((copy, self.batch.copy_bandwidth))
                before, there = there, program.variable()
                program.require([(there, 1), (before, -1), *arrivals], high=0)
                self._disks[site, time].append((there, data.size))
                for kind in kinds:
                    program.require(
                        [*kind.running(site, time), (there, -len(kind.members))], high=0
                    )

    def _add_shuffles(self) -> None:
        hosts, program = self.batch.machines, self.program
        cuts = defaultdict(list)  # Links that part the same machines carry the same flows.
        for link in range(len(self.batch.links)):
            beyond = (link in host.uplinks for host in hosts)
            cuts[tuple(each != (link in hosts[0].uplinks) for each in beyond)].append(link)
        for receiver in self.kinds:
            for index, bandwidth in receiver.task.shuffle:
                sender = self._kind_of[index]
                first = self.shape.heads[index] + sender.task.steps
                for cut, links in cuts.items():
                    for time in range(first, receiver.last + receiver.task.steps):
                        flow = program.variable(whole=False)
                        for side in (False, True):
                            terms = [
                                (sender.ended(m, time), 1) for m in self._sites if cut[m] == side
                            ]
                            for site in (m for m in self._sites if cut[m] != side):
                                terms.append((receiver.started(site, self.horizon), 1))
                                terms.append((receiver.ended(site, time), -1))
                            program.require([*terms, (flow, -1)], high=1)
                        for link in links:
                            self._links[link, time].append((flow, bandwidth))

    def _limit(self, terms: list[tuple[int, float]], capacity: int) -> None:
        """In whole units, as large as can be, to stay clear of HiGHS's tolerances."""
        if unit := math.gcd(*(int(amount) for _, amount in terms)):
            most = max(abs(amount) for _, amount in terms) / unit
            scale = 2 ** max(int(most).bit_length() - 14, 0)
            scaled = [(variable, amount / unit / scale) for variable, amount in terms]
            self.program.require(scaled, high=capacity // unit / scale)

    def _add_capacities(self) -> None:
        for (link, _), terms in self._links.items():
            self._limit(terms, self.batch.links[link].bandwidth)
        for site, host in enumerate(self.batch.machines):
            for time in range(self.horizon):
                for slot in Slot:
                    self._limit(self._running(site, time, slot), host.slots[slot])
                if self.shape.memory_binds[site]:
                    memory = [t for k in self.kinds for t in k.running(site, time, k.task.memory)]
                    self._limit(memory, host.memory)
                if self.shape.disk_binds[site]:
                    disk = [t for k in self.kinds for t in k.running(site, time, k.task.disk)]
                    self._limit(disk + self._disks[site, time], host.disk)

    def _running(self, site: int, time: int, slot: Slot) -> list[tuple[int, float]]:
        return [
            t for kind in self.kinds if kind.task.slot is slot for t in kind.running(site, time)
        ]

    def _add_energy(self) -> None:
        program, seconds = self.program, self.batch.step_seconds
        awake = []
        for site, host in enumerate(self.batch.machines):
            up = [program.variable(1, host.idle_watts * seconds) for _ in range(self.horizon)]
            boots = [program.variable(1, host.cycle_joules) for _ in up]
            awake.append(up)
            program.require([(boot, 1) for boot in boots], high=1)
            for time, (now, before, boot) in enumerate(zip(up, [ZERO, *up], boots, strict=False)):
                program.require([(now, 1), (before, -1), (boot, -1)], high=0)
                for slot in Slot:
                    running = self._running(site, time, slot)
                    program.require([*running, (now, -host.slots[slot])], high=0)
                for kind in self.kinds:
                    self._keep_up(kind, site, time, now)
            slot_watts = (host.busy_watts - host.idle_watts) / max(sum(host.slots), 1)
            for kind in self.kinds:
                joules = slot_watts * kind.task.steps * seconds
                program.costs[kind.started(site, self.horizon)] += joules
        for (block, source, target, start), copy in self._copies.items():
            for time in range(start, start + self.batch.blocks[block].copy_steps):
                for site in (source, target):
                    program.require([(copy, 1), (awake[site][time], -1)], high=0)

    def _keep_up(self, kind: TaskKind, site: int, time: int, up: int) -> None:
        if running := kind.running(site, time):
            self.program.require([*running, (up, -len(kind.members))], high=0)
        for sender, _ in kind.task.shuffle:
            received = [(kind.ended(other, time), -1) for other in kind.counts]
            sent = self._kind_of[sender].ended(site, time)
            self.program.require([(sent, 1), *received, (up, -1)], high=0)

    def plan(self, values: NDArray[np.float64]) -> Plan:
        """Turn the values of a solution into a Plan."""
        counts, tasks = np.rint(values).astype(int).tolist(), self.batch.tasks
        machines, starts = [0] * len(tasks), [0] * len(tasks)
        for kind in self.kinds:
            members = iter(kind.members)
            for site, (first, variables) in kind.counts.items():
                for time, variable in enumerate(variables, first):
                    for _ in range(counts[variable] - counts[kind.started(site, time - 1)]):
                        index = next(members)
                        machines[index], starts[index] = site, time
        made = defaultdict(list)
        for (block, source, target, start), variable in self._copies.items():
            if counts[variable]:
                made[block, target].append((start, source))
        # Each task reads the last copy to arrive. Those that none reads are left out.
        dropped: defaultdict[tuple[int, int, int, int], int] = defaultdict(int)
        for task, site, start in zip(tasks, machines, starts, strict=True):
            for block in self.shape.missing(task, site):
                latest = start - self.batch.blocks[block].copy_steps
                begun, source = max(each for each in made[block, site] if each[0] <= latest)
                key = block, source, site, begun
                dropped[key] = max(dropped[key], start + task.steps)
        copies = [Copy(*key, end) for key, end in dropped.items()]
        return to_plan(self.batch, machines, starts, copies)
