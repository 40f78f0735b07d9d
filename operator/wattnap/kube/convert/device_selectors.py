"""Evaluates the CEL selectors of DeviceClasses and ResourceClaims.

A selector that cannot be evaluated gives None, which means unknown and never no.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from semver import Version

from wattnap.core.model.dra import DraDevice
from wattnap.kube.types.quantity import LARGEST, units

if TYPE_CHECKING:
    from cel_expr_python import cel

_BY_DRIVER = re.compile(r"""\s*device\.driver\s*==\s*(["'])([\w.-]+)\1\s*""")
# These could read a field that the expression does not name, or take long.
_OPEN_ENDED = re.compile(r"\b(all|exists|exists_one|map|filter|size)\s*\(|\+")
_QUOTED_DOMAIN = re.compile(r"""["']([a-z0-9.-]{1,63})["']""")


class Selectors(Struct, frozen=True, cache_hash=True):
    """Accepts a device for which all the expressions of one alternative hold."""

    alternatives: tuple[tuple[str, ...], ...]

    def __call__(self, device: DraDevice) -> bool | None:
        """Return whether the device will do, or None if that is unknown."""
        for expressions in self.alternatives:
            # Like the scheduler, this stops at the first that does not hold.
            answers = (_holds(expression, device) for expression in expressions)
            if (answer := next((each for each in answers if not each), True)) is not False:
                return answer
        return False


def only_driver(expression: str) -> str | None:
    """Return the driver's name, if the expression asks for a driver and for nothing else."""
    return match[2] if (match := _BY_DRIVER.fullmatch(expression)) else None


@lru_cache(maxsize=65536)
def _holds(expression: str, device: DraDevice) -> bool | None:
    if driver := only_driver(expression):
        return driver == device.driver
    # Without their serial numbers and addresses, a cluster's devices are of very few kinds.
    attributes, capacity = (
        tuple(field for field in fields if field[0].rpartition("/")[2] in expression)
        for fields in (device.attributes, device.capacity)
    )
    return _evaluate(expression, DraDevice(device.driver, attributes, capacity))


@lru_cache(maxsize=16384)
def _evaluate(expression: str, device: DraDevice) -> bool | None:
    if (program := _compile(expression)) is None:
        return None

    def by_domain(fields: tuple[tuple[str, str], ...], read: Callable[[str], Any]) -> object:
        # In Kubernetes, a domain that the device lacks is an empty map.
        domains = (device.driver, *_QUOTED_DOMAIN.findall(expression))
        found: dict[str, dict[str, Any]] = {domain: {} for domain in domains}
        for qualified, value in fields:
            domain, _, name = qualified.rpartition("/")
            found.setdefault(domain or device.driver, {})[name] = read(value)
        return found

    try:
        seen = {
            "driver": device.driver,
            "attributes": by_domain(device.attributes, _attribute),
            "capacity": by_domain(device.capacity, _quantity),
        }
        answer = program.eval(data={"device": seen}).value()
    except (RuntimeError, ValueError):
        return None
    return answer if isinstance(answer, bool) else None


@lru_cache(maxsize=1024)
def _compile(expression: str) -> "cel.Expression | None":
    try:
        return None if _OPEN_ENDED.search(expression) else _environment().compile(expression)
    except RuntimeError:
        return None


# The library has no custom types. Quantities and versions are bytes in a canonical form, which no
# attribute can be.
def _quantity(text: str) -> bytes:
    if abs(thousandths := units(text, 1000)) < LARGEST:
        return b"q%d" % thousandths
    raise ValueError("the quantity is too large to compare")


def _version(text: str) -> bytes:
    return f"v{Version.parse(text).replace(build=None)}".encode()


def _attribute(value: str) -> object:
    kind, _, text = value.partition(":")
    if kind == "version":
        return _version(text)
    return int(text) if kind == "int" else text == "true" if kind == "bool" else text


def _compare(one: bytes, other: bytes) -> int:
    if one[:1] != other[:1]:
        raise ValueError("a quantity cannot be compared with a version")
    if one[:1] == b"v":
        return Version.parse(one[1:].decode()).compare(other[1:].decode())
    return (int(one[1:]) > int(other[1:])) - (int(one[1:]) < int(other[1:]))


@cache
def _environment() -> "cel.Env":
    """Load the library on first use, since it takes 20 MB that most clusters never need."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    kind = cel.Type

    def function(
        name: str, takes: list[cel.Type], gives: cel.Type, run: Callable[..., object]
    ) -> cel.FunctionDecl:
        is_member = takes[0] == kind.BYTES
        return cel.FunctionDecl(name, [cel.Overload(name, gives, takes, is_member, run)])

    def part(name: str) -> cel.FunctionDecl:
        return function(
            name, [kind.BYTES], kind.INT, lambda v: getattr(Version.parse(v[1:].decode()), name)
        )

    pair = [kind.BYTES, kind.BYTES]
    return cel.NewEnv(
        variables={"device": kind.Map(kind.STRING, kind.DYN)},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[
            function("quantity", [kind.STRING], kind.BYTES, _quantity),
            function("semver", [kind.STRING], kind.BYTES, _version),
            function("compareTo", pair, kind.INT, _compare),
            function("isGreaterThan", pair, kind.BOOL, lambda a, b: _compare(a, b) > 0),
            function("isLessThan", pair, kind.BOOL, lambda a, b: _compare(a, b) < 0),
            *map(part, ("major", "minor", "patch")),
        ],
    )
