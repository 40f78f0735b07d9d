"""Remembers a node's extended resources, such as GPUs, while its kubelet reports none.

A kubelet sets them to zero until their device plugin registers, which can take 20 minutes. A
vendor's plugin may also swap one resource for another, as when a GPU is partitioned.
"""

from collections.abc import Collection

from wattnap.core.model.constraints import Requests


def lacking(remembered: Requests, present: Requests, zeroed: Collection[str]) -> Requests:
    """Return the remembered resources that are at zero, with no other of their vendor present."""
    vendors = {name.partition("/")[0] for name, _ in present}
    return tuple(
        (name, count)
        for name, count in remembered
        if name in zeroed and name.partition("/")[0] not in vendors
    )


def remember(remembered: Requests, present: Requests, zeroed: Collection[str]) -> Requests:
    """Return the last real figure of each resource that the node has or lacks."""
    return tuple(sorted(present + lacking(remembered, present, zeroed))) if zeroed else present
