import asyncio
import time

from distributed import Client, Event, Scheduler, Worker

from wattnap_sdk.scheduler_view import SchedulerView

LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.01)


async def test_it_counts_tasks_that_lack_a_thread_and_tells_retirement_from_death():
    joined, left = [], []
    async with Scheduler(port=0, **LOOPBACK) as scheduler:
        view = SchedulerView(scheduler, joined.append, lambda *how: left.append(how))
        scheduler.add_plugin(view)
        async with Client(scheduler.address, asynchronous=True) as client:
            tasks = client.map(lambda _: Event("go").wait(), range(20))
            tasks.append(client.submit(abs, 1, resources={"GPU": 1}))
            await until(lambda: len(scheduler.tasks) == 21)
            assert view.waiting_tasks() == 20

            async with Worker(scheduler.address, name="a", nthreads=2, **LOOPBACK):
                await until(lambda: view.waiting_tasks() == 18)
                assert view.idle_workers(0) == []
                await asyncio.sleep(0.5)
                busy_at = time.monotonic()
                await Event("go").set()
                await client.gather(tasks[:20])
                assert view.idle_workers(0) == ["a"]
                assert view.idle_workers(time.monotonic() - busy_at + 0.4) == []

                async with Worker(scheduler.address, name="b", nthreads=1, **LOOPBACK) as other:
                    await client.retire_workers([other.address])
            await until(lambda: len(left) == 2)

    assert (joined, left) == (["a", "b"], [("b", True), ("a", False)])
