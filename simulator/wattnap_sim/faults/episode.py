"""Runs one seed: faults under load, a time to recover, and then the end of the pool."""

import asyncio
import contextlib
import logging
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from wattnap_sim.faults.clock import VirtualLoop
from wattnap_sim.faults.injector import Injector
from wattnap_sim.faults.machines import Machine
from wattnap_sim.faults.operators import modelled_bmcs
from wattnap_sim.faults.world import World

FAULTS = 100
MEAN_PAUSE_SECONDS = 8
_FAULTS_END_SECONDS = 160
RECOVERY_SECONDS = 900
_BURST_SECONDS, _SCATTER_SECONDS = 40, 90


@dataclass(frozen=True)
class Episode:
    """What happened under one seed."""

    seed: int
    faults: Counter[str]
    counts: Counter[str]
    harms: list[str]
    log: list[str]


def run_episode(seed: int, *, admission: bool = True) -> Episode:
    """Run a seed. It gives the same log each time, as long as PYTHONHASHSEED is the same."""
    machines: dict[str, Machine] = {}
    # The operator's watches take their jitter from the shared generator.
    before = random.getstate()
    random.seed(seed)
    try:
        with modelled_bmcs(machines):
            return VirtualLoop().run(_episode(seed, machines, admission))
    finally:
        random.setstate(before)


async def _episode(seed: int, machines: dict[str, Machine], admission: bool) -> Episode:
    world, rng = World(seed, machines, admission=admission), random.Random(seed)
    injector = Injector(world, rng)
    with _errors_are_harm(world):
        tasks = [asyncio.create_task(replica.keep_running()) for replica in world.replicas]
        script = asyncio.create_task(_script(world, injector, rng))
        done, _ = await asyncio.wait([script, *tasks], return_when=asyncio.FIRST_COMPLETED)
        for task in (script, *tasks):
            task.cancel()
        await asyncio.wait([script, *tasks])
        # Lets the killed processes unwind.
        await asyncio.sleep(60)
    if script in done:
        script.result()
    else:
        world.harm(f"the operator crashed: {done.pop().exception()!r}")
    counts = world.workload.counts + Counter(powerOffs=world.power_offs)
    counts["seconds"] = round(time.monotonic())
    return Episode(seed, injector.done, counts, world.harms, world.log)


async def _script(world: World, injector: Injector, rng: random.Random) -> None:
    work = world.workload

    async def within(seconds: int, reached: Callable[[], object]) -> bool:
        for _ in range(seconds):
            work.tick()
            await asyncio.sleep(1)
            if reached():
                return True
        return False

    while injector.done.total() < FAULTS and not world.harms:
        await within(1, bool)
        if rng.random() < 1 / MEAN_PAUSE_SECONDS:
            asyncio.get_running_loop().call_later(rng.random(), injector.strike)
        # A backlog would keep every node awake, and leave the faults nothing to hit.
        if rng.random() < 1 / _BURST_SECONDS and not work.waiting:
            for _ in range(rng.randint(1, 3)):
                work.add()
        if rng.random() < 1 / _SCATTER_SECONDS:
            work.scatter()
    await within(1, bool)
    injector.disarm()
    await within(_FAULTS_END_SECONDS, lambda: world.harms)
    if world.harms:
        return
    world.note("the faults have ended")
    if not await within(RECOVERY_SECONDS, lambda: not work.waiting):
        world.harm(f"{work.waiting} pods never ran")
    world.note("the pool is deleted")
    world.api.delete("powerpools", "pool")
    if not await within(RECOVERY_SECONDS, lambda: not world.stranded()):
        world.harm(f"stranded: {', '.join(world.stranded())}")
    if work.counts["budgetBreaches"]:
        world.harm("the disruption budget was broken")


@contextlib.contextmanager
def _errors_are_harm(world: World) -> Iterator[None]:
    """Take the operator's log, in which an error means that a controller has raised."""

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            cause = repr(record.exc_info[1]) if record.exc_info else ""
            world.harm(f"the operator logged an error: {record.getMessage()} {cause}")

    logger, listener = logging.getLogger("wattnap"), Listener()
    before = logger.level, logger.propagate
    logger.setLevel(logging.ERROR)
    logger.propagate = False
    logger.addHandler(listener)
    try:
        yield
    finally:
        logger.removeHandler(listener)
        logger.setLevel(before[0])
        logger.propagate = before[1]
