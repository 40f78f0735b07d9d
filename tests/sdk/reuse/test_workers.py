import asyncio
import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from dask import delayed
from distributed import Client, LocalCluster, get_worker

from support.reuse_jobs import Approach, Scripted
from wattnap_sdk import iterate, local_client
from wattnap_sdk.reuse.roster import Roster


def roster_with(**seconds_a_task):
    roster = Roster()
    roster.update(dict.fromkeys(seconds_a_task, 1))
    for worker, seconds in seconds_a_task.items():
        roster.finished(worker, seconds)
    return roster


def test_the_worker_with_most_tasks_a_second_is_served_first_and_most():
    roster = roster_with(slow=3, fast=1)
    assert roster.assign([7], {7: "slow"}) == {"fast": [7]}
    assert len(roster.assign(range(8), {})["fast"]) == 6


def test_low_power_halves_a_priority_once():
    roster = roster_with(resting=1, working=1.5)
    for _ in range(3):
        roster.round_ended(["working"], 1)
    assert roster.priorities()["resting"] == 0.5
    assert roster.assign([0], {}) == {"working": [0]}


def test_blocks_stay_where_they_are_while_the_shares_allow():
    homes = {0: "b", 1: "a", 2: "b", 3: "gone"}
    assert roster_with(a=1, b=1).assign(range(4), homes) == {"a": [1, 3], "b": [0, 2]}


def test_a_worker_is_spare_once_its_idle_spell_reaches_the_break_even_time():
    roster = roster_with(a=1, b=1)
    roster.round_ended(["a"], 100)
    assert roster.spare(["a"], ahead_seconds=100, break_even_seconds=250) == []
    assert roster.spare(["a"], ahead_seconds=150, break_even_seconds=250) == ["b"]


@pytest.mark.parametrize(
    ("of_cluster", "argument", "released"),
    [(None, None, 0), (3600, None, 0), (0, None, 2), (0, 3600, 0), (None, 0, 2)],
)
def test_idle_workers_go_only_if_a_break_even_time_allows_and_come_back_for_work(
    of_cluster, argument, released
):
    states = [[0, 0, 0], [5, 0, 0], [9, 9, 9], [20, 20, 20]]
    job, sizes = Scripted(states[1:]), []
    with local_client(workers=3, threads=1) as client:
        if of_cluster is not None:
            client.cluster.break_even_seconds = of_cluster

        def watch(number, state):
            if number == 3:
                client.wait_for_workers(3, timeout=60)
            sizes.append(len(client.nthreads()))

        options = {"client": client, "break_even_seconds": argument, "on_round": watch}
        outcome = iterate(job, "abc", states[0], max_rounds=4, fixed_rounds=True, **options)
    assert job.seen == states
    assert outcome.report.workers_released == released
    assert sizes == [3, 3 - released, 3, 3]


def test_killed_workers_cost_time_but_not_the_result(tmp_path):
    class Fatal(Approach):
        def map(self, block, value):
            # In the fourth round, the worker that has this block dies in the middle of its task.
            if block[0] == 8 and value == 7 and not (tmp_path / "died").exists():
                (tmp_path / "died").write_text(get_worker().address)
                os.kill(os.getpid(), signal.SIGKILL)
            goal, share = block
            return value + share * (goal - value)

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            env={"PYTHONPATH": os.pathsep.join(sys.path)},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):

        def kill_all(number, state):
            if number == 5:
                for pid in client.run(os.getpid).values():
                    os.kill(pid, signal.SIGKILL)

        blocks = [(8, 0.5), (16, 0.5), delayed(tuple)([32, 0.5]), (64, 0.5)]
        options = {"max_rounds": 7, "reuse_threshold": 0, "client": client, "on_round": kill_all}
        outcome = iterate(Fatal(), blocks, np.zeros(4), **options)
    assert (tmp_path / "died").exists()
    assert outcome.report.blocks_resent >= 4
    assert outcome.state.tolist() == [goal * (1 - 0.5**7) for goal in (8, 16, 32, 64)]


def test_the_default_cluster_listens_on_loopback_only_and_leaves_nothing_open():
    def listening():
        sockets = psutil.Process().net_connections()
        return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}

    before, during = listening(), set()
    iterate(Approach(), [(1, 1)], np.zeros(1), on_round=lambda *_: during.update(listening()))
    assert {address.ip for address in during - before} == {"127.0.0.1"}
    assert not listening() - before


def test_the_default_cluster_works_inside_an_event_loop_as_in_a_notebook():
    async def cell():
        return iterate(Approach(), [(3, 1)], np.zeros(1))

    assert asyncio.run(cell()).state == [3]


def test_a_plain_script_without_a_main_guard_runs_once_and_quietly(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from wattnap_sdk import KMeans\n"
        "print(KMeans(2, init=[[0], [9]]).fit_predict([[0], [1], [9]]))\n"
    )
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert (run.returncode, run.stdout) == (0, "[0 0 1]\n")
    assert "Warning" not in run.stderr and "Traceback" not in run.stderr
