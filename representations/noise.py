"""How many events a sensor fires everywhere: noise in dim light, or lamps that flicker."""

import math

import numpy as np

from evtrack.representations.kernels import counts_by_age
from evtrack.representations.masking import MaskedWindow
from evtrack.representations.windows import Window

# Events a pixel in one window. The bundled models cope with so many, and fewer are not measured.
TOLERATED_NOISE = 0.04
# Noise is measured in patches of this side, by the count that this share of them do not exceed.
PATCH_PX, QUIET_SHARE = 8, 0.1
# In even noise, that count lies so many standard deviations below the mean.
QUIET_DEVIATIONS = 1.28
# Clutter also fires everywhere, but unevenly: its median patch lies more than so many above that mean.
MAX_MEDIAN_DEVIATIONS = 1


def excess_noise(window: Window, width: int, height: int) -> float:
    """By how much the window's noise, in events a pixel, exceeds `TOLERATED_NOISE`."""
    window = window.whole if isinstance(window, MaskedWindow) else window
    if window.event_count <= TOLERATED_NOISE * width * height:
        return 0
    shape = height // PATCH_PX, width // PATCH_PX
    counts = counts_by_age(window.pieces, 0, 0, *shape, PATCH_PX, (window.t_start_us,) * 3)[0]
    if np.count_nonzero(counts) <= (1 - QUIET_SHARE) * counts.size:
        return 0
    quiet, median = np.bincount(counts.ravel()).cumsum().searchsorted(np.multiply([QUIET_SHARE, 0.5], counts.size))
    deviation = QUIET_DEVIATIONS / 2 + math.sqrt(quiet + QUIET_DEVIATIONS**2 / 4)
    if median > deviation**2 + MAX_MEDIAN_DEVIATIONS * deviation:
        return 0
    return max(0, round((deviation / PATCH_PX) ** 2 - TOLERATED_NOISE, 2))
