"""Turns a batch file's machines and switches into the model's machines and links."""

from dataclasses import dataclass

from wattnap.api.convert import to_profile
from wattnap.api.v1alpha1.dataset import size_bytes
from wattnap.api.v1alpha1.profile import ProfileSpec
from wattnap.core.model.profile import ASSUMED_PROFILE, Profile
from wattnap.manifests.problems import suggestion
from wattnap.manifests.yaml_nodes import Location
from wattnap_sim.batch.model import Link, Machine
from wattnap_sim.batch.source import BatchSource, expand
from wattnap_sim.batch.spec import MAX_MACHINES, MachineEntry, bytes_per_second

UNLIMITED = 1 << 80
_MAX_DEPTH = 8


@dataclass(frozen=True)
class BatchHardware:
    """The machines and network links of a batch, with each machine's power profile."""

    machines: tuple[Machine, ...]
    links: tuple[Link, ...]
    profiles: tuple[Profile, ...]
    """By machine."""


def read_hardware(source: BatchSource) -> BatchHardware:
    """Build the machines and links that a batch file describes."""
    spec, links = source.spec, list[Link]()
    if sum(entry.count or 1 for entry in spec.machines) > MAX_MACHINES:
        raise source.error(("machines",), f"are more than {MAX_MACHINES:,}")

    def link(location: Location, name: str, rate: str | None) -> tuple[int, ...]:
        if rate is None:
            return ()
        if bytes_per_second(rate) < bytes_per_second(spec.copy_bandwidth):
            cause = f"is less than copyBandwidth, {spec.copy_bandwidth}; lower that"
            raise source.error((*location, "bandwidth"), cause)
        links.append(Link(name, bytes_per_second(rate)))
        return (len(links) - 1,)

    above: dict[str | None, tuple[int, ...]] = {None: ()}
    names = [switch.name for switch in spec.switches]
    parents = [[switch.uplink] if switch.uplink else [] for switch in spec.switches]
    for position in source.in_order(("switches",), "uplink", names, parents):
        switch, at = spec.switches[position], ("switches", position)
        above[switch.name] = link(at, switch.name, switch.bandwidth) + above[switch.uplink]
        if len(above[switch.name]) > _MAX_DEPTH:
            raise source.error(at, f"is more than {_MAX_DEPTH} links below the root")
    machines: dict[str, Machine] = {}
    profiles = []
    for position, entry in enumerate(spec.machines):
        at = ("machines", position)
        if entry.switch not in above:
            raise source.unknown((*at, "switch"), "switch", entry.switch or "", names)
        profile = _profile(source, at, entry)
        off = profile.off_watts
        cycle_joules = max(profile.boot_watts - off, 0) * profile.boot_seconds
        cycle_joules += max(profile.shutdown_watts - off, 0) * profile.shutdown_seconds
        for name in expand(entry.name, entry.count, width=2):
            if name in machines:
                raise source.error((*at, "name"), f"{name} is listed twice")
            profiles.append(profile)
            machines[name] = Machine(
                name,
                (entry.map_slots, entry.reduce_slots),
                UNLIMITED if entry.memory is None else size_bytes(entry.memory),
                UNLIMITED if entry.disk is None else size_bytes(entry.disk),
                link(at, name, entry.bandwidth) + above[entry.switch],
                profile.idle_watts - off,
                profile.busy_watts - off,
                cycle_joules,
            )
    return BatchHardware(tuple(machines.values()), tuple(links), tuple(profiles))


def _profile(source: BatchSource, at: Location, entry: MachineEntry) -> Profile:
    if entry.profile is None:
        return to_profile(entry.power) if entry.power else ASSUMED_PROFILE
    if entry.power:
        raise source.error((*at, "power"), "give profile or power, not both")
    known = {
        each.name: each.spec for each in source.resources if isinstance(each.spec, ProfileSpec)
    }
    if entry.profile not in known:
        cause = f"there is no PowerProfile {entry.profile!r}"
        hint = suggestion(entry.profile, known) or "; add it to this file, or pass its own with -f"
        raise source.error((*at, "profile"), cause + hint)
    return to_profile(known[entry.profile])
