"""Looks for a missing target among the unnamed tracks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evtrack.boxes import Box
from evtrack.tracking.distractors import Distractor
from evtrack.tracking.protocol import Candidate
from evtrack.tracking.target import TRACKING_LOG_ODDS, Target, View

MAX_TRIES_PER_STEP = 2
# Successive scores of one object are much alike, so many of them say no more than this few.
MAX_INDEPENDENT_SCORES = 3
MAX_EVIDENCE = 3
FOUND_LOG_ODDS = 1
# The score that speaks neither for nor against a candidate, and the change in log size that is still usual.
NEUTRAL_SCORE, SIZE_TOLERANCE = 0.42, 0.3

# Log odds that an unnamed track is the target, before the tracker has looked at it.
SEEN_BESIDE = -12
"""It moved elsewhere while the target was seen for sure."""
FAR_FROM_REST = -8
PASSED_OVER = -4
"""It has crossed the target's place, so the two may have changed roles; or the target was in doubt when it began."""
NEWCOMER = -1.5


@dataclass
class Suspicion:
    """How likely one unnamed track is to be the target."""

    prior: float
    tries: int = 0
    mean_evidence: float = 0
    tried_us: float = -math.inf

    @property
    def log_odds(self) -> float:
        return self.prior + self.mean_evidence * min(self.tries, MAX_INDEPENDENT_SCORES)

    def add(self, log_ratio: float, t_us: float) -> None:
        self.tries, self.tried_us = self.tries + 1, t_us
        # Older tries fade, because the track may have passed to another object.
        rate = 1 / min(self.tries, 2 * MAX_INDEPENDENT_SCORES)
        self.mean_evidence += rate * (min(max(log_ratio, -MAX_EVIDENCE), MAX_EVIDENCE) - self.mean_evidence)


class Redetection:
    """Lasts for as long as its target is missing."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._suspicions: dict[Distractor, Suspicion] | None = None

    def note(self, distractors: Sequence[Distractor]) -> None:
        """Takes in the unnamed tracks as they are after a step."""
        target, known = self._target, self._suspicions or {}
        is_first, place = self._suspicions is None, target.last_seen.box
        self._suspicions = {}
        for distractor in distractors:
            if distractor in known:
                suspicion = known[distractor]
            elif is_first and (distractor.is_established or not distractor.box.touches(place.scaled(2))):
                suspicion = Suspicion(SEEN_BESIDE if target.log_odds > TRACKING_LOG_ODDS else PASSED_OVER)
            elif target.state == "resting" and not distractor.box.touches(place.scaled(3)):
                suspicion = Suspicion(FAR_FROM_REST)
            else:
                suspicion = Suspicion(NEWCOMER)
            if not target.has_left and distractor.box.touches(place):
                suspicion.prior = max(suspicion.prior, PASSED_OVER)
            self._suspicions[distractor] = suspicion

    def suspects(self) -> list[Distractor]:
        """The tracks to try in this step: the likely ones first, and the others in turn."""
        suspicions = self._suspicions or {}
        hopeful = [
            distractor
            for distractor, suspicion in suspicions.items()
            if suspicion.prior + MAX_INDEPENDENT_SCORES * MAX_EVIDENCE > FOUND_LOG_ODDS and not distractor.misses
        ]
        hopeful.sort(key=lambda one: (suspicions[one].log_odds < NEWCOMER, suspicions[one].tried_us))
        return hopeful[:MAX_TRIES_PER_STEP]

    def judge(self, view: View, suspect: Distractor, candidates: list[Candidate], taken: list[Box]) -> Candidate | None:
        """Weighs a search round `suspect`, and returns the candidate if it is the target. `taken` are other targets."""
        assert self._suspicions is not None
        target, suspicion = self._target, self._suspicions[suspect]
        eligible = (
            candidate
            for candidate in candidates
            if candidate.box.touches(suspect.box)
            and target.stirs(view, candidate.box)
            and all(candidate.box.overlap(other) < 0.5 for other in taken)
        )
        best = max(eligible, key=lambda candidate: candidate.score, default=None)
        suspicion.add(_likeness(best, target.usual.box) if best else -math.inf, view.t_us)
        return best if suspicion.log_odds > FOUND_LOG_ODDS else None


def _likeness(candidate: Candidate, usual: Box) -> float:
    """The log likelihood ratio of a candidate being the target, from its looks alone."""
    misfit = max(0, abs(math.log(candidate.box.extent_px / usual.extent_px)) - SIZE_TOLERANCE)
    return 4 * (math.log(max(candidate.score, 1e-3) / NEUTRAL_SCORE) - misfit)
