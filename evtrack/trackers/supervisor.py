"""Decide when to believe the network. A still object fires no events, and a network always returns some peak."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.representations.activity import Motion, MotionEverywhere
from evtrack.representations.observation import Observation
from evtrack.representations.streams import Frame
from evtrack.representations.windows import history_us
from evtrack.results import State
from evtrack.trackers.bystanders import Blob, Bystanders, Census, group
from evtrack.trackers.contract import Course, Estimate, Tracker
from evtrack.trackers.trials import BYSTANDER, MOST_TRIALS, NEWCOMER, Trials

ACTIVITY_REACH = 2
# Fewer moving pixels than this share of the target's usual number is stillness.
STILL_SHARE = 0.04
FEWEST_MOVING_PX = 3
# A target that has just stopped still shows this much, from the window before.
QUIET_SHARE = 0.5
USUAL_RATE = 0.1
FIRST_USUAL_SCORE = 0.6

DOUBTFUL_SCORE = 0.2
HOPELESS_SCORE = 0.08
HOPELESS_WINDOWS = 15
# Motion that begins this near a resting target, in box sizes, may be the whole of which it is a part: an eye, an arm.
NEIGHBOURHOOD = 3
LONGEST_STIRRING_WINDOWS = 10
CROWDED_SHARE = 0.2
# A faint target sinks into noise or flicker for a few windows at a time, which is no rest.
FADING_WINDOWS = 5
# After something has passed over a resting target, the target may have left under it.
SUSPICIOUS_WINDOWS = 60
MOST_COUNTED_BLOBS = 40
BORDER_PX = 2
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class Verdict(NamedTuple):
    state: State
    box: Box | None
    estimate: Estimate | None


class Supervisor:
    def __init__(self, tracker: Tracker, sees_events: bool = True) -> None:
        self._tracker, self._sees_events = tracker, sees_events

    def start(self, observation: Observation, frame: Frame, box: Box) -> State:
        self._tracker.start(frame, box)
        self._sensor = Box(0, 0, observation.width, observation.height)
        self._course, self._whole_box = Course(box, self._tracker.momentum), box
        self._hopeless_windows = self._turn = 0
        self._motion = self._find_motion(observation)
        self._usual_px, self._usual_score = float(self._moving_px(box)), FIRST_USUAL_SCORE
        self._is_leaving = False
        self._state: State = "tracking"
        # A box drawn round a still object gives an empty template; the real one is cut when it first moves.
        self._has_template = self._moves(box)
        if not self._has_template:
            self._wait("resting")
        return self._state

    def step(self, observation: Observation, frame: Frame) -> Verdict:
        self._motion = self._find_motion(observation)
        if self._state == "resting":
            return self._watch(frame)
        if self._state == "lost":
            return self._search(frame)
        return self._follow(frame)

    def _follow(self, frame: Frame) -> Verdict:
        estimate, extent_px = self._tracker.look(frame, self._course.expected), self._whole_box.extent_px
        surprise = abs(self._course.step_px(estimate.box) - self._course.velocity_px) / extent_px
        is_still = not self._moves(estimate.box.scaled(1.2))
        if self._is_leaving and (is_still or surprise > 0.7 or estimate.score < DOUBTFUL_SCORE):
            return self._wait("lost", estimate)
        # A slow target does not leap away from a box that has gone quiet; the network has seized on something else.
        is_slow, left_px = abs(self._course.velocity_px) < 0.2 * extent_px, self._moving_px(self._box)
        leapt = surprise > 0.5 and is_slow and left_px < max(self._fewest_px, QUIET_SHARE * self._usual_px)
        if is_still or leapt:
            return self._wait("resting", estimate)
        self._hopeless_windows = self._hopeless_windows + 1 if estimate.score < HOPELESS_SCORE else 0
        if self._hopeless_windows >= HOPELESS_WINDOWS:
            return self._wait("lost", estimate)
        return self._accept(frame, estimate)

    def _accept(self, frame: Frame, estimate: Estimate) -> Verdict:
        was_followed = self._state in ("tracking", "uncertain")
        self._course = self._course.moved_to(estimate.box) if was_followed else self._course._replace(box=estimate.box)
        self._state = "tracking" if estimate.score >= DOUBTFUL_SCORE else "uncertain"
        self._is_leaving = self._is_on_its_way_out()
        if self._state == "tracking":
            self._tracker.learn(frame, estimate)
            if not self._outward().any():
                self._whole_box = self._box
                self._usual_px += USUAL_RATE * (self._moving_px(self._box) - self._usual_px)
                self._usual_score += USUAL_RATE * (estimate.score - self._usual_score)
        return Verdict(self._state, self._box, estimate)

    def _wait(self, state: State, estimate: Estimate | None = None) -> Verdict:
        """Whatever moves now is not the target."""
        self._state, self._course = state, self._course._replace(velocity_px=0)
        self._hopeless_windows = self._stirring_windows = self._suspicious_windows = self._resting_windows = 0
        self._trials = Trials(self._whole_box, self._usual_score, is_in_view=state == "lost" and not self._is_leaving)
        self._bystanders, self._census = Bystanders(self._whole_box.extent_px), Census()
        blobs = self._bystanders.blobs(self._motion)
        self._bystanders.settle([blob for blob in blobs if state == "lost" or not blob.box.touches(self._box)])
        return Verdict(state, None if state == "lost" else self._box, estimate)

    def _watch(self, frame: Frame) -> Verdict:
        """Motion that begins at a resting target is the target's. Motion that arrives there has to prove it."""
        blobs = self._bystanders.blobs(self._motion)
        passing = [blob for blob in blobs if not blob.is_new and blob.moving_px >= self._fewest_px]
        is_crowded = any(blob.box.touches(self._box.scaled(1.5)) for blob in passing)
        # Beside something that passes, a small new patch is more likely a faint part of that.
        fewest_px = CROWDED_SHARE * self._usual_px * is_crowded
        stirring = [blob for blob in blobs if blob.is_new and blob.moving_px >= fewest_px and self._is_stirring(blob)]
        self._stirring_windows = self._stirring_windows + 1 if stirring else 0
        is_patient = self._stirring_windows <= LONGEST_STIRRING_WINDOWS
        self._bystanders.settle(
            [blob for blob in blobs if blob not in stirring or not (is_patient or blob.box.touches(self._box))]
        )
        if any(blob.box.touches(self._box) for blob in stirring) and self._moves(self._box.scaled(1.2)):
            if not self._has_template:
                self._has_template = True
                self._tracker.start(frame, self._box)
            return self._accept(frame, self._tracker.look(frame, self._box))
        if not self._has_template:
            return Verdict("resting", self._box, None)
        self._resting_windows += 1
        if self._resting_windows <= FADING_WINDOWS and (estimate := self._after_fading(frame)):
            return self._accept(frame, estimate)
        self._suspicious_windows = (
            SUSPICIOUS_WINDOWS if self._moves(self._box) else max(0, self._suspicious_windows - 1)
        )
        if len(blobs) <= MOST_COUNTED_BLOBS and (estimate := self._after_split(frame, blobs)):
            return self._accept(frame, estimate)
        if passing and not self._trials.has(BYSTANDER):
            self._trials.add(self._next_moving_pixel(), BYSTANDER, is_impostor=not self._suspicious_windows)
        return self._run_trials(frame) or Verdict("resting", self._box, None)

    def _after_fading(self, frame: Frame) -> Estimate | None:
        if not self._moves(self._box.scaled(1.2)):
            return None
        estimate = self._tracker.look(frame, self._box)
        is_target = estimate.box.iou(self._box) > 0.3 and self._moves(estimate.box.scaled(1.2))
        return estimate if is_target else None

    def _after_split(self, frame: Frame, blobs: list[Blob]) -> Estimate | None:
        sizeable, gap_px = [blob for blob in blobs if blob.moving_px >= self._fewest_px], self._whole_box.extent_px / 2
        objects = group([blob for blob in sizeable if not blob.is_new], gap_px)
        newcomers = max(0, len(group(sizeable, gap_px)) - len(objects))
        if self._census.has_extra(len(objects), newcomers, self._suspicious_windows > 0):
            return self._trials.best_of(objects[:MOST_TRIALS], partial(self._tracker.look, frame))
        return None

    def _search(self, frame: Frame) -> Verdict:
        """Look wherever something moves: at newcomers first, then at one of the others in turn."""
        blobs = [blob for blob in self._bystanders.blobs(self._motion) if blob.moving_px >= self._fewest_px]
        self._bystanders.settle(blobs)
        for blob in sorted((blob for blob in blobs if blob.is_new), key=lambda blob: -blob.moving_px):
            self._trials.add(blob.box.centre, NEWCOMER)
        if blobs and not self._trials.has(BYSTANDER):
            self._trials.add(self._next_moving_pixel(), BYSTANDER, is_impostor=not self._trials.knows_impostors)
        return self._run_trials(frame) or Verdict("lost", None, None)

    def _run_trials(self, frame: Frame) -> Verdict | None:
        estimate = self._trials.run(partial(self._tracker.look, frame), self._moves)
        return self._accept(frame, estimate) if estimate else None

    def _next_moving_pixel(self) -> tuple[int, int]:
        """In turn these visit all the motion, also inside a blob much larger than the search region."""
        self._turn += 1
        y, x = self._motion.everywhere
        index = int(self._turn * GOLDEN_RATIO % 1 * len(x))
        return int(x[index]), int(y[index])

    def _find_motion(self, observation: Observation) -> Motion:
        window = observation.window
        if not self._sees_events:
            return MotionEverywhere(observation.width, observation.height)
        since_us = window.t_start_us - history_us(window.duration_us, ACTIVITY_REACH)
        return Motion(window.history + window.pieces, since_us, observation.width, observation.height)

    @property
    def _box(self) -> Box:
        return self._course.box

    @property
    def _fewest_px(self) -> float:
        return max(FEWEST_MOVING_PX, STILL_SHARE * self._usual_px)

    def _moving_px(self, box: Box) -> int:
        return len(self._motion.within(box)[0])

    def _moves(self, box: Box) -> bool:
        return self._moving_px(box) >= self._fewest_px

    def _is_stirring(self, blob: Blob) -> bool:
        """Near the target, and not simply coming in over the sensor's edge."""
        is_entering = blob.box.intersection(Box(1, 1, self._sensor.w - 2, self._sensor.h - 2)) != blob.box
        return blob.box.touches(self._box if is_entering else self._box.scaled(NEIGHBOURHOOD))

    def _outward(self) -> NDArray[np.int64]:
        """For x and y: −1 or 1 towards the border that the box touches, else 0."""
        x, y, w, h = self._box
        low, high = np.array([x, y]), np.array([self._sensor.w - x - w, self._sensor.h - y - h])
        margin_px = BORDER_PX + 0.1 * self._whole_box.extent_px
        return (high < margin_px).astype(np.int64) - (low < margin_px)

    def _is_on_its_way_out(self) -> bool:
        """Its motion is down to a strip along the border, or it heads out fast. A target may also just stop there."""
        outward = self._outward()
        if not outward.any() or not self._sees_events:
            return False
        y, x = self._motion.within(self._box)
        if len(x) < FEWEST_MOVING_PX:
            return self._is_leaving
        places, sides = np.array([x, y]), np.array(self._sensor[2:])[:, None]
        depths_px = np.percentile(np.where(outward[:, None] > 0, sides - places, places), 80, axis=1)
        is_strip = depths_px < 0.45 * np.array(self._whole_box[2:])
        is_fast = (
            outward * (self._course.velocity_px.real, self._course.velocity_px.imag) > 0.15 * self._whole_box.extent_px
        )
        return bool(((outward != 0) & (is_strip | is_fast)).any())
