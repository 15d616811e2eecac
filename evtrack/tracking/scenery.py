"""Under a moving camera, tells the scenery from what moves through it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.tracking.pictures import Picture

Plane = NDArray[np.float32]

# The surroundings reach this share of the sensor's width beyond a box. Further off, a turning view moves otherwise.
REACH_SHARE = 0.25
MAX_SHIFT_PX, BLUR_PX = 24, 1.5
# A pixel counts inversely to the density in a square of this side round it, which is taken as at least the second.
DENSITY_PX, MIN_DENSITY = 15, 0.05
# The surroundings' shift explains a box if its pixels match this share as well there as near their own way.
EXPLAINED_SHARE, WAY_ERROR_PX = 0.7, 3


def is_scenery(box: Box, way_px: complex, first: Picture, second: Picture) -> bool:
    """Whether what is in the box, and seems to go this way to the second window, only goes as its surroundings do."""
    margin_px = 2 * REACH_SHARE * first.sensor.w
    region = box.resized(box.w + margin_px, box.h + margin_px).intersection(first.sensor).pixels()
    others = first.image()
    own = np.zeros_like(others)
    own[box.pixels()], others[box.pixels()] = others[box.pixels()], 0
    later = _evened(second.image()[region])
    # Less its local mean, or the shift to wherever most pixels move would match best.
    later = cv2.GaussianBlur(later, (0, 0), BLUR_PX) - cv2.blur(later, (DENSITY_PX, DENSITY_PX))
    own_matches, other_matches = (_matches(_evened(image[region]), later) for image in (own, others))
    near_way = Box.around(MAX_SHIFT_PX + way_px.real, MAX_SHIFT_PX + way_px.imag, *[2 * WAY_ERROR_PX] * 2).pixels()
    own_match = own_matches[near_way].max(initial=0)
    return bool(other_matches.any() and own_matches.flat[other_matches.argmax()] > EXPLAINED_SHARE * own_match)


def _evened(image: Plane) -> Plane:
    """So that one dense object does not outweigh much faint scenery."""
    return np.asarray(image / np.maximum(cv2.blur(image, (DENSITY_PX, DENSITY_PX)), MIN_DENSITY), np.float32)


def _matches(image: Plane, later: Plane) -> Plane:
    """The correlation for each shift, with no shift in the middle."""
    return np.asarray(cv2.matchTemplate(np.pad(later, MAX_SHIFT_PX), image, cv2.TM_CCORR), np.float32)
