"""Follows targets by their silhouettes while they touch, where a tracker would put one box round them all."""

from collections.abc import Mapping
from typing import NamedTuple

from evtrack.boxes import Box
from evtrack.representations.windows import Window
from evtrack.tracking.border import outward
from evtrack.tracking.box_index import BoxIndex
from evtrack.tracking.silhouette import Silhouette
from evtrack.tracking.target import Target
from evtrack.tracking.view import View

# In box sizes: two targets are in contact while their boxes touch at the first scale. Another one shows in a
# silhouette's patch while it reaches into the second.
CONTACT_REACH, PATCH_REACH = 1.25, 2.2
# A useless silhouette only costs time. The next is begun after so many steps, once another target is near.
PAUSE_STEPS = 100


class Contact(NamedTuple):
    box: Box
    is_sure: bool


class Contacts:
    """In each step, call `fit` before the searches, and `learn` once the targets have their boxes."""

    def __init__(self) -> None:
        self._silhouettes: dict[Target, Silhouette] = {}
        self._others: dict[Target, list[Silhouette]] = {}
        """For the targets that take this step: the silhouettes near theirs."""
        self._contacts: dict[Target, Contact] = {}
        self._strays: set[Target] = set()
        """The targets that the tracker has taken off their objects. Their next steps bring them back."""
        self._pauses: dict[Target, int] = {}
        """For how many more steps a target's silhouette stays blank."""

    def forget(self, target: Target) -> None:
        self._silhouettes.pop(target, None)
        self._strays.discard(target)
        self._pauses.pop(target, None)

    def fit(self, windows: Mapping[Target, View]) -> dict[Target, Contact]:
        """Returns where those targets are that touch others, if all their silhouettes are trusted; and the strays."""
        silhouettes = self._silhouettes
        stepping = [one for one, view in windows.items() if one.state != "lost" and self._take(one, view.frame.window)]
        self._others, self._contacts = {}, {}
        if not stepping:
            return {}
        boxes = {own: own.box for target, own in silhouettes.items() if target.state != "lost"}
        boxes |= {silhouettes[target]: target.filter.box for target in self._pauses if target.state != "lost"}
        index = BoxIndex((box, own) for own, box in boxes.items())
        for target in stepping:
            own = silhouettes[target]
            self._others[target] = [one for one in index.touching(boxes[own].scaled(PATCH_REACH)) if one is not own]
            own.fit(self._others[target])
        for target, others in self._others.items():
            own = silhouettes[target]
            reach = boxes[own].scaled(CONTACT_REACH)
            touching = [one for one in others if boxes[one].scaled(CONTACT_REACH).touches(reach)]
            # One that rests after a slip is left to the search for missing targets.
            is_held = own.is_sure or target.state != "resting" or target.stirs(windows[target], own.box)
            is_in_contact = touching and is_held and all(one.is_trusted for one in (own, *touching))
            if (is_in_contact or target in self._strays) and not outward(own.box, target.sensor):
                own.refit(others)
                self._contacts[target] = Contact(own.box, own.fits)
        return self._contacts

    def learn(self) -> None:
        """Ends the step. A silhouette learns from a target that is alone, and on whose box it lies."""
        learning = []
        for target, others in self._others.items():
            own, box = self._silhouettes[target], target.filter.box
            self._strays.discard(target)
            if target not in self._contacts and own.is_sure and not own.agrees_with(box):
                # Only once, in case it is the silhouette that is wrong.
                own.doubt()
                self._strays.add(target)
            elif target.state == "tracking":
                is_on = target in self._contacts or own.keep_to(box, others)
                learning += [target] if is_on and not target.is_meeting else []
        for target, others in self._others.items():
            self._silhouettes[target].settle(others)
        for target in learning:
            self._silhouettes[target].learn(target.filter.box)
        self._others = {}

    def _take(self, target: Target, window: Window) -> bool:
        """Gives the window to the target's silhouette, and returns True, unless that pauses."""
        own = self._silhouettes.get(target)
        if own and own.is_useless:
            own, self._pauses[target] = None, PAUSE_STEPS
        elif target in self._pauses:
            self._pauses[target] -= 1
            if self._pauses[target] > 0 or not target.near:
                return False
            own = None
            del self._pauses[target]
        if not own:
            own = self._silhouettes[target] = Silhouette(target.filter.box, window.t_start_us)
        if target in self._pauses:
            return False
        own.take(window)
        return True
