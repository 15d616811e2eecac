"""A target's picture against a still background, summed up from its events, and the pose in which it lies.

One window shows only the edges that moved, and of two animals on top of one another that is a muddle. The sum of ON
less OFF events is the change of brightness, and shows both bodies whole, also one that stands still. Lost events make
that sum drift, so each event also draws its pixel a little towards what the silhouettes predict.
"""

import cmath
import math
from collections.abc import Sequence
from typing import Self

import cv2
import numpy as np

from evtrack.boxes import Box
from evtrack.events import Events
from evtrack.jit import cached_njit
from evtrack.representations.windows import Window
from evtrack.tracking.body import Body, Pose
from evtrack.tracking.pose_search import Floats, best_pose

# The room round the template for a step's motion, and how far it may lie off the patch's middle, in cells.
MARGIN_CELLS, MAX_OFF_CELLS = 6, 1.5
# How much the difference from the prediction fades for each event of a pixel, and in each step.
FADING_PER_EVENT, FADING_PER_STEP = 0.17, 0.04
# The weight of keeping to the predicted pose, as a share of the template's energy. More leaves it behind its object.
INERTIA = 0.0015
KEPT_VELOCITY, KEPT_SPIN = 0.7, 0.3
# The search also starts this many radians further to each side, for each such share of that energy in a step's events.
START_TURN, ENERGY_PER_START, MAX_START_TURNS = 0.6, 0.1, 3
# With the first misfit it is sought all round, and with the second it may have slipped off its object.
POOR_MISFIT, MAX_MISFIT = 0.1, 0.25
ALL_TURNS = [turn * math.tau / 6 for turn in range(-2, 4)]
# In extents: a place that lies further off is on something else.
MAX_OFFSET = 0.35
# It is trusted after a way of so many extents, if its motion predicts the events with at least this correlation.
MIN_WAY, MIN_CORRELATION = 0.3, 0.35
USELESS_CORRELATION = 0.25
# After this way, its template has outgrown the errors of the start.
SURE_WAY = 3


