"""Seeded batches: the six scenarios of Jlassi and Martineau (2016), and larger ones like them.

Where the paper gives no value, ASSUMPTIONS says what stands in for it.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from wattnap_sim.batch.model import Batch, Block, Link, Machine, Slot, Task

_MB, _GB = 1 << 20, 1 << 30
_BLOCK_BYTES = 64 * _MB
# Table 1: map slots, reduce slots, memory and disk.
_MACHINES = {
    "c3.2xlarge": (5, 2, 15 * _GB, 160 * _GB),
    "i2.2xlarge": (4, 3, 61 * _GB, 1600 * _GB),
    "r3.xlarge": (2, 1, 61 * _GB // 2, 1600 * _GB),
}
# The maps and reduces of the three sizes of job.
JOB_SIZES = ((2, 3), (2, 6), (3, 9))
# Table 3, by type of job: a task's memory in blocks, and its disk in blocks.
_DEMANDS = (((0.3, 0.6), (13, 26)), ((0.4, 0.8), (30, 46)), ((0.6, 1.0), (46, 76)))
# Table 2: how many jobs of each size, and machines of each category.
SCENARIOS = {
    1: ((1, 1, 1), (1, 2, 0)),
    2: ((1, 2, 1), (2, 1, 0)),
    3: ((0, 0, 3), (0, 2, 0)),
    4: ((2, 2, 1), (1, 2, 1)),
    5: ((4, 1, 1), (1, 2, 1)),
    6: ((2, 3, 1), (0, 2, 0)),
}

ASSUMPTIONS = (
    "Jobs are submitted in random order. The paper gives none, and LocFirst keeps what it gets.",
    "Scenario 1 has the three machines that Table 2 lists, not the two that it counts.",
    "A block has 1 to 3 replicas, at random, and at most one a machine. Each map reads one block.",
    "Two machines share a switch. Each link carries 1 GB a step, the figure that Table 1 gives "
    "for two of its three machines, for both directions together.",
    "A copy takes one step and no slot, as in constraint 23. All slots are equally fast.",
    "Every reduce follows all the maps of its job, and each pair has its own bandwidth. That is "
    "reserved from the map's end to the reduce's end, as the text says of constraint 27.",
    "LocFirst runs whenever resources come free, tries the largest holder first, and has a block "
    "copied in the step before its task. A job that it leaves without bandwidth goes last.",
    "A job completes at the end of its last step. Constraint 10 can be read to add one more.",
)


@dataclass(frozen=True)
class _Mix:
    sizes: Sequence[tuple[int, int]]
    """Each job's maps and reduces."""
    machines: Sequence[str]
    rack_size: int
    uplink_bandwidth: int
    holders: Sequence[Sequence[int]]
    """By block."""
    longest: Sequence[int]
    """By job: a task takes from a third of this many steps to all of them."""
    split_output: bool = False
    """A pair's bandwidth is 30% to 100% of a block: in the paper each pair's, else each map's."""


def paper_instance(scenario: int, seed: int, *, shuffled: bool = True) -> Batch:
    """Generate a batch for one of the paper's six scenarios.

    If not `shuffled`, the same jobs are submitted in Table 2's order, the smallest first.
    """
    rng = random.Random(f"{scenario}/{seed}")
    job_counts, machine_counts = SCENARIOS[scenario]
    sizes = [size for size, count in zip(JOB_SIZES, job_counts, strict=True) for _ in range(count)]
    order = rng.sample(range(len(sizes)), len(sizes))
    models = [m for m, count in zip(_MACHINES, machine_counts, strict=True) for _ in range(count)]
    everywhere = range(len(models))
    holders = [rng.sample(everywhere, rng.randint(1, min(3, len(models)))) for _ in range(10)]
    return _draw(
        _Mix(sizes, models, 2, _GB, holders, [3] * len(sizes)), rng, order if shuffled else ()
    )


def large_instance(tasks: int, machines: int, seed: int, *, varied: bool = False) -> Batch:
    """Generate a large batch of the paper's machines and jobs, in racks of 20.

    Each block has three replicas. With `varied`, jobs have 5 to 200 tasks of up to 30 steps each,
    and either phase may be the longer.
    """
    rng = random.Random(f"large/{seed}")
    sizes, left = [], tasks
    while left:
        maps, reduces = rng.choice(JOB_SIZES)
        if varied:
            total = round(5 * 40 ** rng.random())
            reduces = max(1, round(total * rng.uniform(0.1, 0.5)))
            maps = total - reduces
        maps = min(maps, left)
        sizes.append((maps, min(reduces, left - maps)))
        left -= sum(sizes[-1])
    models = [rng.choice(list(_MACHINES)) for _ in range(machines)]
    blocks = sum(maps for maps, _ in sizes)
    holders = [rng.sample(range(machines), min(3, machines)) for _ in range(blocks)]
    longest = [rng.randint(3, 30) if varied else 3 for _ in sizes]
    return _draw(_Mix(sizes, models, 20, 20 * _GB, holders, longest, varied), rng)


def _draw(mix: _Mix, rng: random.Random, order: Sequence[int] = ()) -> Batch:
    """Generate a batch.

    A job is drawn alike wherever it stands in the order of submission.
    """
    count = len(mix.machines)
    names = [f"{model}-{number}" for number, model in enumerate(mix.machines, 1)]
    racks = -(-count // mix.rack_size)
    links = [Link(name, _GB) for name in names]
    links += [Link(f"switch-{n}", mix.uplink_bandwidth) for n in range(1, racks + 1) if racks > 1]
    machines = []
    for index, (name, model) in enumerate(zip(names, mix.machines, strict=True)):
        maps, reduces, memory, disk = _MACHINES[model]
        uplinks = (index, count + index // mix.rack_size) if racks > 1 else (index,)
        machines.append(Machine(name, (maps, reduces), memory, disk, uplinks))
    blocks = [
        Block(f"input/block-{number}", _BLOCK_BYTES, tuple(sorted(holders)), 1)
        for number, holders in enumerate(mix.holders, 1)
    ]
    jobs = tuple(f"job-{number}" for number in range(1, len(mix.sizes) + 1))
    tasks: list[Task] = []
    seeds = [rng.random() for _ in jobs]
    for job, drawn in enumerate(order or range(len(jobs))):
        size, longest, rng = mix.sizes[drawn], mix.longest[drawn], random.Random(seeds[drawn])
        demands, senders = rng.choice(_DEMANDS), tuple(range(len(tasks), len(tasks) + size[0]))
        parts = size[1] if mix.split_output else 1
        for slot in Slot:
            group = f"{jobs[job]}/{slot.name.lower()}"
            for number in range(1, size[slot] + 1):
                steps = rng.randint(longest // 3, longest)
                memory, disk = (round(_BLOCK_BYTES * rng.uniform(*span)) for span in demands)
                reads = (rng.randrange(len(blocks)),) if slot is Slot.MAP else ()
                after = () if slot is Slot.MAP else senders
                rates = (round(64 * rng.uniform(0.3, 1)) * _MB // parts for _ in after)
                needs = steps, memory, disk, reads, after, tuple(zip(after, rates, strict=True))
                tasks.append(Task(f"{group}-{number}", group, job, slot, *needs))
    copy_bandwidth = round(0.3 * _BLOCK_BYTES)
    return Batch(tuple(machines), jobs, tuple(tasks), tuple(blocks), tuple(links), copy_bandwidth)
