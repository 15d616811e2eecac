"""What named and unnamed tracks share: their motion, and how they keep to their own objects while they touch."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

from evtrack.boxes import Box
from evtrack.tracking.motion_filter import MotionFilter
from evtrack.tracking.protocol import Candidate
from evtrack.tracking.signature import Signature
from evtrack.tracking.trajectory import Trajectory
from evtrack.tracking.view import View

# Fewer moving pixels than this share of a track's usual number is stillness.
STILL_SHARE, MIN_MOVING_PX = 0.04, 3
FIRST_SCORE = 0.6
# Two tracks meet when this share of the smaller box lies in the other.
MEETING_OVERLAP = 0.05
# In box extents: how far a box strays from the prediction, besides half of a usual step.
STRAY = 0.13
# A box grows to at most this many times the usual extent. Its size follows by this share, and is drawn back by that.
MAX_GROWTH, SIZE_SHARE, SIZE_PULL = 1.05, 0.3, 0.1
# With its usual number of moving pixels, a track covers at most so many times its usual way, or so many extents.
MAX_WAYS, MAX_SHIFT = 2, 0.1
# The more a box overlaps another, the less it says of a velocity; but at least this share of the usual.
MIN_STEERING = 0.04
# With this share of its moving pixels beyond the rivals, a box holds an object of its own.
BESIDE_SHARE = 0.1


class Match(NamedTuple):
    """How well a candidate fits a track."""

    gain: float
    """How much better it is to take it than none, as a log likelihood ratio."""
    candidate: Candidate
    moving_px: int
    distance: float = 0
    """As in `Cues`."""


class Track:
    is_named: ClassVar[bool]
    kept_velocity: ClassVar[float]
    max_hidden_steps: ClassVar[int]
    """Under a rival, it keeps that share of its velocity in each step. After so many, it has stayed behind."""
    trajectory: Trajectory

    def __init__(self, view: View, estimate: MotionFilter) -> None:
        box = estimate.box
        self.filter = self.last_seen = self._before = estimate
        self.moving_px, self.shift_px, self.score = view.motion.count(box), 0j, 0.0
        """Of the latest detection."""
        self.signature = Signature(box).added(box, 0, self.moving_px, FIRST_SCORE)
        self.tracker_state: Any = None
        self.near: list[Track] = []
        """The tracks that it touches, or nearly."""
        self.crowding = 0.0
        """The largest share by which its predicted box overlaps one of theirs."""
        self.misses = self.hidden_steps = 0
        """Since it was last detected: the steps in which it was missing, and those in which it lay under a rival."""
        self.state_since_us = estimate.t_us
        """Since when it has been moving, or resting."""

    @property
    def is_detected(self) -> bool:
        return not (self.misses or self.hidden_steps)

    @property
    def is_meeting(self) -> bool:
        return self.crowding > MEETING_OVERLAP

    @property
    def min_moving_px(self) -> float:
        return max(MIN_MOVING_PX, STILL_SHARE * self.signature.moving_px)

    @property
    @abstractmethod
    def is_followed(self) -> bool:
        """Whether it was seen to move so lately that the prediction says where to look."""

    @property
    @abstractmethod
    def needs_template(self) -> bool:
        """Whether its next search must begin by cutting one."""

    @abstractmethod
    def region(self, view: View) -> Box | None:
        """Where to search for it in this step, if anywhere."""

    @abstractmethod
    def is_rival_of(self, other: "Track") -> bool:
        """Whether a track near it must leave the events in its box to it."""

    @abstractmethod
    def match(self, view: View, candidate: Candidate) -> Match:
        """For a candidate from its own search."""

    @abstractmethod
    def take(self, view: View, match: Match) -> None:
        """Ends the step with a detection."""

    @abstractmethod
    def miss(self, view: View, best: Match | None) -> None:
        """Ends the step without one. If `best` has a gain above zero, it went to another track."""

    @abstractmethod
    def continue_from(self, estimate: MotionFilter, is_moving: bool) -> None:
        """Goes on with another track's object."""

    def among_rivals(self, view: View) -> View:
        """The view, with the rivals where they are now."""
        return view._replace(rivals=tuple(one.filter.box for one in self.near if one.is_rival_of(self)))

    def shows_beside(self, view: View, box: Box) -> bool:
        """Whether the box fires beyond the rivals too."""
        moving_px = max(view.motion.count(box), self.signature.moving_px)
        return view.own_px(box) >= max(MIN_MOVING_PX, BESIDE_SHARE * moving_px)

    def _stray_cost(self, view: View, found: Box) -> float:
        """The negative log likelihood of a box among rivals. On a rival, a leap is a slip onto that one's object."""
        box, expected = self._unspanned(found, MAX_GROWTH), self.filter.box
        if view.is_rivals(box, self.signature.moving_px):
            return math.inf
        strays = abs(box.position - expected.position) / (STRAY * expected.extent_px + self.signature.way_px / 2)
        return min(1, 2 * (1 - view.open_share(box))) * strays**2 / 2

    def _unspanned(self, found: Box, max_growth: float) -> Box:
        """The found box, or if that is too large for one object, the part of it that is nearest to the expected one."""
        expected = self.filter.box
        max_px = max(max_growth * math.exp(self.signature.log_extent), expected.extent_px)
        if found.extent_px <= max_px:
            return found
        _, _, w, h = expected.towards(found, (max_px - expected.extent_px) / (found.extent_px - expected.extent_px))
        return expected.resized(w, h).fitted_to(found)

    def _correct_in_meeting(self, view: View, found: Box) -> None:
        """Nothing moves without firing, so the track goes only as far as its own events account for."""
        box, before, usual = self._unspanned(found, MAX_GROWTH), self._before.box, self.signature
        sized = box.resized(*self.filter.box.towards(box, SIZE_SHARE)[2:])
        sized = sized.scaled((math.exp(usual.log_extent) / sized.extent_px) ** SIZE_PULL)
        # Without rivals' boxes, nothing was hidden from the search, and its box may span both objects.
        steering = max(MIN_STEERING, 1 - self.crowding if view.rivals else 0)
        self.filter = self.filter.updated(sized, 1, 1, steering)
        max_px = view.likely_px(box) / max(usual.moving_px, 1) * max(MAX_WAYS * usual.way_px, MAX_SHIFT * box.extent_px)
        if (way_px := abs(self.filter.box.position - before.position)) > max_px:
            share = max_px / way_px
            self.filter = self.filter.slowed(share)._replace(box=before.towards(self.filter.box, share))

    def _hide(self, cover: Box) -> bool:
        """Keeps the track under a box that went to a rival, unless it has been hidden for too long."""
        if self.misses or self.hidden_steps == self.max_hidden_steps:
            return False
        self.hidden_steps += 1
        self.filter = self.filter.slowed(self.kept_velocity)._replace(box=self.filter.box.fitted_to(cover))
        return True

    def _detected(self, moving_px: int) -> None:
        """Call this once the filter has been corrected."""
        if self.misses > 1:
            self.state_since_us = self.filter.t_us
        self.moving_px, self.shift_px = moving_px, self.filter.box.position - self._before.box.position
        self.last_seen, self.misses, self.hidden_steps = self.filter, 0, 0

    def _missed(self) -> None:
        self.misses += 1
        if self.misses == 2:
            self.state_since_us = self.last_seen.t_us
