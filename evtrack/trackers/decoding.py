"""From the head's maps to a box on the sensor."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.nn.head import Maps
from evtrack.results import Overlay
from evtrack.trackers.contract import Estimate
from evtrack.trackers.crops import Crop
from evtrack.trackers.specs import Decoding


@cache
def centre_prior(cells: int) -> NDArray[np.float32]:
    """(cells, cells): a Hann window without its zero ends."""
    profile = np.hanning(cells + 2)[1:-1]
    return np.outer(profile, profile).astype(np.float32)


def decode(maps: Maps, search: Crop, previous: Box, decoding: Decoding, width: int, height: int) -> Estimate:
    """`maps` has a batch of one; `width` and `height` are the sensor's."""
    response, boxes = maps.score[0].float().cpu().numpy(), maps.boxes()[0].float().cpu().numpy()
    weighted = response * centre_prior(len(response))
    row, column = divmod(int(weighted.argmax()), len(response))
    radius = decoding.peak_radius_cells
    near = np.s_[..., max(0, row - radius) : row + radius + 1, max(0, column - radius) : column + radius + 1]
    votes = response[near].astype(np.float64) ** 2
    found = search.to_sensor(*((boxes[near] * votes).sum((1, 2)) / votes.sum()).tolist())
    kept = decoding.size_inertia * (1 - float(response[row, column]))
    box = Box.around(*found.centre, found.w + kept * (previous.w - found.w), found.h + kept * (previous.h - found.h))
    # A cell stands for centres within half a cell of its top-left corner, so the grid lies half a cell up and left.
    region, half_cell_px = search.region, search.region.w / len(response) / 2
    grid = Overlay(response, region._replace(x=region.x - half_cell_px, y=region.y - half_cell_px))
    return Estimate(clip(box, width, height, decoding.smallest_side_px), float(weighted[row, column]), region, grid)


def clip(box: Box, width: int, height: int, smallest_side_px: float) -> Box:
    """The box held on the sensor, and no smaller than `smallest_side_px`."""

    def clip_span(start: float, length: float, limit: int) -> tuple[float, float]:
        smallest = min(smallest_side_px, limit)
        low, high = min(max(start, 0), limit - smallest), min(max(start + length, smallest), limit)
        return low, max(smallest, high - low)

    (x, w), (y, h) = clip_span(box.x, box.w, width), clip_span(box.y, box.h, height)
    return Box(x, y, w, h)
