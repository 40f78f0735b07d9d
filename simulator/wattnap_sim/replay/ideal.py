"""The least energy that delays no job, worked out with hindsight from the always-on schedule.

For each k, a gap in which fewer than k nodes are busy costs the cheaper of idling and of a
shutdown and a boot, if it is long enough for both. Each kind of node is counted by itself.
"""

from collections.abc import Mapping
from dataclasses import replace

from wattnap.core.model.profile import Profile
from wattnap_sim.replay.cluster.shapes import NodeKind


class Gaps:
    """Follows the always-on run, and adds up what sleeping through its gaps would have saved."""

    def __init__(self, kinds: Mapping[NodeKind, int], begin: float, end: float) -> None:
        self._end = end
        self._since = {k: [begin] * len(k.machines) for k in kinds if k.machines[0].pool}
        """For each idle node, since when. The last has been idle for the shortest time."""
        self.saved_joules = 0.0

    def note(self, now: float, busy: Mapping[NodeKind, int]) -> None:
        """Take note of how many nodes of each kind are busy, and count the gaps that end."""
        now = min(now, self._end)
        for kind, since in self._since.items():
            idle = len(kind.machines) - busy[kind]
            if idle > len(since):
                since += [now] * (idle - len(since))
            elif idle < len(since):
                profile = kind.machines[0].truth
                self.saved_joules += sum(_saving(profile, now - t) for t in since[idle:])
                del since[idle:]

    def close(self) -> None:
        """Count the gaps that are still open at the end, which need no boot."""
        for kind, since in self._since.items():
            profile = replace(kind.machines[0].truth, boot_seconds=0)
            self.saved_joules += sum(_saving(profile, self._end - t) for t in since)


def _saving(profile: Profile, gap_seconds: float) -> float:
    off_seconds = gap_seconds - profile.shutdown_seconds - profile.boot_seconds
    if off_seconds < 0:
        return 0
    cycle = (
        profile.shutdown_watts * profile.shutdown_seconds
        + profile.off_watts * off_seconds
        + profile.boot_watts * profile.boot_seconds
    )
    return max(0, profile.idle_watts * gap_seconds - cycle)
