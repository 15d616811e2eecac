"""What every tracker does and returns. Nothing here needs torch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Image


@dataclass(frozen=True)
class Overlay:
    """A grid of values, and the square of the sensor over which its cells lie evenly."""

    values: NDArray[Any] = field(repr=False)
    """(..., rows, columns)."""
    region: Box

    def cell_box(self, row: int, column: int) -> Box:
        """The sensor pixels under one cell."""
        side_px = self.region.w / self.values.shape[-1]
        return Box(self.region.x + column * side_px, self.region.y + row * side_px, side_px, side_px)


@dataclass(frozen=True)
class Shelf:
    """A named group of the templates that a tracker holds, oldest first."""

    name: str
    templates: tuple[Image, ...]
    """Each (side, side, 3): the event stream's crop."""
    in_use: bool


@dataclass(frozen=True)
class Estimate:
    box: Box
    score: float
    """The response's peak, from 0 to 1, after the prior that favours the previous position."""
    search_region: Box
    response: Overlay
    """The network's score for the target's centre lying in each cell, before that prior."""
    masks: Overlay | None = None
    """STTrack's BSI masks: (layers, 2, rows, columns) bool, true where suppressed; the first stream comes first."""
    shelves: tuple[Shelf, ...] = field(default=(), repr=False)


class Tracker(ABC):
    """Frames are (height, width, channels), as the model's spec draws them."""

    _box: Box

    @abstractmethod
    def start(self, frame: Image, box: Box) -> None:
        """Forget any earlier target and take up the one in `box`."""

    def update(self, frame: Image) -> Estimate:
        """Find the target in the next frame, and believe the result."""
        estimate = self.look(frame, self._box)
        self.learn(frame, estimate)
        return estimate

    @abstractmethod
    def look(self, frame: Image, near: Box) -> Estimate:
        """Search round `near`. Templates and memory stay as they are."""

    @abstractmethod
    def learn(self, frame: Image, estimate: Estimate) -> None:
        """Take the latest `look` as right: move there, and update templates and memory."""
