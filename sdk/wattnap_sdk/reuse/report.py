"""The work that a run computed and skipped, and the energy that this stands for.

CPU seconds are measured, on the threads that did the work; Dask's own are left out. Energy is a
model: a CPU second counts as a second of one busy node.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Watts:
    """A node's draw. The defaults are those of Wang, Yi and Zhang (2014), but for `asleep`."""

    busy: float = 60
    idle: float = 39
    asleep: float = 5.8


@dataclass(frozen=True)
class Energy:
    """The modelled energy of a run, with and without reuse.

    Skipped time is priced as idle, or as a sleep that is instant and free.
    """

    without_reuse_joules: float
    idling_joules: float
    sleeping_joules: float

    @classmethod
    def of(cls, cpu_seconds: float, without_reuse_seconds: float, watts: Watts) -> "Energy":
        """Model the energy from the CPU seconds with reuse and without it."""
        spared_seconds = max(without_reuse_seconds - cpu_seconds, 0)
        return cls(
            watts.busy * without_reuse_seconds,
            watts.busy * cpu_seconds + watts.idle * spared_seconds,
            watts.busy * cpu_seconds + watts.asleep * spared_seconds,
        )

    @property
    def saved_idling_percent(self) -> float:
        """The saving if nodes idle through the skipped time."""
        return self._saved_percent(self.idling_joules)

    @property
    def saved_sleeping_percent(self) -> float:
        """The saving if nodes sleep through the skipped time."""
        return self._saved_percent(self.sleeping_joules)

    def _saved_percent(self, joules: float) -> float:
        return 100 * (1 - joules / self.without_reuse_joules) if self.without_reuse_joules else 0


@dataclass
class ReuseReport:
    """The counts and CPU times of a run: blocks computed and skipped, and workers released."""

    rounds: int = 0
    blocks_computed: int = 0
    blocks_skipped: int = 0
    map_seconds: float = 0
    reduce_seconds: float = 0
    match_seconds: float = 0
    skipped_seconds: float = 0
    """What the skipped blocks took when they were last computed."""
    blocks_resent: int = 0
    """After the worker that held them died."""
    workers_released: int = 0
    longest_idle_seconds: float = 0
    """By the clock: the longest that a worker went without a task."""

    @property
    def cpu_seconds(self) -> float:
        """The CPU time of mapping, reducing and matching together."""
        return self.map_seconds + self.reduce_seconds + self.match_seconds

    def energy(self, watts: Watts | None = None) -> Energy:
        """Model the energy against as many rounds with no block skipped.

        An exact run may need fewer rounds.
        """
        without_reuse = self.map_seconds + self.reduce_seconds + self.skipped_seconds
        return Energy.of(self.cpu_seconds, without_reuse, watts or Watts())

    def __str__(self) -> str:
        energy = self.energy()
        return (
            f"{self.rounds} rounds, {self.blocks_skipped} of "
            f"{self.blocks_skipped + self.blocks_computed} blocks skipped, "
            f"{self.cpu_seconds:.3g} CPU seconds. Modelled: {energy.idling_joules:.3g} J if spared "
            f"nodes idle, {energy.sleeping_joules:.3g} J if they sleep, "
            f"{energy.without_reuse_joules:.3g} J without reuse."
        )
