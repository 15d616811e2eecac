"""One named target: its tracker state, motion filter, time scale and row state."""

import math

from evtrack.boxes import Box
from evtrack.results import State
from evtrack.tracking.border import outward, share_in_view
from evtrack.tracking.conduct import Conduct, Cues, clip_to_sensor
from evtrack.tracking.margin import Margin, swept
from evtrack.tracking.motion_filter import MotionFilter
from evtrack.tracking.protocol import Candidate, Tracker
from evtrack.tracking.time_scale import TimeScale
from evtrack.tracking.track import Match, Track
from evtrack.tracking.trajectory import Step, Trajectory
from evtrack.tracking.view import View

# With this score, a candidate may be too faint to count as motion.
FAINT_SCORE = 0.3
# Log odds of being on the target: at the operator's box, for `tracking`, and below which it is nearly sure not to be.
FIRST_LOG_ODDS, TRACKING_LOG_ODDS, HOPELESS_LOG_ODDS = 5, 0.7, -2
# Its size is trusted, and its neighbours no longer tried, with these log odds and after so many undoubted steps.
SURE_LOG_ODDS, RECHECKED_STEPS = 2.5, 12
# Without a detection, the search goes on along the predicted path for so many steps, and the target is then lost.
COASTING_STEPS, LOST_STEPS = 4, 20
# It has slowed down if its speed is below this share of its cruising speed, or this many extents a step.
SLOWED_SHARE, CREEPING_SHIFT = 0.4, 0.04
# That is its highest speed, and falls by e over so many extents of way. A gentle stop takes many steps but little way.
CRUISING_WAY = 2
TOP_SPEED_DECAY = 0.9
# Shares of its recent most moving pixels. With the first it shows whole. Below the second it keeps its size, but for
# the third share of a change, because the tracker's box may span only what still shows.
WHOLE_SHARE, FADED_SHARE, FADED_SIZE_SHARE, TOP_PX_DECAY = 0.6, 0.3, 0.05, 0.98
# Likewise: what a sensor's lag leaves after a sudden stop.
AFTERGLOW_SHARE = 0.15
# With less than this share left in view, a target that heads out has left; with twice that, if it is no longer seen.
LEFT_SHARE = 0.32
# Likewise, if it has also faded by degrees.
FADED_LEFT_SHARE = 0.8
# The gain of a perfect candidate at the predicted place: for a moving target, and for a still one, which may stay so.
# Each miss takes a moving one nearer to that.
MOVING_GAIN, STARTING_GAIN, MISS_COST = 6.5, 4, 1.5
# After a rest of so many steps, a target is half as likely to start just as something unnamed passes over it.
SHORT_REST_STEPS = 10
# The first box after a rest may differ from the held one by its error alone, so it steers only by this share.
STARTING_STEERING = 0.04
# How far it may have gone unseen, in box extents: for a miss to be no sign of rest, and for its course to be unknown.
ESCAPE_SHIFT, BLIND_SHIFT = 0.5, 3

# In box sizes: the square in which its neighbours are sought. It is in clutter if more than this share of that has
# lately moved in one step. So much of the highest share is kept in each step.
NEIGHBOURHOOD, CLUTTER_SHARE, CLUTTER_DECAY = 5, 0.05, 0.95


