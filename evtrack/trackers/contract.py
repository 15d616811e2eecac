"""What every tracker does and returns. Nothing here needs torch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from evtrack.boxes import Box
from evtrack.representations.streams import Frame
from evtrack.results import Overlay, Shelf

VELOCITY_RATE = 0.4


class Candidate(NamedTuple):
    """One peak of the response."""

    box: Box
    score: float
    """Without any prior. For the bundled models, the IoU that the box is expected to have with the target."""


@dataclass(frozen=True)
class Estimate:
    box: Box
    score: float
    """The response's peak, from 0 to 1, after the prior that favours the previous position."""
    search_region: Box
    response: Overlay
    """The network's score for the target's centre lying in each cell, before that prior."""
    candidates: Callable[[], list[Candidate]] = field(default=list, repr=False)
    """Finds the response's highest peaks, best first."""
    masks: Overlay | None = None
    shelves: tuple[Shelf, ...] = field(default=(), repr=False)


class Course(NamedTuple):
    """Where a target is, and where it is expected in the next window."""

    box: Box
    momentum: float
    velocity_px: complex = 0
    """Per window, as x + iy; a running mean."""

    @property
    def expected(self) -> Box:
        shift_px = self.momentum * self.velocity_px
        return self.box._replace(x=self.box.x + shift_px.real, y=self.box.y + shift_px.imag)

    def step_px(self, box: Box) -> complex:
        return complex(*box.centre) - complex(*self.box.centre)

    def moved_to(self, box: Box) -> "Course":
        return Course(box, self.momentum, self.velocity_px + VELOCITY_RATE * (self.step_px(box) - self.velocity_px))


class Tracker(ABC):
    """Frames come from the model's spec."""

    def __init__(self, momentum: float) -> None:
        self.momentum = momentum

    def start(self, frame: Frame, box: Box) -> None:
        """Forget any earlier target and take up the one in `box`."""
        self._course = Course(box, self.momentum)
        self._take_templates(frame, box)

    def update(self, frame: Frame) -> Estimate:
        """Find the target in the next frame, and believe the result."""
        estimate = self.look(frame, self._course.expected)
        self._course = self._course.moved_to(estimate.box)
        self.learn(frame, estimate)
        return estimate

    @abstractmethod
    def look(self, frame: Frame, near: Box) -> Estimate:
        """Search round `near`. Templates and memory stay as they are."""

    @abstractmethod
    def learn(self, frame: Frame, estimate: Estimate) -> None:
        """Take the latest `look` as right, and update templates and memory."""

    @abstractmethod
    def _take_templates(self, frame: Frame, box: Box) -> None: ...
