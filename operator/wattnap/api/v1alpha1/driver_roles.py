"""Which combinations of drivers can both put a machine to sleep and bring it back."""

from typing import Any

from wattnap.api.base.model import Check

WAKERS = ("redfish", "ipmi", "metal3", "http", "wakeOnLAN")
DRIVERS = (*WAKERS, "ssh")


def _any(*names: str) -> str:
    return "(" + " || ".join(f"has(self.{name})" for name in names) + ")"


def _uses(role: str, name: str) -> str:
    return f"(has(self.use.{role}) && self.use.{role} == '{name}')"


def _wakes(name: str) -> str:
    return f"(has(self.use.wake) ? self.use.wake == '{name}' : has(self.{name}))"


def _wakes_by(self: dict[str, Any], name: str) -> bool:
    return bool(self["use"]["wake"] == name if self["use"]["wake"] else self[name])


def _named(role: str, names: tuple[str, ...]) -> Check:
    return Check(
        "use",
        f"must name as `{role}` a driver that the device has",
        " && ".join(f"(!{_uses(role, name)} || has(self.{name}))" for name in names),
        lambda self: self["use"][role] is None or self[self["use"][role]] is not None,
    )


ROLE_CHECKS = (
    Check(
        "redfish",
        "is needed, or else ipmi, wakeOnLAN, http or metal3; ssh alone can only Throttle",
        f"{_any(*WAKERS)} || (has(self.ssh) && self.sleepDepths == ['Throttle'])",
        lambda self: (
            any(self[name] for name in WAKERS)
            or (bool(self["ssh"]) and self["sleepDepths"] == ["Throttle"])
        ),
    ),
    Check(
        "use",
        "must say in `wake` which driver powers it on, if several could",
        "has(self.use.wake) || " + " + ".join(f"(has(self.{n}) ? 1 : 0)" for n in WAKERS) + " < 2",
        lambda self: bool(self["use"]["wake"]) or sum(bool(self[name]) for name in WAKERS) < 2,
    ),
    _named("wake", WAKERS),
    _named("shutdown", ("ssh", "redfish", "ipmi", "metal3", "http")),
    _named("meter", ("redfish", "ipmi", "http")),
    Check(
        "wakeOnLAN",
        "needs ssh, redfish or ipmi to shut the machine down",
        f"!{_wakes('wakeOnLAN')} || {_any('ssh', 'redfish', 'ipmi')}",
        lambda self: (
            not _wakes_by(self, "wakeOnLAN")
            or any(self[name] for name in ("ssh", "redfish", "ipmi"))
        ),
    ),
    Check(
        "use",
        "must wake by http if it shuts down by http: nothing else works without mains power",
        f"!{_uses('shutdown', 'http')} || {_wakes('http')}",
        lambda self: self["use"]["shutdown"] != "http" or _wakes_by(self, "http"),
    ),
    Check(
        "metal3",
        "must both wake and shut down, since Metal3 undoes what another driver does",
        f"!has(self.metal3) || ({_wakes('metal3')} && !has(self.ssh) && "
        f"(!has(self.use.shutdown) || {_uses('shutdown', 'metal3')}))",
        lambda self: (
            not self["metal3"]
            or (
                _wakes_by(self, "metal3")
                and not self["ssh"]
                and self["use"]["shutdown"] in (None, "metal3")
            )
        ),
    ),
)
