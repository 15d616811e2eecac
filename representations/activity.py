"""Where something moves, as opposed to where the sensor is merely noisy."""

import math
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.events import Events
from evtrack.representations.kernels import count_events

PATCH_PX = 5
FEWEST_IN_PATCH = 4
# The chance that a noise event passes, at a noise level this many times the frame's typical one.
NOISE_PASS_CHANCE = 1e-3
NOISE_MARGIN = 1.5
MOST_IN_PATCH = 14


def moving_pixels(chunks: Iterable[Events], since_us: int, width: int, height: int) -> NDArray[np.bool_]:
    """(height, width): pixels that fired, among more neighbours that did than noise would explain."""
    counts = np.zeros((height, width), np.uint8)
    for chunk in chunks:
        count_events(counts, chunk, since_us)
    fired = counts > 0
    in_patch = cv2.boxFilter(fired.view(np.uint8), -1, (PATCH_PX,) * 2, normalize=False, borderType=cv2.BORDER_CONSTANT)
    # Noise is Poisson, so the share of empty patches gives its level, and objects hardly change that share.
    empty_share = float(np.mean(in_patch[::PATCH_PX, ::PATCH_PX] == 0))
    return fired & (in_patch >= _fewest_in_patch(-NOISE_MARGIN * math.log(max(empty_share, 1e-3))))


def _fewest_in_patch(noise_per_patch: float) -> int:
    below, term = 0.0, math.exp(-noise_per_patch)
    for neighbours in range(1, MOST_IN_PATCH):
        below, term = below + term, term * noise_per_patch / neighbours
        if 1 - below < NOISE_PASS_CHANCE:
            return max(FEWEST_IN_PATCH, neighbours + 1)
    return MOST_IN_PATCH
