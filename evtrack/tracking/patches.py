"""Groups a window's moving pixels into patches: whole objects, or parts of them."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.tracking.foreground import Pixels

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


def find_patches(pixels: Pixels, cell_px: int = CELL_PX) -> list[Patch]:
    """The largest patches, largest first. Pixels belong together if a chain of neighbouring cells joins them."""
    x, y = pixels.x, pixels.y
    if len(x) < MIN_PATCH_PX:
        return []
    rows, columns = (y - y.min()) // cell_px, (x - x.min()) // cell_px
    grid = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    grid[rows, columns] = 1
    labels = cv2.connectedComponents(grid)[1][rows, columns] - 1
    order, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    x, y, starts = x[order], y[order], counts.cumsum() - counts
    bounds = [extreme.reduceat(values, starts) for extreme in (np.minimum, np.maximum) for values in (x, y)]
    largest = np.argsort(-counts, kind="stable")[: min(MAX_PATCHES, int((counts >= MIN_PATCH_PX).sum()))]
    points, found = x + 1j * y + (0.5 + 0.5j), np.stack([*bounds, starts, counts], 1)[largest].tolist()
    return _with_parts_joined(
        [
            Patch(Box(left, top, right + 1 - left, bottom + 1 - top), points[start : start + count])
            for left, top, right, bottom, start, count in found
        ]
    )


def _with_parts_joined(patches: list[Patch]) -> list[Patch]:
    if len(patches) < 2:
        return patches
    patches = sorted(patches, key=lambda one: -one.box.extent_px)
    boxes = np.array([one.box for one in patches])
    centres, halves = boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:] / 2
    # (parts, wholes, 2). Clutter has so many pairs that `Box.overlap` would take most of Detect's time.
    reached_px = (halves[:, None] + PART_REACH * halves - np.abs(centres[:, None] - centres)).clip(min=0)
    shared_px = np.minimum(reached_px, 2 * np.minimum(halves[:, None], PART_REACH * halves))
    is_part = shared_px.prod(axis=2) > PART_OVERLAP * boxes[:, 2:].prod(axis=1)[:, None]
    wholes = dict(enumerate(patches))
    for part, whole in np.argwhere(np.tril(is_part, -1)).tolist():
        if part in wholes and whole in wholes:
            wholes[whole] = wholes[whole].union(wholes.pop(part))
    return list(wholes.values())
