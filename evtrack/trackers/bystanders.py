"""Follow the motion that is known not to be the target, so that it is never mistaken for the target's return."""

from typing import NamedTuple

import cv2
import numpy as np

from evtrack.boxes import Box
from evtrack.representations.activity import Motion

CELLS_PER_EXTENT = 6
# A bystander's faint parts come and go, and it may pause; its place stays its own for this many windows.
MEMORY_WINDOWS = 5
SPLIT_WINDOWS = 5


class Blob(NamedTuple):
    box: Box
    moving_px: int
    is_new: bool
    """It touches no motion seen in the last few windows."""
    label: int


class Bystanders:
    """Works on a coarse grid, whose cells are a fraction of the target's size."""

    def __init__(self, extent_px: float) -> None:
        self._cell_px = max(2, round(extent_px / CELLS_PER_EXTENT))
        self._windows_left = np.zeros((1, 1), np.uint8)
        self._labels = np.zeros((1, 1), np.int32)

    def blobs(self, motion: Motion) -> list[Blob]:
        """The connected patches of this window's motion. Call `settle` before the next window."""
        cell_px = self._cell_px
        rows, columns = (-(-side // cell_px) for side in (motion.height, motion.width))
        y, x = motion.everywhere
        cells = np.zeros((rows, columns), np.uint8)
        cells[y // cell_px, x // cell_px] = 1
        grown = cv2.dilate(cells, np.ones((3, 3), np.uint8))
        count, labels, stats, _ = cv2.connectedComponentsWithStats(grown)
        self._labels = np.asarray(labels, np.int32)
        self._windows_left = np.broadcast_to(self._windows_left, cells.shape)
        known = np.bincount(self._labels[self._windows_left > 0], minlength=count)
        moving_px = np.bincount(self._labels[y // cell_px, x // cell_px], minlength=count)
        return [
            Blob(Box(*(stats[label, :4] * cell_px).tolist()), int(moving_px[label]), not known[label], label)
            for label in range(1, count)
        ]

    def settle(self, others: list[Blob]) -> None:
        """Remember these blobs as bystanders."""
        theirs = np.isin(self._labels, [blob.label for blob in others])
        self._windows_left = np.where(theirs, MEMORY_WINDOWS, np.maximum(self._windows_left, 1) - 1).astype(np.uint8)


def group(blobs: list[Blob], gap_px: float) -> list[Box]:
    """The bounds of each set of blobs that lie within `gap_px` of one another: about one per object."""
    groups: list[Box] = []
    for blob in blobs:
        box = blob.box
        while near := [g for g in groups if g.touches(Box.around(*box.centre, box.w + 2 * gap_px, box.h + 2 * gap_px))]:
            groups = [g for g in groups if g not in near]
            left, top = (min(part[axis] for part in (box, *near)) for axis in (0, 1))
            right, bottom = (max(part[axis] + part[axis + 2] for part in (box, *near)) for axis in (0, 1))
            box = Box(left, top, right - left, bottom - top)
        groups.append(box)
    return groups


class Census:
    """Counts the moving objects. If one passes over a resting target and two come away, the target is one of them."""

    def __init__(self) -> None:
        self._usual = self._windows_above = 0

    def has_extra(self, objects: int, newcomers: int, is_suspicious: bool) -> bool:
        """Call once a window. `newcomers` appeared away from the target, so they explain a rise."""
        self._usual = max(self._usual, objects * (not is_suspicious), 1) + newcomers * (
            objects + newcomers > self._usual
        )
        self._windows_above = self._windows_above + 1 if objects > self._usual else 0
        return self._windows_above >= SPLIT_WINDOWS
