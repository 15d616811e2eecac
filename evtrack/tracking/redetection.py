"""Looks for a missing target among the unnamed tracks.

A tracker's score says little about identity, so most of the weight lies on where and when each track began.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evtrack.boxes import Box
from evtrack.tracking.border import outward
from evtrack.tracking.distractors import Distractor
from evtrack.tracking.protocol import Candidate
from evtrack.tracking.target import TRACKING_LOG_ODDS, Target
from evtrack.tracking.track import Match
from evtrack.tracking.view import View

MAX_TRIES_PER_STEP = 2
# Successive tries on one object are much alike, and it may have been half hidden. So their evidence is bounded: for
# one try, and in sum.
MAX_TRY_EVIDENCE, MIN_EVIDENCE, MAX_EVIDENCE = 1.5, -1.5, 6
FOUND_LOG_ODDS = 1
# While the target still has a detection, a try counts only by how much it beats that: by this margin, and with the
# detection taken to be at least so likely.
OWN_MARGIN, MIN_OWN_LIKENESS = 0.5, -2
# The share of the target's usual score that speaks neither for nor against a candidate, and the usual error of its log
# width and height.
NEUTRAL_SHARE, SIZE_ERROR = 0.6, 0.22
SCORE_WEIGHT = 2.5
# In box sizes: the square in which a resting or a missing target may turn up, and how that grows with each step.
RESTING_REACH, NEAR_REACH, REACH_PER_STEP = 1.5, 3, 0.5
# Likewise: how near to a border something that comes in is first seen.
BORDER_REACH = 2
# For so many steps after a track has crossed the target's place, the target may come out from under it.
CARRYING_STEPS = 25
# A part that has been apart for so many steps is an object of its own.
SPLIT_HITS = 5

# Log odds that an unnamed track is the target, before the tracker has looked at it.
SEEN_BESIDE = -12
"""It moved elsewhere while the target was seen for sure, or is part of such a thing."""
OUT_OF_REACH = -8
"""It began further away than the target can have come."""
DOUBTFUL = -3.5
"""It was there while the target was in doubt, or the target was not seen to go where it began."""
NEWCOMER = -1.5


@dataclass
class Suspicion:
    """How likely one unnamed track is to be the target."""

    prior: float
    came_us: float | None = None
    """When it, or the track that it split from, last came to the target's place."""
    steps_since_place: float = math.inf
    evidence: float = 0
    tried_us: float = -math.inf

    @property
    def log_odds(self) -> float:
        return self.prior + self.evidence

    @property
    def is_hopeful(self) -> bool:
        return self.prior + MAX_EVIDENCE > FOUND_LOG_ODDS

    def add(self, log_ratio: float, t_us: float) -> None:
        self.evidence = min(max(self.evidence + min(log_ratio, MAX_TRY_EVIDENCE), MIN_EVIDENCE), MAX_EVIDENCE)
        self.tried_us = t_us


