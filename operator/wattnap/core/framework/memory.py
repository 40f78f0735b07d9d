"""The values that the stages of one decision leave for the next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, eq=False, slots=True)
class Key(Generic[T]):
    """Names one remembered value and gives its type. The stage that writes it declares it."""

    name: str
    default: T
    """The value before any is remembered. It is shared, so it must never be changed in place."""


class Memory:
    """The remembered values, by their keys.

    Losing it is safe: that only restarts the idle timers, the back-offs of pods and the learning.
    """

    __slots__ = ("values",)

    def __init__(self, values: Mapping[Key[Any], Any] | None = None) -> None:
        self.values = values or {}

    def __getitem__(self, key: Key[T]) -> T:
        value: T = self.values.get(key, key.default)
        return value

    def with_value(self, key: Key[T], value: T) -> "Memory":
        """Return a copy in which the key has this value."""
        return Memory({**self.values, key: value})
