"""What the engine needs of a tracker: the bundled models, OpenCV's baselines, or a user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

from evtrack.boxes import Box
from evtrack.representations.observation import Observation
from evtrack.results import Overlay, Shelf


@dataclass(frozen=True, eq=False, slots=True)
class Search:
    """What a network saw in one search region. All candidates from that region share it."""

    region: Box
    response: Overlay
    masks: Overlay | None = None
    shelves: tuple[Shelf, ...] = field(default=(), repr=False)


class Candidate(NamedTuple):
    """One place where a tracker sees its target."""

    box: Box
    score: float
    """From 0 to 1. For the bundled models, the IoU that the box is expected to have with the target."""
    prior: float = 1
    """The weight that a raw track gives to this place, for its nearness to the previous box."""
    search: Search | None = None
    carry: Any = None
    """Whatever `locate` wants to hand to `update`."""


@runtime_checkable
class Tracker(Protocol):
    """Says where it sees a target. The engine decides where the target is, and keeps each target's state.

    A tracker may also have an attribute `conduct`, a `Conduct`, and a method `prepare(states)`. A live run calls that
    while it waits for events, so that work which `update` has put off need not delay the next `locate`.
    """

    def init(self, frame: Observation, box: Box) -> Any:
        """Returns the state for the target in `box`."""

    def locate(
        self, frames: Sequence[Observation], states: Sequence[Any], regions: Sequence[Box]
    ) -> list[list[Candidate]]:
        """Returns each target's candidates, best first, and changes no state.

        The arguments have one entry for each search. A region is the box in which the target is expected.
        """

    def update(self, state: Any, frame: Observation, candidate: Candidate) -> Any:
        """Returns the state after the target was found at `candidate`."""
