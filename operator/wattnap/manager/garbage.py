"""Runs Python's garbage collector by the clock, rather than by the count of new objects."""

import asyncio
import gc
import time

# At Python's 700, a batch of polls outlives its generation, and the collector walks the cache.
_THRESHOLD = 50_000
_LEAST_PAUSE_SECONDS = 60
_CPU_SHARE = 0.001


async def collect_garbage() -> None:
    """Collect now and then, until cancelled.

    Under the raised threshold, a full collection would come once in days. Each closed TLS
    connection would hold its buffers until then.
    """
    gc.set_threshold(_THRESHOLD)
    took = 0.0
    while True:
        await asyncio.sleep(max(_LEAST_PAUSE_SECONDS, took / _CPU_SHARE))
        began = time.process_time()
        gc.collect()
        took = time.process_time() - began
