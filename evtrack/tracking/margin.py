"""From the box that the tracker finds in a step, to the box that the operator would draw on a row's window."""

import math

from evtrack.boxes import Box

# The operator's margin is measured before the target can change its shape. In log size: what is left to chance, and
# the margin's limit.
MEASURED_STEPS, MARGIN_ERROR, MAX_MARGIN = 2, 0.15, 0.4
# A box grows by the way that the target covers in a row's window, up to this many steps' worth.
MAX_SWEPT_STEPS = 3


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


def swept(box: Box, velocity_px_us: complex, step_us: float, row_us: float) -> Box:
    """What the target covers in a row's window, from what it covered in a step with the same middle."""
    extra_us = min(row_us, MAX_SWEPT_STEPS * step_us) - step_us
    w, h = box.w + extra_us * abs(velocity_px_us.real), box.h + extra_us * abs(velocity_px_us.imag)
    return box.resized(max(w, box.w / 2), max(h, box.h / 2))
