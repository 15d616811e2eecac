"""What a track is usually like. Size, shape and heading tell an object even from others of its kind."""

import math
from typing import NamedTuple

from evtrack.boxes import Box

# For each step: the extent is remembered for long, while the rest changes as an animal turns.
SLOW_RATE, QUICK_RATE = 0.02, 0.1


class Signature(NamedTuple):
    """Running means over the steps in which a track was whole and alone."""

    box: Box
    steps: float = 0
    """How many there were. Faint ones count in part."""
    log_extent: float = 0
    log_extent_variance: float = 0
    shift_px: complex = 0
    way_px: float = 0
    """The length of a step's shift."""
    moving_px: float = 0
    score: float = 0

    @property
    def log_aspect(self) -> float:
        return math.log(self.box.w / self.box.h)

    @property
    def heading(self) -> complex:
        """Its length is 1 for a straight course, and 0 for an aimless one."""
        return self.shift_px / self.way_px if self.way_px else 0

    def added(self, box: Box, shift_px: complex, moving_px: int, score: float) -> "Signature":
        usual_box, steps, log_extent, variance, usual_shift_px, way_px, usual_px, usual_score = self
        # A faint object's box is a guess.
        weight = (moving_px + 1) / (usual_px + 1) if moving_px < usual_px else 1
        first = weight / (steps + weight)
        slow, quick = max(first, weight * SLOW_RATE), max(first, weight * QUICK_RATE)
        error = math.log(box.extent_px) - log_extent
        return Signature(
            usual_box.towards(box, quick),
            steps + weight,
            log_extent + slow * error,
            (1 - slow) * (variance + slow * error**2),
            usual_shift_px + quick * (shift_px - usual_shift_px),
            way_px + quick * (abs(shift_px) - way_px),
            usual_px + max(first, QUICK_RATE) * (moving_px - usual_px),
            usual_score + quick * (score - usual_score),
        )
