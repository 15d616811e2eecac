"""Shift a replay's boxes so that they follow their objects to a fraction of a pixel.

The model's boxes never drift, but they jitter, and they miss what happens within a step. Registration is precise from
one row to the next, but drifts. So each box is shifted by its registered offset, less the mean offset round it.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from evtrack.boxes import Box
from evtrack.measuring.revision import Revision
from evtrack.representations.observation import Observation
from evtrack.representations.window_reader import WindowReader
from evtrack.representations.windows import Window, single_window
from evtrack.results import Result
from evtrack.tracking.engine import Engine
from evtrack.tracking.protocol import Tracker
from evtrack.tracking.registration import Registration

# The offsets are averaged over a short and a long way, in box extents, but over at most so many rows to each side.
REACH_WAYS, REACH_ROWS = (0.3, 1.5), 128
# In box extents: the most that a box is shifted for what differs from the short mean, and for what that differs from
# the long one. The second is the model's usual error; more is drift, as where a walker's legs mislead the registration.
MAX_QUICK_SHIFT, MAX_SLOW_SHIFT = 0.15, 0.03
MAX_SMALL_SHIFT_PX = 2
# The first and the second, from five rows.
DERIVATIVES = np.array([[1, -8, 0, 8, -1], [-1, 16, -30, 16, -1]]) / 12
KEPT_ROWS = 2 * REACH_ROWS + 2
# So many windows are read again at a time.
BLOCK_WINDOWS = 16


class RefinedEngine(Engine):
    """Its rows also wait for those that they are refined from. A target's first row stays as it was drawn."""

    def __init__(self, tracker: Tracker, reader: WindowReader) -> None:
        super().__init__(tracker, reader)
        self._windows = PastWindows(reader)
        self._revision = Revision(partial(Refiner, self._windows))

    def start(self, row: Observation, boxes: Mapping[str, Box]) -> list[Result]:
        return self._refined(super().start(row, boxes))

    def join(self, name: str, box: Box, windows: Iterator[Observation]) -> list[Result]:
        return self._refined(super().join(name, box, windows))

    def advance(self, row: Observation) -> list[Result]:
        rows = self._refined(super().advance(row))
        # Without a target, no later row would show that the last one has ended.
        return rows if self.targets else rows + self.finish()

    def finish(self) -> list[Result]:
        return self._refined(super().finish()) + self._revision.finish()

    def _refined(self, rows: list[Result]) -> list[Result]:
        if rows:
            self._windows.end_us = rows[-1].t_us
        return self._revision.add(rows)


class PastWindows:
    """Rows that have waited long need events that the reader has let go. Those are read again, a block at a time."""

    def __init__(self, reader: WindowReader) -> None:
        self.source, self._reader, self._block = reader.source, reader, Window(0, 0, ())
        self.end_us = 0
        """Of the last window that will be asked for soon."""

    def at(self, start_us: int, end_us: int) -> Window:
        if start_us < self._block.t_start_us or end_us > self._block.t_end_us:
            block_end_us = min(start_us + BLOCK_WINDOWS * (end_us - start_us), self.end_us)
            self._block = self._reader.window(start_us, max(end_us, block_end_us))
        if (start_us, end_us) == (self._block.t_start_us, self._block.t_end_us):
            return self._block
        return single_window(self._block.pieces, start_us, end_us)


class Pending(NamedTuple):
    row: Result
    box: Box
    moments: tuple[float, float]
    """As in `Registration`."""


class Refiner:
    """For one target. A stretch is a run of rows in which it is neither lost nor held in place."""

    def __init__(self, windows: PastWindows) -> None:
        self._windows, self._shift_px = windows, 0j
        self._previous: Result | None = None
        self._pending = deque[Pending]()
        self._is_first_stretch = True
        self._begin_stretch()

    def add(self, row: Result) -> list[Result]:
        previous, self._previous = self._previous, row
        is_held = row.state == "resting" or (row.state == "uncertain" and previous and previous.box == row.box)
        if row.box is None or is_held:
            rows = self.finish()
            self._shift_px = self._shift_px if row.box else 0
            return [*rows, self._shifted(row, row.box) if row.box else row]
        self._register(row, row.box, previous.box if previous and previous.box else row.box)
        if previous is None:
            return [row]
        self._pending.append(Pending(row, row.box, self._registration.moments))
        rows = []
        while self._places[-1, 1] - self._places[-len(self._pending), 1] > 1:
            rows.append(self._release())
        return rows

    def finish(self) -> list[Result]:
        rows = [self._release() for _ in range(len(self._pending))]
        if len(self._places):
            self._begin_stretch()
        self._is_first_stretch = False
        return rows

    def _begin_stretch(self) -> None:
        self._registration = Registration()
        self._offsets_px, self._places = np.zeros(0, complex), np.zeros((0, 2))
        """Of the pending rows, and the ones before that they still need. Places are along the way, in each reach."""

    def _register(self, row: Result, box: Box, previous: Box) -> None:
        way, velocity_px_s = abs(box.position - previous.position) / box.extent_px, row.velocity_px_s or (0, 0)
        window = self._windows.at(row.t_start_us, row.t_us)
        self._registration.add(window, box, complex(*velocity_px_s) / 1e6, way)
        lasts = self._places[-1].tolist() if len(self._places) else (0, 0)
        place = [last + max(way / reach, 1 / REACH_ROWS) for last, reach in zip(lasts, REACH_WAYS, strict=True)]
        self._places = np.concatenate([self._places[-KEPT_ROWS:], [place]])
        self._offsets_px = np.concatenate([self._offsets_px[-KEPT_ROWS:], [self._registration.offset_px]])

    def _release(self) -> Result:
        offsets_px, index = self._offsets_px, len(self._places) - len(self._pending)
        row, box, (mean, mean_square) = self._pending.popleft()
        weights = np.maximum(1 - np.abs(self._places - self._places[index]), 0)
        if self._is_first_stretch:
            # Within the short reach of the operator's box, the boxes are still on their way from it to the model's.
            weights *= np.minimum(self._places[:, :1], 1) ** 4
        short_px, long_px = (offsets_px @ weights / weights.sum(axis=0)).tolist()
        # Events gather where the object is fastest, and their mean cuts off its turns. A parabola through the
        # neighbouring offsets carries it to the window's middle.
        slope_px, bend_px = (DERIVATIVES @ offsets_px.take(range(index - 2, index + 3), mode="clip")).tolist()
        own_px = offsets_px.item(index) - slope_px * mean - bend_px * mean_square / 2
        quick_px = _limited(own_px - short_px, max(MAX_SMALL_SHIFT_PX, MAX_QUICK_SHIFT * box.extent_px))
        self._shift_px = quick_px + _limited(short_px - long_px, MAX_SLOW_SHIFT * box.extent_px)
        return self._shifted(row, box)

    def _shifted(self, row: Result, box: Box) -> Result:
        """A box stays on the sensor, and one that a border has cut off stays at that border."""
        source, shift_px = self._windows.source, self._shift_px
        x_room = max(0, min(box.x, source.width - box.x - box.w))
        y_room = max(0, min(box.y, source.height - box.y - box.h))
        x, y = min(max(shift_px.real, -x_room), x_room), min(max(shift_px.imag, -y_room), y_room)
        return replace(row, box=box.shifted(complex(x, y)))


def _limited(shift_px: complex, max_px: float) -> complex:
    return shift_px * max_px / max(abs(shift_px), max_px)
