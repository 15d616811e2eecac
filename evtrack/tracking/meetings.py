"""Checks, after two tracks have met, that each has come away with its own object."""

import math
from collections.abc import Container
from typing import Any, NamedTuple

from evtrack.tracking.motion_filter import MotionFilter
from evtrack.tracking.signature import Signature
from evtrack.tracking.track import MEETING_OVERLAP, Track

# In box sizes: two tracks meet when the second reaches this far round the first.
MEETING_REACH = 1.2
# Tracks whose IoU stayed below the first only brushed. With the second overlap, they may both be on one object.
BRUSHING_IOU, DOUBLED_OVERLAP = 0.1, 0.5
# An object that comes away from such a pair does so within so many box sizes, and is as large, in log extent.
SPARE_REACH, SPARE_SIZE_ERROR = 3, 0.35
# After they part, each is watched until it has shown itself for so many steps, or so many have passed.
WATCHED_STEPS, MAX_WATCHED_STEPS = 12, 40
# After so many steps, what is seen of a track counts half.
HALF_SEEN_STEPS = 3
# Over a meeting, how much the offset between the two may change: along and across their closing course, as shares of
# the way that they would cover at their earlier speeds; and anywhere, in box extents for each root of a step.
COURSE_ERROR, HEADING_ERROR, WANDER = 0.7, 0.05, 0.04
# The least by which a track's log extent and log aspect change over a meeting.
SIZE_ERROR, ASPECT_ERROR = 0.05, 0.2
MAX_CUE, SURE_LOG_ODDS = 7, 1.5
# Two objects do sometimes both turn back, so their headings count only up to this.
MAX_HEADING_CUE = 1.2
# The log odds against a slip if neither track was hidden, and what an unnamed one adds, as a target has first claim.
SEEN_LOG_ODDS, UNNAMED_LOG_ODDS = 2.6, 4
# They fall with the log of the steps that a track lay hidden, once there are more than a few.
HIDDEN_COST, FEW_HIDDEN_STEPS = 1.3, 4
# They rise with the squared log of the highest IoU: tracks that kept their distance cannot have changed objects.
DISTANCE_GAIN = 2.3


class PartingCues(NamedTuple):
    """What speaks for two tracks having kept their objects. Each changes its sign if they are exchanged."""

    continuity: float
    """The log odds for the objects to which the tracks were followed."""
    course: float
    heading: float
    size: float
    aspect: float


# Set with the help of logistic regressions on simulated meetings: of insects, of twins, and with a passer-by.
WEIGHTS = PartingCues(1, 0.11, 2.5, 0.45, 0.6)


class Arrival(NamedTuple):
    """A track as it came to a meeting."""

    filter: MotionFilter
    signature: Signature
    tracker_state: Any
    is_moving: bool


class Meeting:
    def __init__(self, first: Track, second: Track) -> None:
        self.tracks = first, second
        self.came_us = self._closest_us = self._parted_us = first.filter.t_us
        self._arrivals = [Arrival(one.filter, one.signature, one.tracker_state, one.is_followed) for one in self.tracks]
        self._departures = [Signature(one.filter.box) for one in self.tracks]
        self._closest_iou = self._course = 0.0
        self._continuity, self._steps_apart, self._hidden_steps = 1, 0, 0

    @property
    def is_over(self) -> bool:
        is_seen = self._closest_iou < BRUSHING_IOU or all(one.steps >= WATCHED_STEPS for one in self._departures)
        return self._steps_apart >= (1 if is_seen else MAX_WATCHED_STEPS)

    def step(self, step_us: float) -> bool:
        """Takes in a step of the two, and returns whether it has exchanged them."""
        self._watch(step_us)
        if not self._steps_apart:
            return False
        log_odds = sum(weight * cue for weight, cue in zip(WEIGHTS, self.cues(), strict=True))
        if is_exchanged := log_odds < (0 if self.is_over else -SURE_LOG_ODDS):
            self._exchange()
        # Two objects that both turn back look just like two that were exchanged, so an exchange is never sure.
        if self.is_over and (abs(log_odds) < SURE_LOG_ODDS or self._continuity < 0):
            for track in self.tracks:
                track.trajectory.doubt(self._parted_us)
        return is_exchanged

    def cues(self) -> PartingCues:
        heading = size = aspect = 0.0
        variance = SIZE_ERROR**2 + sum(one.signature.log_extent_variance for one in self._arrivals) / 2
        shares = [seen.steps / (seen.steps + HALF_SEEN_STEPS) for seen in self._departures]
        for index, (arrival, seen, share) in enumerate(zip(self._arrivals, self._departures, shares, strict=True)):
            own, other = arrival.signature, self._arrivals[1 - index].signature
            heading += share * (seen.heading.conjugate() * (own.heading - other.heading)).real
            size += share * _log_ratio(seen.log_extent, own.log_extent, other.log_extent, variance)
            aspect += share * _log_ratio(seen.log_aspect, own.log_aspect, other.log_aspect, ASPECT_ERROR**2)
        held = SEEN_LOG_ODDS - HIDDEN_COST * math.log1p(self._hidden_steps / FEW_HIDDEN_STEPS)
        held += DISTANCE_GAIN * math.log(max(self._closest_iou, 1e-3)) ** 2
        if not all(one.is_named for one in self.tracks):
            held += UNNAMED_LOG_ODDS
        heading = min(max(heading, -MAX_HEADING_CUE), MAX_HEADING_CUE)
        return PartingCues(self._continuity * held, _soft(self._course), heading, _soft(size), _soft(aspect))

    def spare_for(self, newborn: Track) -> Track | None:
        """If the two are on one object and `newborn` has just come away from them: the one that should follow it."""
        first, second = self.tracks
        spare = min(self.tracks, key=lambda one: (one.is_named, one.is_detected, one.score))
        is_doubled = first.filter.box.overlap(second.filter.box) > DOUBLED_OVERLAP
        # Something unnamed that passes over a resting target is on an object of its own.
        is_passing = not spare.is_named and not (first.is_followed and second.is_followed)
        is_new = newborn not in self.tracks and newborn.state_since_us > self.came_us
        size_error = min(abs(newborn.signature.log_extent - one.signature.log_extent) for one in self.tracks)
        fits = size_error < SPARE_SIZE_ERROR and newborn.filter.box.touches(spare.filter.box.scaled(SPARE_REACH))
        return spare if is_doubled and not is_passing and is_new and fits else None

    def _watch(self, step_us: float) -> None:
        first, second = (one.filter for one in self.tracks)
        iou = first.box.iou(second.box)
        if iou > 0.8 * self._closest_iou:
            self._closest_iou, self._closest_us = max(iou, self._closest_iou), first.t_us
            self._departures = [Signature(first.box), Signature(second.box)]
        if first.box.overlap(second.box) > MEETING_OVERLAP:
            self._steps_apart = 0
            self._hidden_steps += sum(one.hidden_steps > 0 for one in self.tracks)
            return
        if not self._steps_apart:
            came = self._arrivals[0].filter, self._arrivals[1].filter
            self._course, self._parted_us = course_log_odds(came, (first, second), step_us), first.t_us
        self._steps_apart += 1
        for index, one in enumerate(self.tracks):
            if one.is_detected and not one.is_meeting:
                self._departures[index] = self._departures[index].added(
                    one.filter.box, one.shift_px, one.moving_px, one.score
                )

    def _exchange(self) -> None:
        """Gives each track the other's object, and the other's steps since they were closest."""
        first, second = self.tracks
        first.trajectory.exchange(second.trajectory, self._closest_us)
        others = (second.filter, second.is_followed), (first.filter, first.is_followed)
        for track, arrival, (estimate, is_moving) in zip(self.tracks, self._arrivals, others, strict=True):
            track.signature, track.tracker_state = arrival.signature, arrival.tracker_state
            if not is_moving and not arrival.is_moving and estimate.box.touches(arrival.filter.box):
                # It never moved at all.
                estimate = arrival.filter
                track.trajectory.rest_since(estimate.t_us)
            track.continue_from(estimate, is_moving)
        self._departures.reverse()
        self._continuity, self._course = -self._continuity, -self._course