class Target(Track):
    is_named = True
    kept_velocity, max_hidden_steps = 0.8, 12

    def __init__(self, name: str, tracker: Tracker, conduct: Conduct, view: View, box: Box, scale: TimeScale) -> None:
        window = view.frame.window
        super().__init__(view, MotionFilter.at(view.t_us, box, window.duration_us))
        self.name, self._tracker, self._conduct, self.sensor = name, tracker, conduct, view.sensor
        self.time_scale, self._margin, self._first_us = scale, Margin(box), window.duration_us
        self.sure, self.sure_steps = self.signature, RECHECKED_STEPS
        """Its signature when it was last seen for sure, and for how many steps that has now been so."""
        self.log_odds: float = FIRST_LOG_ODDS
        """That the latest detection was the target."""
        self.cues: Cues | None = None
        """Of that detection."""
        self._within_view = self.filter
        """When it was last clear of the borders. The velocity of a box that is cut off says little."""
        self.has_left = self._had_slowed = False
        self.may_have_escaped = False
        """Since it was last detected, it has had time to get away unseen."""
        self._hopeless_steps = self._partial_steps = 0
        self._top_px: float = self.moving_px
        self._top_speed_px_us = self._cruising_px_us = self._sure_speed_px_us = 0.0
        self._clutter_share = view.share_round(box, NEIGHBOURHOOD)
        self.has_template = self.stirs(view, box)
        """A box drawn round a still object gives an empty template; the real one is cut when something moves there."""
        self.tracker_state = tracker.init(view.frame, box)
        self.state: State = "tracking" if self.has_template else "uncertain"
        self.trajectory = Trajectory(Step(window.t_start_us, window.t_end_us, box, 0, 1.0, self.state))

    @property
    def is_followed(self) -> bool:
        return self.has_template and self.state in ("tracking", "uncertain") and self.misses < COASTING_STEPS

    @property
    def needs_template(self) -> bool:
        return not self.has_template

    @property
    def is_settled(self) -> bool:
        """Whether it surely rests: it was seen to slow down, or has not turned up further on."""
        return self.state == "resting" and (self._had_slowed or self.misses > LOST_STEPS)

    @property
    def is_in_clutter(self) -> bool:
        """Whether its background moves, so that a blob or a weak peak is no sign of an object."""
        return self._clutter_share > CLUTTER_SHARE

    @property
    def _is_believed(self) -> bool:
        """Whether the latest detection is likely enough to be the target for the state `tracking` or `resting`."""
        return self.log_odds >= TRACKING_LOG_ODDS

    def is_rival_of(self, other: Track) -> bool:
        # A resting target may start in any step. Blobs do not need the help.
        return self.is_followed or other.is_named

    def stirs(self, view: View, box: Box) -> bool:
        return view.own_px(box) >= self.min_moving_px

    def on_sensor(self, box: Box) -> Box:
        return clip_to_sensor(box, self.sensor.w, self.sensor.h, self._conduct.decoding.smallest_side_px)

    def pass_unseen(self, duration_us: int, is_gap: bool) -> bool:
        """Takes in a stretch that no step will look at. Returns whether its course is now unknown.

        `is_gap` means that events were lost. A resting target is taken to sleep through what was only skipped.
        """
        is_resting, extent_px = self.state == "resting", self.signature.box.extent_px
        top_speed_px_us = 0 if is_resting else self._top_speed_px_us
        shift = duration_us * max(CREEPING_SHIFT / self.time_scale.row_us, top_speed_px_us / extent_px)
        if not self.has_template or self.has_left or (is_resting and not (is_gap and shift > ESCAPE_SHIFT)):
            return False
        self.may_have_escaped |= is_gap or shift > ESCAPE_SHIFT
        if not is_resting and (shift < BLIND_SHIFT or not (is_gap or self.is_followed)):
            return False
        self.misses, self.state = COASTING_STEPS, "lost" if self.state == "lost" else "uncertain"
        # For the rows until its next step.
        box, start_us = None if self.state == "lost" else self.last_seen.box, self.time_scale.end_us
        self.trajectory.append(Step(start_us, start_us + duration_us, box, 0, 0.0, self.state))
        return True

    def predict(self, t_us: float) -> None:
        """Moves the filter on to a step's middle."""
        self._before, self.near, self.crowding = self.filter, [], 0
        if self.is_followed:
            self.filter = self.filter.predicted(t_us, self.time_scale.step_us)
        else:
            self._hold(t_us)

    def region(self, view: View) -> Box | None:
        place = self.last_seen.box
        if self.is_followed and (self.misses <= 1 or not self.stirs(view, place)):
            return self.on_sensor(self.filter.box)
        if self.has_left or not self.stirs(view, place):
            return None
        self._hold(view.t_us)
        return place

    def match(self, view: View, candidate: Candidate) -> Match:
        box, score = candidate[:2]
        moving_px, min_px = view.motion.count(box), self.min_moving_px
        # The frames show earlier windows too, so a tracker also sees a target that has just stopped firing.
        if moving_px < min_px and (score < FAINT_SCORE or view.motion.excess(box) < min_px):
            return Match(-1, candidate, moving_px)
        log_score, distance = math.log(max(score, 1e-3)), self._distance(box)
        cost = max(distance, self._stray_cost(view, box)) if view.rivals else distance
        if self.is_followed:
            gain = max(MOVING_GAIN - self.misses * MISS_COST, STARTING_GAIN) + log_score - cost
        else:
            if self.is_meeting and not all(one.is_named for one in self.near):
                cost += math.log1p(self.misses / SHORT_REST_STEPS)
            gain = STARTING_GAIN + 2 * log_score - cost if box.touches(self.filter.box) else -1
        return Match(gain, candidate, moving_px, distance)

    def take(self, view: View, match: Match) -> None:
        candidate, self.score, self.cues = match.candidate, match.candidate.score, self._cues(match)
        self.log_odds = self._conduct.evidence.updated(self.log_odds, self.cues)
        self._clutter_share = max(view.share_round(candidate.box, NEIGHBOURHOOD), CLUTTER_DECAY * self._clutter_share)
        self._correct(view, match)
        self._found(match.moving_px)
        is_cut_off = bool(outward(self.filter.box, self.sensor))
        self._judge(self._share_in_view(self.filter.box) if is_cut_off else 1)
        if self.state != "lost" and self.log_odds > HOPELESS_LOG_ODDS and not self.is_meeting:
            self._learn(view, candidate, is_cut_off)
        self._adapt_steps(view)
        self._record(view, candidate)

    def miss(self, view: View, best: Match | None) -> None:
        if best and self.is_followed and view.rivals and self._hides(best):
            self.state, self.sure_steps = "uncertain", 0
        else:
            if self.is_followed and self.may_have_escaped:
                self.state = "uncertain"
            elif self.is_followed:
                self.has_left = self._share_in_view(self.filter.box) < 2 * LEFT_SHARE or self._has_run_out()
                self._had_slowed = self._has_slowed()
                self.state = "lost" if self.has_left else "resting" if self._has_stopped(view) else "uncertain"
            elif self.state == "uncertain" and self.has_template and self.misses >= LOST_STEPS:
                self.state = "lost"
            elif self.state == "resting":
                self.time_scale.relax()
            self._missed()
        self._record(view, best.candidate if best else None)

    def follow(self, view: View, box: Box, is_sure: bool) -> None:
        """Ends the step in the box of its silhouette."""
        box = self.on_sensor(box)
        is_still = abs(box.position - self.last_seen.box.position) < CREEPING_SHIFT * box.extent_px
        if is_still and not self.stirs(view, box):
            self.state, self._had_slowed, self.hidden_steps = "resting", True, 0
            self._missed()
        else:
            self.filter = self._within_view = self.filter.updated(box, 1, 1)._replace(box=box)
            self._found(view.motion.count(box))
            self.state, self.log_odds = "tracking" if is_sure else "uncertain", max(self.log_odds, SURE_LOG_ODDS)
            self._adapt_steps(view)
        self._record(view, Candidate(box, self.signature.score))

    def take_over(self, view: View, track: Track, candidate: Candidate, rested_until_us: float | None) -> None:
        """Ends the step by continuing an unnamed track, which has turned out to be this target.

        `rested_until_us` is when that track came from the target's last place, if it did.
        """
        # A leap from one object to another means that the rows before it need a look.
        self.state = "tracking" if self.misses else "uncertain"
        since_us = max(self.trajectory.open_from_us, rested_until_us or -math.inf)
        self.filter = self._within_view = track.filter._replace(box=self.on_sensor(candidate.box))
        self._found(view.motion.count(candidate.box), rested_until_us)
        self.trajectory.adopt(track.trajectory, since_us, view.frame.t_start_us)
        self.log_odds, self.sure_steps, self._hopeless_steps = FIRST_LOG_ODDS, RECHECKED_STEPS, 0
        self.signature = self.sure
        self._record(view, candidate)

    def continue_from(self, estimate: MotionFilter, is_moving: bool) -> None:
        self.filter = self.last_seen = self._within_view = estimate
        self.state, self.misses = ("tracking", 0) if is_moving else ("resting", COASTING_STEPS)
        self.log_odds, self.hidden_steps, self._had_slowed = max(self.log_odds, SURE_LOG_ODDS), 0, False

    def _hold(self, t_us: float) -> None:
        step_us = self.time_scale.step_us
        self.filter = MotionFilter.at(t_us - step_us / 2, self.last_seen.box, step_us).predicted(t_us, step_us)

    def _hides(self, best: Match) -> bool:
        """Under the rival that took its candidate; or for one step, where the open part may be silent by chance."""
        if best.gain > 0:
            return self._hide(best.candidate.box)
        return self.is_meeting and not self.hidden_steps and self._hide(self.filter.box)

    def _correct(self, view: View, match: Match) -> None:
        box, moving_px = self.on_sensor(match.candidate.box), view.motion.strength(match.candidate.box)
        self._top_px = max(moving_px, TOP_PX_DECAY * self._top_px)
        if moving_px >= AFTERGLOW_SHARE * self._top_px:
            self._partial_steps = self._partial_steps + 1 if moving_px < WHOLE_SHARE * self._top_px else 0
        if self.is_meeting and self._share_in_view(box) >= 1:
            self._correct_in_meeting(view, box)
            return
        if moving_px < FADED_SHARE * self._top_px and not outward(box, self.sensor):
            box = self.filter.box.fitted_to(box).towards(box, FADED_SIZE_SHARE)
        trust = 1 / (1 + math.exp(1 - match.gain)) if self.is_followed else 1
        self.filter = self.filter.updated(box, self.score, trust, STARTING_STEERING if self.misses > 1 else 1)

    def _judge(self, share_in_view: float) -> None:
        """Sets the state after a detection."""
        is_tracking, is_alone = self._is_believed, not self.is_meeting
        self._hopeless_steps = self._hopeless_steps + 1 if self.log_odds < HOPELESS_LOG_ODDS and is_alone else 0
        self.sure_steps = self.sure_steps + 1 if is_tracking and is_alone else 0
        if self.sure_steps >= RECHECKED_STEPS and self.log_odds > SURE_LOG_ODDS:
            self.sure = self.signature
        self.has_left = share_in_view < (LEFT_SHARE if is_tracking else 2 * LEFT_SHARE)
        is_lost = self.has_left or self._hopeless_steps >= LOST_STEPS
        self.state = "lost" if is_lost else "tracking" if is_tracking else "uncertain"

    def _adapt_steps(self, view: View) -> None:
        speed_px_us = abs(self.filter.velocity_px_us)
        self._top_speed_px_us = max(speed_px_us, TOP_SPEED_DECAY * self._top_speed_px_us)
        way = abs(self.shift_px) / self.signature.box.extent_px
        self._cruising_px_us = max(speed_px_us, math.exp(-way / CRUISING_WAY) * self._cruising_px_us)
        if self.log_odds > 0:
            self._sure_speed_px_us = speed_px_us
        # The jitter of a box that is off its target would pass for speed, and shorten the steps without end.
        speeds_px_us = min(speed_px_us, self._sure_speed_px_us), self._top_speed_px_us
        self.time_scale.adapt(view.motion, self.filter.box, *speeds_px_us, view.frame.window.duration_us)
        if view.rivals:
            # A long step would smear its rivals' events beyond their boxes.
            self.time_scale.step_us = min(self.time_scale.step_us, max(self._first_us, self.time_scale.row_us))

    def _found(self, moving_px: int, rested_until_us: float | None = None) -> None:
        if self.misses:
            self.trajectory.revise(self.last_seen, self.filter, rested_until_us)
        self._detected(moving_px)
        self.has_template, self.has_left, self.may_have_escaped = True, False, False

    def _learn(self, view: View, candidate: Candidate, is_cut_off: bool) -> None:
        box = self.filter.box
        if self.state == "tracking":
            found = Candidate(self.on_sensor(box), *candidate[1:])
            self.tracker_state = self._tracker.update(self.tracker_state, view.frame, found)
        if not is_cut_off:
            self._within_view = self.filter
            self.signature = self.signature.added(box, self.shift_px, self.moving_px, self.score)
            # After a shorter first step, what it sweeps in a row hangs on a velocity that is not yet known.
            if self._first_us >= self.time_scale.row_us:
                self._margin.measure(self._swept(view))

    def _distance(self, box: Box) -> float:
        expected = self.filter
        if (on_sensor := self.on_sensor(expected.box)) is not expected.box:
            expected = expected._replace(box=on_sensor)
        return math.log1p(expected.distance_squared(self.on_sensor(box)))

    def _cues(self, match: Match) -> Cues:
        score, box, usual = min(max(match.candidate.score, 0.01), 0.95), match.candidate.box, self.signature
        size_change = abs(math.log(box.w / usual.box.w)) + abs(math.log(box.h / usual.box.h))
        return Cues(
            math.log(score / (1 - score)),
            math.log(score / usual.score) if score < usual.score else 0,
            match.distance,
            abs(math.log((match.moving_px + 1) / (usual.moving_px + 1))),
            0 if outward(box, self.sensor) else size_change,
            self.crowding,
        )

    def _record(self, view: View, candidate: Candidate | None) -> None:
        window, is_missing = view.frame.window, self.misses > 0
        box = self._margin.added_to(self.last_seen.box if is_missing else self._swept(view))
        score, search = (candidate.score, candidate.search) if candidate else (0.0, None)
        velocity_px_us = 0 if is_missing else self.filter.velocity_px_us
        seen = None if self.state == "lost" else box
        step = Step(window.t_start_us, window.t_end_us, seen, velocity_px_us, score, self.state, search)
        self.trajectory.append(step, is_revisable=is_missing and not self.is_settled and not self.has_left)

    def _swept(self, view: View) -> Box:
        return swept(self.filter.box, self.filter.velocity_px_us, view.frame.window.duration_us, self.time_scale.row_us)

    def _has_slowed(self) -> bool:
        creeping_px_us = CREEPING_SHIFT * self.signature.box.extent_px / self.time_scale.step_us
        limit_px_us = max(SLOWED_SHARE * self._cruising_px_us, creeping_px_us)
        return abs(self.last_seen.velocity_px_us) <= limit_px_us and self._is_believed

    def _has_stopped(self, view: View) -> bool:
        """Whether it slowed down, or fell silent all at once. What is hidden or loses its contrast fades by degrees."""
        place = self.last_seen.box
        if self.hidden_steps > 1 or self.stirs(view, place):
            return False
        is_sudden = self._partial_steps <= 1 and self._is_believed and view.motion.count(place) < self.min_moving_px
        # A sudden stop is believed only after one more search further on.
        return self._had_slowed or (is_sudden and self.misses > 0)

    def _has_run_out(self) -> bool:
        """Whether its last course within the view has just taken it out. A faint target's box hangs on at a border."""
        within, place = self._within_view, self.last_seen.box
        box = within.box.shifted(within.velocity_px_us * (self.last_seen.t_us - within.t_us))
        is_at_border = bool(outward(place.scaled(1.5), self.sensor)) and box.scaled(3).touches(place)
        # One that still showed whole has stopped there instead. In clutter it also fades when the camera slows down.
        has_faded = self._partial_steps > 0 and not self.is_in_clutter
        return (
            is_at_border
            and has_faded
            and (self._share_in_view(box) < LEFT_SHARE or self._share_in_view(place) < FADED_LEFT_SHARE)
        )

    def _share_in_view(self, box: Box) -> float:
        velocity_px_us = self._within_view.velocity_px_us or self.last_seen.velocity_px_us
        # A slow target's velocity is mostly jitter, so its usual heading counts too.
        headings = velocity_px_us, self.signature.heading
        return min(share_in_view(box, self.signature.box, heading, self.sensor) for heading in headings)
