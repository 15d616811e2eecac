"""From the head's maps to a box on the sensor."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from evtrack.boxes import Box
from evtrack.nn.head import Maps
from evtrack.nn.runner import when_asked
from evtrack.representations.streams import Frame
from evtrack.results import Overlay
from evtrack.trackers.contract import Estimate
from evtrack.trackers.crops import Crop
from evtrack.trackers.specs import Decoding


@cache
def _cell_tables(cells: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """For the cells in reading order: a Hann window without its zero ends, and (2, cells²) their x and y."""
    profile, index = torch.hann_window(cells + 2, periodic=False, dtype=torch.float64)[1:-1], torch.arange(cells)
    places = torch.stack(torch.meshgrid(index, index, indexing="xy")).flatten(1)
    return torch.outer(profile, profile).flatten().float().to(device), places.float().to(device)


def merge_half_turn(maps: Maps) -> Maps:
    """From a batch of a crop and its half turn, to a batch of one. Each view's boxes count by its score."""

    def upright(pair: Tensor, sign: int = 1) -> Tensor:
        # Cell i is the place i, which a half turn takes to cells − i. So the first row and column have no partner.
        both = torch.stack([pair[0], pair[0]])
        both[1, ..., 1:, 1:] = sign * pair[1, ..., 1:, 1:].flip(-2, -1)
        return both

    scores = upright(maps.score)
    shares = (scores / scores.sum(0))[:, None]
    size, offset = ((shares * part).sum(0, keepdim=True) for part in (upright(maps.size), upright(maps.offset, -1)))
    return Maps(scores.mean(0, keepdim=True), size, offset)


def find_peak(maps: Maps, radius_cells: int) -> Tensor:
    """(6,) for a batch of one: the centre in cells, the size as fractions, and the peak with and without the prior.

    It runs on the network's device, so that only these six numbers have to come back.
    """
    response, (prior, places) = maps.score.flatten(), _cell_tables(maps.score.shape[-1], maps.score.device)
    score, peak = (response * prior).max(0, keepdim=True)
    votes = response.square() * ((places - places.index_select(1, peak)).abs().amax(0) <= radius_cells)
    boxes = torch.cat([places + maps.offset.reshape(2, -1), maps.size.reshape(2, -1)])
    return torch.cat([(boxes * votes).sum(1) / votes.sum(), score, response.index_select(0, peak)])


def decode(
    peak: Sequence[float], response: Tensor, search: Crop, previous: Box, decoding: Decoding, frame: Frame
) -> Estimate:
    """`peak` comes from `find_peak`; response: (cells, cells)."""
    (x_cells, y_cells, w, h, score, plain_score), cells = peak, len(response)
    found = search.to_sensor(x_cells / cells, y_cells / cells, w, h)
    kept = decoding.size_inertia * (1 - plain_score)
    box = Box.around(*found.centre, found.w + kept * (previous.w - found.w), found.h + kept * (previous.h - found.h))
    # A cell stands for centres within half a cell of its top-left corner, so the grid lies half a cell up and left.
    region, half_cell_px = search.region, search.region.w / cells / 2
    grid = Overlay(when_asked(response), region._replace(x=region.x - half_cell_px, y=region.y - half_cell_px))
    return Estimate(clip(box, frame.width, frame.height, decoding.smallest_side_px), score, region, grid)


def clip(box: Box, width: int, height: int, smallest_side_px: float) -> Box:
    """The box held on the sensor, and no smaller than `smallest_side_px`."""

    def clip_span(start: float, length: float, limit: int) -> tuple[float, float]:
        smallest = min(smallest_side_px, limit)
        low, high = min(max(start, 0), limit - smallest), min(max(start + length, smallest), limit)
        return low, max(smallest, high - low)

    (x, w), (y, h) = clip_span(box.x, box.w, width), clip_span(box.y, box.h, height)
    return Box(x, y, w, h)
