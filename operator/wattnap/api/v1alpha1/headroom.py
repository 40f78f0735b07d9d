"""A PowerPool's `headroom`: the room that it keeps free for pods that may come."""

from typing import Annotated, NamedTuple

from pydantic import Field

from wattnap.api.base.model import Model
from wattnap.api.v1alpha1.weekly import Window, open_times
from wattnap.core.model.spare_room import RoomFloor, SpareRoom

_Amount = Annotated[int, Field(ge=0, le=10_000_000)]


class Floor(Window):
    """Resources to keep free during a span of the day, on some days of the week."""

    cpus: _Amount = Field(0, description="The CPUs to keep free.")
    memory_gi: _Amount = Field(0, description="The memory to keep free, in Gi.")
    extended_resources: dict[str, _Amount] = Field(
        {}, max_length=16, description="The count of each to keep free, as nvidia.com/gpu: 8."
    )


class HeadroomSpec(Model):
    """The room that a pool keeps free. Its parts add up."""

    percent: int = Field(
        0, ge=0, le=1000, description="Keep this share of what is in use free, of each resource."
    )
    floors: list[Floor] = Field(
        [], max_length=32, description="Room that is free at set times, in the pool's timeZone."
    )
    capacity_buffers: bool = Field(
        False, description="Keep and wake this pool's nodes for CapacityBuffers."
    )


class _Weekly(NamedTuple):
    window: Window
    zone: str

    def open_times(self, start: float, end: float) -> list[tuple[float, float]]:
        return open_times([self.window], self.zone, start, end)


def to_spare_room(spec: HeadroomSpec, zone: str) -> SpareRoom:
    """Convert the headroom of a pool with this time zone."""
    floors = []
    for floor in spec.floors:
        free = floor.extended_resources | {
            "cpu": floor.cpus * 1000,
            "memory": floor.memory_gi << 30,
        }
        amounts = tuple(sorted((name, count) for name, count in free.items() if count))
        floors.append(RoomFloor(amounts, _Weekly(floor, zone)))
    return SpareRoom(spec.percent / 100, tuple(floors), spec.capacity_buffers)
