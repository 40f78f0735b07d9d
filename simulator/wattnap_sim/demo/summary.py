"""The demo's result."""

import msgspec
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text


class Summary(msgspec.Struct, frozen=True, rename="camel"):
    """The figures that the demo ends with."""

    nodes: int
    duration_seconds: float
    energy_kwh: float
    always_on_kwh: float
    saved_percent: float
    pods_submitted: int
    pods_completed: int
    sleeps: int
    wakes: int
    mean_wait_seconds: float
    """From a pod's creation until it runs."""
    simulated: bool = True
    resident_pods: int = 0
    """The pods of the software that runs throughout. The counts above are those of the Jobs."""
    resident_pods_running: int = 0
    evictions: int = 0

    def as_json(self) -> object:
        """Return the figures as `wattnap demo -o json` prints them."""
        return msgspec.to_builtins(self)

    def render(self) -> RenderableType:
        """Lay out the saving and the figures behind it for a terminal."""
        energy = f"{1000 * self.energy_kwh:.2f} Wh, against {1000 * self.always_on_kwh:.2f} Wh"
        pods = f"{self.pods_completed} of {self.pods_submitted} pods completed"
        facts = Table.grid(padding=(0, 2))
        facts.add_row("Energy", f"{energy} always on")
        facts.add_row("Jobs", f"{pods}, after a mean wait of {self.mean_wait_seconds:.1f} s")
        residents = f"{self.resident_pods_running} of {self.resident_pods} pods running"
        facts.add_row("Resident", f"{residents}, after {self.evictions} evictions")
        facts.add_row("Nodes", f"{self.nodes}, with {self.sleeps} sleeps and {self.wakes} wakes")
        saving = f"Saved {self.saved_percent:.0f}% in {self.duration_seconds:.0f} s (simulated)"
        caveat = (
            "The wattmeters are simulated, and these machines boot in seconds, not minutes.\n"
            "A PowerPool in Observe mode estimates the saving on your own cluster."
        )
        return Group("", Text(saving, style="bold green"), facts, Text(caveat, style="dim"))
