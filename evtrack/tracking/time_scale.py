"""When a target's next model step ends. Steps are short enough not to smear it, and long enough to show its shape."""

import math
from collections.abc import Iterable
from statistics import fmean

import numpy as np

from evtrack.boxes import Box
from evtrack.events import Events
from evtrack.jit import cached_njit
from evtrack.representations.activity import Motion
from evtrack.representations.windows import Window

MIN_STEP_US, MAX_STEP_US = 50, 500_000
# A pixel takes up to a millisecond to respond, so shorter steps show the sensor's lag rather than the target, and only
# speed calls for them. A step ends with the first row past 0.71 of this, so all shorter rows give steps of 1 ms.
MIN_WANTED_US = 1300
# How far a target should move in a step, in box extents. A small one may always move a few pixels.
MIN_SHIFT, MAX_SHIFT, MIN_EXTENT_PX = 0.02, 0.3, 20
# Steps also lengthen to keep this share of the first few steps' shift and pixels, so the target looks as it was drawn.
KEPT_SHARE, FIRST_STEPS = 0.5, 5
# The moving pixels of an outline plus some texture. With more than these, the picture is smeared.
OUTLINE_PX_PER_EXTENT, TEXTURE_SHARE = 3, 0.3
# Of those: fewer than the first never show the shape, and the second always do.
MIN_SPARSE_SHARE, SPARSE_SHARE = 0.1, 0.4
# Larger boxes are drawn in bins, which need no more events than those of this extent.
MAX_SPARSE_EXTENT_PX = 40
# The share of the surroundings that may fire in a step before the target drowns in them.
MAX_CLUTTER_SHARE = 0.22
MAX_GROWTH, MAX_SHRINKAGE = 1.25, 0.7
# A step ends early when it holds this many times the expected events, as when a resting animal takes off.
BURST_RATIO, BURST_SHARE = 3, 0.15


def full_picture_px(box: Box) -> float:
    """How many pixels may fire in a box before its picture is smeared."""
    return OUTLINE_PX_PER_EXTENT * box.extent_px + TEXTURE_SHARE * box.extent_px**2


