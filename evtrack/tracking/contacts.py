"""Follows targets by their silhouettes while they touch, where a tracker would put one box round them all."""

from collections.abc import Mapping
from typing import NamedTuple

from evtrack.boxes import Box
from evtrack.tracking.border import outward
from evtrack.tracking.box_index import BoxIndex
from evtrack.tracking.brightness import Rises
from evtrack.tracking.meetings import SPARE_SIZE_ERROR
from evtrack.tracking.silhouette import Silhouette
from evtrack.tracking.surroundings import OWN_OVERLAP
from evtrack.tracking.target import NEIGHBOURHOOD, Target
from evtrack.tracking.track import Track
from evtrack.tracking.view import RIVAL_REACH, View

# In box sizes: another silhouette shows in a patch while it reaches into this.
PATCH_REACH = 2.2
# A useless silhouette only costs time. The next is begun after so many steps, once another track is near.
PAUSE_STEPS = 100


class Contact(NamedTuple):
    box: Box
    is_sure: bool


class Contacts:
    """In each step, call `fit` before the searches, and `learn` once the targets have their boxes."""

    def __init__(self, targets: list[Target]) -> None:
        self._targets, self._rises = targets, Rises()
        self._silhouettes: dict[Target, Silhouette] = {}
        self._others: dict[Target, list[Silhouette]] = {}
        """For the targets that take this step: the silhouettes near theirs."""
        self._contacts: dict[Target, Contact] = {}
        self._strays: set[Target] = set()
        """The targets that the tracker has taken off their objects. Their next steps bring them back."""
        self._pauses: dict[Target, int] = {}
        """For how many more steps a target goes without a silhouette."""
        self._doubled_us: dict[Target, float] = {}
        """Since when a silhouette that was in doubt has lain on another, so that its own object may have got away."""

    def forget(self, target: Target) -> None:
        self._silhouettes.pop(target, None)
        self._strays.discard(target)
        self._pauses.pop(target, None)
        self._doubled_us.pop(target, None)

    def fit(self, windows: Mapping[Target, View]) -> dict[Target, Contact]:
        """Returns where those targets are that touch others, if all their silhouettes are trusted; and the strays."""
        stepping = {one: own for one in windows if (own := self._silhouette_of(one))}
        self._contacts = {}
        if not self._silhouettes:
            return {}
        self._add_events(min(windows.values(), key=lambda view: view.frame.t_start_us))
        for own in stepping.values():
            own.predict()
        touching = self._find_neighbours(stepping)
        # Otherwise one that rests may take the place of one that darts off, which then takes its place in turn.
        gains = {one: own.try_fit(self._others[one]) if touching[one] else 0 for one, own in stepping.items()}
        stepping = dict(sorted(stepping.items(), key=lambda item: -gains[item[0]]))
        for target, own in stepping.items():
            own.fit(self._others[target])
        for target, own in stepping.items():
            is_in_contact = (
                touching[target]
                and all(one and one.is_trusted for one in (own, *touching[target]))
                # One that rests after a slip is left to the search for missing targets.
                and (own.is_sure or target.state != "resting" or target.stirs(windows[target], own.box))
            )
            if (is_in_contact or target in self._strays) and not outward(own.box, target.sensor):
                own.refit(self._others[target])
                self._contacts[target] = Contact(own.box, own.fits and not own.is_covered)
        return self._contacts

    def learn(self, windows: Mapping[Target, View]) -> None:
        """Ends the step. A silhouette learns from a target on whose box it lies; in a meeting, only while young."""
        lessons = {}
        for target, others in self._others.items():
            own, box = self._silhouettes[target], target.filter.box
            self._strays.discard(target)
            if target in self._contacts:
                if own.is_young or not target.is_meeting:
                    lessons[target] = own.box
            elif not own.agrees_with(box) and (own.is_sure or (own.is_trusted and self._is_taken(box, own))):
                self._strays.add(target)
                # Where nothing fires, it may be the silhouette that is wrong. So in the end the tracker's box wins.
                if not target.stirs(windows[target], own.box):
                    own.weaken()
            elif target.state == "tracking" and own.keep_to(box, others) and (own.is_young or not target.is_meeting):
                lessons[target] = box
        for target, others in self._others.items():
            own = self._silhouettes[target]
            own.settle(others, lessons.get(target))
            if not own.is_covered:
                self._doubled_us.pop(target, None)
            elif not own.is_sure:
                self._doubled_us.setdefault(target, windows[target].t_us)
        self._others = {}

    def holds(self, target: Target) -> bool:
        """Whether its silhouette vouches for it in this step, so that it must not go over to another track."""
        own = self._silhouettes.get(target)
        return target in self._contacts or bool(own and own.is_sure)

    def spare_for(self, track: Track) -> Target | None:
        """If an unnamed track has come away from two silhouettes on one object: the target that should follow it."""
        box = track.filter.box
        spares = [
            target
            for target, since_us in self._doubled_us.items()
            if track.state_since_us > since_us
            and abs(track.signature.log_extent - target.signature.log_extent) < SPARE_SIZE_ERROR
            and box.touches(target.filter.box.scaled(2 * NEIGHBOURHOOD))
        ]
        if not spares or any(box.touches(one.filter.box) for one in self._targets):
            return None
        return min(spares, key=lambda one: (self._silhouettes[one].is_sure, self._doubled_us[one]))

    def _add_events(self, view: View) -> None:
        """Also to the silhouettes that step later, because each event's rise is worked out only once."""
        for piece in self._rises.of(view.frame.window, view.sensor):
            for own in self._silhouettes.values():
                own.patch.add(*piece)

    def _find_neighbours(self, stepping: Mapping[Target, Silhouette]) -> dict[Target, list[Silhouette | None]]:
        """Fills `_others`, and returns the silhouettes that each one touches, with None for a target without one."""
        silhouettes, touching = self._silhouettes, {}
        boxes = {one: silhouettes.get(one, one.filter).box for one in self._targets if one.state != "lost"}
        index = BoxIndex((box, one) for one, box in boxes.items())
        for target, own in stepping.items():
            near = [one for one in index.touching(boxes[target].scaled(PATCH_REACH)) if one is not target]
            self._others[target] = [silhouettes[one] for one in near if one in silhouettes]
            # The tracker does better than a young silhouette for as long as it has the target in the open.
            reach = 1 if own.is_young else RIVAL_REACH
            box = boxes[target].scaled(reach)
            touching[target] = [silhouettes.get(one) for one in near if boxes[one].scaled(reach).touches(box)]
        return touching

    def _is_taken(self, box: Box, own: Silhouette) -> bool:
        others = (one for one in self._silhouettes.values() if one is not own and one.is_trusted)
        return any(one.box.overlap(box) > max(OWN_OVERLAP, own.box.overlap(box)) for one in others)

    def _silhouette_of(self, target: Target) -> Silhouette | None:
        """For a target that takes a step."""
        if target.state == "lost":
            self.forget(target)
            return None
        if (own := self._silhouettes.get(target)) and own.is_useless:
            self.forget(target)
            self._pauses[target] = PAUSE_STEPS
        if target in self._pauses:
            self._pauses[target] -= 1
            if self._pauses[target] > 0 or not target.near:
                return None
            self.forget(target)
        if target not in self._silhouettes:
            self._silhouettes[target] = Silhouette(target.filter.box)
        return self._silhouettes[target]
