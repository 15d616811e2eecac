"""From the head's maps to candidate boxes on the sensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evtrack.boxes import Box
from evtrack.models.peaks import batch_peaks
from evtrack.nn.head import Maps
from evtrack.results import Overlay, Shelf
from evtrack.tracking.conduct import Decoding
from evtrack.tracking.protocol import Candidate, Search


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
    for x, y, w, h, score, prior, item in batch_peaks(values, decoding.peak_radius_cells).tolist():
        item = int(item)
        left, top, side, _ = regions[item]
        box = Box(left + (x - w / 2) * side, top + (y - h / 2) * side, w * side, h * side)
        found[item].append(Candidate(box, score, prior, searches[item], carries[item]))
    return found


def find_peaks(maps: NDArray[np.float32], radius_cells: int) -> NDArray[np.float64]:
    """(peaks, 6): `batch_peaks` for one item's maps."""
    return batch_peaks(maps[None], radius_cells)[:, :-1]
