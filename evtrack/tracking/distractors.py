"""Unnamed tracks: whatever else moves. They keep targets off their neighbours, and may be a missing one."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from evtrack.boxes import Box
from evtrack.representations.activity import Motion
from evtrack.tracking.border import outward
from evtrack.tracking.motion_filter import MotionFilter

# Faint things come and go, and animals pause. A track outlives this many steps without a detection, or hidden.
MAX_MISSES, MAX_HIDDEN_STEPS = 6, 80
# A track with so many detections that falls silent is kept for so many steps, as an animal that rests.
LASTING_HITS, MAX_STILL_STEPS = 10, 150
# After this many detections, a track's velocity is known.
ESTABLISHED_HITS = 3
# The log likelihood ratio of a detection that lies just where an established track expects it, or a young one.
BEST_GAIN, YOUNG_GAIN = 5, 3.8
# In box sizes: the square in which a track is expected.
REACH = 1.5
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
    still_steps: int = 0
    """Likewise: those in which it was taken to be resting."""

    @property
    def box(self) -> Box:
        return self.filter.box

    @property
    def is_established(self) -> bool:
        return self.hits >= ESTABLISHED_HITS

    @property
    def is_detected(self) -> bool:
        return not (self.misses or self.hidden_steps or self.still_steps)

    @property
    def has_ended(self) -> bool:
        return self.misses > MAX_MISSES or self.hidden_steps > MAX_HIDDEN_STEPS or self.still_steps > MAX_STILL_STEPS

    def gain(self, box: Box) -> float:
        """The log likelihood ratio of `box` being this track. A young track claims less."""
        if not self.box.scaled(REACH).touches(box):
            return -1
        return (BEST_GAIN if self.is_established else YOUNG_GAIN) - math.log1p(self.filter.distance_squared(box))

    def take(self, box: Box) -> None:
        self.filter = self.filter.updated(box, BLOB_SCORE, trust=1)
        self.hits += 1
        self.misses = self.hidden_steps = self.still_steps = 0

    def miss(self, targets: Iterable[Box], motion: Motion) -> None:
        """Ends a step without a detection. `targets` are the boxes that may hide it."""
        sensor = Box(0, 0, motion.width, motion.height)
        if self.is_established and any(map(self.box.scaled(REACH).touches, targets)) and motion.count(self.box):
            self.hidden_steps += 1
        elif self.hits >= LASTING_HITS and not motion.count(self.box) and not outward(self.box, sensor):
            self.filter = self.filter.halted()
            self.still_steps += 1
        else:
            self.misses += 1
