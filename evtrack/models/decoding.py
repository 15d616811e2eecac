"""From the head's maps to candidate boxes on the sensor."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evtrack.boxes import Box
from evtrack.jit import cached_njit, inner_njit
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
    values = maps.cpu().numpy()
    scores[:] = values[:, 0]
    for x, y, w, h, score, prior, item in _batch_peaks(values, decoding.peak_radius_cells).tolist():
        item = int(item)
        left, top, side, _ = regions[item]
        box = Box(left + (x - w / 2) * side, top + (y - h / 2) * side, w * side, h * side)
        found[item].append(Candidate(box, score, prior, searches[item], carries[item]))
    return found


def find_peaks(maps: NDArray[np.float32], radius_cells: int) -> NDArray[np.float64]:
    """The peaks of one response, as (peaks, 6): centre and size as fractions of the crop, score, and prior.

    The first is the best under the prior, a Hann window. The other local maxima follow by score, without those whose
    box an earlier peak already has.
    """
    return _batch_peaks(maps[None], radius_cells)[:, :-1]


def _batch_peaks(maps: NDArray[np.float32], radius_cells: int) -> NDArray[np.float64]:
    """(peaks, 7): the rows of `find_peaks` for a whole batch, each followed by the index of its item."""
    peaks, cells = np.empty((len(maps) * MAX_CANDIDATES, 7)), maps.shape[-1]
    room = np.empty((cells, cells), np.float32)
    return peaks[: _write_peaks(peaks, room, np.ascontiguousarray(maps), _prior(cells), radius_cells)]


@cache
def _prior(cells: int) -> NDArray[np.float64]:
    profile = np.hanning(cells + 2)[1:-1]
    return np.outer(profile, profile)


@cached_njit(nogil=True, error_model="numpy", _nrt=False)
def _write_peaks(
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
    for other_row in range(max(0, row - 1), min(len(score), row + 2)):
        for other_column in range(max(0, column - 1), min(len(score), column + 2)):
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
    for row in range(max(0, peak_row - radius_cells), min(cells, peak_row + radius_cells + 1)):
        for column in range(max(0, peak_column - radius_cells), min(cells, peak_column + radius_cells + 1)):
            vote = np.float64(maps[0, row, column]) ** 2
            x += vote * (column + maps[3, row, column]) / cells
            y += vote * (row + maps[4, row, column]) / cells
            w += vote * maps[1, row, column]
            h += vote * maps[2, row, column]
            votes += vote
    box[0], box[1], box[2], box[3] = x / votes, y / votes, w / votes, h / votes


@inner_njit
def _iou(a: NDArray[np.float64], b: NDArray[np.float64]) -> float:
    """Of two boxes given as centre and size."""
    across = min((a[2] + b[2]) / 2 - abs(a[0] - b[0]), min(a[2], b[2]))
    down = min((a[3] + b[3]) / 2 - abs(a[1] - b[1]), min(a[3], b[3]))
    overlap = max(across, 0.0) * max(down, 0.0)
    return overlap / (a[2] * a[3] + b[2] * b[3] - overlap)
