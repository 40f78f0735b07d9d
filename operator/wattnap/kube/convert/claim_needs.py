"""Gathers what a pod's volumes and resource claims add to its needs."""

from collections import defaultdict
from dataclasses import dataclass, field

from msgspec.structs import replace

from wattnap.core.model.constraints import (
    ANYWHERE,
    Alternatives,
    DriverNeeds,
    Needs,
    SharedVolume,
    UnboundClaim,
)
from wattnap.core.model.dra import DeviceRequest

_NOTHING = DriverNeeds()


@dataclass(slots=True)
class ClaimNeeds:
    """Collects the constraints and the driver resources that a pod's claims add."""

    places: list[Alternatives] = field(default_factory=list)
    counts: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    shared: list[SharedVolume] = field(default_factory=list)
    unbound: list[UnboundClaim] = field(default_factory=list)
    installed: set[str] = field(default_factory=set)
    devices: list[DeviceRequest] = field(default_factory=list)
    unmodelled: list[str] = field(default_factory=list)

    def added_to(self, needs: Needs) -> Needs:
        """Return the pod's needs with the collected ones added."""
        if not (self.places or self.counts or self.shared or self.unmodelled):
            return needs
        wanted = DriverNeeds(
            tuple(sorted(self.counts.items())),
            tuple(self.shared),
            tuple(sorted(self.unbound, key=lambda claim: claim.size)),
            tuple(sorted(self.installed)),
            tuple(self.devices),
        )
        return replace(
            needs,
            volume_affinity=tuple(dict.fromkeys(p for p in self.places if p != ANYWHERE)),
            from_drivers=None if wanted == _NOTHING else wanted,
            unmodelled=needs.unmodelled or next(iter(self.unmodelled), ""),
        )
