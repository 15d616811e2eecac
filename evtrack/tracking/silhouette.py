"""A target's brightness against a still background, and the pose in which it lies."""

import cmath
import math
from collections.abc import Sequence
from functools import reduce
from typing import Self

import cv2
import numpy as np

from evtrack.boxes import Box
from evtrack.tracking.body import Body, Pose
from evtrack.tracking.brightness import Patch
from evtrack.tracking.pose_search import Floats, best_pose

# The weight of keeping to the predicted pose, as a share of the template's energy. More leaves it behind its object.
INERTIA = 0.004
KEPT_VELOCITY, KEPT_SPIN = 0.7, 0.3
# The search starts at angles this far apart: one more to each side for each such share of that energy in a step.
START_TURN, ENERGY_PER_START = math.tau / 10, 0.1
# It may have slipped off its object if the first share of its energy is left unexplained round it. With the second
# share of it under another, the two may change places.
MAX_MISFIT, MAX_COVERED_SHARE = 0.4, 0.7
# In extents: a place that lies further off is on something else.
MAX_OFFSET = 0.35
# It is trusted after a way of so many extents, if its motion predicts the events with at least this correlation.
MIN_WAY, MIN_CORRELATION = 0.3, 0.35
USELESS_CORRELATION = 0.25
# After this way, its template has outgrown the errors of the start.
SURE_WAY = 2
# The weight of a level that is unknown, when a template is learnt.
UNKNOWN_WEIGHT = 0.1

NOBODY = np.zeros((0, 0, 2), np.float32)


