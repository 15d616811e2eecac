"""Unnamed tracks: whatever else moves. They keep targets off their neighbours, and may be a missing one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from evtrack.boxes import Box
from evtrack.representations.activity import Motion
from evtrack.tracking.motion_filter import MotionFilter

CELLS_PER_EXTENT = 8
MAX_BLOBS = 16
# Faint things come and go, and animals pause. A track outlives this many steps without a detection, or hidden.
MAX_MISSES, MAX_HIDDEN_STEPS = 6, 80
# After this many detections, a track's velocity is known.
ESTABLISHED_HITS = 3
# The log likelihood ratio of a detection that lies just where an established track expects it.
BEST_GAIN = 5
# A blob's bounds are as exact as a tracker's box with this score.
BLOB_SCORE = 0.3


@dataclass(eq=False)
class Distractor:
    filter: MotionFilter
    origin: object = None
    """The missing target in whose place it began. It may be that very target, so it is no rival of it."""
    hits: int = 1
    misses: int = 0
    hidden_steps: int = 0
    """Since it was last detected: those in which it was expected to overlap a target."""

    @property
    def box(self) -> Box:
        return self.filter.box

    @property
    def is_established(self) -> bool:
        return self.hits >= ESTABLISHED_HITS

    @property
    def is_detected(self) -> bool:
        return not self.misses and not self.hidden_steps

    @property
    def has_ended(self) -> bool:
        return self.misses > MAX_MISSES or self.hidden_steps > MAX_HIDDEN_STEPS

    def gain(self, box: Box) -> float:
        """The log likelihood ratio of `box` being this track. A young track claims less."""
        if not self.box.scaled(1.5).touches(box):
            return -1
        return min(1, self.hits / ESTABLISHED_HITS) * (BEST_GAIN - math.log1p(self.filter.distance_squared(box)))

    def take(self, box: Box) -> None:
        self.filter = self.filter.updated(box, BLOB_SCORE, trust=1)
        self.hits += 1
        self.misses = self.hidden_steps = 0

    def miss(self, targets: Iterable[Box], motion: Motion) -> None:
        if self.is_established and any(map(self.box.scaled(1.5).touches, targets)) and motion.count(self.box):
            self.hidden_steps += 1
        else:
            self.misses += 1


def find_blobs(motion: Motion, region: Box, extent_px: float, min_px: float) -> list[Box]:
    """The bounds of the largest patches of motion in `region`. Parts are joined that lie close for this extent."""
    y, x = motion.within(region)
    if len(x) < min_px:
        return []
    cell_px = max(1, round(extent_px / CELLS_PER_EXTENT))
    rows, columns = (y - y[0]) // cell_px, (x - x.min()) // cell_px
    cells = np.zeros((rows[-1] + 1, columns.max() + 1), np.uint8)
    cells[rows, columns] = 1
    _, label_map = cv2.connectedComponents(cv2.dilate(cells, np.ones((3, 3), np.uint8)))
    labels = label_map[rows, columns]
    sizes_px = np.bincount(labels)
    blobs = []
    for label in np.argsort(-sizes_px, kind="stable")[:MAX_BLOBS]:
        if sizes_px[label] >= min_px:
            is_own = labels == label
            own_x, own_y = x[is_own], y[is_own]
            left, top = int(own_x.min()), int(own_y[0])
            blobs.append(Box(left, top, int(own_x.max()) + 1 - left, int(own_y[-1]) + 1 - top))
    return blobs
