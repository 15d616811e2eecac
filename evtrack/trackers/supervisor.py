"""Decide when to believe the network. A still object fires no events, and a network always returns some peak."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.representations.activity import moving_pixels
from evtrack.representations.observation import Observation
from evtrack.representations.windows import history_us
from evtrack.results import State
from evtrack.trackers.bystanders import Blob, Bystanders
from evtrack.trackers.contract import Estimate, Tracker

ACTIVITY_REACH = 2
# Fewer moving pixels than this share of the target's usual number is stillness.
STILL_SHARE = 0.04
FEWEST_MOVING_PX = 3
USUAL_RATE = 0.1

DOUBTFUL_SCORE = 0.2
HOPELESS_SCORE = 0.08
HOPELESS_WINDOWS = 15
# What a candidate must score, and for how many windows: motion that has just appeared, and motion that was there.
NEWCOMER_TRIAL = (0.25, 2)
BYSTANDER_TRIAL = (0.6, 5)
NEWCOMER_WINDOWS = 12
MOST_TRIALS = 3
BORDER_PX = 2


class Verdict(NamedTuple):
    state: State
    box: Box | None
    estimate: Estimate | None


@dataclass
class Trial:
    """A candidate that is followed, but not yet believed."""

    box: Box
    needed: tuple[float, int]
    windows_left: int
    scores: list[float] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        score, windows = self.needed
        return len(self.scores) >= windows and np.mean(self.scores[-windows:]) >= score


class Supervisor:
    def __init__(self, tracker: Tracker, sees_events: bool = True) -> None:
        self._tracker, self._sees_events = tracker, sees_events

    def start(self, observation: Observation, frame: Image, box: Box) -> State:
        self._tracker.start(frame, box)
        self._sensor = Box(0, 0, observation.width, observation.height)
        self._box = self._whole_box = box
        self._velocity_px = np.zeros(2)
        self._hopeless_windows = self._turn = 0
        self._moving = self._find_motion(observation)
        self._usual_px = float(self._moving_px(box))
        self._state: State = "tracking"
        # A box drawn round a still object gives an empty template; the real one is cut when it first moves.
        self._has_template = self._moves(box)
        if not self._has_template:
            self._wait("resting")
        return self._state

    def step(self, observation: Observation, frame: Image) -> Verdict:
        self._moving = self._find_motion(observation)
        if self._state == "resting":
            return self._watch(frame)
        if self._state == "lost":
            return self._search(frame)
        return self._follow(frame)

    def _follow(self, frame: Image) -> Verdict:
        estimate = self._tracker.look(frame, self._box)
        step_px = np.subtract(estimate.box.centre, self._box.centre)
        surprise = math.hypot(*(step_px - self._velocity_px)) / self._whole_box.extent_px
        jumped = (
            surprise > 0.5 and not self._moves(self._box) and math.hypot(*self._velocity_px) < 0.2 * self._box.extent_px
        )
        if self._is_leaving() and (not self._moves(estimate.box) or surprise > 0.7 or estimate.score < DOUBTFUL_SCORE):
            return self._wait("lost", estimate)
        if jumped or not self._moves(estimate.box.scaled(1.2)):
            return self._wait("resting", estimate)
        self._hopeless_windows = self._hopeless_windows + 1 if estimate.score < HOPELESS_SCORE else 0
        if self._hopeless_windows >= HOPELESS_WINDOWS:
            return self._wait("lost", estimate)
        self._velocity_px += 0.5 * (step_px - self._velocity_px)
        return self._accept(frame, estimate)

    def _accept(self, frame: Image, estimate: Estimate) -> Verdict:
        self._box = estimate.box
        self._state = "tracking" if estimate.score >= DOUBTFUL_SCORE else "uncertain"
        if self._state == "tracking":
            self._tracker.learn(frame, estimate)
            self._usual_px += USUAL_RATE * (self._moving_px(self._box) - self._usual_px)
            if not self._outward().any():
                self._whole_box = self._box
        return Verdict(self._state, self._box, estimate)

    def _wait(self, state: State, estimate: Estimate | None = None) -> Verdict:
        """Whatever moves now is not the target."""
        self._state, self._hopeless_windows, self._velocity_px = state, 0, np.zeros(2)
        self._trials: list[Trial] = []
        self._bystanders = Bystanders(self._whole_box.extent_px)
        blobs = self._bystanders.blobs(self._moving)
        self._bystanders.settle([blob for blob in blobs if state == "lost" or not self._is_at_target(blob)])
        return Verdict(state, None if state == "lost" else self._box, estimate)

    def _watch(self, frame: Image) -> Verdict:
        """Motion that begins at a resting target is the target's. Motion that arrives there has to prove it."""
        blobs = self._bystanders.blobs(self._moving)
        own = [blob for blob in blobs if blob.is_new and self._is_at_target(blob)]
        self._bystanders.settle([blob for blob in blobs if blob not in own])
        if own and self._moves(self._box):
            if not self._has_template:
                self._has_template, self._state = True, "tracking"
                self._tracker.start(frame, self._box)
            return self._accept(frame, self._tracker.look(frame, self._box))
        if self._has_template and not self._trials and self._moves(self._box):
            self._trials.append(Trial(self._box, BYSTANDER_TRIAL, BYSTANDER_TRIAL[1]))
        return self._run_trials(frame) or Verdict("resting", self._box, None)

    def _search(self, frame: Image) -> Verdict:
        """Look wherever something moves: at newcomers first, then at one of the others in turn."""
        blobs = self._bystanders.blobs(self._moving)
        sizeable = [blob for blob in blobs if blob.moving_px >= self._fewest_px]
        self._bystanders.settle(sizeable)
        for blob in sorted((blob for blob in sizeable if blob.is_new), key=lambda blob: -blob.moving_px):
            self._add_trial(blob.box.centre, NEWCOMER_TRIAL, NEWCOMER_WINDOWS)
        if sizeable and all(trial.needed != BYSTANDER_TRIAL for trial in self._trials):
            self._turn += 1
            # A prime stride visits all the motion, also inside a blob much larger than the search region.
            pixels = np.flatnonzero(self._moving)
            y, x = divmod(int(pixels[self._turn * 7919 * 104_729 % len(pixels)]), self._moving.shape[1])
            self._add_trial((x, y), BYSTANDER_TRIAL, 2)
        return self._run_trials(frame) or Verdict("lost", None, None)

    def _add_trial(self, centre: tuple[float, float], needed: tuple[float, int], windows: int) -> None:
        box = Box.around(*centre, self._whole_box.w, self._whole_box.h)
        if len(self._trials) < MOST_TRIALS and all(box.iou(trial.box) < 0.3 for trial in self._trials):
            self._trials.append(Trial(box, needed, windows))

    def _run_trials(self, frame: Image) -> Verdict | None:
        for trial in self._trials:
            estimate = self._tracker.look(frame, trial.box)
            size_ratio = estimate.box.extent_px / self._whole_box.extent_px
            plausible = self._moves(estimate.box) and 0.5 < size_ratio < 1.6
            if self._state == "resting" and not trial.scores:
                plausible = plausible and estimate.box.iou(self._box) > 0.5
            trial.scores.append(estimate.score * plausible)
            if trial.passed:
                return self._accept(frame, estimate)
            trial.box = Box.around(*estimate.box.centre, self._whole_box.w, self._whole_box.h)
            promising = trial.scores[-1] >= trial.needed[0]
            trial.windows_left = max(trial.windows_left - 1, promising) if plausible or self._state == "lost" else 0
        self._trials = [trial for trial in self._trials if trial.windows_left > 0]
        return None

    def _find_motion(self, observation: Observation) -> NDArray[np.bool_]:
        window = observation.window
        if not self._sees_events:
            return np.ones((observation.height, observation.width), bool)
        since_us = window.t_start_us - history_us(window.duration_us, ACTIVITY_REACH)
        return moving_pixels(window.history + window.pieces, since_us, observation.width, observation.height)

    @property
    def _fewest_px(self) -> float:
        return max(FEWEST_MOVING_PX, STILL_SHARE * self._usual_px)

    def _moving_px(self, box: Box) -> int:
        return int(np.count_nonzero(self._moving[box.pixels()]))

    def _moves(self, box: Box) -> bool:
        return self._moving_px(box) >= self._fewest_px

    def _is_at_target(self, blob: Blob) -> bool:
        shared = blob.box.intersection(self._box)
        return shared.w * shared.h > 0.2 * min(blob.box.w * blob.box.h, self._box.w * self._box.h)

    def _outward(self) -> NDArray[np.int64]:
        """For x and y: −1 or 1 towards the border that the box touches, else 0."""
        x, y, w, h = self._box
        low, high = np.array([x, y]), np.array([self._sensor.w - x - w, self._sensor.h - y - h])
        margin_px = BORDER_PX + 0.1 * self._whole_box.extent_px
        return (high < margin_px).astype(np.int64) - (low < margin_px)

    def _is_leaving(self) -> bool:
        """At a border and either cut down by it or heading out fast; a target may also just stop there."""
        outward = self._outward()
        shrunk = np.array([self._box.w / self._whole_box.w, self._box.h / self._whole_box.h]) < 0.7
        fast = outward * self._velocity_px > 0.08 * self._whole_box.extent_px
        return bool(((outward != 0) & (shrunk | fast)).any())
