"""A wake test on the cluster: the request on a Node, and the result in a device's status."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Literal

from pydantic import Field

from wattnap.api.base.model import Model
from wattnap.core.model.wake_test import Result, WakeTest

REQUEST = "wattnap.io/test"
"""On a Node. Its value is the time of the request, in RFC 3339."""
CONFIRMED = "wattnap.io/test-confirmed"
"""Its value is the digest of the address that a person vouched for."""
REQUEST_SECONDS = 1800
"""An annotation that was left behind, or restored from a backup, must not cycle a machine."""


class WakeTestStatus(Model):
    """The request, the result and the measured times of a device's last wake test."""

    request: str = Field(description="When it was asked for.")
    address: str = Field(description="A digest of the drivers' addresses and the systemUUID.")
    result: Literal["Pending", "Running", "Passed", "Failed", "Abandoned"] = Field(
        description="Abandoned says nothing about the machine."
    )
    confirmed: bool | None = Field(None, description="A person vouched for the address.")
    message: str | None = Field(None, description="The result in words.")
    boot_id: str | None = Field(None, description="The node's boot ID before the test.")
    stopping_at: float | None = Field(None, description="When it was sent down, in Unix time.")
    waking_at: float | None = Field(None, description="When it was woken, in Unix time.")
    shutdown_seconds: float | None = Field(None, description="From the request until it was off.")
    boot_seconds: float | None = Field(None, description="From the wake until it was Awake.")


@lru_cache(maxsize=8192)
def digest(switches: str, system_uuid: str) -> str:
    """Return a short hash that ties a wake test to the drivers' targets and the machine."""
    return hashlib.sha256(f"{switches}\n{system_uuid.lower()}".encode()).hexdigest()[:16]


def requested(annotations: Mapping[str, str], address: str, now: float) -> WakeTest | None:
    """Return the test that a Node's annotations ask for, or None if there is no recent request."""
    if REQUEST not in annotations:
        return None
    try:
        age_seconds = now - datetime.fromisoformat(annotations[REQUEST]).timestamp()
    except (ValueError, OverflowError):
        return None
    if abs(age_seconds) > REQUEST_SECONDS:
        return None
    confirmed = annotations.get(CONFIRMED) == address
    return WakeTest(annotations[REQUEST], address, Result.PENDING, confirmed)
