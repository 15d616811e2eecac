"""One row of a track with the maps behind it, tables of rows, and the colours in which they are drawn."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Image

State: TypeAlias = Literal["tracking", "resting", "uncertain", "lost"]
STATES: tuple[State, ...] = get_args(State)
ROW_DTYPE = np.dtype(
    [("t_start_us", "i8"), ("t_us", "i8"), ("box", "f8", 4), ("score", "f8"), ("state", "u1"), ("follows_seam", "?")]
)
Table: TypeAlias = NDArray[Any]
"""(rows,) of ROW_DTYPE. A lost row's box is NaN, and `state` indexes STATES.

`follows_seam` marks a row that was tracked in another run than the one before, so the step between them is no motion.
"""
Colour: TypeAlias = tuple[int, int, int]
"""Red, green and blue."""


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
    """From the window's last event to the result, with any time that the event waited on its way here."""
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
    time_s: float | None = None
    """The instant that the centre belongs to: the window's middle, counted from the source's first event."""
    velocity_px_s: tuple[float, float] | None = None
    """Of the centre. None when lost, and where there is no second row to tell it from."""

    @property
    def centre(self) -> tuple[float, float] | None:
        return self.box.centre if self.box else None

    @property
    def is_doubtful(self) -> bool:
        """A lost row with a score of 1 is not: the operator has marked the target absent."""
        return self.state == "uncertain" or (self.state == "lost" and self.score != 1)

    def as_uncertain(self) -> "Result":
        return replace(self, state="uncertain")

    def without_maps(self) -> "Result":
        return replace(self, search_region=None, response=None, masks=None, shelves=())

    def as_record(self) -> tuple[Any, ...]:
        """One row of a Table."""
        return self.t_start_us, self.t_us, self.box or (np.nan,) * 4, self.score, STATES.index(self.state), False


def as_table(results: Iterable[Result]) -> Table:
    return np.fromiter(map(Result.as_record, results), ROW_DTYPE)


def is_doubtful(table: Table) -> NDArray[np.bool_]:
    """`Result.is_doubtful` for each row."""
    states = table["state"]
    return (states == STATES.index("uncertain")) | ((states == STATES.index("lost")) & (table["score"] != 1))


def plain_result(row: np.void) -> Result:
    """From one row of a Table."""
    box = None if np.isnan(row["box"][0]) else Box(*row["box"].tolist())
    return Result(int(row["t_start_us"]), int(row["t_us"]), box, float(row["score"]), STATES[row["state"]])


# Each has a contrast of at least 2.2 with white and 5 with black. None is the pure red or blue of events.
TARGET_COLOURS: tuple[Colour, ...] = (
    (0, 170, 120),
    (235, 150, 0),
    (165, 115, 245),
    (0, 175, 210),
    (235, 100, 185),
    (140, 180, 20),
    (185, 125, 80),
    (125, 150, 170),
    (245, 125, 95),
    (120, 160, 255),
    (185, 165, 90),
    (200, 145, 200),
)


def target_colour(index: int) -> Colour:
    """They repeat after the twelfth."""
    return TARGET_COLOURS[index % len(TARGET_COLOURS)]
