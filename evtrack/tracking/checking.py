"""Checks what a user's own tracker returns, so that a slip in it is named and never becomes a row."""

import math
from collections.abc import Sequence
from typing import Any

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.representations.observation import Observation
from evtrack.tracking.conduct import conduct_of
from evtrack.tracking.protocol import Candidate, Tracker


class CheckedTracker:
    def __init__(self, tracker: Tracker) -> None:
        if isinstance(tracker, type) or not isinstance(tracker, Tracker):
            raise SettingsError(
                f"{tracker!r} is not a model; pass mambaevt, sttrack, or an object with init, locate and update."
            )
        self._tracker, self.conduct = tracker, conduct_of(tracker)
        self.init, self.update = tracker.init, tracker.update

    def locate(
        self, frames: Sequence[Observation], states: Sequence[Any], regions: Sequence[Box]
    ) -> list[list[Candidate]]:
        answers = self._tracker.locate(frames, states, regions)
        try:
            return [[_checked(*candidate) for candidate in own] for own, _ in zip(answers, regions, strict=True)]
        except (TypeError, ValueError) as error:
            raise SettingsError(
                f"The tracker's locate returned something else than a list of candidates for each region ({error})."
            ) from error


def _checked(box: Sequence[float], score: float, *rest: Any) -> Candidate:
    candidate = Candidate(Box(*map(float, box)), float(score), *rest)
    if not all(map(math.isfinite, candidate.box)) or min(candidate.box[2:]) <= 0:
        raise ValueError(f"{candidate.box} has no place or no size")
    if not 0 <= candidate.score <= 1:
        raise ValueError(f"the score {score} is not from 0 to 1")
    return candidate
