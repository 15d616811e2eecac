"""All tracks, named and unnamed, and one step for them: predict, locate in one batch, associate, update."""

import math
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from evtrack.boxes import Box
from evtrack.representations.observation import Observation
from evtrack.tracking.association import Detection, assign, pool
from evtrack.tracking.box_index import BoxIndex
from evtrack.tracking.contacts import Contacts
from evtrack.tracking.distractors import ESTABLISHED_HITS, REACH, Distractor
from evtrack.tracking.meetings import Meetings
from evtrack.tracking.protocol import Candidate, Tracker
from evtrack.tracking.redetection import Redetection
from evtrack.tracking.surroundings import Surroundings, is_object
from evtrack.tracking.target import RECHECKED_STEPS, Target
from evtrack.tracking.track import Match, Track
from evtrack.tracking.view import View

# A track is near a target while it reaches into the square of this many box sizes round it.
NEAR_REACH = 2.5


class Query(NamedTuple):
    track: Track
    frame: Observation
    state: Any
    region: Box
    suspect: Distractor | None = None


Answers: TypeAlias = list[tuple[Query, list[Candidate]]]
Matches: TypeAlias = dict[Track, dict[Detection[Track], Match]]


class Scene:
    def __init__(self, tracker: Tracker, has_events: bool) -> None:
        """Without events, as on thermal images, there are no blobs."""
        self.targets: list[Target] = []
        self._tracker, self._has_events = tracker, has_events
        self._surroundings, self._meetings = Surroundings(self.targets), Meetings()
        self._contacts = Contacts(self.targets)
        self._redetections: dict[Target, Redetection] = {}

    def add(self, target: Target) -> None:
        """It takes the place of the unnamed tracks on its object."""
        self._surroundings.clear(target.filter.box)
        self.targets.append(target)

    def remove(self, target: Target) -> None:
        """The unnamed tracks that kept pace with it end too."""
        self.targets.remove(target)
        self._redetections.pop(target, None)
        self._meetings.end(target)
        self._contacts.forget(target)
        surroundings = self._surroundings
        surroundings.distractors = [one for one in surroundings.distractors if target not in (one.host, one.origin)]

    def pass_unseen(self, duration_us: int, is_gap: bool) -> None:
        """Takes in a stretch that no step will look at. What was known of the surroundings may no longer hold."""
        for target in self.targets:
            if target.pass_unseen(duration_us, is_gap):
                self._redetections.pop(target, None)
                self._meetings.end(target)
                self._contacts.forget(target)
                self._surroundings.distractors = []

    def step(self, windows: Mapping[Target, View]) -> None:
        """Steps these targets, whose windows end together, and the unnamed tracks near them."""
        quickest = min(windows, key=lambda target: target.time_scale.step_us)
        seeker = next((target for target in windows if target.state != "tracking"), None)
        contacts = self._contacts.fit(windows) if self._has_events and len(self.targets) > 1 else {}
        for contact in contacts.values():
            self._surroundings.clear(contact.box)
        views = self._predict(windows, quickest, has_seeker=seeker is not None)
        for target, contact in contacts.items():
            target.follow(views.pop(target), *contact)
        held = {target for target in windows if self._contacts.holds(target)}
        for target in held:
            self._meetings.end(target)
        answers = self._locate([*self._searches(views), *self._tries(windows, held)])
        detections = pool((query.track, one) for query, found in answers if not query.suspect for one in found)
        if self._has_events:
            detections += self._surroundings.blobs({seeker: windows[seeker]} if seeker else windows, detections)
        matches = _matches(views, detections)
        assigned = assign(
            {track: {one: fit.gain for one, fit in own.items() if fit.gain > 0} for track, own in matches.items()}
        )
        self._update(views, answers, matches, assigned)
        self._contacts.learn(windows)
        self._renew_distractors(detections, set(assigned.values()), quickest, windows[quickest])
        for target in windows:
            self._renew_redetection(target)
        if self._meetings.open:
            present = {*(target for target in self.targets if not target.has_left), *self._surroundings.distractors}
            self._meetings.step(views, present, quickest.time_scale.step_us)

    def _predict(self, windows: Mapping[Target, View], quickest: Target, has_seeker: bool) -> dict[Track, View]:
        """Moves on the tracks that take this step, and returns what each of them sees."""
        views: dict[Track, View] = dict(windows.items())
        distractors = self._surroundings.distractors
        for target, view in windows.items():
            target.predict(view.t_us)
        for distractor in distractors:
            if has_seeker or distractor.host in windows:
                views[distractor] = windows[quickest]
                distractor.predict(windows[quickest].t_us, quickest.time_scale.step_us)
        if len(self.targets) + len(distractors) == 1:
            return views
        tracks = [*(one for one in self.targets if one.state != "lost"), *(one for one in distractors if one.hits > 1)]
        index: BoxIndex[Track] = BoxIndex((one.filter.box, one) for one in tracks)
        for target in windows:
            for other in () if target.has_left else index.touching(target.filter.box.scaled(NEAR_REACH)):
                if other is not target and not (isinstance(other, Distractor) and other.origin is target):
                    overlap = 0 if target.state == "lost" else self._meetings.note(target, other)
                    target.near.append(other)
                    target.crowding = max(target.crowding, overlap)
                    if isinstance(other, Distractor):
                        other.near.append(target)
                        other.host, other.crowding = target, max(other.crowding, overlap)
        return {track: track.among_rivals(view) if track.near else view for track, view in views.items()}

    def _searches(self, views: Mapping[Track, View]) -> Iterator[Query]:
        """One for each target that may have moved, and for each unnamed track that meets a moving target."""
        for track, view in views.items():
            if isinstance(track, Distractor):
                is_near = track.is_closing_in or frozenset((track, track.host)) in self._meetings.open
                if not (is_near and track.host.is_followed):
                    continue
            if region := track.region(view):
                frame = view.frame_for(region)
                if track.needs_template:
                    track.tracker_state = self._tracker.init(frame, region)
                yield Query(track, frame, track.tracker_state, region)

    def _tries(self, windows: Mapping[Target, View], held: Container[Target]) -> Iterator[Query]:
        """The searches for missing or doubted targets among the unnamed tracks."""
        for target, redetection in self._redetections.items():
            if target in windows and target not in held and not (target.is_meeting and target.is_detected):
                for suspect in redetection.suspects():
                    if suspect in self._surroundings.distractors:
                        region = suspect.box.resized(*target.sure.box[2:])
                        yield Query(target, windows[target].frame, target.tracker_state, region, suspect)

    def _locate(self, queries: list[Query]) -> Answers:
        if not queries:
            return []
        _, frames, states, regions, _ = map(list, zip(*queries, strict=True))
        return list(zip(queries, self._tracker.locate(frames, states, regions), strict=True))

    def _update(
        self, views: Mapping[Track, View], answers: Answers, matches: Matches, assigned: dict[Track, Detection[Track]]
    ) -> None:
        """The tracks that were moving take their detections first. Any other must show beyond where they have gone."""
        tries: dict[Track, Answers] = {}
        for answer in answers:
            if answer[0].suspect:
                tries.setdefault(answer[0].track, []).append(answer)
        first = {track for track in assigned if not views[track].rivals or track.is_followed}
        for track in sorted(views, key=lambda one: one not in first):
            view, own, is_own = views[track], matches[track], track in first
            best = (
                own[assigned[track]] if track in assigned else max(own.values(), key=lambda one: one.gain, default=None)
            )
            if not is_own and view.rivals and best and best.gain > 0:
                view = track.among_rivals(view)
                is_own = bool(view.rivals or track in assigned) and track.shows_beside(view, best.candidate.box)
            found = best if is_own else None
            if (
                isinstance(track, Target)
                and track in tries
                and self._redetect(track, view._replace(rivals=()), tries[track], found)
            ):
                continue
            if found:
                track.take(view, found)
            else:
                track.miss(view, best)

    def _redetect(self, target: Target, view: View, tries: Answers, own: Match | None) -> bool:
        """Ends the target's step, and returns True, if one of the unnamed tracks has turned out to be it."""
        redetection, distractors = self._redetections[target], self._surroundings.distractors
        taken = [other.filter.box for other in self.targets if other is not target and other.state != "lost"]
        for (*_, suspect), candidates in tries:
            if suspect in distractors and (found := redetection.judge(view, suspect, candidates, taken, own)):
                distractors.remove(suspect)
                if own:
                    distractors.append(Distractor(view, target.filter, target, hits=ESTABLISHED_HITS))
                target.take_over(view, suspect, found, redetection.suspicions[suspect].came_us)
                del self._redetections[target]
                self._meetings.end(target)
                return True
        return False

    def _renew_distractors(
        self, detections: list[Detection[Track]], taken: set[Detection[Track]], host: Target, view: View
    ) -> None:
        surroundings = self._surroundings
        if surroundings.distractors:
            # As many objects come away from a meeting as came to it.
            for newborn in [one for one in surroundings.distractors if one.is_established and one.is_detected]:
                if spare := self._spare_for(newborn):
                    spare.continue_from(newborn.filter, is_moving=True)
                    spare.trajectory.exchange(newborn.trajectory, newborn.state_since_us)
                    surroundings.distractors.remove(newborn)
                    if isinstance(spare, Target):
                        self._contacts.forget(spare)
            surroundings.end_tracks()
        if len(taken) < len(detections):
            surroundings.start_tracks((one for one in detections if one not in taken), host, view)

    def _spare_for(self, newborn: Distractor) -> Track | None:
        meetings = self._meetings.open.values() if newborn.hits == ESTABLISHED_HITS else ()
        return next(filter(None, (one.spare_for(newborn) for one in meetings)), self._contacts.spare_for(newborn))

    def _renew_redetection(self, target: Target) -> None:
        redetections = self._redetections
        if (target.state == "tracking" and target.sure_steps >= RECHECKED_STEPS) or not target.has_template:
            redetections.pop(target, None)
        # One step later, so that the whole sensor has been searched for blobs, and none of them counts as new.
        elif target not in redetections and target.trajectory.previous_state != "tracking":
            redetections[target] = Redetection(target)
        target.trajectory.open_from_us = math.inf
        if redetection := redetections.get(target):
            redetection.note(self._surroundings.distractors)
            target.trajectory.open_from_us = redetection.open_from_us


def _matches(views: Mapping[Track, View], detections: list[Detection[Track]]) -> Matches:
    """How well each track fits what its own search found; and an unnamed one without such a fit, what lies near."""
    matches: Matches = {track: {} for track in views}
    for detection in detections:
        for track, candidate in detection.candidates.items():
            matches[track][detection] = track.match(views[track], candidate)
    if not (unnamed := [one for one in views if isinstance(one, Distractor)]):
        return matches
    objects = BoxIndex((one.box, one) for one in detections if is_object(one))
    for distractor in unnamed:
        own, host = matches[distractor], distractor.host
        if any(match.gain > 0 for match in own.values()):
            continue
        # It does not take from the target that it may be, or from one that it meets, what only they have found.
        owner = host if distractor.is_meeting and host.is_followed else distractor.origin
        owned = matches.get(owner, {}) if owner else {}
        for detection in objects.touching(distractor.box.scaled(REACH)):
            if detection not in owned or owned[detection].gain <= 0:
                own[detection] = distractor.match_blob(views[distractor], detection.box)
    return matches
