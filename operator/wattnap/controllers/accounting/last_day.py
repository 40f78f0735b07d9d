"""Keeps a pool's mean watts for each quarter of an hour of the last day."""

from collections.abc import Mapping
from typing import Any

from wattnap.api.base.status import epoch, timestamp
from wattnap.controllers.accounting.energy import Account
from wattnap.kube.client.rest import Json

QUARTER_SECONDS = 900
_DAY_SECONDS = 86400


class LastDay:
    """The finished quarters, which go on from the pool's status, and the one being counted."""

    def __init__(self, status: Mapping[str, Any]) -> None:
        self.quarters: list[Json] = list(status.get("lastDay", ()))
        self._began: tuple[float, float, float] | None = None

    def follow(self, account: Account) -> None:
        """Finish the present quarter, if the account has passed into another."""
        reading = account.at, account.joules, account.saved_joules
        since, joules, saved = self._began = self._began or reading
        start = since - since % QUARTER_SECONDS
        if since <= account.at < start + QUARTER_SECONDS:
            return
        self._began, seconds = reading, account.at - since
        self.quarters = [
            each
            for each in self.quarters
            if account.at - _DAY_SECONDS <= epoch(each["start"]) < min(start, account.at)
        ]
        if seconds > 0:
            means = {"watts": account.joules - joules, "savedWatts": account.saved_joules - saved}
            quarter = {key: round(value / seconds, 1) for key, value in means.items()}
            self.quarters.append({"start": timestamp(start, "seconds")} | quarter)
