"""Moving things, found from the events alone."""

import cv2
import numpy as np

from evtrack.boxes import Box
from evtrack.representations.activity import Motion

CELLS_PER_EXTENT = 8
MAX_BLOBS = 16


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
