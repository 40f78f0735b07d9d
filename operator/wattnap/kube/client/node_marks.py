"""Wattnap's marks on a Node. It adds and removes these, and nothing else."""

import re
from collections.abc import Mapping

import msgspec

from wattnap.core.lifecycle.state_machine import Cordon
from wattnap.core.model.device import DeviceState, Phase
from wattnap.kube.client.rest import FIELD_MANAGER, Json
from wattnap.kube.types.objects import Node, Taint

NODES = "/api/v1/nodes"

HOLD = "wattnap.io/hold"
"""The one mark that people set. Its value says why."""
PHASE = "wattnap.io/phase"
CORDONED = "wattnap.io/cordoned"
"""Written in one request with a cordon, to tell ours from an administrator's."""
RANK = "wattnap.io/rank"
"""A label: 1 on the best nodes of a pool whose nodes differ."""
STOPPING = "wattnap.io/stopping"
"""A label by which the chart's admission policy refuses pods. It holds the node's boot ID."""
BOOKING_PREFIX = "booking.wattnap.io/"
"""Starts the key of a booking's label and, if it is exclusive, of its taint."""
UNCOUNTED = "node.kubernetes.io/exclude-disruption"
"""Without it, the node controller takes many sleepers for an outage, and stops evicting."""
FENCE = Taint("wattnap.io/asleep", "NoSchedule")
AVOID = Taint("wattnap.io/spare", "PreferNoSchedule")
CLOSED = Taint("wattnap.io/closed", "NoSchedule")
"""Keeps pods that are being moved off a node that is to sleep too."""
OUR_TAINTS = (FENCE.key, AVOID.key, CLOSED.key)
_TALOS_CORDONED = "talos.dev/cordoned"
_DOWN = (Phase.STOPPING, Phase.ASLEEP, Phase.WAKING, Phase.FAILED)


def has_taint(node: Node, taint: Taint) -> bool:
    """Return whether the node has a taint with the same key."""
    return any(each.key == taint.key for each in node.spec.taints)


def cordon_of(node: Node) -> Cordon:
    """Return whether the node is cordoned and by whom, or whether our cordon was lifted."""
    annotations = node.metadata.annotations
    if CORDONED in annotations:
        return Cordon.OURS if node.spec.unschedulable else Cordon.LIFTED
    if not node.spec.unschedulable:
        return Cordon.NONE
    by_talos = _TALOS_CORDONED in annotations and annotations.get(PHASE) in _DOWN
    return Cordon.SHUTDOWN if by_talos else Cordon.THEIRS


def boot_label(node: Node) -> str:
    """Return the node's boot ID, which is a UUID on Linux, as a label's value."""
    return re.sub(r"[^0-9A-Za-z-]", "", node.status.node_info.boot_id)[:63].strip("-")


def marks_patch(
    node: Node, state: DeviceState | None, steering: Taint | None = None, grade: int | None = None
) -> Json | None:
    """Return the merge patch that gives a node the marks of a state, or None if it has them.

    It applies only to this version of the node, so it cannot undo anyone else's change. Without
    a `grade`, a node that has a state keeps its rank label. A grade of 0 removes it.
    """
    phase = state.phase if state else Phase.AWAKE
    annotations: Json = {}
    spec: Json = {}
    shown = None if phase is Phase.AWAKE else phase.value
    if node.metadata.annotations.get(PHASE) != shown:
        annotations[PHASE] = shown

    cordon, cordoned = cordon_of(node), bool(state and state.cordoned)
    if cordoned and cordon is Cordon.NONE:
        annotations[CORDONED], spec["unschedulable"] = "true", True
    elif not cordoned and cordon in (Cordon.OURS, Cordon.LIFTED):
        annotations[CORDONED] = spec["unschedulable"] = None

    wanted = [FENCE] if state and state.fenced else [steering] if steering else []
    if [taint for taint in node.spec.taints if taint.key in OUR_TAINTS] != wanted:
        others = [taint for taint in node.spec.taints if taint.key not in OUR_TAINTS]
        spec["taints"] = msgspec.to_builtins(others + wanted) or None

    labels: Json = {}
    rank = str(grade) if grade else None
    if (grade is not None or state is None) and node.metadata.labels.get(RANK) != rank:
        labels[RANK] = rank

    stopping = STOPPING in node.metadata.labels
    if stopping != bool(state and state.may_lose_power):
        labels[STOPPING] = None if stopping else boot_label(node)

    # The value tells our label from one that was there before.
    if state and state.fenced and UNCOUNTED not in node.metadata.labels:
        labels[UNCOUNTED] = FIELD_MANAGER
    elif not (state and state.fenced) and node.metadata.labels.get(UNCOUNTED) == FIELD_MANAGER:
        labels[UNCOUNTED] = None

    if not (annotations or spec or labels):
        return None
    metadata = {"resourceVersion": node.metadata.resource_version, "annotations": annotations}
    return {"metadata": metadata | {"labels": labels}, "spec": spec}


def booking_patch(node: Node, bookings: Mapping[str, bool]) -> Json | None:
    """Return the patch for a node's booking labels and taints, or None if it has them.

    `bookings` says for each key whether the booking is exclusive.
    """
    had = {key for key in node.metadata.labels if key.startswith(BOOKING_PREFIX)}
    labels = {key: "true" if key in bookings else None for key in had ^ bookings.keys()}
    others = [taint for taint in node.spec.taints if not taint.key.startswith(BOOKING_PREFIX)]
    taints = others + [Taint(key, "NoSchedule") for key, exclusive in bookings.items() if exclusive]
    if not labels and {t.key for t in taints} == {t.key for t in node.spec.taints}:
        return None
    metadata = {"resourceVersion": node.metadata.resource_version, "labels": labels}
    return {"metadata": metadata, "spec": {"taints": msgspec.to_builtins(taints) or None}}
