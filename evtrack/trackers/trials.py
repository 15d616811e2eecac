"""Candidates for a resting or lost target. Each is followed for a few windows before it is believed.

A network's score is weak evidence of identity: another object may score as the target does. So something that was
already moving is believed only if it clearly outscores what is known not to be the target.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evtrack.boxes import Box
from evtrack.trackers.contract import Estimate

MOST_TRIALS = 3
REMEMBERED_IMPOSTORS = 100
FEWEST_IMPOSTORS = 8
IMPOSTOR_MARGIN = 0.08
SIZE_WEIGHT = 0.5


class Standard(NamedTuple):
    score_share: float
    """Of the target's usual score, as a mean over the last `windows`."""
    windows: int
    patience: int
    """Windows for which a candidate is followed while it does not look promising."""


NEWCOMER = Standard(0.55, 2, 12)
"""For motion that has just appeared. It may still be half out of view."""
BYSTANDER = Standard(0.8, 5, 2)
"""For motion that belongs, as far as is known, to something else."""


@dataclass
class Trial:
    box: Box
    standard: Standard
    windows_left: int
    is_impostor: bool
    """It cannot be the target, and is followed only to learn what such things score."""
    scores: list[float] = field(default_factory=list)


class Trials:
    def __init__(self, target: Box, usual_score: float, is_in_view: bool) -> None:
        """`is_in_view` says that the target may be among what moves now, so nothing is known to be an impostor."""
        self._target, self._usual_score, self._is_in_view = target, usual_score, is_in_view
        self._trials: list[Trial] = []
        self._impostor_scores: deque[float] = deque(maxlen=REMEMBERED_IMPOSTORS)

    @property
    def knows_impostors(self) -> bool:
        return self._is_in_view or len(self._impostor_scores) >= FEWEST_IMPOSTORS

    def has(self, standard: Standard) -> bool:
        return any(trial.standard is standard for trial in self._trials)

    def add(self, centre: tuple[float, float], standard: Standard, is_impostor: bool = False) -> None:
        box = self._around(centre)
        if len(self._trials) < MOST_TRIALS and all(box.iou(trial.box) < 0.3 for trial in self._trials):
            self._trials.append(Trial(box, standard, standard.patience, is_impostor))

    def run(self, look: Callable[[Box], Estimate], moves: Callable[[Box], bool]) -> Estimate | None:
        """One window. Returns the estimate of a candidate that has passed; it was the last one looked at."""
        for trial in self._trials:
            estimate, standard = look(trial.box), trial.standard
            fits = trial.is_impostor or 0.6 < estimate.box.extent_px / self._target.extent_px < 1.5
            needed = self._needed_score(standard)
            trial.scores.append(estimate.score * (fits and moves(estimate.box)))
            trial.box = self._around(estimate.box.centre)
            trial.windows_left = max(trial.windows_left - 1, trial.scores[-1] >= needed and not trial.is_impostor)
            recent = trial.scores[-standard.windows :]
            if not trial.is_impostor and len(recent) == standard.windows and np.mean(recent) >= needed:
                return estimate
            if trial.is_impostor and not trial.windows_left:
                self._impostor_scores.append(max(trial.scores))
        self._trials = [trial for trial in self._trials if trial.windows_left > 0]
        return None

    def best_of(self, objects: list[Box], look: Callable[[Box], Estimate]) -> Estimate | None:
        """The target is known to be one of `objects`. The estimate returned was the last one looked at."""

        def likeness(box: Box) -> float:
            estimate = look(self._around(box.centre))
            return estimate.score - SIZE_WEIGHT * math.dist(np.log(estimate.box[2:]), np.log(self._target[2:]))

        estimate = look(self._around(max(objects, key=likeness).centre))
        return estimate if estimate.score >= BYSTANDER.score_share * self._usual_score else None

    def _needed_score(self, standard: Standard) -> float:
        needed = standard.score_share * self._usual_score
        if standard is not BYSTANDER:
            return needed
        return (
            max(needed, max(self._impostor_scores, default=0) + IMPOSTOR_MARGIN) if self.knows_impostors else math.inf
        )

    def _around(self, centre: tuple[float, float]) -> Box:
        return Box.around(*centre, self._target.w, self._target.h)
