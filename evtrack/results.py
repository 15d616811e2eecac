"""One row of a track, and the maps behind it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Image

State: TypeAlias = Literal["tracking", "resting", "uncertain", "lost"]


@dataclass(frozen=True, eq=False)
class Overlay:
    """A grid of values, and the square of the sensor over which its cells lie evenly."""

    fetch: Callable[[], NDArray[Any]] = field(repr=False)
    region: Box

    @cached_property
    def values(self) -> NDArray[Any]:
        """(..., rows, columns). They are copied from a GPU only when first asked for."""
        return self.fetch()

    def cell_box(self, row: int, column: int) -> Box:
        """The sensor pixels under one cell."""
        side_px = self.region.w / self.values.shape[-1]
        return Box(self.region.x + column * side_px, self.region.y + row * side_px, side_px, side_px)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Overlay) and self.region == other.region and np.array_equal(self.values, other.values)

    def __hash__(self) -> int:
        return hash(self.region)

    def __reduce__(self) -> tuple[Any, ...]:
        # The values travel as an array, so that reading them back needs neither torch nor a GPU.
        return Overlay, (partial(np.asarray, self.values), self.region)


@dataclass(frozen=True, slots=True, eq=False)
class Shelf:
    """A named group of the templates that a tracker holds, oldest first."""

    name: str
    templates: tuple[Image, ...] = field(repr=False)
    """Each (side, side, 3): the event stream's crop."""
    in_use: bool

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Shelf)
            and (self.name, self.in_use, len(self.templates)) == (other.name, other.in_use, len(other.templates))
            and all(map(np.array_equal, self.templates, other.templates))
        )

    def __hash__(self) -> int:
        return hash((self.name, self.in_use))


@dataclass(frozen=True, slots=True)
class Timing:
    """How a live row came about."""

    host_s: float
    """Unix time at which the result was ready."""
    delay_us: int
    """From the arrival of the window's last event to the result."""
    step_us: int
    """The part of that which the tracker itself took."""
    skipped_windows: int
    """Since the previous row."""
    dropped_events: int
    """Since the previous row."""


@dataclass(frozen=True, slots=True)
class Result:
    t_start_us: int
    t_us: int
    """The window's end, on the source's own clock."""
    box: Box | None
    """None when the state is `lost`."""
    score: float
    state: State
    search_region: Box | None = None
    """This, the maps and the shelves are absent where the network did not run, as on the first row."""
    response: Overlay | None = None
    """The network's score for the target's centre lying in each cell."""
    masks: Overlay | None = None
    """STTrack's BSI masks: (layers, 2, rows, columns) bool, true where suppressed; the first stream comes first."""
    shelves: tuple[Shelf, ...] = field(default=(), repr=False)
    timing: Timing | None = None
    """Live sources only."""
    target: str = ""
    """The target's name."""

    @property
    def is_doubtful(self) -> bool:
        return self.state in ("uncertain", "lost")

    def as_uncertain(self) -> "Result":
        return replace(self, state="uncertain")

    def without_maps(self) -> "Result":
        return Result(
            self.t_start_us, self.t_us, self.box, self.score, self.state, timing=self.timing, target=self.target
        )


# Okabe and Ito's colours, which colour-blind eyes tell apart, and which stand out from red and blue events.
STATE_COLOURS: dict[State, tuple[int, int, int]] = {
    "tracking": (0, 158, 115),
    "resting": (86, 180, 233),
    "uncertain": (230, 159, 0),
    "lost": (204, 121, 167),
}
