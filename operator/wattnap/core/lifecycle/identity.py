"""Checks that a device's drivers have been shown to switch its own node, and nothing else."""

from collections.abc import Mapping

from msgspec import Struct

from wattnap.core.lifecycle.machine_id import machine_id, spellings
from wattnap.core.model.device import DeviceState
from wattnap.core.reasons import Reason, Why

_UNTESTED = Why(Reason.UNTESTED, "its pool requires a wake test, and it has not passed one")
_UNWOKEN = Why(
    Reason.IDENTITY_UNVERIFIED, "nothing shows that its drivers can wake it; it needs a wake test"
)
_UNMATCHED = Why(
    Reason.IDENTITY_UNVERIFIED,
    "no UUID of its own or boot ID matches its drivers to its Node; it needs a confirmed wake test",
)


class Proof(Struct, frozen=True):
    """The evidence that a device's drivers reach its node, or that one reaches another."""

    wakes: bool = False
    shuts_down: bool = False
    mismatch: Why | None = None


def verify_identity(
    node: str,
    system_uuid: str,
    boot_id: str,
    owners: Mapping[str, str],
    *,
    wake_uuid: str | None,
    shutdown_uuid: str | None,
    inside_boot_id: str | None,
    needs_waker: bool = True,
) -> Proof:
    """Compare the IDs that the drivers report with the Node's own.

    `owners` has the node of each UUID that only one node has. Pass no `boot_id` if it may be out of
    date.
    """
    own, matched = machine_id(system_uuid), []
    for reported in (wake_uuid, shutdown_uuid):
        ids = spellings(reported)
        if ids and own not in ids and (own or ids & owners.keys()):
            message = f"its BMC is of the machine {reported}, not its Node's systemUUID"
            return Proof(mismatch=Why(Reason.IDENTITY_MISMATCH, message))
        matched.append(any(owners.get(each) == node for each in ids))
    if boot_id and inside_boot_id and inside_boot_id != boot_id:
        message = "its SSH host has another boot ID than its Node"
        return Proof(mismatch=Why(Reason.IDENTITY_MISMATCH, message))
    shuts_down = matched[1] or bool(boot_id and inside_boot_id)
    return Proof(matched[0] if needs_waker else shuts_down, shuts_down)


def identity_blocker(
    proof: Proof,
    state: DeviceState,
    address: str,
    *,
    require_test: bool = False,
    shuts_down: bool = True,
    cuts_by_waker: bool = False,
) -> Why | None:
    """Return why this node's drivers cannot be trusted to power it off, or None.

    Set `shuts_down` if the shutdown driver will be used, and `cuts_by_waker` if the wake driver may
    cut the power.
    """
    if proof.mismatch or state.proven == address:
        return proof.mismatch
    safe = (proof.shuts_down or not shuts_down) and (proof.wakes or not cuts_by_waker)
    if state.test and state.test.active and state.test.address == address:
        # At worst, a proven shutdown leaves this one empty node off.
        return None if safe or state.test.confirmed else _UNMATCHED
    if not safe:
        return _UNMATCHED
    if not proof.wakes:
        return _UNWOKEN
    return _UNTESTED if require_test else None
