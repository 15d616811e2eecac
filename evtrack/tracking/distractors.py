"""An unnamed track: something else that moves. It keeps targets off their neighbours, and may be a missing one."""

import math
from functools import reduce

from evtrack.boxes import Box
from evtrack.results import State
from evtrack.tracking.border import outward
from evtrack.tracking.motion_filter import MotionFilter
from evtrack.tracking.protocol import Candidate
from evtrack.tracking.signature import Signature
from evtrack.tracking.target import Target
from evtrack.tracking.track import Match, Track
from evtrack.tracking.trajectory import MAX_REVISED_STEPS, Step, Trajectory
from evtrack.tracking.view import View

# Faint things come and go. A track outlives this many steps without a detection.
MAX_MISSES = 6
# A track with so many detections that falls silent is kept for so many steps, as an animal that rests.
LASTING_HITS, MAX_STILL_STEPS = 10, 150
# After this many detections, a track's velocity is known.
ESTABLISHED_HITS = 3
# The log likelihood ratio of a detection that lies just where an established track expects it, or a young one.
BEST_GAIN, YOUNG_GAIN = 4.7, 3.8
# In box sizes: the square in which a track is expected.
REACH = 1.5
# A blob's bounds are as exact as a tracker's box with this score, and this is the usual error of their log size.
BLOB_SCORE, BLOB_SIZE_ERROR = 0.3, 0.4
# A blob with more than this many times the usual extent holds something else too.
MAX_BLOB_GROWTH = 1.25
# The tracker holds on to an object while it gives this score. On clutter it does not, and is tried only now and then.
HELD_SCORE, SCORE_RATE, RETRY_STEPS = 0.35, 0.25, 6
# It is searched for once its course leads, within so many steps, into the square of this many box sizes round a target.
CLOSING_STEPS, CLOSING_REACH = 12, 1.8
# Its first box must share this much with the blob, and lie this much in the open.
MIN_FIRST_OVERLAP, MIN_FIRST_OPEN_SHARE = 0.6, 0.7


