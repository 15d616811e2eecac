"""Follows a patch through a few windows, and tells whether it goes anywhere.

Noise does not last that long, and hot pixels and lamps stay as they are.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from evtrack.boxes import Box
from evtrack.tracking.border import BORDER_PX
from evtrack.tracking.patches import PART_OVERLAP, Patch

# A patch is the same as in the window before with this IoU, after its last shift. Thin boxes get this aspect.
MIN_LINK_IOU, MIN_ASPECT = 0.35, 0.4
# Over the windows, both sides of its box go this far, in pixels and in sizes, and this share of its path is headway.
MIN_TRAVEL_PX, MIN_TRAVEL, MIN_STRAIGHTNESS = 3, 0.12, 0.7
# The box of few pixels is ragged, and wanders by up to this many sizes over the root of their number.
RAGGEDNESS = 2
# But it has stayed if more than this share of its pixels fire again where they were, and more than where the box went.
MIN_STAYED_SHARE = 0.1
# Or its box grows or shrinks as much, through more windows, since a ragged patch often does so for a few by chance.
TRAVEL_WINDOWS, GROWTH_WINDOWS = 5, 7
# Its shorter side then changes by at least this share of what would keep its shape. Its pixels keep the second share of
# their most, whereas an afterglow fades.
MIN_PROPORTION, MIN_KEPT_SHARE = 0.3, 0.3


class Course(NamedTuple):
    """From one window to the next."""

    shift_px: complex
    growth_px: float = 0
    """Of the box's longer side, for an object that comes nearer or goes away."""


def course_of(first: Patch, later: Iterable[list[Patch]], sensor: Box) -> Course | None:
    """`later` has the patches of each further window. None unless the patch lasts, and goes somewhere."""
    links = _links(first, later, sensor)
    chain = [first, *islice(links, TRAVEL_WINDOWS - 1)]
    if len(chain) < TRAVEL_WINDOWS:
        return None
    min_px = max(MIN_TRAVEL_PX, first.size_px * max(MIN_TRAVEL, RAGGEDNESS / len(first.points) ** 0.5))
    travel_px = _common_shift_px(first.box, chain[-1].box, sensor)
    path_px = np.abs(np.diff([one.box.position for one in chain])).sum()
    shift_px = travel_px / (TRAVEL_WINDOWS - 1)
    if abs(travel_px) >= max(min_px, MIN_STRAIGHTNESS * path_px):
        return None if _has_stayed(first, chain[-1], travel_px) else Course(shift_px)
    if _growth_px(chain):
        chain += islice(links, GROWTH_WINDOWS - TRAVEL_WINDOWS)
        if len(chain) == GROWTH_WINDOWS and abs(growth_px := _growth_px(chain)) >= min_px:
            return Course(shift_px, growth_px / (GROWTH_WINDOWS - 1))
    return None


def _links(patch: Patch, later: Iterable[list[Patch]], sensor: Box) -> Iterator[Patch]:
    """The patch in each further window, for as long as it lasts."""
    box, shift_px = patch.box, 0j
    for patches in later:
        if not (found := _successor(box.shifted(shift_px), patches)):
            return
        box, shift_px = found.box, _common_shift_px(box, found.box, sensor)
        yield found


def _has_stayed(first: Patch, last: Patch, travel_px: complex) -> bool:
    """Whether the same pixels still fire. The box of trembling leaves wanders as other leaves join in."""
    stayed, moved = (np.isin(first.points + np.round(shift_px), last.points).sum() for shift_px in (0, travel_px))
    return bool(stayed > max(moved, MIN_STAYED_SHARE * min(len(first.points), len(last.points))))


def _growth_px(chain: list[Patch]) -> float:
    """Of the longer side, from the first patch to the last. Zero unless it is steady, and keeps the shape."""
    sides_px, counts = np.array([one.box[2:] for one in chain]), [len(one.points) for one in chain]
    shorter_px, longer_px = sides_px.T[sides_px[0].argsort()]
    steps_px = np.diff(longer_px)
    growth_px, widening_px = float(steps_px.sum()), shorter_px[-1] - shorter_px[0]
    is_steady = abs(np.sign(steps_px).sum()) >= len(steps_px) - 1 and min(counts) >= MIN_KEPT_SHARE * max(counts)
    keeps_shape = growth_px * widening_px / shorter_px[0] >= MIN_PROPORTION * growth_px**2 / longer_px[0]
    return growth_px if is_steady and keeps_shape else 0


def _successor(expected: Box, patches: list[Patch]) -> Patch | None:
    """The patch that fits the box best, or all the pieces in it, if it has fallen apart."""
    expected = _thickened(expected)
    near = [one for one in patches if one.box.touches(expected)]
    if len(pieces := [one for one in near if one.box.overlap(expected) > PART_OVERLAP]) > 1:
        near.append(reduce(Patch.union, pieces))
    iou, index = max(((expected.iou(_thickened(one.box)), index) for index, one in enumerate(near)), default=(0, 0))
    return near[index] if iou >= MIN_LINK_IOU else None


def _thickened(box: Box) -> Box:
    """A lone edge's box lies beside the one from the window before, and would not overlap it."""
    return box.resized(max(box.w, MIN_ASPECT * box.h), max(box.h, MIN_ASPECT * box.w))


def _common_shift_px(first: Box, second: Box, sensor: Box) -> complex:
    """How far both sides of a box have gone in one direction, along each axis. A box that only grows has not moved.

    A side that stays at the sensor's edge is not the object's own, and does not count.
    """
    shifts_px = []
    for axis in range(2):
        sides_px = [(box[axis], box[axis] + box[axis + 2]) for box in (first, second)]
        free_px = [
            after - before
            for before, after, edge in zip(*sides_px, (0, sensor[axis + 2]), strict=True)
            if max(abs(before - edge), abs(after - edge)) > BORDER_PX
        ]
        shifts_px.append(sorted((0, free_px[0], free_px[-1]))[1] if free_px else 0)
    return complex(*shifts_px)
