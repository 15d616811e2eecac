"""Moving things, found from the events alone."""

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.jit import cached_njit
from evtrack.representations.activity import Places

CELLS_PER_EXTENT = 8
# Cells that are at most this far apart, across and down, belong to one blob.
JOINED_CELLS = 3
MAX_BLOBS = 16
UNLABELLED = -1


def find_blobs(places: Places, extent_px: float, min_px: float) -> list[Box]:
    """The bounds of the largest patches of moving pixels. Parts are joined that lie close for this extent."""
    if len(places[0]) < min_px:
        return []
    blobs = _join(*places, max(1, round(extent_px / CELLS_PER_EXTENT)), float(min_px)).tolist()
    blobs.sort(key=lambda blob: -blob[4])
    return [Box(left, top, right - left, bottom - top) for left, top, right, bottom, _ in blobs[:MAX_BLOBS]]


@cached_njit(nogil=True)
def _join(y: NDArray[np.intp], x: NDArray[np.intp], cell_px: int, min_px: float) -> NDArray[np.int32]:
    """(blobs, 5): left, top, right, bottom and number of pixels, for those with at least `min_px`."""
    left, top = x.min(), y[0]
    columns = (x.max() - left) // cell_px + 1 + 2 * JOINED_CELLS
    grid = np.zeros(((y[-1] - top) // cell_px + 1 + 2 * JOINED_CELLS) * columns, np.int32)
    cells = np.empty(len(x), np.int32)
    for index in range(len(x)):
        row, column = (
            (np.uint32(y[index] - top) // np.uint32(cell_px)),
            np.uint32(x[index] - left) // np.uint32(cell_px),
        )
        cells[index] = (np.int64(row) + JOINED_CELLS) * columns + np.int64(column) + JOINED_CELLS
        grid[cells[index]] = UNLABELLED
    blobs, stack, count = np.empty((len(x), 5), np.int32), np.empty(len(x), np.int32), 0
    for index in range(len(x)):
        if grid[cells[index]] == UNLABELLED:
            blobs[count] = x[index], y[index], 0, 0, 0
            count += 1
            _flood(grid, columns, cells[index], count, stack)
        label = grid[cells[index]] - 1
        blobs[label, 0], blobs[label, 2] = min(blobs[label, 0], x[index]), max(blobs[label, 2], x[index] + 1)
        blobs[label, 3], blobs[label, 4] = y[index] + 1, blobs[label, 4] + 1
    return blobs[:count][blobs[:count, 4] >= min_px]


@cached_njit(nogil=True)
def _flood(grid: NDArray[np.int32], columns: int, first: int, label: int, stack: NDArray[np.int32]) -> None:
    """Labels a cell of the flat `grid`, and all that are joined to it."""
    grid[first], stack[0], depth = label, first, 1
    while depth:
        depth -= 1
        centre = stack[depth]
        for down in range(-JOINED_CELLS, JOINED_CELLS + 1):
            for across in range(-JOINED_CELLS, JOINED_CELLS + 1):
                cell = np.uint32(centre + down * columns + across)
                if grid[cell] == UNLABELLED:
                    grid[cell], stack[depth] = label, cell
                    depth += 1
