"""Names what an estimate could not read, and what that does to the result."""

from collections.abc import Iterator

from wattnap.estimate.proposal import WithProposal
from wattnap.kube.cache import Cache
from wattnap.kube.client.dump import Dump
from wattnap.kube.client.rest import Client
from wattnap.kube.convert.volumes import claim_keys

_EFFECTS = {
    "Pods that a budget keeps in place count as movable, so the saving may be too high.": (
        "poddisruptionbudgets",
    ),
    "Pods are judged without their volumes, so some may wrongly count as movable or as blocked.": (
        *("persistentvolumeclaims", "persistentvolumes", "storageclasses"),
        *("csidrivers", "csinodes", "csistoragecapacities", "volumeattachments"),
    ),
    "Each pod is taken to come back as it is now, even if its template has changed.": (
        *("replicasets", "statefulsets", "replicationcontrollers"),
        *("limitranges", "resourcequotas", "runtimeclasses"),
    ),
    "Only the daemons that run now take room on a node.": ("daemonsets",),
    "Watts are guessed, even for a node that has a PowerProfile or a meter.": (
        *("powerdevices", "powerprofiles"),
    ),
    "Affinities that select namespaces by their labels may be misjudged.": ("namespaces",),
    "The saving is the same, but a blocker may be listed under another owner.": (
        *("jobs", "cronjobs"),
    ),
}
_OTHERWISE = "What these objects keep awake is not seen, so the saving may be too high."
_UNUSED = ("bookings", "energyschedules", "workloadmodels")
_OWNERS = {"ReplicaSet": "replicasets", "StatefulSet": "statefulsets", "DaemonSet": "daemonsets"}


def gaps(source: Client, read: WithProposal, cache: Cache) -> Iterator[str]:
    """Yield a sentence for each group of kinds that is missing, and for unreadable objects."""
    missing, lead = read.forbidden, "You may not list"
    if isinstance(source, Dump):
        missing, lead = sorted(_expected(cache).intersection(read.absent)), "The dump has no"
    effect_of = {kind: effect for effect, kinds in _EFFECTS.items() for kind in kinds}
    groups: dict[str, list[str]] = {}
    for kind in (each for each in missing if each not in _UNUSED):
        groups.setdefault(effect_of.get(kind, _OTHERWISE), []).append(kind)
    for effect, kinds in groups.items():
        yield f"{lead} {', '.join(kinds)}. {effect}"
    for watch in cache.watches:
        if bad := list(watch.aside):
            yield (
                f"Of the {watch.path.rpartition('/')[2]}, {len(bad):,} could not be used, and what "
                f"they touch counts as awake. The first is {bad[0].meta.key}: {bad[0].why.message}"
            )


def _expected(cache: Cache) -> set[str]:
    """Return the kinds that a whole dump would have, to judge by its pods."""
    kinds = {"poddisruptionbudgets"}
    for pod in cache.pods.items.values():
        if (owner := pod.metadata.controller) and owner.kind in _OWNERS:
            kinds.add(_OWNERS[owner.kind])
        if any(claim_keys(pod)):
            kinds |= {"persistentvolumeclaims", "persistentvolumes"}
        if pod.spec.resource_claims:
            kinds |= {"resourceclaims", "resourceslices"}
    return kinds
