"""Checks, when two tracks part, that each has come away with its own object."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from evtrack.tracking.motion_filter import MotionFilter

# Two tracks meet when this share of the smaller box lies in the other, with the first enlarged by this factor.
MEETING_OVERLAP, MEETING_REACH = 0.05, 1.2
# Over a meeting, how much the offset between the two may change: along and across their closing course, as shares of
# the way that they would cover at their earlier speeds; and anywhere, in box extents for each root of a step.
COURSE_ERROR, HEADING_ERROR, WANDER = 0.7, 0.05, 0.04
# The log odds that following both through the meeting has kept them right.
CONTINUITY_LOG_ODDS = 1.5


class Track(Protocol):
    filter: MotionFilter

    @property
    def is_detected(self) -> bool:
        """Whether the latest step gave it a detection of its own."""


class Meeting(NamedTuple):
    """Two tracks' estimates from just before they met."""

    first: MotionFilter
    second: MotionFilter

    def log_odds_kept(self, first: MotionFilter, second: MotionFilter, step_us: float) -> float:
        """That these later estimates belong to the same objects, against that they have been exchanged."""
        duration_us = max(0, first.t_us - self.first.t_us)
        way_px = (self.first.velocity_px_us - self.second.velocity_px_us) * duration_us
        expected_px = self.first.box.position - self.second.box.position + way_px
        found_px = first.box.position - second.box.position
        # Turned so that the real part lies along the closing course.
        turn = abs(way_px) / way_px if way_px else 1
        expected_px, found_px = expected_px * turn, found_px * turn
        across = (WANDER * first.box.extent_px) ** 2 * (1 + duration_us / step_us) + (HEADING_ERROR * abs(way_px)) ** 2
        along = across + (COURSE_ERROR * abs(way_px)) ** 2
        evidence = 2 * (expected_px.real * found_px.real / along + expected_px.imag * found_px.imag / across)
        # Animals turn and walk round each other, so no course is sure enough to count in full.
        return CONTINUITY_LOG_ODDS + math.copysign(min(abs(evidence), 3 * math.log1p(abs(evidence))), evidence)


def overlap(first: Track, second: Track) -> float:
    return first.filter.box.scaled(MEETING_REACH).overlap(second.filter.box)


class Meetings:
    def __init__(self) -> None:
        self._open: dict[tuple[Track, Track], Meeting] = {}

    def note(self, first: Track, second: Track) -> float:
        """Returns by how much the two overlap, and remembers their courses if they have just met."""
        share = overlap(first, second)
        if share > MEETING_OVERLAP and (second, first) not in self._open:
            self._open.setdefault((first, second), Meeting(first.filter, second.filter))
        return share

    def partings(self, tracks: set[Track], step_us: float) -> Iterator[tuple[Track, Track, float]]:
        """The pairs that have parted, with the log odds that they kept their objects. `tracks` are all that go on."""
        for (first, second), meeting in list(self._open.items()):
            if first not in tracks or second not in tracks:
                del self._open[first, second]
            elif (
                first.is_detected
                and second.is_detected
                and first.filter.box.overlap(second.filter.box) <= MEETING_OVERLAP
            ):
                yield first, second, meeting.log_odds_kept(first.filter, second.filter, step_us)
                if overlap(first, second) <= MEETING_OVERLAP:
                    del self._open[first, second]
                else:
                    self._open[first, second] = Meeting(first.filter, second.filter)
