"""Startup taints: those that some controller keeps on a node until the node is ready for pods.

The well-known ones, and those that a pool names, never reach the core on a node that sleeps. Any
other is learned: a taint that a node has gained, and that it loses soon after a boot, is one.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from wattnap.core.model.device import DeviceState, Phase

STARTUP_SECONDS = 60
"""How long after a wake a new taint is expected to be lifted."""

# Kubernetes, Wattnap and the autoscalers mean these to last.
_LASTING = ("node.kubernetes.io/", "booking.wattnap.io/", "ToBeDeletedBy", "karpenter.sh/")


def follow_taints(state: DeviceState, keys: frozenset[str], now: float) -> DeviceState:
    """Return the state with the startup taints learned from the taints that the node has now."""
    if not (state.phase is Phase.WAKING or just_woke(state, now)):
        return replace(state, new_taints=frozenset()) if state.new_taints else state
    new = gained_taints(state, keys)
    if new == state.new_taints:
        return state
    lifted = state.new_taints - keys
    return replace(state, new_taints=new, startup_taints=state.startup_taints | lifted)


def just_woke(state: DeviceState, now: float) -> bool:
    """Return whether the node is Awake, and woke so lately that it may have startup taints."""
    return state.phase is Phase.AWAKE and now < state.woke_at + STARTUP_SECONDS


def gained_taints(state: DeviceState, keys: Iterable[str]) -> frozenset[str]:
    """Return the keys of the taints that the node has gained since it was last in service."""
    if state.taints is None:
        return frozenset()
    return frozenset(key for key in keys if not key.startswith(_LASTING)) - state.taints
