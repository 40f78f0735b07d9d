"""Tells the owner of an object that it has been set aside."""

from wattnap.controllers.base import Context, Decision, Inputs
from wattnap.core.reasons import Reason


class SetAsideController:
    """Posts one Warning Event on each object that is set aside, and another if its spec changes."""

    def __init__(self, context: Context) -> None:
        self._cache, self._events = context.cache, context.events
        self._told: set[tuple[str, int]] = set()

    def contribute(self, inputs: Inputs, now: float) -> None:
        """Add nothing."""

    def report(self, decision: Decision, now: float) -> None:
        """Post the Events of the objects that have been set aside since the last pass."""
        told = set()
        for aside in (watch.aside for watch in self._cache.watches):
            for bad in aside:
                version = bad.meta.uid, bad.meta.generation
                if version not in self._told and version not in told:
                    about = aside.api_version, aside.kind, bad.meta
                    self._events.post(*about, Reason.SET_ASIDE, bad.why.message, warning=True)
                told.add(version)
        self._told = told
