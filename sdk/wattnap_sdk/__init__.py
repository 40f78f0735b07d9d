"""The library that applications import: bookings, an elastic Dask cluster and result reuse.

It imports nothing from the operator or the simulator. Each name is imported at its first use, so
that bookings work without the extra `dask`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from wattnap_sdk.errors import ApiError as ApiError
from wattnap_sdk.errors import BadInputError as BadInputError
from wattnap_sdk.errors import BookingError as BookingError
from wattnap_sdk.errors import BookingLostError as BookingLostError
from wattnap_sdk.errors import BookingRefusedError as BookingRefusedError
from wattnap_sdk.errors import BookingTimeoutError as BookingTimeoutError
from wattnap_sdk.errors import MissingExtraError as MissingExtraError
from wattnap_sdk.errors import WattnapError as WattnapError
from wattnap_sdk.errors import WorkerStartError as WorkerStartError

# The module of each name. Type checkers read the imports below instead.
_MODULES: dict[str, str] = {
    "AsyncBooking": "booking",
    "Booking": "blocking",
    "BookingStatus": "booking",
    "ElasticCluster": "elastic",
    "IterativeJob": "reuse.job",
    "KMeans": "reuse.kmeans",
    "Outcome": "reuse.rounds",
    "PageRank": "reuse.pagerank",
    "ResultStore": "reuse.store",
    "ReuseReport": "reuse.report",
    "Watts": "reuse.report",
    "iterate": "reuse.rounds",
    "local_client": "reuse.local",
}
_DASK_EXTRA = ("dask", "distributed", "sklearn", "threadpoolctl", "tornado")

if TYPE_CHECKING:
    from wattnap_sdk.blocking import Booking as Booking
    from wattnap_sdk.booking import AsyncBooking as AsyncBooking
    from wattnap_sdk.booking import BookingStatus as BookingStatus
    from wattnap_sdk.elastic import ElasticCluster as ElasticCluster
    from wattnap_sdk.reuse.job import IterativeJob as IterativeJob
    from wattnap_sdk.reuse.kmeans import KMeans as KMeans
    from wattnap_sdk.reuse.local import local_client as local_client
    from wattnap_sdk.reuse.pagerank import PageRank as PageRank
    from wattnap_sdk.reuse.report import ReuseReport as ReuseReport
    from wattnap_sdk.reuse.report import Watts as Watts
    from wattnap_sdk.reuse.rounds import Outcome as Outcome
    from wattnap_sdk.reuse.rounds import iterate as iterate
    from wattnap_sdk.reuse.store import ResultStore as ResultStore
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            module = import_module(f"{__name__}.{_MODULES[name]}")
        except ModuleNotFoundError as error:
            if (error.name or "").partition(".")[0] not in _DASK_EXTRA:
                raise
            advice = f"{name} needs {error.name}: in Wattnap's checkout, pip install '.[dask]'"
            raise MissingExtraError(advice) from error
        return getattr(module, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES})
