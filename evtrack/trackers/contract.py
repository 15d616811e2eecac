"""What every tracker does and returns. Nothing here needs torch."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Image


@dataclass(frozen=True)
class Overlay:
    """A grid of values, and the square of the sensor over which its cells lie evenly."""

    values: NDArray[np.float32] | NDArray[np.bool_]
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
    in_use: bool


@dataclass(frozen=True)
class Estimate:
    box: Box
    score: float
    """The response's peak, from 0 to 1, after the prior that favours the previous position."""
    search_region: Box
    response: Overlay
    """The network's score for the target's centre lying in each cell, before that prior."""
    shelves: tuple[Shelf, ...] = field(default=(), repr=False)


class Tracker(Protocol):
    def start(self, frame: Image, box: Box) -> None:
        """Forget any earlier target and take up the one in `box`. frame: (height, width, channels)."""

    def update(self, frame: Image) -> Estimate:
        """Find the target in the next frame."""
