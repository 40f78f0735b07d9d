"""One device's meter readings, and the profile that has been learned from them so far."""

import math
from collections.abc import Mapping
from typing import Any

from wattnap.api.base.status import timestamp
from wattnap.api.v1alpha1.measured import load_fit, store_fit
from wattnap.core.metering.power_curve import is_plausible
from wattnap.core.metering.profile_fit import is_news, learned_profile
from wattnap.core.metering.sampling import Sample, Watcher
from wattnap.core.model.profile import Profile


class Meter:
    """Holds one device's learning, and the fit that is in force."""

    def __init__(self, status: Mapping[str, Any]) -> None:
        self._issued = load_fit(status.get("learned"))
        self._unsaved: dict[str, Any] | None = None
        self._profiles: tuple[Profile, Profile] | None = None
        self.watcher = Watcher(self._issued)
        self.issued_at = -math.inf
        self.remote: Sample | str | None = None
        """Prometheus's last reading, or why there is none."""

    def profile(self, prior: Profile) -> Profile:
        """Return the prior with the fit in force applied.

        It is the same object until the prior changes or a new fit is issued.
        """
        if self._profiles is None or (
            self._profiles[0] is not prior and self._profiles[0] != prior
        ):
            self._profiles = (prior, learned_profile(prior, self._issued))
        return self._profiles[1]

    def review(self, prior: Profile, now: float) -> None:
        """Put the latest fit in force, if it differs enough from the last."""
        latest = self.watcher.learned
        if latest is not self._issued and is_news(prior, self._issued, latest):
            self._unsaved = store_fit(prior, latest, timestamp(now))
            # As it is stored, so that a restart leaves the ranking exactly as it was.
            self._issued, self._profiles, self.issued_at = load_fit(self._unsaved), None, now

    def unsaved(self, status: Mapping[str, Any]) -> dict[str, Any]:
        """Return the status field to write, if the fit in force is not the stored one."""
        stored_at = (status.get("learned") or {}).get("updatedAt")
        if self._unsaved is None or self._unsaved["updatedAt"] == stored_at:
            return {}
        return {"learned": self._unsaved}


def is_believable(prior: Profile, watts: float, *, running: bool) -> bool:
    """Return whether the machine could draw these watts.

    A machine that is not running may draw any less than one that is.
    """
    return is_plausible(prior, watts) or (not running and 0 <= watts <= prior.idle_watts)