class Distractor(Track):
    """It follows a blob. Near a moving target their blobs merge, so it then gets templates of its own."""

    is_named = False
    # With nobody to read its rows, it may as well hold its course for long.
    kept_velocity, max_hidden_steps = 1, 40

    def __init__(
        self, view: View, estimate: MotionFilter, host: Target, origin: Target | None = None, hits: int = 1
    ) -> None:
        super().__init__(view, estimate)
        self.host = host
        """The target with whose steps it keeps pace."""
        self.origin = origin
        """The missing target in whose place it began. It may be that very target, so it is no rival of it."""
        self.hits, self.still_steps = hits, 0
        """Its detections, and how many of its misses were taken for rest."""
        self._steps_to_search = 0
        self.trajectory = Trajectory(self._step(view), MAX_REVISED_STEPS)

    @property
    def box(self) -> Box:
        return self.filter.box

    @property
    def is_established(self) -> bool:
        return self.hits >= ESTABLISHED_HITS

    @property
    def is_followed(self) -> bool:
        return not self.still_steps

    @property
    def is_held(self) -> bool:
        """Whether the tracker follows it."""
        return self.score >= HELD_SCORE

    @property
    def is_closing_in(self) -> bool:
        """Whether it may soon touch its host, so that their blobs merge."""
        if not self.near:
            return False
        host = self.host.filter
        way_px = (self.filter.velocity_px_us - host.velocity_px_us) * CLOSING_STEPS * self.host.time_scale.step_us
        return self.box.union(self.box.shifted(way_px)).touches(host.box.scaled(CLOSING_REACH))

    @property
    def needs_template(self) -> bool:
        return self.tracker_state is None or not (self.is_held or self.is_meeting)

    @property
    def has_ended(self) -> bool:
        return self.misses - self.still_steps > MAX_MISSES or self.still_steps > MAX_STILL_STEPS

    def is_rival_of(self, other: Track) -> bool:
        # A blob's bounds are too rough to take events from a moving target.
        return self.is_followed and (not other.is_followed or (self.is_held and not self.misses))

    def predict(self, t_us: float, step_us: float) -> None:
        self._before, self.filter = self.filter, self.filter.predicted(t_us, step_us)
        self.near, self.crowding, self._steps_to_search = [], 0, self._steps_to_search - 1

    def region(self, view: View) -> Box | None:
        if not (self.is_held or self._steps_to_search <= 0) or not view.motion.count(self.box):
            return None
        self._steps_to_search = RETRY_STEPS
        return self.host.on_sensor(self.box)

    def gathered(self, blobs: list[Box]) -> list[Box]:
        """The blobs, with those that are its parts made one."""
        parts = [blob for blob in blobs if blob.overlap(self.box) > 0.5]
        if len(parts) < 2:
            return blobs
        whole = reduce(Box.union, parts)
        if whole.extent_px > MAX_BLOB_GROWTH * math.exp(self.signature.log_extent):
            return blobs
        return [whole, *(blob for blob in blobs if blob not in parts)]

    def match_blob(self, view: View, box: Box) -> Match:
        """For a blob, or what another track's search has found. A young track claims less."""
        distance = math.log1p(self.filter.distance_squared(box, BLOB_SIZE_ERROR))
        gain = (BEST_GAIN if self.is_established else YOUNG_GAIN) - distance
        return Match(gain, Candidate(box, 0), view.motion.count(box))

    def match(self, view: View, candidate: Candidate) -> Match:
        box, moving_px = candidate.box, view.motion.count(candidate.box)
        if moving_px < self.min_moving_px or candidate.score <= 0:
            gain = -1.0
        elif self.is_held:
            cost = max(math.log1p(self.filter.distance_squared(box)), self._stray_cost(view, box))
            gain = (BEST_GAIN if self.is_followed else YOUNG_GAIN) + math.log(candidate.score) - cost
        else:
            is_own = box.overlap(self.box) > MIN_FIRST_OVERLAP and view.open_share(box) > MIN_FIRST_OPEN_SHARE
            gain = YOUNG_GAIN + math.log(candidate.score) if is_own and candidate.score >= HELD_SCORE else -1
        return Match(gain, candidate, moving_px)

    def take(self, view: View, match: Match) -> None:
        box, score = match.candidate[:2]
        is_crowded = self.is_meeting and bool(view.rivals)
        if score and not self.is_held:
            # The blob may have been only a part of it.
            self.filter, self.signature, self.score = self.filter._replace(box=box), Signature(box), score
            self._before = self._before._replace(box=box.shifted(-self.shift_px))
        elif is_crowded and self.is_held:
            self._correct_in_meeting(view, box)
        else:
            box = self._unspanned(box, MAX_BLOB_GROWTH) if self.hits >= LASTING_HITS else box
            self.filter = self.filter.updated(box, score or BLOB_SCORE, trust=1)
        self.score = score and self.score + SCORE_RATE * (score - self.score)
        self._detected(match.moving_px)
        if not is_crowded or not self.signature.steps:
            self.signature = self.signature.added(self.box, self.shift_px, self.moving_px, self.score)
        self.hits, self.still_steps = self.hits + 1, 0
        self.trajectory.append(self._step(view))

    def miss(self, view: View, best: Match | None) -> None:
        if not (self._is_covered(view, best) and self._hide(self.box)):
            place, may_rest = self.last_seen.box, self.hits >= LASTING_HITS and (self.still_steps or self.misses <= 1)
            if may_rest and not self.shows_beside(view, place) and not outward(place, view.sensor):
                self.filter = self.filter.halted()._replace(box=place)
                self.still_steps += 1
            self._missed()
        self.trajectory.append(self._step(view))

    def continue_from(self, estimate: MotionFilter, is_moving: bool) -> None:
        self.filter = self.last_seen = estimate
        self.hidden_steps, self.misses = 0, 0 if is_moving else 1
        self.still_steps, self.score = self.misses, self.signature.score

    def _is_covered(self, view: View, best: Match | None) -> bool:
        """Whether it may lie under another track: one that took its detection, or a target that it meets."""
        if best and best.gain > 0 and (view.rivals or best.candidate.box.overlap(self.box) > 0.5):
            return True
        fires = self.is_meeting and bool(view.rivals) and view.motion.count(self.box) >= self.min_moving_px
        return fires and not view.is_rivals(self.box, self.signature.moving_px)

    def _step(self, view: View) -> Step:
        state: State = "tracking" if self.is_detected else "resting" if self.still_steps else "uncertain"
        window = view.frame.window
        return Step(window.t_start_us, window.t_end_us, self.box, self.filter.velocity_px_us, self.score, state)