class TimeScale:
    """One target's step length.

    It is the rows' own length wherever that suits the target, because the operator drew the box on such a window.
    Steps end with a row's window where they can, so that targets share their batches.
    """

    def __init__(self, first: Window, box: Box, moving_px: int, clump_period_us: int | None) -> None:
        self.step_us: float = first.duration_us
        """The wanted length."""
        self.end_us, self.row_us = first.t_end_us, first.duration_us
        """The latest step's end, and the length of the rows' windows."""
        self.affordable_us: float = 0
        """Live, the shortest steps that the processor keeps up with. Speed may still call for shorter ones."""
        self._counted_us, self._count, self._first_extent_px = self.end_us, 0, box.extent_px
        self.min_step_us, self._first_px = max(MIN_STEP_US, clump_period_us or 0), moving_px
        self._first_us, self._first_shifts = first.duration_us, list[float]()
        self._usual_events = float(
            sum(count_within(piece, *map(float, box.scaled(1.5)), 2**62)[0] for piece in first.pieces)
        )
        self._events_per_us = self._usual_events / self.step_us

    def planned_end_us(self, row_end_us: int) -> int:
        """The next step's end if that is due by the row's end, or else a later time."""
        steps = (row_end_us - self.end_us) / self.step_us
        if steps < math.sqrt(0.5) or row_end_us - self.end_us < 0.9 * self.min_step_us:
            return row_end_us + 1
        return self.end_us + round((row_end_us - self.end_us) / 2 ** round(math.log2(steps)))

    def relax(self) -> None:
        """Takes in a step in which the target rested. Short steps serve nothing then; a burst will bring them back."""
        self.step_us = max(self.step_us, min(MAX_GROWTH * self.step_us, self.row_us))

    @property
    def counted_us(self) -> int:
        """Up to when the events near the target have been counted."""
        return self._counted_us

    def count(self, chunks: Iterable[Events], box: Box, end_us: int) -> int | None:
        """Counts the events near `box` from `counted_us` to `end_us`. Returns when they make a burst, if they do."""
        expected = max(self._events_per_us * self.step_us, self._usual_events / 2, BURST_SHARE * full_picture_px(box))
        limit, region = math.ceil(BURST_RATIO * expected), box.scaled(1.5)
        self._counted_us = end_us
        for chunk in chunks:
            count, t_us = count_within(chunk, *map(float, region), limit - self._count)
            self._count += count
            if self._count >= limit:
                self._counted_us = min(end_us, max(t_us + 1, self.end_us + self.min_step_us))
                return self._counted_us
        return None

    def end_step(self, end_us: int) -> None:
        if self._counted_us > self.end_us:
            self._events_per_us = self._count / (self._counted_us - self.end_us)
        self.end_us, self._counted_us, self._count = end_us, end_us, 0

    def adapt(self, motion: Motion, box: Box, speed_px_us: float, top_speed_px_us: float, length_us: float) -> None:
        """Takes in a step of `length_us` that found the target in `box`.

        Its present speed limits the steps from above, and its recent top speed from below, so that they do not grow
        at every turn of a target that goes to and fro.
        """
        # A box that has shrunk onto a part must not shorten the steps, which would shrink it further.
        extent_px = max(box.extent_px, math.sqrt(box.extent_px * self._first_extent_px), MIN_EXTENT_PX)
        crossing_us = extent_px / max(speed_px_us, 1e-12)
        moving_px = motion.count(box)
        full_px = full_picture_px(box) * min(1, MAX_SPARSE_EXTENT_PX / box.extent_px)
        wanted_px = min(max(KEPT_SHARE * self._first_px, MIN_SPARSE_SHARE * full_px), SPARSE_SHARE * full_px)
        us_per_px = length_us / max(moving_px, 1)
        (own_px, own_area_px), (near_px, near_area_px) = motion.fired(box), motion.fired(box.scaled(2))
        clutter_share = (near_px - own_px) / max(1, near_area_px - own_area_px)
        if len(self._first_shifts) < FIRST_STEPS:
            self._first_shifts.append(self._first_us / crossing_us)
        min_shift = max(MIN_SHIFT, KEPT_SHARE * min(fmean(self._first_shifts), MAX_SHIFT))
        worthwhile_us = min(min_shift * extent_px / max(top_speed_px_us, 1e-12), full_px * us_per_px)
        shortest_us = max(worthwhile_us, wanted_px * us_per_px)
        longest_us = min(MAX_SHIFT * crossing_us, length_us * MAX_CLUTTER_SHARE / max(clutter_share, 1e-6))
        wanted_us = min(max(self.row_us, shortest_us, MIN_WANTED_US, self.affordable_us), longest_us)
        step_us = min(self.step_us, 2 * length_us)
        step_us *= min(max(math.sqrt(wanted_us / step_us), MAX_SHRINKAGE), MAX_GROWTH)
        self.step_us = min(max(step_us, self.min_step_us), max(MAX_STEP_US, self.row_us))
        self._usual_events = self._events_per_us * self.step_us


@cached_njit(nogil=True, _nrt=False)
def count_within(events: Events, x: float, y: float, w: float, h: float, limit: int) -> tuple[int, int]:
    """How many of the events lie in the box, up to `limit`, and the time of the one that reaches the limit."""
    left, top, width, height = np.int64(x), np.int64(y), np.uint64(w + 1), np.uint64(h + 1)
    count = 0
    for event in events:
        # Unsigned, so that one comparison checks both ends.
        count += int((np.uint64(event["x"] - left) < width) & (np.uint64(event["y"] - top) < height))
        if count >= limit:
            return count, event["t_us"]
    return count, 0
