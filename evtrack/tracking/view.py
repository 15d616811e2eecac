"""One step's window, as one track sees it. Where tracks touch, each looks past the others' events."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.jit import cached_njit
from evtrack.representations.activity import Motion
from evtrack.representations.masking import MaskedWindow
from evtrack.representations.observation import Observation

# In box sizes: what may be a track's own, and what may be a rival's.
OWN_REACH, RIVAL_REACH = 1.1, 1.25
# Likewise: what a rival may cover. Where that is everything, this share of a box is taken to show what all of it does.
COVER_REACH, COVERED_SHARE = 1.15, 0.05
# The open part of a box is silent if it has less than this share of the moving pixels that are due to it.
SILENT_SHARE, CHANCE_PX = 0.4, 3


class View(NamedTuple):
    frame: Observation
    motion: Motion
    t_us: float
    """The window's middle."""
    sensor: Box
    rivals: tuple[Box, ...] = ()
    """Where the tracks that touch this one are expected."""

    @classmethod
    def of(cls, frame: Observation, motion: Motion) -> "View":
        window = frame.window
        return cls(frame, motion, (window.t_start_us + window.t_end_us) / 2, Box(0, 0, frame.width, frame.height))

    def frame_for(self, box: Box) -> Observation:
        """The frame without the rivals' events, for a track in `box`. A network would put one box round them all."""
        if not self.rivals:
            return self.frame
        x, y, w, h = reduce(Box.union, (rival.scaled(RIVAL_REACH) for rival in self.rivals)).intersection(self.sensor)
        left, top, is_shown = int(x), int(y), np.ones((int(h) + 2, int(w) + 2), bool)
        _hide_rivals(is_shown, left, top, np.array([box, *self.rivals], float))
        return replace(self.frame, window=MaskedWindow(self.frame.window, left, top, is_shown))

    def own_px(self, box: Box) -> int:
        """The box's moving pixels that no rival covers."""
        if not self.rivals:
            return self.motion.count(box)
        return _count_open(*self.motion.within(box), np.array(self.rivals, float))

    def share_round(self, box: Box, reach: float) -> float:
        """The share of moving pixels round the box, out to this many box sizes."""
        region = box.scaled(reach).intersection(self.sensor)
        return (self.motion.count(region) - self.motion.count(box)) / max(region.w * region.h, 1)

    def open_share(self, box: Box) -> float:
        """The share of the box that no rival covers."""
        share = 1.0
        for rival in self.rivals:
            _, _, w, h = box.intersection(rival.scaled(COVER_REACH))
            share *= 1 - w * h / (box.w * box.h)
        return share

    def likely_px(self, box: Box) -> float:
        """How many of the box's moving pixels are its own object's, to judge by the part that no rival covers."""
        moving_px = self.motion.count(box)
        return min(moving_px, (self.own_px(box) + COVERED_SHARE * moving_px) / (self.open_share(box) + COVERED_SHARE))

    def is_rivals(self, box: Box, usual_px: float) -> bool:
        """Whether the box fires only where a rival covers it. An object of its own would show in the open part."""
        due_px = self.open_share(box) * min(self.motion.count(box), usual_px)
        return self.own_px(box) + CHANCE_PX < SILENT_SHARE * (due_px + CHANCE_PX)


@cached_njit(nogil=True, error_model="numpy", _nrt=False)
def _hide_rivals(is_shown: NDArray[np.bool_], left: int, top: int, boxes: NDArray[np.float64]) -> None:
    """is_shown: the pixels from (left, top) on. boxes: (1 + rivals, 4), the track's own first."""
    for rival in range(1, len(boxes)):
        for row in range(is_shown.shape[0]):
            for column in range(is_shown.shape[1]):
                x, y = left + column, top + row
                own = _reach(x, y, boxes, 0)
                is_shown[row, column] &= (own <= OWN_REACH) | (_reach(x, y, boxes, rival) >= min(own, RIVAL_REACH))


@cached_njit(nogil=True)
def _count_open(y: NDArray[np.intp], x: NDArray[np.intp], rivals: NDArray[np.float64]) -> int:
    count = 0
    for index in range(len(x)):
        is_open = True
        for rival in range(len(rivals)):
            is_open &= _reach(x[index], y[index], rivals, rival) > COVER_REACH
        count += is_open
    return count


@cached_njit(nogil=True, inline="always", error_model="numpy")
def _reach(x: int, y: int, boxes: NDArray[np.float64], index: int) -> float:
    """By how much a box must be scaled to reach a pixel's centre."""
    left, top, w, h = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
    return max(abs((2 * (x - left) + 1) / w - 1), abs((2 * (y - top) + 1) / h - 1))
