"""Lets the pods of one owner share the parts that they have in common, which are most of them.

So nothing may change a part of a cached pod in place.
"""

from wattnap.kube.types.pods import Pod

_MOST_OWNERS = 4096
_PARTS = {
    "metadata": ("namespace", "labels", "annotations", "owner_references"),
    "spec": (
        "scheduler_name",
        "containers",
        "init_containers",
        "node_selector",
        "affinity",
        "tolerations",
        "topology_spread_constraints",
    ),
    "status": ("phase", "conditions", "container_statuses"),
}


class Siblings:
    """Remembers the latest pod of each owner, so that the next can share its equal parts."""

    def __init__(self) -> None:
        self._latest: dict[str, Pod] = {}
        """By the owner's UID."""

    def share(self, pod: Pod) -> None:
        """Replace each part of the pod by an equal one that is in memory anyway."""
        owners = pod.metadata.owner_references
        owner = owners[0].uid if owners else ""
        if sibling := self._latest.get(owner):
            for section, names in _PARTS.items():
                ours, theirs = getattr(pod, section), getattr(sibling, section)
                for name in names:
                    if getattr(ours, name) == (part := getattr(theirs, name)):
                        setattr(ours, name, part)
            # One at a time, since the volume of each pod's token has a name of its own.
            known = sibling.spec.volumes
            own = (known[known.index(each)] if each in known else each for each in pod.spec.volumes)
            pod.spec.volumes = tuple(own)
        elif len(self._latest) >= _MOST_OWNERS:
            self._latest.clear()
        self._latest[owner] = pod