class Silhouette:
    """In each step, add the events to `patch`, call `predict` and `fit` for all, then `keep_to`, and then `settle`."""

    def __init__(self, box: Box) -> None:
        self._body = body = Body(box)
        self._pose = self._before = self._predicted = Pose(box.position, 0)
        self._margin_cells = body.radius_cells // 2 + 1
        """The room round the template for a step's motion."""
        self.patch = Patch(box, body.cell_px, body.radius_cells + self._margin_cells)
        self._moments = np.zeros(3)
        """Running means of the events' changes times the model's, and of the squares of each."""
        self._correlation = 0.0
        self.fits, self.is_covered = True, False
        """After the last step: whether it explains what lies round it, and whether others lie on most of it."""
        self._was_misplaced = False
        self._undoubted_way = 0.0
        """In extents: how far it has moved since it was last in doubt."""

    @property
    def box(self) -> Box:
        """For the middle of the step."""
        (position, angle), before = self._pose, self._before
        return self._body.box_at(Pose((position + before.position) / 2, (angle + before.angle) / 2))

    @property
    def is_trusted(self) -> bool:
        """Not so over a moving background, for an object that keeps changing its looks, or without true polarities."""
        return self._body.way > MIN_WAY and self._correlation > MIN_CORRELATION

    @property
    def is_useless(self) -> bool:
        """Whether it has been tried, and is far from being trusted."""
        return (self._was_misplaced or not self.is_young) and self._correlation < USELESS_CORRELATION

    @property
    def is_sure(self) -> bool:
        """It has moved along with an object since it was last in doubt. One that was left behind never does."""
        return self._undoubted_way > MIN_WAY and self.is_trusted and not self.is_young

    @property
    def is_young(self) -> bool:
        return self._body.way < SURE_WAY

    def weaken(self) -> None:
        """After a few calls it is no longer sure."""
        self._undoubted_way /= 2

    def agrees_with(self, box: Box) -> bool:
        own = self.box
        return abs(box.position - own.position) < MAX_OFFSET * own.extent_px

    def predict(self) -> None:
        self.patch.levels += self.patch.changes[0]
        (position, angle), before = self._pose, self._before
        spin = min(max(angle - before.angle, -1), 1)
        self._predicted = Pose(position + KEPT_VELOCITY * (position - before.position), angle + KEPT_SPIN * spin)
        self._before, self._pose = self._pose, self._predicted

    def fit(self, others: Sequence[Self]) -> float:
        """Finds its pose among the others in theirs. Returns how much more that explains than the predicted one."""
        # The more has changed, the further it may have turned.
        change = float(np.vdot(self.patch.changes[0], self.patch.changes[0])) / self._body.energy
        starts = _turned(self._predicted, min(change / ENERGY_PER_START * START_TURN, math.tau / 3))
        return self._search(others, [*starts, self._before] if others else starts)

    def try_fit(self, others: Sequence[Self]) -> float:
        """As `fit`, but it stays in the predicted pose."""
        gain, self._pose = self.fit(others), self._predicted
        return gain

    def refit(self, others: Sequence[Self]) -> None:
        """After those that it touches have been fitted."""
        self._search(others, [self._pose, self._predicted])

    def keep_to(self, box: Box, others: Sequence[Self]) -> bool:
        """Moves it into the box that the tracker has found, if it lies elsewhere. Returns whether it lay there."""
        (position, angle), error_px = self._pose, box.position - self.box.position
        if self._body.way < MIN_WAY:
            self._pose = Pose(position + (1 - self._body.way / MIN_WAY) * error_px, angle)
        elif not self.agrees_with(box):
            self._was_misplaced, self._undoubted_way = True, 0
            self._predicted = Pose(position + error_px, angle)
            self._search(others, _turned(self._predicted, math.pi))
            self._before = self._pose
            return False
        return True

    def settle(self, others: Sequence[Self], box: Box | None) -> None:
        """Ends the step, once all have their final poses. It learns from the target's `box`, if that is given."""
        patch, body, shift_px = self.patch, self._body, self._pose.position - self._before.position
        rate = body.rate_after(abs(shift_px)) if box else 0
        if not self.is_young:
            bounds = [one._body.bounds for one in (self, *others)]
            patch.levels.clip(min(low for low, _ in bounds), max(high for _, high in bounds), patch.levels)
        if rate or patch.unknown is not None:
            mask = patch.mask((box or self.box).shifted(shift_px / 2))
            patch.clear_ghost(shift_px, mask)
        own, theirs = self._picture([self]), self._picture(others)
        model = _blend(own, theirs)[..., 0] if others else own[..., 0]
        if box and rate:
            events, moved = patch.changes[0], model - patch.model
            moments = np.vdot(events, moved), np.vdot(events, events), np.vdot(moved, moved)
            self._moments += min(1, 2 * rate) * (moments - self._moments)
            self._correlation = float(self._moments[0] / math.sqrt(self._moments[1:].prod() + 1e-12))
            self._learn(box, mask, theirs, rate)
            if self.is_young:
                model = self._model(others)
        # An object that leaps away fires so many events that the levels soon follow the model again.
        has_gone = np.vdot(model - patch.levels, own[..., 0]) > body.energy / 2
        patch.settle(model)
        self._judge(own, theirs, has_gone)
        patch.move_to(self._pose.position, lambda: self._model(others))

    def _learn(self, box: Box, mask: Floats, theirs: Floats, rate: float) -> None:
        """Whatever lies outside the mask is drift. What others cover counts less."""
        body, levels, weights = self._body, self.patch.levels, np.ones_like(mask)
        if len(theirs):
            levels, weights = levels - theirs[..., 0], np.maximum(1 - 2 * theirs[..., 1], 1e-3)
        if self.patch.unknown is not None:
            weights *= 1 - (1 - UNKNOWN_WEIGHT) * self.patch.unknown
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, body.template.shape[:2]
        seen = cv2.warpAffine(cv2.merge([levels * mask * weights, weights]), self._placing(self), size, flags=flags)
        body.learn_box(box, self.box, self._pose.angle, rate)
        if shift_px := body.learn(np.asarray(seen, np.float32), rate):
            self._pose, self._before = (
                Pose(position + shift_px * cmath.rect(1, angle), angle)
                for position, angle in (self._pose, self._before)
            )

    def _judge(self, own: Floats, theirs: Floats, has_gone: bool) -> None:
        near = slice(self._margin_cells, -self._margin_cells)
        # Blurred, because lost events leave single pixels off.
        rest = cv2.blur(self.patch.levels[near, near] - self.patch.model[near, near], (3, 3))
        self.fits, opacity = not has_gone and bool(np.vdot(rest, rest) < MAX_MISFIT * self._body.energy), own[..., 1]
        covered = np.vdot(opacity, theirs[..., 1]) if len(theirs) else 0
        self.is_covered = bool(covered > MAX_COVERED_SHARE * np.vdot(opacity, opacity))
        way = abs(self._pose.position - self._before.position) / self.box.extent_px
        self._undoubted_way = self._undoubted_way + way if self.fits else 0

    def _search(self, others: Sequence[Self], starts: list[Pose]) -> float:
        patch, body = self.patch, self._body
        poses = [((at := patch.in_cells(place)).real, at.imag, angle) for place, angle in (self._predicted, *starts)]
        x, y, angle, gain = best_pose(
            patch.levels, self._picture(others), body.points, np.array(poses), INERTIA * body.energy, self._margin_cells
        )
        self._pose = Pose(patch.in_px(complex(x, y)), angle)
        return gain * body.cell_px**2

    def _placing(self, other: Self) -> Floats:
        """(2, 3): from the cells of the other's template to those of this patch."""
        turn = cmath.rect(other._body.cell_px / self._body.cell_px, other._pose.angle)
        corner = self.patch.in_cells(other._pose.position) - turn * other._body.radius_cells * (1 + 1j)
        return np.array([[turn.real, -turn.imag, corner.real], [turn.imag, turn.real, corner.imag]], np.float32)

    def _model(self, others: Sequence[Self]) -> Floats:
        return self._picture([self, *others])[..., 0]

    def _picture(self, silhouettes: Sequence[Self]) -> Floats:
        """(side, side, 2): their level and opacity in this patch. It is empty if there are none."""
        size = self.patch.levels.shape
        layers = [cv2.warpAffine(one._body.template, self._placing(one), size) for one in silhouettes]
        return reduce(_blend, (np.asarray(one, np.float32) for one in layers)) if layers else NOBODY


def _blend(first: Floats, second: Floats) -> Floats:
    """Two pictures on one another. Which is on top is unknown, so both orders count."""
    return np.asarray(first * (1 - second[..., 1:] / 2) + second * (1 - first[..., 1:] / 2), np.float32)


def _turned(pose: Pose, max_turn: float) -> list[Pose]:
    turns = int(max_turn / START_TURN)
    return [Pose(pose.position, pose.angle + turn * START_TURN) for turn in range(-turns, turns + 1)]
