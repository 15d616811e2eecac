"""Follow the motion that is known not to be the target, so that it is never mistaken for the target's return."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box

CELLS_PER_EXTENT = 6
# A bystander's faint parts come and go, and it may pause; its place stays its own for this many windows.
MEMORY_WINDOWS = 5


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

    def blobs(self, moving: NDArray[np.bool_]) -> list[Blob]:
        """The connected patches of this window's motion. Call `settle` before the next window."""
        cell_px = self._cell_px
        rows, columns = (-(-side // cell_px) for side in moving.shape)
        y, x = np.divmod(np.flatnonzero(moving), moving.shape[1])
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
