"""All tracks, named and unnamed, and one step for them: predict, locate in one batch, associate, update."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.tracking.association import Detection, assign, pool
from evtrack.tracking.blobs import find_blobs
from evtrack.tracking.distractors import ESTABLISHED_HITS, Distractor
from evtrack.tracking.meetings import Meetings, Track
from evtrack.tracking.motion_filter import MotionFilter
from evtrack.tracking.protocol import Candidate, Tracker
from evtrack.tracking.redetection import Redetection
from evtrack.tracking.target import RECHECKED_STEPS, Target, View

# A peak with the first score is an object, and with the second very likely the target.
OBJECT_SCORE, TARGET_SCORE = 0.08, 0.5
# Boxes that overlap by this much are taken for one object, when no tracker has said more.
SAME_BLOB_OVERLAP = 0.3
# A blob needs so many times the pixels that count as motion: to be a missing target, and to be a neighbour.
SUSPECT_BLOB_RATIO, NEIGHBOUR_BLOB_RATIO = 2, 5
# While a target is tracked, its neighbours are sought this many box sizes round it, and must be about as large.
NEIGHBOURHOOD, MIN_SIZE_RATIO, MAX_SIZE_RATIO = 5, 0.45, 3
MAX_DISTRACTORS = 32
# A box belongs to another target if their IoU is above the first, and above its own by the second.
MIN_OWNED_IOU, OWNER_LEAD = 0.3, 0.2
SURE_PARTING_LOG_ODDS = 1


class Query(NamedTuple):
    target: Target
    region: Box
    suspect: Distractor | None = None


class Scene:
    def __init__(self, tracker: Tracker, has_events: bool) -> None:
        """Without events, as on thermal images, there are no blobs."""
        self.targets: list[Target] = []
        self._tracker, self._has_events = tracker, has_events
        self._distractors: list[Distractor] = []
        self._meetings = Meetings()
        self._redetections: dict[Target, Redetection] = {}

    def step(self, views: Mapping[Target, View]) -> None:
        """Steps these targets, whose windows end together, and the unnamed tracks near them."""
        targets = list(views)
        quickest = min(targets, key=lambda target: target.time_scale.step_us)
        view, step_us = views[quickest], quickest.time_scale.step_us
        queries = [Query(target, region) for target in targets if (region := target.predict(views[target]))]
        distractors = self._distractors_near(targets)
        for distractor in distractors:
            distractor.filter = distractor.filter.predicted(max(view.t_us, distractor.filter.t_us), step_us)
        queries += self._tries(targets, distractors)
        answers = list(zip(queries, self._locate(queries, views), strict=True))

        detections = pool((query.target, one) for query, found in answers if not query.suspect for one in found)
        detections += self._blobs(views, detections)
        gains = self._gains(views, distractors, detections)
        columns = assign(gains)

        crowding = {target: self._crowding(target) for target in targets}
        followed = [target.filter.box for target in self.targets if target.is_followed]
        for distractor, column in zip(distractors, columns[len(targets) :], strict=True):
            if column is None:
                distractor.miss(followed, view.motion)
            else:
                distractor.take(detections[column].box)
        for target, column, own_gains in zip(targets, columns, gains, strict=False):
            assigned = None if column is None else detections[column].candidates[target]
            if not self._redetect(target, views[target], answers, assigned):
                own = [
                    (gain, one.candidates[target])
                    for gain, one in zip(own_gains, detections, strict=True)
                    if target in one.candidates
                ]
                gain, best = max(own, key=lambda pair: pair[0], default=(-1, None))
                if assigned:
                    target.take(views[target], assigned, crowding[target])
                elif best and gain > 0 and target.is_under(views[target], best):
                    target.take(views[target], best, crowding[target], is_shared=True)
                else:
                    target.miss(views[target], best)
        self._settle_partings(step_us)
        self._renew_distractors([one for column, one in enumerate(detections) if column not in columns], quickest, view)
        for target in targets:
            self._renew_redetection(target)

    def _tries(self, targets: list[Target], distractors: list[Distractor]) -> list[Query]:
        """The searches for missing or doubted targets among the unnamed tracks."""
        return [
            Query(target, suspect.box.resized(*target.sure_box[2:]), suspect)
            for target in targets
            if target in self._redetections and not target.is_meeting
            for suspect in self._redetections[target].suspects()
            if suspect in distractors
        ]

    def _renew_redetection(self, target: Target) -> None:
        if (target.state == "tracking" and target.sure_steps >= RECHECKED_STEPS) or not target.has_template:
            self._redetections.pop(target, None)
        # One step later, so that the whole sensor has been searched for blobs, and none of them counts as new.
        elif target in self._redetections or target.trajectory.previous_state != "tracking":
            self._redetections.setdefault(target, Redetection(target)).note(self._distractors)

    def _distractors_near(self, targets: list[Target]) -> list[Distractor]:
        """Those that step with these targets: each goes with the nearest target, and all with a missing one."""
        if len(targets) == len(self.targets) or any(target.state != "tracking" for target in targets):
            return list(self._distractors)
        return [
            distractor
            for distractor in self._distractors
            if min(self.targets, key=lambda one: abs(one.filter.box.position - distractor.box.position)) in targets
        ]

    def _locate(self, queries: list[Query], views: Mapping[Target, View]) -> list[list[Candidate]]:
        if not queries:
            return []
        frames = [views[query.target].frame for query in queries]
        states = [query.target.tracker_state for query in queries]
        return self._tracker.locate(frames, states, [query.region for query in queries])

    def _blobs(self, views: Mapping[Target, View], peaks: list[Detection[Target]]) -> list[Detection[Target]]:
        """The moving things that no search has found, and that do not touch a target that is being followed."""
        if not self._has_events:
            return []
        blobs: list[Box] = []
        followed = [target.filter.box for target in self.targets if target.is_followed]
        followed += [
            detection.box
            for detection in peaks
            if detection.score > TARGET_SCORE and any(t.is_followed for t in detection.candidates)
        ]
        objects = [detection.box for detection in peaks if detection.score >= OBJECT_SCORE]
        seeker = next((target for target in views if target.state != "tracking"), None)
        for target, view in views.items():
            if seeker not in (None, target):
                continue
            extent_px = target.usual.box.extent_px
            region = view.sensor if seeker else target.filter.box.scaled(NEIGHBOURHOOD)
            min_px = (SUSPECT_BLOB_RATIO if seeker else NEIGHBOUR_BLOB_RATIO) * target.min_moving_px
            for blob in find_blobs(view.motion.within(region), extent_px, min_px):
                is_alike = MIN_SIZE_RATIO < blob.extent_px / extent_px < MAX_SIZE_RATIO
                is_known = any(map(blob.touches, followed)) or any(
                    blob.iou(box) > SAME_BLOB_OVERLAP for box in objects + blobs
                )
                if (seeker or is_alike) and not is_known:
                    blobs.append(blob)
        return [Detection(blob) for blob in blobs]

    def _gains(
        self, views: Mapping[Target, View], distractors: list[Distractor], detections: list[Detection[Target]]
    ) -> NDArray[np.float64]:
        """(targets + distractors, detections): how much better each pair is than none."""
        gains = np.full((len(views) + len(distractors), len(detections)), -1.0)
        for column, detection in enumerate(detections):
            for row, (target, view) in enumerate(views.items()):
                if (candidate := detection.candidates.get(target)) and not self._is_anothers(candidate.box, target):
                    gains[row, column] = target.gain(view, candidate)
            if not detection.candidates or detection.score >= OBJECT_SCORE:
                claimants = [target for target, gain in zip(views, gains[:, column], strict=False) if gain > 0]
                gains[len(views) :, column] = [
                    -1 if distractor.origin in claimants else distractor.gain(detection.box)
                    for distractor in distractors
                ]
        return gains

    def _is_anothers(self, box: Box, target: Target) -> bool:
        """Whether a box clearly belongs to another target, which may not step now, or may have a better one."""
        least_iou = max(MIN_OWNED_IOU, box.iou(target.filter.box) + OWNER_LEAD)
        return any(other.is_followed and box.iou(other.filter.box) > least_iou for other in self.targets)

    def _crowding(self, target: Target) -> float:
        """The largest share by which its predicted box overlaps another track's."""
        others: list[Track] = [other for other in self.targets if other is not target and other.state != "lost"]
        others += [
            distractor
            for distractor in self._distractors
            if distractor.is_established and distractor.origin is not target
        ]
        return max((self._meetings.note(target, other) for other in others if target.state != "lost"), default=0)

    def _settle_partings(self, step_us: float) -> None:
        """Exchanges two tracks that have come away with each other's objects, and doubts them if that is unclear."""
        tracks: set[Track] = {*(target for target in self.targets if target.state != "lost"), *self._distractors}
        for first, second, log_odds in self._meetings.partings(tracks, step_us):
            if log_odds < 0:
                first.filter, second.filter = second.filter, first.filter
            for track in (first, second):
                if isinstance(track, Target) and log_odds < SURE_PARTING_LOG_ODDS:
                    track.doubt_identity()

    def _redetect(
        self, target: Target, view: View, answers: list[tuple[Query, list[Candidate]]], own: Candidate | None
    ) -> bool:
        """Ends the target's step, and returns True, if one of the unnamed tracks has turned out to be it."""
        taken = [other.filter.box for other in self.targets if other is not target and other.state != "lost"]
        for (owner, _, suspect), candidates in answers:
            if owner is not target or suspect is None or suspect not in self._distractors:
                continue
            redetection = self._redetections[target]
            if found := redetection.judge(view, suspect, candidates, taken, own):
                self._distractors.remove(suspect)
                if own:
                    self._distractors.append(Distractor(target.filter, hits=ESTABLISHED_HITS))
                target.take_over(view, suspect.filter, found, redetection.suspicions[suspect].came_us)
                del self._redetections[target]
                return True
        return False

    def _renew_distractors(self, unassigned: list[Detection[Target]], target: Target, view: View) -> None:
        """Ends the unnamed tracks that are over or were a target's own, and starts one on each unexplained object."""
        found = [one for one in self.targets if one.is_detected]
        self._distractors = [
            distractor
            for distractor in self._distractors
            if not distractor.has_ended
            and not any(distractor.origin is one and distractor.box.touches(one.filter.box) for one in found)
        ]
        known = [distractor.box for distractor in self._distractors if distractor.misses <= 1]
        known += [other.filter.box for other in self.targets if other.is_followed]
        for detection in unassigned:
            box = detection.box
            is_object = not detection.candidates or (detection.score >= OBJECT_SCORE and target.stirs(view, box))
            if (
                is_object
                and len(self._distractors) < MAX_DISTRACTORS
                and all(box.overlap(one) < SAME_BLOB_OVERLAP for one in known)
            ):
                origin = next(
                    (
                        one
                        for one in self.targets
                        if not one.has_left and box.overlap(one.last_seen.box) > SAME_BLOB_OVERLAP
                    ),
                    None,
                )
                self._distractors.append(Distractor(MotionFilter.at(view.t_us, box, target.time_scale.step_us), origin))
                known.append(box)
