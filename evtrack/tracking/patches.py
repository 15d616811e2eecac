"""Groups a window's moving pixels into patches: whole objects, or parts of them."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.representations.activity import Places

CELL_PX, MIN_PATCH_PX, MAX_PATCHES = 2, 6, 96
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

    def share_in(self, boxes: Iterable[Box]) -> float:
        """The share of its pixels that lie in any of the boxes."""
        is_inside = np.zeros(len(self.points), bool)
        for box in filter(self.box.touches, boxes):
            offsets = self.points - box.position
            is_inside |= (np.abs(offsets.real) <= box.w / 2) & (np.abs(offsets.imag) <= box.h / 2)
        return float(is_inside.mean())

    def union(self, other: "Patch") -> "Patch":
        return Patch(self.box.union(other.box), np.concatenate([self.points, other.points]))


def find_patches(places: Places) -> list[Patch]:
    """The largest patches, largest first. Pixels belong together if a chain of neighbouring cells joins them."""
    y, x = places
    if len(x) < MIN_PATCH_PX:
        return []
    rows, columns = (y - y.min()) // CELL_PX, (x - x.min()) // CELL_PX
    grid = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    grid[rows, columns] = 1
    labels = cv2.connectedComponents(grid)[1][rows, columns] - 1
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    x, y, starts = x[order], y[order], counts.cumsum() - counts
    bounds = [extreme.reduceat(values, starts) for extreme in (np.minimum, np.maximum) for values in (x, y)]
    largest = np.argsort(-counts, kind="stable")[: min(MAX_PATCHES, int((counts >= MIN_PATCH_PX).sum()))]
    points = x + 1j * y + (0.5 + 0.5j)
    return _with_parts_joined(
        [
            Patch(Box(left, top, right + 1 - left, bottom + 1 - top), points[start : start + count])
            for left, top, right, bottom, start, count in np.stack([*bounds, starts, counts], 1)[largest].tolist()
        ]
    )


def _with_parts_joined(patches: list[Patch]) -> list[Patch]:
    wholes: list[Patch] = []
    reaches: list[Box] = []
    for patch in sorted(patches, key=lambda one: -one.box.extent_px):
        index = next((index for index, box in enumerate(reaches) if box.overlap(patch.box) > PART_OVERLAP), None)
        if index is None:
            wholes.append(patch)
            reaches.append(patch.box.scaled(PART_REACH))
        else:
            wholes[index] = wholes[index].union(patch)
    return wholes
