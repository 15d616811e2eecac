"""The brightness round a target against a still background, summed up from the events.

One window shows only the edges that moved, and of two animals on top of one another that is a muddle. The sum of ON
less OFF events shows both bodies whole, also one that stands still. Lost events make that sum drift, so it is drawn
towards what the silhouettes predict, most where many events have come.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Events
from evtrack.jit import cached_njit
from evtrack.representations.windows import Window
from evtrack.tracking.pose_search import Floats
from evtrack.tracking.view import OWN_REACH

# How much the difference from the prediction fades for each event of a pixel, and in each step.
FADING_PER_EVENT, FADING_PER_STEP = 0.25, 0.04
# How far a target may lie off its patch's middle.
MAX_OFF_CELLS = 2


class Rises:
    """How much brighter each event has made its pixel, in thresholds.

    A pixel's brightness has on average gone half a threshold beyond its last event. So an event that turns back stands
    for two thresholds. Without this a faint animal leaves a trail that is nearly as strong as its body.
    """

    def __init__(self) -> None:
        self._signs, self._seen_us = np.zeros((0, 0), np.int8), 0

    def of(self, window: Window, sensor: Box) -> list[tuple[Events, Floats]]:
        """The window's pieces with their rises, which are zero for events that an earlier call has had."""
        if not self._signs.size:
            self._signs, self._seen_us = np.zeros((int(sensor.h), int(sensor.w)), np.int8), window.t_start_us
        pieces = [(piece, np.empty(len(piece), np.float32)) for piece in window.pieces]
        for piece, rises in pieces:
            write_rises(rises, self._signs, piece, self._seen_us)
        self._seen_us = window.t_end_us
        return pieces


class Patch:
    """A square of the sensor that moves along with a target. Its images are (side, side), in rises for each pixel."""

    def __init__(self, box: Box, cell_px: float, radius_cells: int) -> None:
        self.cell_px, self._middle = cell_px, radius_cells * (1 + 1j)
        self._corner_px = box.position - self._middle * cell_px
        self.levels = np.zeros((2 * radius_cells + 1,) * 2, np.float32)
        self.model = self.levels.copy()
        """The silhouettes as they lay after the last step."""
        self.changes = np.zeros((2, *self.levels.shape), np.float32)
        """Since then, as in `add_events`."""
        self.unknown: Floats | None = self.mask(box)
        """1 where the target has lain since the start, so that the sum lacks what it showed there at first."""
        self._contrast = 0.0
        """Positive for an object that is brighter than its background."""

    def in_cells(self, place_px: complex) -> complex:
        return (place_px - self._corner_px) / self.cell_px

    def in_px(self, place: complex) -> complex:
        return self._corner_px + place * self.cell_px

    def mask(self, box: Box) -> Floats:
        """1 where an object in this box may lie."""
        x, y, w, h = (value / self.cell_px for value in box.scaled(OWN_REACH).shifted(-self._corner_px))
        mask = np.zeros_like(self.levels)
        mask[Box(x + 0.5, y + 0.5, w, h).pixels()] = 1
        return mask

    def add(self, events: Events, rises: Floats) -> None:
        add_events(self.changes, events, rises, self._corner_px, self.cell_px)

    def clear_ghost(self, shift_px: complex, mask: Floats) -> None:
        """An object that leaves its first place shows there in negative. `mask` is where it lies after this shift."""
        if self.unknown is not None:
            rises, places = self.changes[0] * mask, np.arange(len(mask)) - self._middle.real
            # A bright object brightens the side towards which it moves.
            self._contrast += rises.sum(0) @ places * shift_px.real + rises.sum(1) @ places * shift_px.imag
            self.levels *= 1 - self.unknown * np.maximum(1 - mask, self._contrast * self.levels < 0)
            self.unknown = unknown if (unknown := self.unknown * mask).any() else None

    def settle(self, model: Floats) -> None:
        """Ends a step by drawing the levels towards the silhouettes."""
        fading = 1 + FADING_PER_STEP + FADING_PER_EVENT * self.changes[1]
        if self.unknown is not None:
            fading += self.unknown
        self.levels, self.model = model + (self.levels - model) / fading, model
        self.changes.fill(0)

    def move_to(self, place_px: complex, draw: Callable[[], Floats]) -> None:
        """Moves by whole cells, so as not to blur. `draw` gives the model in the patch's present place."""
        shift = self.in_cells(place_px) - self._middle
        if abs(shift) > MAX_OFF_CELLS:
            x, y = round(shift.real), round(shift.imag)
            self._corner_px += complex(x, y) * self.cell_px
            rest, self.model = _shifted(self.levels - self.model, x, y), draw()
            self.levels = self.model + rest
            self.unknown = None if self.unknown is None else _shifted(self.unknown, x, y)


def _shifted(image: Floats, x: int, y: int) -> Floats:
    return np.asarray(cv2.warpAffine(image, np.array([[1.0, 0, -x], [0, 1, -y]]), image.shape), np.float32)


@cached_njit(nogil=True, _nrt=False)
def write_rises(rises: Floats, signs: NDArray[np.int8], events: Events, since_us: int) -> None:
    """signs: (height, width), each pixel's last polarity as −1 or 1, and 0 before its first event."""
    for index in range(len(events)):
        event, rises[index] = events[index], 0
        if event["t_us"] >= since_us:
            sign, pixel = 1 if event["on"] else -1, (event["y"], event["x"])
            rises[index], signs[pixel] = sign + (sign - signs[pixel]) / 2, sign


@cached_njit(nogil=True, fastmath=True, error_model="numpy", _nrt=False)
def add_events(changes: Floats, events: Events, rises: Floats, corner_px: complex, cell_px: float) -> None:
    """Spreads each event over the four nearest cells of `changes`: (2, side, side), the rises and their number."""
    last, scale = changes.shape[1] - 1, 1 / cell_px
    for index in range(len(events)):
        event = events[index]
        x, y = (event["x"] + 0.5 - corner_px.real) * scale, (event["y"] + 0.5 - corner_px.imag) * scale
        if (x >= 0) & (x < last) & (y >= 0) & (y < last) & (rises[index] != 0):
            for row in range(int(y), int(y) + 2):
                for column in range(int(x), int(x) + 2):
                    share = (1 - abs(y - row)) * (1 - abs(x - column)) * scale**2
                    changes[0, row, column] += share * rises[index]
                    changes[1, row, column] += share