class Redetection:
    """Lasts from when its target goes missing or falls into doubt, until it has been seen for sure for a while."""

    def __init__(self, target: Target) -> None:
        self._target, self._steps = target, 0
        self._steps_since_chance = math.inf if target.is_settled else 0
        """Since a resting target last could have got away unseen: at a sudden stop, or under something that moved."""
        self._has_met_target = False
        """It may then have gone along with that one, and stayed behind anywhere."""
        self._since_us = target.last_seen.t_us
        self.suspicions: dict[Distractor, Suspicion] = {}

    @property
    def open_from_us(self) -> float:
        """Since when the target may have been one of the unnamed tracks that are worth trying."""
        births_us = (one.trajectory.first_us for one, suspicion in self.suspicions.items() if suspicion.is_hopeful)
        return max(self._since_us, min(births_us, default=math.inf))

    def note(self, distractors: Sequence[Distractor]) -> None:
        """Takes in the unnamed tracks as they are after one of the target's steps."""
        known = self.suspicions
        self.suspicions = {one: known.get(one) or self._first_suspicion(one, known) for one in distractors}
        self._steps += 1
        is_covered = self._target.is_meeting and any(one.is_followed for one in self._target.near)
        self._steps_since_chance = 0 if is_covered else self._steps_since_chance + 1
        self._has_met_target |= is_covered and any(one.is_named for one in self._target.near)
        for distractor, suspicion in self.suspicions.items():
            suspicion.steps_since_place += 1
            if self._is_at_place(distractor.box):
                if suspicion.steps_since_place > 1:
                    suspicion.came_us = distractor.filter.t_us
                suspicion.steps_since_place = 0
        for hidden in (one for one in distractors if one.is_established and one.misses == 1):
            # It may have run into another blob, which then stands for both.
            for other in (one for one in distractors if one.is_detected and one.box.overlap(hidden.box) > 0.5):
                self.suspicions[other].prior = max(
                    self.suspicions[other].prior, min(self.suspicions[hidden].prior, DOUBTFUL)
                )
        for newborn in (one for one in distractors if one.hits == SPLIT_HITS and one.is_detected):
            self._note_split(newborn)

    def suspects(self) -> list[Distractor]:
        """The tracks to try in this step: the likely ones first, and the others in turn."""
        suspicions = self.suspicions
        hopeful = [
            distractor for distractor, suspicion in suspicions.items() if suspicion.is_hopeful and not distractor.misses
        ]
        hopeful.sort(key=lambda one: (suspicions[one].log_odds < NEWCOMER, suspicions[one].tried_us))
        return hopeful[:MAX_TRIES_PER_STEP]

    def judge(
        self, view: View, suspect: Distractor, candidates: list[Candidate], taken: list[Box], own: Match | None
    ) -> Candidate | None:
        """Weighs a search round `suspect`, and returns the candidate if it is the target.

        `taken` are the other targets' boxes, and `own` the detection that the target has, if any.
        """
        target, suspicion = self._target, self.suspicions[suspect]
        others = [one.box for one, its in self.suspicions.items() if its.prior == SEEN_BESIDE and one.is_detected]
        eligible = (
            candidate
            for candidate in candidates
            if candidate.box.touches(suspect.box)
            and target.stirs(view, candidate.box)
            and all(candidate.box.overlap(other) < 0.5 for other in taken + others)
        )
        best = max(eligible, key=lambda candidate: candidate.score, default=None)
        rival = max(_likeness(own.candidate, target), MIN_OWN_LIKENESS) + OWN_MARGIN if own else 0
        likeness = _likeness(best, target) if best else -math.inf
        suspicion.add(likeness - rival, view.t_us)
        is_likeliest = all(suspicion.log_odds >= other.log_odds for other in self.suspicions.values())
        return best if suspicion.log_odds > FOUND_LOG_ODDS and is_likeliest else None

    def _is_at_place(self, box: Box) -> bool:
        """Whether a box is where the target must start from: its last place, or after it has left, any border."""
        target = self._target
        return (
            bool(outward(box.scaled(BORDER_REACH), target.sensor))
            if target.has_left
            else box.touches(target.last_seen.box)
        )

    def _first_suspicion(self, distractor: Distractor, known: dict[Distractor, Suspicion]) -> Suspicion:
        target, box = self._target, distractor.box
        place = target.last_seen.box
        if target.may_have_escaped and distractor.trajectory.first_us > target.last_seen.t_us:
            # It may be anywhere, but likelier near its last place, or where its course led.
            ahead_px = place.position + target.last_seen.velocity_px_us * (
                distractor.filter.t_us - target.last_seen.t_us
            )
            distance_px = min(abs(box.position - place.position), abs(box.position - ahead_px))
            return Suspicion(DOUBTFUL + (NEWCOMER - DOUBTFUL) * math.exp(-distance_px / (NEAR_REACH * place.extent_px)))
        if not self._steps:
            if target.has_left or distractor.is_established or not box.touches(place.scaled(2)):
                return Suspicion(SEEN_BESIDE if target.log_odds > TRACKING_LOG_ODDS else DOUBTFUL)
        elif parents := [known[other] for other in known if _is_beside(box, other.box)]:
            parent = min(parents, key=lambda one: one.prior)
            return Suspicion(parent.prior, parent.came_us, parent.steps_since_place)
        if target.has_left:
            return Suspicion(NEWCOMER if self._is_at_place(box) else OUT_OF_REACH)
        if box.touches(place.scaled(RESTING_REACH if target.state == "resting" else NEAR_REACH)):
            return Suspicion(NEWCOMER)
        steps = self._steps_since_chance if target.state == "resting" else self._steps
        may_have_gone = target.state != "resting" or steps <= CARRYING_STEPS
        is_in_reach = may_have_gone and box.touches(place.scaled(NEAR_REACH + REACH_PER_STEP * steps))
        return Suspicion(DOUBTFUL if is_in_reach or (self._has_met_target and target.misses) else OUT_OF_REACH)

    def _note_split(self, newborn: Distractor) -> None:
        """If one thing came to the target's place and two go away, one of them is the target."""
        own = self.suspicions[newborn]
        others = [
            suspicion
            for other, suspicion in self.suspicions.items()
            if other.is_established
            and other.is_detected
            and not other.box.touches(newborn.box)
            and suspicion.came_us == own.came_us
        ]
        if own.steps_since_place <= CARRYING_STEPS and others:
            for suspicion in (own, *others):
                suspicion.prior = max(suspicion.prior, DOUBTFUL)


def _is_beside(box: Box, other: Box) -> bool:
    gap_px = max(box.extent_px, other.extent_px)
    return box.resized(box.w + gap_px, box.h + gap_px).touches(other)


def _likeness(candidate: Candidate, target: Target) -> float:
    """The log likelihood ratio of a candidate being the target, from its score and size."""
    box, usual, side = candidate.box, target.sure.box, outward(candidate.box, target.sensor)
    # What is coming in over a border may be smaller.
    errors = (
        max(error, 0) if is_cut else error
        for error, is_cut in ((math.log(box.w / usual.w), side.real), (math.log(box.h / usual.h), side.imag))
    )
    misfit = sum(error**2 for error in errors) / SIZE_ERROR**2 / 2
    return SCORE_WEIGHT * math.log(max(candidate.score, 1e-3) / (NEUTRAL_SHARE * target.sure.score)) - misfit
