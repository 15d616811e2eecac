"""The 3-channel frames. Each is a small settings object, which is also how a weights file names its input."""

from functools import lru_cache
from itertools import accumulate
from typing import Annotated, TypeAlias

import cv2
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from evtrack.events import Image
from evtrack.representations import kernels
from evtrack.representations.masking import MaskedWindow
from evtrack.representations.noise import TOLERATED_NOISE
from evtrack.representations.picture_kernels import MARKS_PER_BYTE, RUN_PX, colour_marks, mark_events
from evtrack.representations.windows import Window

WindowLengths: TypeAlias = Annotated[float, Meta(gt=0, le=64)]
Gain: TypeAlias = Annotated[float, Meta(gt=0, le=1)]


class Picture(Struct, frozen=True, tag="picture", tag_field="kind", forbid_unknown_fields=True):
    """The RGB picture of the EventVOT and VisEvent datasets: red ON and blue OFF events on white."""

    @property
    def lookback_windows(self) -> float:
        """How many window lengths back from the window's end the frame looks."""
        return 1

    def render(self, window: Window, width: int, height: int) -> Image:
        """(height, width, 3)."""
        padded_px = -(-height * width // RUN_PX) * RUN_PX
        marks = np.zeros(padded_px // MARKS_PER_BYTE, np.uint8)
        for piece in window.pieces:
            mark_events(marks, width, piece)
        colour_marks(marks, colours := np.empty(3 * padded_px, np.uint8))
        return colours[: 3 * height * width].reshape(height, width, 3)


class MultiScale(Struct, frozen=True, tag="multi-scale", tag_field="kind", forbid_unknown_fields=True):
    """Channel c is 255 where any event fell in the last spans[c] window lengths, else 0.

    Polarity and counts are left out because they differ most between sensors and bias settings.
    """

    spans: tuple[WindowLengths, WindowLengths, WindowLengths] = (1, 2, 4)

    @property
    def lookback_windows(self) -> float:
        return max(self.spans)

    def render(self, window: Window, width: int, height: int, left: int = 0, top: int = 0) -> Image:
        """(height, width, 3): the part of the sensor that begins at (left, top)."""
        frame = np.zeros((height, width, 3), np.uint8)
        since_us = np.array(_since_us(self.spans, window), np.int64)
        for piece in window.history + window.pieces:
            kernels.paint_spans(frame, left, top, piece, since_us)
        return frame


class TimeSurface(Struct, frozen=True, tag="time-surface", tag_field="kind", forbid_unknown_fields=True):
    """Channels ON, OFF and either: the latest event's brightness, falling by e every `decay` window lengths."""

    decay: WindowLengths = 0.5

    @property
    def lookback_windows(self) -> float:
        # Older events round to zero: 255·exp(−6.25) < 0.5.
        return max(1, 6.25 * self.decay)

    def render(self, window: Window, width: int, height: int, left: int = 0, top: int = 0) -> Image:
        """(height, width, 3): the part of the sensor that begins at (left, top)."""
        frame = np.zeros((height, width, 3), np.uint8)
        for piece in window.history + window.pieces:
            kernels.paint_recency(frame, left, top, piece, window.t_end_us, self.decay * window.duration_us)
        return frame


class Graded(Struct, frozen=True, tag="graded", tag_field="kind", forbid_unknown_fields=True):
    """Channel c grows with the number of events in the last spans[c] window lengths, and never quite saturates.

    Each event closes the share gains[c] of the gap to white. The longer spans show a slow target's shape, and a fast
    one's direction.
    """

    spans: tuple[WindowLengths, WindowLengths, WindowLengths] = (1, 2, 4)
    gains: tuple[Gain, Gain, Gain] = (0.85, 0.75, 0.6)

    @property
    def lookback_windows(self) -> float:
        return max(1, *self.spans)

    def render(
        self, window: Window, width: int, height: int, left: int = 0, top: int = 0, bin_px: int = 1, noise: float = 0
    ) -> Image:
        """(height / bin_px, width / bin_px, 3): the part of the sensor that begins at (left, top), in square bins.

        `noise` is from `excess_noise`.
        """
        rows, columns, since_us = height // bin_px, width // bin_px, self.since_us(window)
        channels = sorted(range(3), key=self.spans.__getitem__)
        falling_us = tuple([int(since_us[channel]) for channel in channels])
        whole = window.whole if isinstance(window, MaskedWindow) else window
        by_age = kernels.counts_by_age(whole.history + whole.pieces, left, top, rows, columns, bin_px, falling_us)
        if isinstance(window, MaskedWindow):
            window.erase(by_age, left, top, bin_px)
        # Each span takes in the shorter ones. OpenCV's sum stops at 255.
        totals, levels = accumulate(by_age, cv2.add), self.levels(bin_px, noise)
        planes = {channel: cv2.LUT(total, levels[channel]) for channel, total in zip(channels, totals, strict=True)}
        return np.asarray(cv2.merge([planes[channel] for channel in range(3)]), np.uint8)

    def since_us(self, window: Window) -> list[int]:
        """The earliest time that each channel shows."""
        return _since_us(self.spans, window)

    def levels(self, bin_px: int, noise: float = 0) -> NDArray[np.uint8]:
        """(3, 256): each channel's level after so many events. Without noise, it is white after 255 at the latest."""
        return _levels_in_noise(self, bin_px, noise) if noise else _levels(self.gains, bin_px)


def _since_us(spans: tuple[float, ...], window: Window) -> list[int]:
    return [window.t_end_us - round(span * window.duration_us) for span in spans]


@lru_cache(maxsize=64)
def _levels(gains: tuple[float, ...], bin_px: int) -> NDArray[np.uint8]:
    def raised(level: int, share: float) -> int:
        return min(level + max(round(share * (255 - level)), 1), 255)

    # An edge puts bin_px times as many events into a bin, and a filled area bin_px² times; this lies between.
    return np.array([list(accumulate([gain / bin_px**1.25] * 255, raised, initial=0)) for gain in gains], np.uint8)


@lru_cache(maxsize=256)
def _levels_in_noise(graded: Graded, bin_px: int, noise: float) -> NDArray[np.uint8]:
    """Takes the excess off each count, and scales the rest so that it scatters as the tolerated noise would."""
    counts, scale = np.arange(256), (TOLERATED_NOISE / (TOLERATED_NOISE + noise)) ** 0.5
    pairs = zip(graded.spans, graded.levels(bin_px), strict=True)
    return np.array(
        [np.interp(scale * (counts - noise * span * bin_px**2), counts, own) for span, own in pairs], np.uint8
    )


Representation: TypeAlias = Picture | MultiScale | TimeSurface | Graded