class Meetings:
    def __init__(self) -> None:
        self.open: dict[frozenset[Track], Meeting] = {}

    def note(self, first: Track, second: Track) -> float:
        """Returns by how much the two overlap, and opens a meeting if they have just met."""
        share = first.filter.box.scaled(MEETING_REACH).overlap(second.filter.box)
        if share > MEETING_OVERLAP and (pair := frozenset((first, second))) not in self.open:
            self.open[pair] = Meeting(first, second)
        return share

    def end(self, track: Track) -> None:
        """Forgets the meetings of a track that has gone over to another object."""
        self.open = {pair: meeting for pair, meeting in self.open.items() if track not in pair}

    def step(self, stepped: Container[Track], present: set[Track], step_us: float) -> None:
        """Follows the meetings whose tracks have both stepped, and keeps the steps open that they may yet change."""
        for pair, meeting in list(self.open.items()):
            first, second = meeting.tracks
            if (
                pair in self.open
                and pair <= present
                and first in stepped
                and second in stepped
                and meeting.step(step_us)
            ):
                self.end(first)
                self.end(second)
                self.open[pair] = meeting
            if meeting.is_over or not pair <= present:
                self.open.pop(pair, None)
            for track in pair if pair in self.open else ():
                track.trajectory.open_from_us = min(track.trajectory.open_from_us, meeting.came_us)


def course_log_odds(
    came: tuple[MotionFilter, MotionFilter], went: tuple[MotionFilter, MotionFilter], step_us: float
) -> float:
    """That two later estimates belong to the objects of two earlier ones in that order, if those held their courses."""
    duration_us = max(0, went[0].t_us - came[0].t_us)
    way_px = (came[0].velocity_px_us - came[1].velocity_px_us) * duration_us
    expected_px = came[0].box.position - came[1].box.position + way_px
    found_px = went[0].box.position - went[1].box.position
    # Turned so that the real part lies along the closing course.
    turn = abs(way_px) / way_px if way_px else 1
    expected_px, found_px = expected_px * turn, found_px * turn
    across = (WANDER * went[0].box.extent_px) ** 2 * (1 + duration_us / step_us) + (HEADING_ERROR * abs(way_px)) ** 2
    along = across + (COURSE_ERROR * abs(way_px)) ** 2
    return 2 * (expected_px.real * found_px.real / along + expected_px.imag * found_px.imag / across)


def _log_ratio(value: float, own: float, other: float, variance: float) -> float:
    """Of the normal densities round `own` and round `other`."""
    return ((value - other) ** 2 - (value - own) ** 2) / variance / 2


def _soft(log_odds: float) -> float:
    """Animals turn and walk round each other, so no cue is sure enough to count in full."""
    return math.copysign(min(abs(log_odds), 3 * math.log1p(abs(log_odds)), MAX_CUE), log_odds)
