"""Keeps an error that one object causes from reaching any other.

Each watch has a `SetAside`. Whatever works on one of its objects does so under `guard`, which
swallows the error and records the object. The records become Events, a metric and blockers.
"""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from types import TracebackType
from typing import Self, TypeVar, TypeVarTuple

from msgspec import Struct

from wattnap.core.reasons import Reason, Why
from wattnap.kube.types.objects import Meta, Object

log = logging.getLogger(__name__)

R = TypeVar("R")
Args = TypeVarTuple("Args")

_LONGEST_CAUSE = 300
_RESTART_SECONDS = 30


class BadObject(Struct, frozen=True):
    """An object on which a step of Wattnap's work has failed."""

    meta: Meta
    step: str
    why: Why
    node: str = ""
    """The node that it names, if it could not be decoded and that much could be read."""


class SetAside:
    """The objects of one kind that Wattnap cannot work with.

    An object is taken back when the step that failed on it succeeds, when its spec changes, and
    when it is deleted.
    """

    def __init__(self, kind: str) -> None:
        self.kind, self.api_version = kind, ""
        self.on_change: Callable[[], None] = lambda: None
        self._found: dict[str, dict[str, BadObject]] = {}
        """By the object's key, and then by step."""

    def __iter__(self) -> Iterator[BadObject]:
        """Yield each failed step of each object."""
        return (bad for steps in self._found.values() for bad in steps.values())

    def keys(self) -> set[str]:
        """Return the keys of the objects that are set aside."""
        return set(self._found)

    def why(self, key: str) -> Why | None:
        """Return why the object with this key is set aside, or None if it is not."""
        return next(iter(self._found[key].values())).why if key in self._found else None

    def guard(self, item: Object, step: str) -> "Guard":
        """Return a context in which an error sets the object aside, and goes no further.

        `step` names the work, as in "converting it".
        """
        return Guard(self, item.metadata, step)

    def attempt(self, item: Object, step: str, work: Callable[[*Args], R], *args: *Args) -> R | Why:
        """Return the result of some work on the object, or why it is set aside.

        Work that returns the reason InvalidSpec sets it aside too.
        """
        try:
            result = work(*args)
        except Exception as error:
            return self.fail(item.metadata, step, error)
        if isinstance(result, Why) and result.reason is Reason.INVALID_SPEC:
            self._add(BadObject(item.metadata, step, result))
        else:
            self.succeed(item.metadata, step)
        return result

    async def supervise(self, item: Object, step: str, run: Callable[[], Awaitable[None]]) -> None:
        """Run an object's lasting task, and start it again after each error.

        The object stays aside until the task has run for as long as it had to wait.
        """
        loop, meta = asyncio.get_running_loop(), item.metadata
        while True:
            recovery = loop.call_later(_RESTART_SECONDS, self.succeed, meta, step)
            try:
                return await run()
            except Exception as error:
                self.fail(meta, step, error)
            finally:
                recovery.cancel()
            await asyncio.sleep(_RESTART_SECONDS)

    def fail(self, meta: Meta, step: str, error: Exception, node: str = "") -> Why:
        """Set an object aside for an error, and return the reason."""
        cause = str(error) if isinstance(error, ValueError) else repr(error)
        message = f"the {self.kind} {meta.key} is set aside: {step}: {cause[:_LONGEST_CAUSE]}"
        bad = BadObject(meta, step, Why(Reason.SET_ASIDE, message), node)
        if self._add(bad):
            frames = traceback.extract_tb(error.__traceback__)[-3:]
            places = " > ".join(f"{Path(each.filename).name}:{each.lineno}" for each in frames)
            log.warning("%s", f"{message} ({places})" if places else message)
        # The first cause stands, so that an error which quotes the time rewrites no status.
        return self._found[meta.key][step].why

    def succeed(self, meta: Meta, step: str) -> None:
        """Take an object back, as far as this step is concerned."""
        if self._found and (steps := self._found.get(meta.key)) and steps.pop(step, None):
            if not steps:
                del self._found[meta.key]
            self.on_change()

    def follow(self, key: str, new: Meta | None) -> None:
        """Drop what is known of an object that has a new spec or, with None, has been deleted."""
        if key in self._found:
            for bad in list(self._found[key].values()):
                if new is None or (new.uid, new.generation) != (bad.meta.uid, bad.meta.generation):
                    self.succeed(bad.meta, bad.step)

    def _add(self, bad: BadObject) -> bool:
        steps = self._found.setdefault(bad.meta.key, {})
        if (known := steps.get(bad.step)) and known.node == bad.node:
            return False
        steps[bad.step] = bad
        self.on_change()
        return True


class Guard:
    """The context of one step of work on one object. After an error, `why` is set."""

    __slots__ = ("_aside", "_meta", "_step", "why")

    def __init__(self, aside: SetAside, meta: Meta, step: str) -> None:
        self._aside, self._meta, self._step = aside, meta, step
        self.why: Why | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> bool:
        if error is None:
            self._aside.succeed(self._meta, self._step)
        elif isinstance(error, Exception):
            self.why = self._aside.fail(self._meta, self._step, error)
        return self.why is not None
