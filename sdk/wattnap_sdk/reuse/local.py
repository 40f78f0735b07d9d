"""The cluster that a job runs on: the user's, or one inside this process."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import dask
from dask.system import CPU_COUNT
from distributed import Client, Scheduler, SpecCluster, Worker
from distributed.comm import inproc
from threadpoolctl import ThreadpoolController

from wattnap_sdk.errors import BadInputError


@contextmanager
def local_client(workers: int = 1, threads: int | None = None) -> Iterator[Client]:
    """Run a Dask cluster of threads during a `with` block, by default one for each core.

    NumPy and SciPy release the interpreter's lock, so threads lose little to processes. They start
    at once, share the blocks without a copy, and need no `if __name__` guard in a script.
    """
    # Only a label here, which Dask would find by asking for the route to a public address.
    inproc.global_manager._ip = inproc.global_manager._ip or "127.0.0.1"
    # Dask serves HTTP even without a dashboard, on every interface unless it is told otherwise.
    common = {"protocol": "inproc://", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # With a memory limit, a worker would count the caller's memory as its own, and pause for good.
    options = common | {"nthreads": threads or max(CPU_COUNT // workers, 1), "memory_limit": 0}
    worker = {"cls": Worker, "options": options}
    # The profiler stops the busy threads a hundred times a second.
    with dask.config.set({"distributed.worker.profile.enabled": False}):
        cluster = SpecCluster(
            scheduler={"cls": Scheduler, "options": common},
            workers=dict.fromkeys(range(workers), worker),
            worker=worker,
            silence_logs=logging.WARNING,
        )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@contextmanager
def connect(client: Client | None) -> Iterator[Client]:
    """Yield the client given, else Dask's current one, else a temporary local one."""
    with ExitStack() as stack:
        if client is None:
            try:
                client = Client.current()
            except ValueError:
                client = stack.enter_context(local_client())
        if not isinstance(client, Client) or client.asynchronous:
            raise BadInputError(f"client must be a synchronous distributed.Client, not {client!r}")
        # Workers in this process take a core a task. BLAS threads on top of theirs would fight
        # them, and their CPU time would go unmeasured.
        stack.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        yield client


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
