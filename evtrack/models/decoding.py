"""From the head's maps to candidate boxes on the sensor."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evtrack.boxes import Box
from evtrack.jit import cached_njit
from evtrack.nn.head import Maps
from evtrack.results import Overlay, Shelf
from evtrack.tracking.conduct import Decoding
from evtrack.tracking.protocol import Candidate, Search

MAX_CANDIDATES = 4
MIN_CANDIDATE_SCORE = 0.02
SAME_OBJECT_IOU = 0.5


def pack_maps(maps: Maps) -> Tensor:
    """(batch, 5, cells, cells): score, width, height, x offset and y offset, to go to the host in one copy."""
    return torch.cat([maps.score[:, None], maps.size, maps.offset], dim=1)


def decode(
    maps: Tensor,
    regions: Sequence[Box],
    decoding: Decoding,
    shelves: Sequence[tuple[Shelf, ...]],
    masks: Sequence[Overlay] | None = None,
    carries: Sequence[Any] | None = None,
) -> list[list[Candidate]]:
    """The candidates in each search region. The maps are (batch, 5, cells, cells), from `pack_maps`."""
    # All that needs no values comes first, while a GPU is still at work.
    count, _, cells, _ = maps.shape
    scores, nothing, searches = np.empty((count, cells, cells), np.float32), [None] * count, []
    for region, own_scores, own_masks, own_shelves in zip(regions, scores, masks or nothing, shelves, strict=True):
        left, top, side, _ = region
        # A cell stands for centres within half a cell of its top-left corner, so the grid lies half a cell up and left.
        half_cell_px = side / cells / 2
        response = Overlay(own_scores.view, Box(left - half_cell_px, top - half_cell_px, side, side))
        searches.append(Search(region, response, own_masks, own_shelves))
    found: list[list[Candidate]] = [[] for _ in regions]
    carries = carries or nothing
    values = np.ascontiguousarray(maps.cpu().numpy())
    scores[:] = values[:, 0]
    peaks, items = _find_all_peaks(values, decoding.peak_radius_cells)
    for (x, y, w, h, score, prior), item in zip(peaks.tolist(), items.tolist(), strict=True):
        left, top, side, _ = regions[item]
        box = Box(left + (x - w / 2) * side, top + (y - h / 2) * side, w * side, h * side)
        found[item].append(Candidate(box, score, prior, searches[item], carries[item]))
    return found


@cached_njit(nogil=True)
def _find_all_peaks(maps: NDArray[np.float32], radius_cells: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The rows of `find_peaks` for a whole batch, and the item of each."""
    peaks, items, count = np.empty((len(maps) * MAX_CANDIDATES, 6)), np.empty(len(maps) * MAX_CANDIDATES, np.int64), 0
    for item in range(len(maps)):
        for peak in find_peaks(maps[item], radius_cells):
            for column in range(6):
                peaks[count, column] = peak[column]
            items[count] = item
            count += 1
    return peaks[:count], items[:count]


@cached_njit(nogil=True)
def find_peaks(maps: NDArray[np.float32], radius_cells: int) -> NDArray[np.float64]:
    """The peaks of one response, as (peaks, 6): centre and size as fractions of the crop, score, and prior.

    The first is the best under the prior, a Hann window. The other local maxima follow by score, without those whose
    box an earlier peak already has.
    """
    score, cells = maps[0], maps.shape[-1]
    profile, ranks = np.empty(cells), np.empty((cells, cells))
    for cell in range(cells):
        profile[cell] = math.sin(math.pi * (cell + 1) / (cells + 1)) ** 2
    for row in range(cells):
        for column in range(cells):
            ranks[row, column] = score[row, column] * profile[row] * profile[column]
    row, column = _highest(ranks)
    for other_row in range(cells):
        for other_column in range(cells):
            level = score[other_row, other_column]
            is_peak = level >= MIN_CANDIDATE_SCORE and _is_local_maximum(score, other_row, other_column)
            ranks[other_row, other_column] = level if is_peak else 0
    peaks, count = np.empty((MAX_CANDIDATES, 6)), np.int64(0)
    while count < MAX_CANDIDATES and (count == 0 or ranks[row, column] > 0):
        ranks[row, column] = 0
        _vote_on_box(maps, row, column, radius_cells, peaks[count])
        peaks[count, 4], peaks[count, 5] = score[row, column], profile[row] * profile[column]
        is_new = True
        for earlier in range(count):
            is_new &= _iou(peaks[earlier], peaks[count]) < SAME_OBJECT_IOU
        count += is_new
        row, column = _highest(ranks)
    return peaks[:count]


@cached_njit(nogil=True)
def _highest(values: NDArray[np.float64]) -> tuple[int, int]:
    """The first such cell. NumPy's `argmax` takes Numba a second to compile."""
    best, place = -1.0, (0, 0)
    for row in range(len(values)):
        for column in range(len(values)):
            if values[row, column] > best:
                best, place = values[row, column], (row, column)
    return place


@cached_njit(nogil=True)
def _is_local_maximum(score: NDArray[np.float32], row: int, column: int) -> bool:
    for other_row in range(max(0, row - 1), min(len(score), row + 2)):
        for other_column in range(max(0, column - 1), min(len(score), column + 2)):
            if score[other_row, other_column] > score[row, column]:
                return False
    return True


@cached_njit(nogil=True, error_model="numpy")
def _vote_on_box(
    maps: NDArray[np.float32], peak_row: int, peak_column: int, radius_cells: int, box: NDArray[np.float64]
) -> None:
    """Writes into box[:4] the mean of the boxes round a peak, weighted by their squared scores."""
    cells = maps.shape[-1]
    x = y = w = h = votes = 0.0
    for row in range(max(0, peak_row - radius_cells), min(cells, peak_row + radius_cells + 1)):
        for column in range(max(0, peak_column - radius_cells), min(cells, peak_column + radius_cells + 1)):
            vote = np.float64(maps[0, row, column]) ** 2
            x += vote * (column + maps[3, row, column]) / cells
            y += vote * (row + maps[4, row, column]) / cells
            w += vote * maps[1, row, column]
            h += vote * maps[2, row, column]
            votes += vote
    box[0], box[1], box[2], box[3] = x / votes, y / votes, w / votes, h / votes


@cached_njit(nogil=True, error_model="numpy")
def _iou(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    """Of two boxes given as centre and size."""
    across = min((a[2] + b[2]) / 2 - abs(a[0] - b[0]), a[2], b[2])
    down = min((a[3] + b[3]) / 2 - abs(a[1] - b[1]), a[3], b[3])
    overlap = max(across, 0.0) * max(down, 0.0)
    return overlap / (a[2] * a[3] + b[2] * b[3] - overlap)
