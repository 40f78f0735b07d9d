"""Keeps the operator's memory low: collects garbage by the clock, and shrinks TLS buffers."""

import asyncio
import asyncio.sslproto
import gc
import time

# At Python's 700, a batch of polls outlives its generation, and the collector walks the cache.
_THRESHOLD = 50_000
_LEAST_PAUSE_SECONDS = 60
_CPU_SHARE = 0.001
_TLS_RECORD_BYTES = 16 * 1024


def shrink_tls_buffers() -> None:
    """Give each new TLS connection a buffer of one record. There is a connection to each BMC.

    asyncio's own 256 KiB would take 1.3 GB for 5,000 of them, and it has no setting for that.
    """
    asyncio.sslproto.SSLProtocol.max_size = _TLS_RECORD_BYTES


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
