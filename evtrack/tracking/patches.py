"""Groups a window's moving pixels into patches: whole objects, or parts of them."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.representations.activity import Places

MIN_PATCH_PX, MAX_PATCHES = 6, 96
# Pixels in neighbouring cells are joined: all of them in the finest grid, and in a coarser one those of the patches
# that are at least so many of its cells long.
CELLS_PX, CELLS_PER_PATCH = (2, 4, 8, 16, 32), 8
# A patch is part of a larger one if this share of its box lies within that one's, which is first scaled by the second.
PART_OVERLAP, PART_REACH = 0.6, 1.15

Points = NDArray[np.complex128]
"""(n,): the centres of pixels, as x + iy."""


class Patch(NamedTuple):
    box: Box
    points: Points

    @property
    def size_px(self) -> float:
        return max(self.box.w, self.box.h)

    def union(self, other: "Patch") -> "Patch":
        return Patch(self.box.union(other.box), np.concatenate([self.points, other.points]))


def find_patches(places: Places) -> list[Patch]:
    """The largest patches, largest first. The larger two of them are, the wider a gap between them may be."""
    y, x = places
    if len(x) < MIN_PATCH_PX:
        return []
    order, starts, bounds = _grouped(x, y, labels := _connected(x, y, CELLS_PX[0]))
    for cell_px in CELLS_PX[1:]:
        is_long = (bounds[2:] - bounds[:2]).max(0) >= CELLS_PER_PATCH * cell_px
        if is_long.sum() < 2:
            break
        members = order[is_long.repeat(np.diff(starts, append=len(x)))]
        labels[members] = labels.max() + _connected(x[members], y[members], cell_px)
        order, starts, bounds = _grouped(x, y, labels)
    counts, points = np.diff(starts, append=len(x)), (x + 1j * y + (0.5 + 0.5j))[order]
    largest = np.argsort(-counts, kind="stable")[: min(MAX_PATCHES, int((counts >= MIN_PATCH_PX).sum()))]
    return _with_parts_joined(
        [
            Patch(Box(left, top, right - left, bottom - top), points[start : start + count])
            for left, top, right, bottom, start, count in np.vstack([bounds, starts, counts]).T[largest].tolist()
        ]
    )


def _connected(x: NDArray[np.intp], y: NDArray[np.intp], cell_px: int) -> NDArray[np.int32]:
    """A label from 1 up for each pixel, which it shares with those that a chain of neighbouring cells leads to."""
    rows, columns = (y - y.min()) // cell_px, (x - x.min()) // cell_px
    grid = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    grid[rows, columns] = 1
    return np.asarray(cv2.connectedComponents(grid)[1][rows, columns], np.int32)


def _grouped(
    x: NDArray[np.intp], y: NDArray[np.intp], labels: NDArray[np.int32]
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """The order that sorts the pixels by label, where each group starts in it, and the groups' bounds.

    The bounds are (4, groups): left, top, right and bottom.
    """
    order = np.argsort(labels, kind="stable")
    starts, places = np.flatnonzero(np.diff(labels[order], prepend=0)), np.stack([x[order], y[order]])
    return (
        order,
        starts,
        np.vstack([np.minimum.reduceat(places, starts, 1), np.maximum.reduceat(places, starts, 1) + 1]),
    )


def _with_parts_joined(patches: list[Patch]) -> list[Patch]:
    wholes: list[Patch] = []
    reaches: list[Box] = []
    for patch in sorted(patches, key=lambda one: -math.prod(one.box[2:])):
        index = next((index for index, box in enumerate(reaches) if box.overlap(patch.box) > PART_OVERLAP), None)
        if index is None:
            wholes.append(patch)
            reaches.append(patch.box.scaled(PART_REACH))
        else:
            wholes[index] = wholes[index].union(patch)
    return wholes
