"""The state of a wake test: one power cycle that a person asked for, to prove the drivers."""

from enum import StrEnum

from msgspec import Struct

_UNKNOWN_BOOT_SECONDS = 400
"""With the usual margin, a test waits about 20 minutes for a boot that has never been timed."""


class Result(StrEnum):
    """The progress or the outcome of a wake test."""

    PENDING = "Pending"
    RUNNING = "Running"
    PASSED = "Passed"
    FAILED = "Failed"
    """The machine did not go down, or did not come back."""
    ABANDONED = "Abandoned"
    """It was refused or called off, and says nothing about the machine."""


class WakeTest(Struct, frozen=True, rename="camel", omit_defaults=True):
    """One wake test: its request, its result, and the times that it measured."""

    request: str
    """Tells one request from the next."""
    address: str
    """A digest of what the drivers switch, and of the Node's systemUUID."""
    result: Result
    confirmed: bool = False
    """A person vouched that the address is this node's."""
    message: str = ""
    boot_id: str = ""
    stopping_at: float | None = None
    waking_at: float | None = None
    shutdown_seconds: float | None = None
    boot_seconds: float | None = None

    @property
    def active(self) -> bool:
        """Whether the test is pending or running."""
        return self.result in (Result.PENDING, Result.RUNNING)

    @property
    def longest_boot_seconds(self) -> float:
        """The boot time that time-outs allow for, if the profile promises less."""
        return _UNKNOWN_BOOT_SECONDS if self.result is Result.RUNNING else self.boot_seconds or 0
