"""Between the box that the tracker finds in a step, and the box that the operator would draw on a row's window."""

import math

import numpy as np

from evtrack.boxes import Box
from evtrack.representations.activity import Motion

# The operator's margin is measured before the target can change its shape. In log size: what is left to chance, and
# the margin's limit.
MEASURED_STEPS, MARGIN_ERROR, MAX_MARGIN = 2, 0.15, 0.4
# A box grows by the way that the target covers in a row's window, up to this many steps' worth.
MAX_SWEPT_STEPS = 3
# An object's sides are these percentiles of its moving pixels, if it has so many.
SIDE_PERCENTILES, MIN_SIDE_PX = (3, 97), 9


class Margin:
    def __init__(self, drawn: Box) -> None:
        self._drawn, self._steps = drawn, 0
        self._totals = 0.0, 0.0

    def measure(self, box: Box) -> None:
        """Takes in a swept box of the target, whole and alone."""
        if self._steps < MEASURED_STEPS:
            (w, h), self._steps = self._totals, self._steps + 1
            self._totals = w + math.log(self._drawn.w / box.w), h + math.log(self._drawn.h / box.h)

    def added_to(self, box: Box) -> Box:
        means = (total / max(1, self._steps) for total in self._totals)
        w, h = (min(max(mean**3 / (mean**2 + MARGIN_ERROR**2), -MAX_MARGIN), MAX_MARGIN) for mean in means)
        return box.resized(box.w * math.exp(w), box.h * math.exp(h))


def unswept(drawn: Box, row: Motion, step: Motion) -> Box:
    """For a step within the row's window: the drawn box, with each side moved in as far as its events have."""
    in_step = step.within(drawn)
    if len(in_step[0]) < MIN_SIDE_PX or not row.count(drawn):
        return drawn
    first, last = np.percentile(in_step, SIDE_PERCENTILES, 1) - np.percentile(row.within(drawn), SIDE_PERCENTILES, 1)
    (top, left), (bottom, right) = first.clip(0).tolist(), (-last).clip(0).tolist()
    box = Box(drawn.x + left, drawn.y + top, drawn.w - left - right, drawn.h - top - bottom)
    return box.resized(max(box.w, drawn.w / MAX_SWEPT_STEPS), max(box.h, drawn.h / MAX_SWEPT_STEPS))


def swept(box: Box, velocity_px_us: complex, step_us: float, row_us: float) -> Box:
    """What the target covers in a row's window, from what it covered in a step with the same middle."""
    extra_us = min(row_us, MAX_SWEPT_STEPS * step_us) - step_us
    w, h = box.w + extra_us * abs(velocity_px_us.real), box.h + extra_us * abs(velocity_px_us.imag)
    return box.resized(max(w, box.w / 2), max(h, box.h / 2))