class Silhouette:
    """In each step, call `take` and `fit` for all silhouettes, then `keep_to`, and then `settle` and `learn`."""

    def __init__(self, box: Box, t_us: int) -> None:
        self._body, self._t_us = Body(box), t_us
        self._pose = self._before = self._predicted = Pose(box.position, 0)
        self._middle = self._body.radius_cells + MARGIN_CELLS
        self._corner_px = box.position - self._middle * self._body.cell_px * (1 + 1j)
        self._levels = np.zeros((2 * self._middle + 1,) * 2, np.float32)
        """The patch of the sensor round it, in the template's cells and units."""
        self._model, self._changes = self._levels.copy(), np.zeros((2, *self._levels.shape), np.float32)
        """There: all silhouettes as they lay after the last step, and this step's events as in `add_events`."""
        self._moments, self._step_moments = np.zeros(3), np.zeros(3)
        """The events' changes times the model's, and the squares of each: running means, and in this step."""
        self._misfit = 0.0
        """The energy of what the silhouettes leave unexplained round it, as a share of its own."""
        self._placed_way = self._doubted_way = 0.0
        """Its body's way when it last had to be put into the tracker's box, and when it was last in doubt."""

    @property
    def box(self) -> Box:
        """For the middle of the step."""
        (position, angle), before = self._pose, self._before
        return self._body.box_at(Pose((position + before.position) / 2, (angle + before.angle) / 2))

    @property
    def correlation(self) -> float:
        both, events, model = self._moments.tolist()
        return float(both / math.sqrt(events * model + 1e-12))

    @property
    def is_trusted(self) -> bool:
        """Not so over a moving background, for an object that keeps changing its looks, or without true polarities."""
        return self._body.way > self._placed_way + MIN_WAY and self.correlation > MIN_CORRELATION

    @property
    def is_useless(self) -> bool:
        """Whether it has been tried, and is far from being trusted."""
        return (self._body.way > MIN_WAY or self._placed_way > 0) and self.correlation < USELESS_CORRELATION

    @property
    def fits(self) -> bool:
        return self._misfit < MAX_MISFIT

    @property
    def is_sure(self) -> bool:
        """It has moved along with an object since it was last in doubt. One that was left behind never does."""
        return self._body.way > max(self._doubted_way + MIN_WAY, SURE_WAY) and self.is_trusted

    def doubt(self) -> None:
        self._doubted_way = self._body.way

    def agrees_with(self, box: Box) -> bool:
        own = self.box
        return abs(box.position - own.position) < MAX_OFFSET * own.extent_px

    def take(self, window: Window) -> None:
        """Adds the events that are new to it, and moves on to the predicted pose."""
        self._changes[:] = 0
        for piece in window.pieces:
            add_events(self._changes, piece, self._t_us, self._corner_px, self._body.cell_px)
        self._levels += self._changes[0]
        (position, angle), before = self._pose, self._before
        spin = min(max(angle - before.angle, -1), 1)
        self._predicted = Pose(position + KEPT_VELOCITY * (position - before.position), angle + KEPT_SPIN * spin)
        self._before, self._pose, self._t_us = self._pose, self._predicted, window.t_end_us

    def fit(self, others: Sequence[Self]) -> None:
        """Finds its pose among the others in theirs. The more has changed, the further it may have turned."""
        change = float(np.vdot(self._changes[0], self._changes[0])) / self._body.energy
        turns, (position, angle) = min(MAX_START_TURNS, int(change / ENERGY_PER_START)), self._predicted
        starts = [Pose(position, angle + START_TURN * turn) for turn in range(-turns, turns + 1)]
        self._search(others, [*starts, self._before] if others else starts)

    def refit(self, others: Sequence[Self]) -> None:
        """After those that it touches have been fitted."""
        starts, (position, angle) = [self._pose, self._predicted], self._pose
        if self._misfit > POOR_MISFIT:
            reach_px = MAX_OFFSET * self.box.extent_px
            starts += [
                Pose(position + cmath.rect(reach_px, turn + side * math.tau / 4), angle + turn)
                for turn in ALL_TURNS
                for side in range(4)
            ]
        self._search(others, starts)

    def keep_to(self, box: Box, others: Sequence[Self]) -> bool:
        """Moves it into the box that the tracker has found, if it lies elsewhere. Returns whether it lay there."""
        if not self._body.way:
            self._pose = Pose(box.position, 0)
            return True
        if self.agrees_with(box):
            return True
        self._placed_way = self._body.way
        place, angle = self._predicted = Pose(self._pose.position + box.position - self.box.position, self._pose.angle)
        self._search(others, [Pose(place, angle + turn) for turn in ALL_TURNS])
        self._before = self._pose
        return False

    def settle(self, others: Sequence[Self]) -> None:
        """Draws the levels towards the silhouettes in their final poses, and moves the patch along."""
        model, cell_px = self._picture([self, *others])[..., 0], self._body.cell_px
        events, moved = self._changes[0], model - self._model
        self._step_moments[:] = np.vdot(events, moved), np.vdot(events, events), np.vdot(moved, moved)
        rest = (self._levels - model) / (1 + FADING_PER_STEP + FADING_PER_EVENT * self._changes[1])
        # Blurred, because lost events leave single pixels off.
        near = cv2.blur(rest[MARGIN_CELLS:-MARGIN_CELLS, MARGIN_CELLS:-MARGIN_CELLS], (3, 3))
        self._misfit = float(np.vdot(near, near)) / self._body.energy
        if not self.fits:
            self.doubt()
        shift = self._in_cells(self._pose.position) - self._middle * (1 + 1j)
        if abs(shift) > MAX_OFF_CELLS:
            x, y = round(shift.real), round(shift.imag)
            self._corner_px += complex(x, y) * cell_px
            rest = cv2.warpAffine(rest, np.array([[1.0, 0, -x], [0, 1, -y]]), rest.shape, flags=cv2.INTER_NEAREST)
            model = self._picture([self, *others])[..., 0]
        self._model, self._levels = model, model + rest

    def learn(self, box: Box) -> None:
        """Takes in the target's box, in which it is alone."""
        body, way_px = self._body, self._pose.position - self._before.position
        # Whatever lies outside the box is drift, or the ghost of the place where the target started.
        inside = Box(*(value / body.cell_px for value in box.scaled(1.1).shifted(way_px / 2 - self._corner_px)))
        levels = np.zeros_like(self._levels)
        levels[inside.pixels()] = self._levels[inside.pixels()]
        seen = cv2.warpAffine(
            levels, self._placing(self), body.template.shape[:2], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        rate = body.learn(np.asarray(seen, np.float32), box, self.box, self._pose.angle, abs(way_px))
        self._moments += min(1, 2 * rate) * (self._step_moments - self._moments)
        if shift_px := body.recentre():
            self._pose, self._before = (
                Pose(position + shift_px * cmath.rect(1, angle), angle)
                for position, angle in (self._pose, self._before)
            )

    def _search(self, others: Sequence[Self], starts: list[Pose]) -> None:
        poses = np.array(
            [((at := self._in_cells(place)).real, at.imag, angle) for place, angle in (self._predicted, *starts)]
        )
        x, y, angle = best_pose(
            self._levels,
            self._picture(others),
            self._body.points,
            poses[1:],
            poses[0],
            INERTIA * self._body.energy,
            MARGIN_CELLS,
        )
        self._pose = Pose(self._corner_px + complex(x, y) * self._body.cell_px, angle)

    def _in_cells(self, place_px: complex) -> complex:
        return (place_px - self._corner_px) / self._body.cell_px

    def _placing(self, other: Self) -> Floats:
        """(2, 3): from the cells of the other's template to those of this patch."""
        turn = cmath.rect(other._body.cell_px / self._body.cell_px, other._pose.angle)
        corner = self._in_cells(other._pose.position) - turn * other._body.radius_cells * (1 + 1j)
        return np.array([[turn.real, -turn.imag, corner.real], [turn.imag, turn.real, corner.imag]], np.float32)

    def _picture(self, silhouettes: Sequence[Self]) -> Floats:
        """(side, side, 2): their level and opacity in this patch. Which is on top is unknown, so both orders count."""
        layers = [cv2.warpAffine(one._body.template, self._placing(one), self._levels.shape) for one in silhouettes]
        picture = layers.pop() if layers else np.zeros((*self._levels.shape, 2), np.float32)
        for layer in layers:
            picture = picture * (1 - layer[..., 1:] / 2) + layer * (1 - picture[..., 1:] / 2)
        return np.asarray(picture, np.float32)


@cached_njit(nogil=True, fastmath=True, error_model="numpy", _nrt=False)
def add_events(changes: Floats, events: Events, since_us: int, corner_px: complex, cell_px: float) -> None:
    """Spreads each event over the four nearest cells of `changes`: (2, side, side), ON less OFF, and ON plus OFF."""
    last, scale = changes.shape[1] - 1, 1 / cell_px
    for index in range(len(events)):
        event = events[index]
        x, y = (event["x"] + 0.5 - corner_px.real) * scale, (event["y"] + 0.5 - corner_px.imag) * scale
        if (x >= 0) & (x < last) & (y >= 0) & (y < last) & (event["t_us"] >= since_us):
            for row in range(int(y), int(y) + 2):
                for column in range(int(x), int(x) + 2):
                    share = (1 - abs(y - row)) * (1 - abs(x - column)) * scale**2
                    changes[0, row, column] += share if event["on"] else -share
                    changes[1, row, column] += share
