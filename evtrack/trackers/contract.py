"""What every tracker does and returns. Nothing here needs torch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from evtrack.boxes import Box
from evtrack.events import Image
from evtrack.results import Overlay, Shelf


@dataclass(frozen=True)
class Estimate:
    box: Box
    score: float
    """The response's peak, from 0 to 1, after the prior that favours the previous position."""
    search_region: Box
    response: Overlay
    """The network's score for the target's centre lying in each cell, before that prior."""
    masks: Overlay | None = None
    shelves: tuple[Shelf, ...] = field(default=(), repr=False)


class Tracker(ABC):
    """Frames are (height, width, channels), as the model's spec draws them."""

    _box: Box

    @abstractmethod
    def start(self, frame: Image, box: Box) -> None:
        """Forget any earlier target and take up the one in `box`."""

    def update(self, frame: Image) -> Estimate:
        """Find the target in the next frame, and believe the result."""
        estimate = self.look(frame, self._box)
        self.learn(frame, estimate)
        return estimate

    @abstractmethod
    def look(self, frame: Image, near: Box) -> Estimate:
        """Search round `near`. Templates and memory stay as they are."""

    @abstractmethod
    def learn(self, frame: Image, estimate: Estimate) -> None:
        """Take the latest `look` as right: move there, and update templates and memory."""
