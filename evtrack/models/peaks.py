"""The peaks of the head's maps, and the box of each."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from evtrack.jit import cached_njit, inner_njit, larger, smaller

MAX_CANDIDATES = 4
MIN_CANDIDATE_SCORE = 0.02
SAME_OBJECT_IOU = 0.5


def batch_peaks(maps: NDArray[np.float32], radius_cells: int) -> NDArray[np.float64]:
    """(batch, 5, cells, cells) to (peaks, 7): centre and size as fractions of the crop, score, prior, and item.

    An item's first peak is the best under the prior, a Hann window. Its other local maxima follow by score, without
    those whose box an earlier peak already has.
    """
    peaks, cells = np.empty((len(maps) * MAX_CANDIDATES, 7)), maps.shape[-1]
    room = np.empty((cells, cells), np.float32)
    return peaks[: write_peaks(peaks, room, np.ascontiguousarray(maps), _prior(cells), radius_cells)]


@cache
def _prior(cells: int) -> NDArray[np.float64]:
    profile = np.hanning(cells + 2)[1:-1]
    return np.outer(profile, profile)


@cached_njit(nogil=True, error_model="numpy", _nrt=False)
def write_peaks(
    peaks: NDArray[np.float64],
    untried: NDArray[np.float32],
    maps: NDArray[np.float32],
    prior: NDArray[np.float64],
    radius_cells: int,
) -> int:
    """Returns how many it wrote. `untried` is room for the scores of one item's local maxima."""
    count, cells = 0, len(prior)
    for item in range(len(maps)):
        first, best, row, column = count, -1.0, 0, 0
        for y in range(cells):
            for x in range(cells):
                level = maps[item, 0, y, x]
                if level * prior[y, x] > best:
                    best, row, column = level * prior[y, x], y, x
                is_peak = level >= MIN_CANDIDATE_SCORE and _is_local_maximum(maps[item, 0], y, x)
                untried[y, x] = level if is_peak else 0
        while count == first or (best > 0 and count < first + MAX_CANDIDATES):
            peak, is_new, best, untried[row, column] = peaks[count], True, 0.0, 0
            _vote_on_box(maps[item], row, column, radius_cells, peak)
            peak[4], peak[5], peak[6] = maps[item, 0, row, column], prior[row, column], item
            for earlier in range(first, count):
                is_new &= _iou(peaks[earlier], peak) < SAME_OBJECT_IOU
            count += is_new
            for y in range(cells):
                for x in range(cells):
                    if untried[y, x] > best:
                        best, row, column = untried[y, x], y, x
    return count


@inner_njit
def _is_local_maximum(score: NDArray[np.float32], row: int, column: int) -> bool:
    for other_row in range(larger(0, row - 1), smaller(len(score), row + 2)):
        for other_column in range(larger(0, column - 1), smaller(len(score), column + 2)):
            if score[other_row, other_column] > score[row, column]:
                return False
    return True


@inner_njit
def _vote_on_box(
    maps: NDArray[np.float32], peak_row: int, peak_column: int, radius_cells: int, box: NDArray[np.float64]
) -> None:
    """Writes into box[:4] the mean of the boxes round a peak, weighted by their squared scores."""
    cells = maps.shape[-1]
    x = y = w = h = votes = 0.0
    for row in range(larger(0, peak_row - radius_cells), smaller(cells, peak_row + radius_cells + 1)):
        for column in range(larger(0, peak_column - radius_cells), smaller(cells, peak_column + radius_cells + 1)):
            score = np.float64(maps[0, row, column])
            vote = score * score
            x += vote * (column + maps[3, row, column]) / cells
            y += vote * (row + maps[4, row, column]) / cells
            w += vote * maps[1, row, column]
            h += vote * maps[2, row, column]
            votes += vote
    box[0], box[1], box[2], box[3] = x / votes, y / votes, w / votes, h / votes


@inner_njit
def _iou(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    """Of two boxes given as centre and size."""
    overlap = area_a = area_b = 1.0
    for axis in range(2):
        side_a, side_b = a[2 + axis], b[2 + axis]
        overlap *= larger(smaller((side_a + side_b) / 2 - abs(a[axis] - b[axis]), smaller(side_a, side_b)), 0.0)
        area_a, area_b = area_a * side_a, area_b * side_b
    return overlap / (area_a + area_b - overlap)
