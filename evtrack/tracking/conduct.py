"""How the engine runs one tracker. A weights file stores these numbers."""

from operator import mul
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from evtrack.boxes import Box
from evtrack.settings import Share

Weight = Annotated[float, Meta(ge=-100, le=100)]


class Decoding(Struct, frozen=True, forbid_unknown_fields=True):
    """How the head's maps give boxes, and how a raw track moves. The defaults are the released trackers'."""

    peak_radius_cells: Annotated[int, Meta(ge=0, le=4)] = 0
    """Cells this near a peak vote on its box, weighted by their scores."""
    size_inertia: Share = 0
    """How much of the previous size is kept, at a score of zero; none is kept at a score of one."""
    momentum: Share = 0
    """How much of its recent velocity the target is expected to keep. The search is centred there."""
    hold_below: Share = 0
    """Below this score the box moves only part of the way to the peak, and at a score of zero not at all."""
    smallest_side_px: Annotated[float, Meta(ge=1, le=64)] = 10


class Cues(NamedTuple):
    """What speaks for or against a candidate being the target."""

    score: float
    """The logit of the tracker's score."""
    score_drop: float
    """The log of that score over the target's usual one, where it is lower."""
    distance: float
    """log(1 + d²), where d is the distance from the predicted box in standard deviations."""
    activity_change: float
    """The size of the log of the box's moving pixels over the target's usual number."""
    size_change: float
    """The same for the box's width and height, added up."""
    crowding: float
    """The largest share by which the box and another track's overlap."""


class Evidence(Struct, frozen=True, forbid_unknown_fields=True):
    """A recurrent logistic model of whether a track is on its target. `training.fitting` fits it.

    The defaults serve trackers that were never fitted.
    """

    bias: Weight = 2
    weights: tuple[Weight, Weight, Weight, Weight, Weight, Weight] = (0.6, 0.3, -0.3, -0.2, -0.5, -0.3)
    """One for each of the `Cues`."""
    memory: Share = 0.5
    """How much of the previous step's log odds is kept."""

    def updated(self, log_odds: float, cues: Cues) -> float:
        """The log odds of being on the target, after one more detection."""
        return self.memory * log_odds + self.bias + sum(map(mul, self.weights, cues))


class Conduct(NamedTuple):
    lookback_windows: float = 1
    """How many window lengths back from its end a frame must hold events."""
    keeps_windows: bool = False
    """The tracker steps once for each row, on that row's window, whatever the target's speed."""
    decoding: Decoding = Decoding(smallest_side_px=1)
    evidence: Evidence = Evidence()


def conduct_of(tracker: object) -> Conduct:
    return getattr(tracker, "conduct", Conduct())


def clip_to_sensor(box: Box, width: float, height: float, min_side_px: float) -> Box:
    """The part of the box that lies on the sensor, made no smaller than `min_side_px`."""
    x, y, w, h = box
    if 0 <= x <= width - w and 0 <= y <= height - h and w >= min_side_px <= h:
        return box

    def clip_span(start: float, length: float, limit: float) -> tuple[float, float]:
        smallest = min(min_side_px, limit)
        low, high = min(max(start, 0), limit - smallest), min(max(start + length, smallest), limit)
        return low, max(smallest, high - low)

    (x, w), (y, h) = clip_span(box.x, box.w, width), clip_span(box.y, box.h, height)
    return Box(x, y, w, h)
