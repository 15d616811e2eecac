"""Follows targets by their silhouettes while they touch, where a tracker would put one box round them all."""

from collections.abc import Mapping
from typing import NamedTuple

from evtrack.boxes import Box
from evtrack.tracking.border import outward
from evtrack.tracking.box_index import BoxIndex
from evtrack.tracking.silhouette import Silhouette
from evtrack.tracking.target import Target
from evtrack.tracking.view import View

# In box sizes: two targets are in contact while their boxes touch at the first scale. Another one shows in a
# silhouette's patch while it reaches into the second.
CONTACT_REACH, PATCH_REACH = 1.25, 2.2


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

    def forget(self, target: Target) -> None:
        self._silhouettes.pop(target, None)
        self._strays.discard(target)

    def fit(self, windows: Mapping[Target, View]) -> dict[Target, Contact]:
        """Returns where those targets are that touch others, if all their silhouettes can be trusted."""
        silhouettes, stepping = self._silhouettes, [one for one in windows if one.state != "lost"]
        for target in stepping:
            window = windows[target].frame.window
            if target not in silhouettes:
                silhouettes[target] = Silhouette(target.filter.box, window.t_start_us)
            silhouettes[target].take(window)
        boxes = {own: own.box for target, own in silhouettes.items() if target.state != "lost"}
        index = BoxIndex((box, own) for own, box in boxes.items())
        self._others, self._contacts = {}, {}
        for target in stepping:
            own = silhouettes[target]
            self._others[target] = [one for one in index.touching(boxes[own].scaled(PATCH_REACH)) if one is not own]
            own.fit(self._others[target])
        for target, others in self._others.items():
            own = silhouettes[target]
            touching = [
                one for one in others if boxes[one].scaled(CONTACT_REACH).touches(boxes[own].scaled(CONTACT_REACH))
            ]
            # One that rests after a slip is left to the search for missing targets.
            is_held = own.is_sure or target.state != "resting" or target.stirs(windows[target], own.box)
            is_led = target in self._strays or (
                touching and is_held and all(one.is_trusted for one in (own, *touching))
            )
            if is_led and not outward(own.box, target.sensor):
                own.refit(others)
                self._contacts[target] = Contact(own.box, own.fits)
        return self._contacts

    def learn(self) -> None:
        pupils = []
        for target, others in self._others.items():
            own, box = self._silhouettes[target], target.filter.box
            self._strays.discard(target)
            if target not in self._contacts and own.is_sure and not own.agrees_with(box):
                # Only once, in case it is the silhouette that is wrong.
                own.doubt()
                self._strays.add(target)
            elif target.state == "tracking":
                is_on = target in self._contacts or own.keep_to(box, others)
                pupils += [target] if is_on and not target.is_meeting else []
        for target, others in self._others.items():
            self._silhouettes[target].settle(others)
        for target in pupils:
            self._silhouettes[target].learn(target.filter.box)
        self._others = {}
