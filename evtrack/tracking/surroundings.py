"""Finds what moves besides the targets, and starts and ends the unnamed tracks."""

from collections.abc import Iterable, Mapping

from evtrack.boxes import Box
from evtrack.tracking.association import Detection
from evtrack.tracking.blobs import find_blobs
from evtrack.tracking.box_index import BoxIndex
from evtrack.tracking.distractors import Distractor
from evtrack.tracking.motion_filter import MotionFilter
from evtrack.tracking.target import NEIGHBOURHOOD, Target
from evtrack.tracking.track import Track
from evtrack.tracking.view import View

# A peak with the first score is an object, and with the second very likely the target.
OBJECT_SCORE, TARGET_SCORE = 0.08, 0.5
# Boxes that overlap by this much are taken for one object, when no tracker has said more.
SAME_BLOB_OVERLAP = 0.3
# A blob needs so many times the pixels that count as motion: to be a missing target, and to be a neighbour.
SUSPECT_BLOB_RATIO, NEIGHBOUR_BLOB_RATIO = 2, 5
# While a target is tracked, its neighbours must be about as large.
MIN_SIZE_RATIO, MAX_SIZE_RATIO = 0.6, 3
# An unnamed track that overlaps a target's box by this much is on that target's object.
OWN_OVERLAP = 0.5
MAX_DISTRACTORS = 32


class Surroundings:
    def __init__(self, targets: list[Target]) -> None:
        self._targets = targets
        self.distractors: list[Distractor] = []

    def blobs(self, windows: Mapping[Target, View], peaks: list[Detection[Track]]) -> list[Detection[Track]]:
        """The moving things that no search has found, and that do not touch a target that is being followed."""
        found = [blob for target, view in windows.items() for blob in _blobs_round(target, view)]
        if not found:
            return []
        # An object that fires in parts must not fall apart into several tracks.
        for distractor in self.distractors:
            if distractor.is_established and len(found) > 1:
                found = distractor.gathered(found)
        followed = BoxIndex((target.filter.box, None) for target in self._targets if target.is_followed)
        for peak in peaks:
            if peak.score > TARGET_SCORE and any(one.is_named and one.is_followed for one in peak.candidates):
                followed.add(peak.box, None)
        known = BoxIndex((peak.box, peak.box) for peak in peaks if peak.score >= OBJECT_SCORE)
        blobs: list[Detection[Track]] = []
        for blob in found:
            if not followed.touching(blob) and all(blob.iou(box) <= SAME_BLOB_OVERLAP for box in known.touching(blob)):
                known.add(blob, blob)
                blobs.append(Detection(blob))
        return blobs

    def clear(self, box: Box) -> None:
        """Ends the tracks on the object in a target's box."""
        self.distractors = [one for one in self.distractors if one.box.overlap(box) < OWN_OVERLAP]

    def end_tracks(self) -> None:
        """Those that are over, or were a target's own."""
        for one in self.distractors:
            if one.origin and not one.box.touches(one.origin.last_seen.box):
                one.origin = None
        self.distractors = [
            one for one in self.distractors if not one.has_ended and not (one.origin and one.origin.is_detected)
        ]

    def start_tracks(self, unassigned: Iterable[Detection[Track]], host: Target, view: View) -> None:
        """One on each object that no track explains."""
        objects = (one for one in unassigned if (one.score > TARGET_SCORE if host.is_in_clutter else is_object(one)))
        boxes = [one.box for one in objects if host.stirs(view, one.box)]
        if not boxes:
            return
        known = BoxIndex((one.box, one.box) for one in self.distractors if one.misses <= 1)
        places = BoxIndex((one.last_seen.box, one) for one in self._targets if not one.has_left)
        for target in self._targets:
            if target.is_followed:
                known.add(target.filter.box, target.filter.box)
        for box in boxes:
            is_known = any(box.overlap(one) >= SAME_BLOB_OVERLAP for one in known.touching(box))
            if not is_known and len(self.distractors) < MAX_DISTRACTORS:
                origins = (one for one in places.touching(box) if box.overlap(one.last_seen.box) > SAME_BLOB_OVERLAP)
                estimate = MotionFilter.at(view.t_us, box, host.time_scale.step_us)
                self.distractors.append(Distractor(view, estimate, host, next(origins, None)))
                known.add(box, box)


def is_object(detection: Detection[Track]) -> bool:
    return not detection.candidates or detection.score >= OBJECT_SCORE


def _blobs_round(target: Target, view: View) -> list[Box]:
    """Its neighbours; or unless it is being tracked, all that moves. In clutter, none."""
    motion, box, extent_px = view.motion, target.filter.box, target.signature.box.extent_px
    if target.is_in_clutter:
        return []
    if target.state != "tracking":
        return find_blobs(motion.everywhere, extent_px, SUSPECT_BLOB_RATIO * target.min_moving_px)
    region, min_px = box.scaled(NEIGHBOURHOOD), NEIGHBOUR_BLOB_RATIO * target.min_moving_px
    if motion.count(region) - motion.count(box) < min_px:
        return []
    return [
        blob
        for blob in find_blobs(motion.within(region), extent_px, min_px)
        if max(blob.w, blob.h) > MIN_SIZE_RATIO * extent_px and blob.extent_px < MAX_SIZE_RATIO * extent_px
    ]
