"""From the head's maps to a box on the sensor."""

from collections.abc import Sequence
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional as F

from evtrack.boxes import Box
from evtrack.nn.head import Maps
from evtrack.nn.runner import when_asked
from evtrack.representations.streams import Frame
from evtrack.results import Overlay
from evtrack.trackers.contract import Candidate, Estimate
from evtrack.trackers.crops import Crop
from evtrack.trackers.specs import Decoding

MAX_CANDIDATES = 4
MIN_CANDIDATE_SCORE = 0.02
SAME_OBJECT_IOU = 0.5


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


def find_peaks(maps: Maps, radius_cells: int) -> Tensor:
    """(batch, 6): the best box's centre and size as fractions of the crop, and its score with and without the prior.

    It runs on the network's device, so that only these six numbers have to come back.
    """
    response, cells = maps.score.flatten(1), maps.score.shape[-1]
    prior, places = _cell_tables(cells, response.device)
    score, peak = (response * prior).max(1, keepdim=True)
    votes = response.square() * (
        (places[:, None] - places.index_select(1, peak[:, 0])[..., None]).abs().amax(0) <= radius_cells
    )
    boxes = torch.cat([(places + maps.offset.flatten(2)) / cells, maps.size.flatten(2)], dim=1)
    mean = (boxes * votes[:, None]).sum(2) / votes.sum(1, keepdim=True)
    return torch.cat([mean, score, response.gather(1, peak)], dim=1)


def peak_box(peak: Sequence[float], search: Crop, previous: Box, decoding: Decoding, frame: Frame) -> Box:
    """The box on the sensor, for one row of `find_peaks`."""
    found, plain_score = search.to_sensor(*peak[:4]), peak[5]
    held = max(0, 1 - plain_score / decoding.hold_below) if decoding.hold_below else 0
    kept = held + (1 - held) * decoding.size_inertia * (1 - plain_score)
    x, y = (new + held * (old - new) for new, old in zip(found.centre, previous.centre, strict=True))
    box = Box.around(x, y, found.w + kept * (previous.w - found.w), found.h + kept * (previous.h - found.h))
    return clip(box, frame.width, frame.height, decoding.smallest_side_px)


def decode(
    peak: Sequence[float], maps: Maps, search: Crop, previous: Box, decoding: Decoding, frame: Frame
) -> Estimate:
    """`peak` comes from `find_peaks`, and `maps` is a batch of one."""
    # A cell stands for centres within half a cell of its top-left corner, so the grid lies half a cell up and left.
    region, half_cell_px = search.region, search.region.w / maps.score.shape[-1] / 2
    grid = Overlay(when_asked(maps.score[0]), region._replace(x=region.x - half_cell_px, y=region.y - half_cell_px))
    box = peak_box(peak, search, previous, decoding, frame)
    return Estimate(box, peak[4], region, grid, partial(find_candidates, maps, search))


def find_candidates(maps: Maps, search: Crop) -> list[Candidate]:
    """The local maxima of the score, each with its own box, best first. `maps` is a batch of one."""
    is_peak = (maps.score == F.max_pool2d(maps.score, 3, 1, 1)) & (maps.score >= MIN_CANDIDATE_SCORE)
    scores, boxes = maps.score[is_peak], maps.boxes().permute(0, 2, 3, 1)[is_peak]
    found: list[Candidate] = []
    for index in scores.argsort(descending=True).tolist():
        box = search.to_sensor(*boxes[index].tolist())
        if len(found) < MAX_CANDIDATES and all(box.iou(better.box) < SAME_OBJECT_IOU for better in found):
            found.append(Candidate(box, float(scores[index])))
    return found


def clip(box: Box, width: int, height: int, smallest_side_px: float) -> Box:
    """The box held on the sensor, and no smaller than `smallest_side_px`."""

    def clip_span(start: float, length: float, limit: int) -> tuple[float, float]:
        smallest = min(smallest_side_px, limit)
        low, high = min(max(start, 0), limit - smallest), min(max(start + length, smallest), limit)
        return low, max(smallest, high - low)

    (x, w), (y, h) = clip_span(box.x, box.w, width), clip_span(box.y, box.h, height)
    return Box(x, y, w, h)
