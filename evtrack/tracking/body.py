"""What an object looks like in its own frame, which turns with it: a template of its brightness, and its box."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from evtrack.boxes import Box
from evtrack.tracking.pose_search import Floats

# A template's radius in cells, which are at least a pixel wide.
RADIUS_CELLS = 14
# It is the mean over this last share of the object's way, or over at most so many extents.
MEMORY_SHARE, MEMORY_WAY = 0.3, 6
# A step that would count for less than this share is left out, and the next one counts for both.
MIN_RATE = 0.03
# Shares of the template's usual level: a cell is clear below the first, and opaque above the second.
CLEAR_SHARE, OPAQUE_SHARE = 0.1, 0.5
# A box's width differs from its mean side by at most this share.
MAX_STRETCH = 0.9


class Pose(NamedTuple):
    position: complex
    angle: float


class Body:
    def __init__(self, box: Box) -> None:
        radius_px = 0.55 * math.hypot(box.w, box.h) + 1
        self.cell_px = max(1.0, radius_px / RADIUS_CELLS)
        self.radius_cells = round(radius_px / self.cell_px)
        self.template = np.zeros((2 * self.radius_cells + 1, 2 * self.radius_cells + 1, 2), np.float32)
        """Its level, which is the rise of each pixel that it comes to cover; and its opacity."""
        self._sums = self.template.copy()
        """Running means of the weighted levels, and of the weights."""
        self.points, self.energy = np.zeros((4, 0), np.float32), 1e-6
        """The cells that are not clear, as for `best_pose`; and the sum of the squared levels."""
        self.bounds = 0.0, 0.0
        """The lowest and the highest level that it may show."""
        self.way = self._learnt_way = 0.0
        """In extents: how far it has moved in steps that it could learn from, in all and up to the last it did."""
        self._offset_px, self._side_px, self._stretch_px = 0j, (box.w + box.h) / 2, complex(box.w - box.h) / 2
        """Of its box: the centre in the template, the mean side, and the width's second harmonic over the angle."""

    def box_at(self, pose: Pose) -> Box:
        turn, side_px = cmath.rect(1, pose.angle), self._side_px
        centre = pose.position + self._offset_px * turn
        stretch_px = min(max((self._stretch_px * turn**2).real, -MAX_STRETCH * side_px), MAX_STRETCH * side_px)
        return Box.around(centre.real, centre.imag, side_px + stretch_px, side_px - stretch_px)

    def rate_after(self, way_px: float) -> float:
        """Takes in a step's way. Returns the share by which to `learn` from that step, which may be zero."""
        self.way += way_px / self._side_px
        way = self.way - self._learnt_way
        rate = way / (way + min(MEMORY_WAY, MEMORY_SHARE * self.way) + 1e-3)
        return rate if rate >= MIN_RATE else 0

    def learn_box(self, found: Box, expected: Box, angle: float, rate: float) -> None:
        turn = cmath.rect(1, angle)
        self._offset_px += min(1, 2 * rate) * (found.position - expected.position) / turn
        self._stretch_px += min(1, 2 * rate) * (found.w - found.h - expected.w + expected.h) / 2 / turn**2
        self._side_px += rate * ((found.w + found.h) / 2 - self._side_px)

    def learn(self, seen: Floats, rate: float) -> complex:
        """seen: like the template, a step's weighted levels and their weights. Returns how far its middle has moved."""
        self._sums += rate * (seen - self._sums)
        # Towards its box's centre, by whole cells so as not to blur it.
        x, y = int(self._offset_px.real / self.cell_px), int(self._offset_px.imag / self.cell_px)
        if shift_px := complex(x, y) * self.cell_px:
            self._sums, self._offset_px = np.roll(self._sums, (-y, -x), (0, 1)), self._offset_px - shift_px
        level = self._sums[..., 0] / (self._sums[..., 1] + 1e-6)
        squares = level * level
        self.energy, self._learnt_way = float(squares.sum()) + 1e-6, self.way
        usual = math.sqrt(np.vdot(squares, squares) / self.energy) + 1e-6
        opacity = ((np.abs(level) / usual - CLEAR_SHARE) / (OPAQUE_SHARE - CLEAR_SHARE)).clip(0, 1)
        self.template[..., 0], self.template[..., 1] = level, opacity
        self.bounds = float(level.min()) - OPAQUE_SHARE * usual, float(level.max()) + OPAQUE_SHARE * usual
        rows, columns = opacity.nonzero()
        places = columns - self.radius_cells, rows - self.radius_cells
        self.points = np.array([*places, *self.template[rows, columns].T], np.float32)
        return shift_px
