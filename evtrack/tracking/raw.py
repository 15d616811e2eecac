"""A raw track: the tracker's first candidate is always believed, as the benchmarks score it."""

from typing import NamedTuple

from evtrack.boxes import Box
from evtrack.tracking.conduct import Decoding, clip_to_sensor

VELOCITY_RATE = 0.4


class RawTrack(NamedTuple):
    box: Box
    decoding: Decoding
    velocity_px: complex = 0
    """Per window, as x + iy; a running mean."""

    @property
    def expected(self) -> Box:
        """Where the next search is centred."""
        return self.box.shifted(self.decoding.momentum * self.velocity_px)

    def moved_to(self, found: Box, score: float, width: int, height: int) -> "RawTrack":
        """The track after a step in which the tracker found this box."""
        decoding, expected = self.decoding, self.expected
        held = max(0, 1 - score / decoding.hold_below) if decoding.hold_below else 0
        kept = held + (1 - held) * decoding.size_inertia * (1 - score)
        centre = found.position + held * (expected.position - found.position)
        w, h = found.w + kept * (expected.w - found.w), found.h + kept * (expected.h - found.h)
        box = clip_to_sensor(Box.around(centre.real, centre.imag, w, h), width, height, decoding.smallest_side_px)
        step_px = box.position - self.box.position
        return RawTrack(box, decoding, self.velocity_px + VELOCITY_RATE * (step_px - self.velocity_px))
