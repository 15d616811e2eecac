"""One named target: its tracker state, motion filter, time scale and row state."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from evtrack.boxes import Box
from evtrack.representations.activity import Motion
from evtrack.representations.observation import Observation
from evtrack.results import State
from evtrack.tracking.border import outward, share_in_view
from evtrack.tracking.conduct import Conduct, Cues, clip_to_sensor
from evtrack.tracking.margin import Margin, swept
from evtrack.tracking.meetings import MEETING_OVERLAP
from evtrack.tracking.motion_filter import MotionFilter
from evtrack.tracking.protocol import Candidate, Tracker
from evtrack.tracking.time_scale import TimeScale
from evtrack.tracking.trajectory import Step, Trajectory

# Fewer moving pixels than this share of the target's usual number is stillness.
STILL_SHARE, MIN_MOVING_PX = 0.04, 3
# With this score, a candidate may be too faint to count as motion.
FAINT_SCORE = 0.3
USUAL_RATE = 0.1
# Log odds of being on the target: at the operator's box, for `tracking`, and below which it is nearly sure not to be.
FIRST_LOG_ODDS, TRACKING_LOG_ODDS, HOPELESS_LOG_ODDS = 5, 0.7, -2
# Its size is trusted, and its neighbours no longer tried, with these log odds and after so many undoubted steps.
SURE_LOG_ODDS, RECHECKED_STEPS = 2.5, 12
# Without a detection, the search goes on along the predicted path for so many steps, and the target is then lost.
COASTING_STEPS, LOST_STEPS = 4, 20
# It has slowed down if its speed is below this share of its recent highest, or this many extents a step.
SLOWED_SHARE, CREEPING_SHIFT = 0.4, 0.04
TOP_SPEED_DECAY = 0.9
# With less than this share of its recent most moving pixels, only a part of it shows, so it keeps its size.
FADED_SHARE, TOP_PX_DECAY = 0.3, 0.98
# With less than this share left in view, a target that heads out has left; with twice that, if it is no longer seen.
LEFT_SHARE = 0.32
# The gain of a perfect candidate at the predicted place: for a moving target, and for a still one, which may stay so.
# Each miss takes a moving one nearer to that.
MOVING_GAIN, STARTING_GAIN, MISS_COST = 6.5, 4, 1.5
# In a meeting a target keeps its course and its size, but for these shares of the usual corrections.
MEETING_STEERING, MEETING_SIZE_SHARE = 0.04, 0.05


class View(NamedTuple):
    """One step's window."""

    frame: Observation
    motion: Motion

    @property
    def t_us(self) -> float:
        return (self.frame.t_start_us + self.frame.t_us) / 2

    @property
    def sensor(self) -> Box:
        return Box(0, 0, self.frame.width, self.frame.height)


@dataclass
class Usual:
    """Running means over the steps in which a target was tracked, whole and alone."""

    box: Box
    moving_px: float
    score: float = 0
    velocity_px_us: complex = 0
    """The latest. At a border, that of a box which is cut off says little."""

    def add(self, box: Box, moving_px: int, score: float, velocity_px_us: complex) -> None:
        self.velocity_px_us = velocity_px_us
        self.box = self.box.towards(box, USUAL_RATE)
        self.moving_px += USUAL_RATE * (moving_px - self.moving_px)
        self.score += (USUAL_RATE if self.score else 1) * (score - self.score)


