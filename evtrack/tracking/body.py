"""What an object looks like in its own frame, which turns with it: a template of its brightness, and its box."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from evtrack.boxes import Box
from evtrack.tracking.pose_search import Floats

# A template's radius in cells, which are at least a pixel wide.
RADIUS_CELLS = 12
# It is the mean over this last share of the object's way, or over at most so many extents. A step adds at most so many.
MEMORY_SHARE, MEMORY_WAY, MAX_STEP_WAY = 0.3, 6, 0.2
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
        """Its level, which is ON less OFF events for each pixel that it comes to cover; and its opacity."""
        self.points, self.energy = np.zeros((0, 4), np.float32), 1e-6
        """The cells that are not clear, as for `best_pose`; and the sum of the squared levels."""
        self.way = 0.0
        """In extents: how far it has moved while it was learnt."""
        self._offset_px, self._side_px, self._stretch_px = 0j, (box.w + box.h) / 2, complex(box.w - box.h) / 2
        """Of its box: the centre in the template, the mean side, and the width's second harmonic over the angle."""

    def box_at(self, pose: Pose) -> Box:
        turn, side_px = cmath.rect(1, pose.angle), self._side_px
        centre = pose.position + self._offset_px * turn
        stretch_px = min(max((self._stretch_px * turn**2).real, -MAX_STRETCH * side_px), MAX_STRETCH * side_px)
        return Box.around(centre.real, centre.imag, side_px + stretch_px, side_px - stretch_px)

    def learn(self, levels: Floats, found: Box, expected: Box, angle: float, way_px: float) -> float:
        """Takes in a step's levels, turned like the template, and its box. Returns the share by which they count."""
        way, turn = min(way_px / self._side_px, MAX_STEP_WAY), cmath.rect(1, angle)
        self.way += way
        rate = way / min(MEMORY_WAY, MEMORY_SHARE * self.way + way + 1e-3)
        self._offset_px += min(1, 2 * rate) * (found.position - expected.position) / turn
        self._stretch_px += min(1, 2 * rate) * (found.w - found.h - expected.w + expected.h) / 2 / turn**2
        self._side_px += rate * ((found.w + found.h) / 2 - self._side_px)
        level = self.template[..., 0] + rate * (levels - self.template[..., 0])
        squares = level * level
        self.energy = float(squares.sum()) + 1e-6
        usual = math.sqrt(np.vdot(squares, squares) / self.energy) + 1e-6
        opacity = ((np.abs(level) / usual - CLEAR_SHARE) / (OPAQUE_SHARE - CLEAR_SHARE)).clip(0, 1)
        self.template[..., 0], self.template[..., 1] = level, opacity
        rows, columns = opacity.nonzero()
        self.points = np.empty((len(rows), 4), np.float32)
        self.points[:, 0], self.points[:, 1] = columns - self.radius_cells, rows - self.radius_cells
        self.points[:, 2:] = self.template[rows, columns]
        return rate

    def recentre(self) -> complex:
        """Moves the template's middle to its box's centre, by whole cells so as not to blur it. Returns how far."""
        x, y = round(self._offset_px.real / self.cell_px), round(self._offset_px.imag / self.cell_px)
        if shift_px := complex(x, y) * self.cell_px:
            self.template = np.roll(self.template, (-y, -x), (0, 1))
            self.points[:, :2] -= x, y
            self._offset_px -= shift_px
        return shift_px
