"""The SDK's errors. Their messages name the cause, and are meant for the user."""


class WattnapError(Exception):
    """The base of every error that the SDK raises itself."""


class BadInputError(WattnapError, ValueError):
    """An argument, an array or a file is wrong. The message says which, and why."""


class MissingExtraError(WattnapError, ImportError):
    """The feature needs Dask, which is not installed."""


class ApiError(WattnapError):
    """The API server refused a request, or with status 0, could not be reached."""

    def __init__(self, status: int, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.status, self.reason = status, reason

    @property
    def passing(self) -> bool:
        """Whether the same request may succeed in a moment."""
        return self.status in (0, 401, 429) or self.status >= 500 or self.reason == "Conflict"


class BookingError(WattnapError):
    """A booking is not held. `reason` is the operator's code, such as OverLimit, or Deleted."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class BookingRefusedError(BookingError):
    """The booking exceeds the pool's limits, or names a pool or device that does not exist."""


class BookingLostError(BookingError):
    """The booking expired or was deleted, so its nodes may be going to sleep."""


class BookingTimeoutError(BookingError, TimeoutError):
    """The booking was not ready in time."""


class WorkerStartError(WattnapError):
    """A node was ready, but its Dask worker did not join."""