class Target:
    def __init__(self, name: str, tracker: Tracker, conduct: Conduct, view: View, box: Box, scale: TimeScale) -> None:
        window = view.frame.window
        self.name, self._tracker, self._conduct, self._sensor = name, tracker, conduct, view.sensor
        self.time_scale, self._margin = scale, Margin(box)
        self.filter = self.last_seen = MotionFilter.at(view.t_us, box, window.duration_us)
        self.usual = Usual(box, view.motion.count(box))
        self.sure_box, self.sure_steps = box, RECHECKED_STEPS
        """The usual box when the target was last seen for sure, and for how many steps that has now been so."""
        self.log_odds: float = FIRST_LOG_ODDS
        """That the latest detection was the target."""
        self.cues: Cues | None = None
        """Of that detection."""
        self.has_left = self.is_meeting = self._is_shared = False
        self._misses = self._hopeless_steps = 0
        self._top_px = self.usual.moving_px
        self._top_speed_px_us = self._sure_speed_px_us = 0.0
        self.has_template = self.stirs(view, box)
        """A box drawn round a still object gives an empty template; the real one is cut when something moves there."""
        self.tracker_state: Any = tracker.init(view.frame, box)
        self.state: State = "tracking" if self.has_template else "uncertain"
        self.trajectory = Trajectory(Step(window.t_start_us, window.t_end_us, box, 0, 1.0, self.state))

    @property
    def is_followed(self) -> bool:
        """Whether it was seen to move so lately that the prediction says where to look."""
        return self.has_template and self.state in ("tracking", "uncertain") and self._misses < COASTING_STEPS

    @property
    def is_detected(self) -> bool:
        return not self._misses and not self._is_shared

    @property
    def min_moving_px(self) -> float:
        return max(MIN_MOVING_PX, STILL_SHARE * self.usual.moving_px)

    def stirs(self, view: View, box: Box) -> bool:
        return view.motion.count(box) >= self.min_moving_px

    def predict(self, view: View) -> Box | None:
        """Moves the filter on to this step, and returns where to search: nowhere if nothing fires at a still target."""
        step_us, place = self.time_scale.step_us, self.last_seen.box
        is_unseen = not self.is_followed or self._misses > 0
        stirs_there = is_unseen and not self.has_left and self.stirs(view, place)
        if self.is_followed and not (stirs_there and self._misses > 1):
            self.filter = self.filter.predicted(view.t_us, step_us)
            return self.on_sensor(self.filter.box)
        self.filter = MotionFilter.at(view.t_us - step_us / 2, place, step_us).predicted(view.t_us, step_us)
        if stirs_there and not self.has_template:
            self.tracker_state = self._tracker.init(view.frame, place)
        return place if stirs_there else None

    def gain(self, view: View, candidate: Candidate) -> float:
        """How much better it is to take this candidate than none, as a log likelihood ratio."""
        # The frames show earlier windows too, so a tracker also sees a target that has just stopped firing.
        is_faint = candidate.score >= FAINT_SCORE and view.motion.excess(candidate.box) >= self.min_moving_px
        if not is_faint and not self.stirs(view, candidate.box):
            return -1
        log_score, distance = math.log(max(candidate.score, 1e-3)), self._distance(candidate.box)
        if self.is_followed:
            return max(MOVING_GAIN - self._misses * MISS_COST, STARTING_GAIN) + log_score - distance
        return STARTING_GAIN + 2 * log_score - distance if candidate.box.touches(self.filter.box) else -1

    def is_under(self, view: View, candidate: Candidate) -> bool:
        """Whether the target may well be part of a detection that went to another track."""
        box = self.filter.box
        return (
            self.is_followed
            and not self._misses
            and box.overlap(candidate.box) > 0.5
            and view.motion.count(box) > self.usual.moving_px / 2
        )

    def take(self, view: View, candidate: Candidate, crowding: float, is_shared: bool = False) -> None:
        """Ends the step with a detection, which is shared if another track has a better claim to it.

        `crowding` is the largest share by which the target's predicted box overlaps another track's.
        """
        self.cues = self._cues(view, candidate, crowding)
        self.log_odds = self._conduct.evidence.updated(self.log_odds, self.cues)
        self.is_meeting, self._is_shared = crowding > MEETING_OVERLAP or is_shared, is_shared
        self._correct(view, candidate)
        self._found()
        self._judge()
        if self.state != "lost" and self.log_odds > HOPELESS_LOG_ODDS and not self.is_meeting:
            self._learn(view, candidate._replace(box=self.filter.box))
        self._adapt_steps(view)
        self._record(view, candidate)

    def miss(self, view: View, best: Candidate | None) -> None:
        """Ends the step without a detection."""
        if self.is_followed:
            is_still = self._has_slowed() and not self.stirs(view, self.last_seen.box)
            self.has_left = self._share_in_view() < 2 * LEFT_SHARE
            self.state = "lost" if self.has_left else "resting" if is_still else "uncertain"
        elif self.state == "uncertain" and self.has_template and self._misses >= LOST_STEPS:
            self.state = "lost"
        elif self.state == "resting":
            self.time_scale.relax()
        self._misses, self.is_meeting = self._misses + 1, False
        self._record(view, best)

    def take_over(self, view: View, track: MotionFilter, candidate: Candidate, rested_until_us: float | None) -> None:
        """Ends the step by continuing an unnamed track, which has turned out to be this target.

        `rested_until_us` is when that track came from the target's last place, if it did.
        """
        # A leap from one object to another means that the rows before it need a look.
        self.state = "tracking" if self._misses else "uncertain"
        self.filter = track._replace(box=self.on_sensor(candidate.box))
        self._found(rested_until_us)
        self.log_odds, self.sure_steps, self._hopeless_steps, self._is_shared = (
            FIRST_LOG_ODDS,
            RECHECKED_STEPS,
            0,
            False,
        )
        self.usual.box, self.usual.velocity_px_us = self.sure_box, track.velocity_px_us
        self._record(view, candidate)

    def doubt_identity(self) -> None:
        """After a meeting that may have gone either way. The filter may have been exchanged for the other's."""
        self.last_seen, self.log_odds, self.state = self.filter, min(self.log_odds, 0), "uncertain"
        self.trajectory.doubt_latest(self.filter)

    def _correct(self, view: View, candidate: Candidate) -> None:
        box, trust = self.on_sensor(candidate.box), 1.0
        if self.is_followed:
            trust = 1 / (1 + math.exp(1 - self.gain(view, candidate)))
        moving_px = view.motion.count(box)
        self._top_px = max(moving_px, TOP_PX_DECAY * self._top_px)
        if self.is_meeting or (moving_px < FADED_SHARE * self._top_px and not outward(box, self._sensor)):
            # The tracker's box may span both objects, or only what still shows of this one.
            box = self.filter.box.fitted_to(box).towards(box, MEETING_SIZE_SHARE)
        # The first box after a rest may differ from the held one by its error alone, which is no velocity.
        steering = MEETING_STEERING if self.is_meeting or self._misses > 1 else 1
        self.filter = self.filter.updated(box, candidate.score, trust, steering)

    def _judge(self) -> None:
        """Sets the state after a detection."""
        is_tracking = self.log_odds >= TRACKING_LOG_ODDS and not self._is_shared
        self._hopeless_steps = (
            self._hopeless_steps + 1 if self.log_odds < HOPELESS_LOG_ODDS and not self.is_meeting else 0
        )
        self.sure_steps = self.sure_steps + 1 if is_tracking and not self.is_meeting else 0
        if self.sure_steps >= RECHECKED_STEPS and self.log_odds > SURE_LOG_ODDS:
            self.sure_box = self.usual.box
        self.has_left = self._share_in_view() < (LEFT_SHARE if is_tracking else 2 * LEFT_SHARE)
        is_lost = self.has_left or self._hopeless_steps >= LOST_STEPS
        self.state = "lost" if is_lost else "tracking" if is_tracking else "uncertain"

    def _adapt_steps(self, view: View) -> None:
        speed_px_us = abs(self.filter.velocity_px_us)
        self._top_speed_px_us = max(speed_px_us, TOP_SPEED_DECAY * self._top_speed_px_us)
        if self.log_odds > 0:
            self._sure_speed_px_us = speed_px_us
        # The jitter of a box that is off its target would pass for speed, and shorten the steps without end.
        speeds_px_us = min(speed_px_us, self._sure_speed_px_us), self._top_speed_px_us
        self.time_scale.adapt(view.motion, self.filter.box, *speeds_px_us, view.frame.window.duration_us)

    def _found(self, rested_until_us: float | None = None) -> None:
        if self._misses:
            self.trajectory.revise(self.last_seen, self.filter, rested_until_us)
        self.last_seen, self._misses, self.has_template, self.has_left = self.filter, 0, True, False

    def _learn(self, view: View, candidate: Candidate) -> None:
        box = candidate.box
        if self.state == "tracking":
            self.tracker_state = self._tracker.update(
                self.tracker_state, view.frame, candidate._replace(box=self.on_sensor(box))
            )
        if not outward(box, self._sensor):
            self.usual.add(box, view.motion.count(box), candidate.score, self.filter.velocity_px_us)
            self._margin.measure(self._swept(view))

    def _distance(self, box: Box) -> float:
        expected = self.filter._replace(box=self.on_sensor(self.filter.box))
        return math.log1p(expected.distance_squared(self.on_sensor(box)))

    def _cues(self, view: View, candidate: Candidate, crowding: float) -> Cues:
        score, box, usual = min(max(candidate.score, 0.01), 0.95), candidate.box, self.usual
        size_change = abs(math.log(box.w / usual.box.w)) + abs(math.log(box.h / usual.box.h))
        return Cues(
            math.log(score / (1 - score)),
            min(0, math.log(score / (usual.score or score))),
            self._distance(box),
            abs(math.log((view.motion.count(box) + 1) / (usual.moving_px + 1))),
            0 if outward(box, self._sensor) else size_change,
            crowding,
        )

    def _record(self, view: View, candidate: Candidate | None) -> None:
        box = self._margin.added_to(self.last_seen.box if self._misses else self._swept(view))
        score, search = (candidate.score, candidate.search) if candidate else (0.0, None)
        velocity_px_us = 0 if self._misses else self.filter.velocity_px_us
        step = Step(
            view.frame.t_start_us,
            view.frame.t_us,
            None if self.state == "lost" else box,
            velocity_px_us,
            score,
            self.state,
            search,
        )
        self.trajectory.append(step, is_revisable=self._misses > 0 and self.state != "resting" and not self.has_left)

    def _swept(self, view: View) -> Box:
        return swept(self.filter.box, self.filter.velocity_px_us, view.frame.window.duration_us, self.time_scale.row_us)

    def _has_slowed(self) -> bool:
        creeping_px_us = CREEPING_SHIFT * self.usual.box.extent_px / self.time_scale.step_us
        limit_px_us = max(SLOWED_SHARE * self._top_speed_px_us, creeping_px_us)
        return abs(self.last_seen.velocity_px_us) <= limit_px_us and self.log_odds > 0

    def _share_in_view(self) -> float:
        return share_in_view(
            self.filter.box, self.usual.box, self.usual.velocity_px_us or self.last_seen.velocity_px_us, self._sensor
        )

    def on_sensor(self, box: Box) -> Box:
        return clip_to_sensor(box, int(self._sensor.w), int(self._sensor.h), self._conduct.decoding.smallest_side_px)
