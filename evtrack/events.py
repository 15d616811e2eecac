"""What a sensor delivers, in the one form that everything after ingest relies on."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

# AEDAT4's own 16-byte record, so that its packets are read and written without conversion.
EVENT_DTYPE = np.dtype([("t_us", "<i8"), ("x", "<i2"), ("y", "<i2"), ("on", "?")], align=True)
TRIGGER_DTYPE = np.dtype([("t_us", "<i8"), ("kind", "i1")])
GAP, RISING_EDGE, FALLING_EDGE, PULSE = range(4)
"""Trigger kinds, numbered as in AEDAT4, where the first is TIMESTAMP_RESET."""

EARLIEST_US, LATEST_US = -(2**62), 2**62
MAX_DEPTH_SAMPLE_FRAMES = 64

Events: TypeAlias = NDArray[Any]
"""(n,) of EVENT_DTYPE. From a recording: in time order, origin top left, inside the sensor."""

Triggers: TypeAlias = NDArray[Any]
"""(n,) of TRIGGER_DTYPE."""

Image: TypeAlias = NDArray[np.uint8]
"""(height, width, channels)."""


@dataclass(frozen=True, eq=False)
class CameraFrame:
    """A conventional picture: (height, width) grey or (height, width, 3) RGB, uint8 or uint16."""

    t_us: int
    pixels: NDArray[Any]
    depth_bits: int = 16
    """How many bits of uint16 pixels the camera fills. It is the same for all frames of a source."""

    def rgb8(self) -> Image:
        """The picture as (height, width, 3) uint8."""
        return to_rgb8(self.pixels, self.depth_bits)


class Source(Protocol):
    """A recording, or the recent past of a live camera. Any thread may read it."""

    width: int
    height: int
    is_live: bool
    frame_times_us: Sequence[int]
    image_period_us: int | None
    modality: str
    has_events: bool

    @property
    def t_first_us(self) -> int | None:
        """Of the first event that can be read; None if there is none."""

    @property
    def t_last_us(self) -> int | None: ...

    @property
    def t_origin_us(self) -> int | None:
        """Of the very first event, from which `--start` and `--end` count."""

    def reaches(self, t_us: int) -> bool:
        """Whether it goes on until this time, as far as that can be known now."""

    def is_in_gap(self, start_us: int, end_us: int) -> bool: ...

    def events(self, start_us: int = ..., end_us: int = ...) -> Iterator[Events]:
        """The events of [start_us, end_us), in chunks that are never empty."""

    def latest_frame(self, t_us: int) -> CameraFrame | None:
        """The last camera frame taken at or before `t_us`."""

    def picture_at(self, t_us: int) -> Image | None: ...


class Capabilities:
    """What a source is and can do. The defaults are those of a recording of events."""

    is_live = False
    """Its events come in real time, so nothing may wait for later ones."""
    frame_times_us: Sequence[int] = ()
    """Of its camera frames, if they are known in advance."""
    image_period_us: int | None = None
    """Set if it is a series of pictures, each of which is one window of this length."""
    modality = "events"
    """What those pictures show: `events`, `thermal` or `depth`."""
    has_events = True
    """False for photographs, thermal images and depth maps."""

    def is_in_gap(self, start_us: int, end_us: int) -> bool:
        """Whether events may be missing somewhere in this span."""
        return False

    def picture_at(self, t_us: int) -> Image | None:
        """The stored picture of the window that begins at `t_us`, as (height, width, 3) RGB."""
        return None


def make_events(t_us: ArrayLike, x: ArrayLike, y: ArrayLike, on: ArrayLike) -> Events:
    """Pack four columns of equal length into an event array."""
    events = np.zeros(np.shape(t_us), EVENT_DTYPE)
    events["t_us"], events["x"], events["y"], events["on"] = t_us, x, y, on
    return events


def make_triggers(t_us: ArrayLike, kind: ArrayLike) -> Triggers:
    triggers = np.zeros(np.shape(t_us), TRIGGER_DTYPE)
    triggers["t_us"], triggers["kind"] = t_us, kind
    return triggers


def join_events(pieces: "list[Events] | tuple[Events, ...]") -> Events:
    """One array from several. (Plain `np.concatenate` is slow on records, and may drop their padding.)"""
    if not pieces:
        return np.zeros(0, EVENT_DTYPE)
    return np.concatenate([np.ascontiguousarray(piece).view(np.uint8) for piece in pieces]).view(EVENT_DTYPE)


def count_before(events: Events, t_us: int) -> int:
    """How many of the time-ordered `events` are earlier than `t_us`."""
    times_us = events["t_us"]
    if not len(times_us) or times_us[-1] < t_us:
        return len(times_us)
    # NumPy's searchsorted would first copy the whole strided column.
    return 0 if times_us[0] >= t_us else bisect_left(times_us, t_us)


def least_depth_bits(pixels: NDArray[Any]) -> int:
    """The smallest usual depth that holds these levels. Sensors with 10 or 12 bits leave the top ones empty."""
    return next(bits for bits in (10, 12, 14, 16) if int(pixels.max(initial=0)) >> bits == 0)


def shared_depth_bits(count: int, read_pixels: Callable[[int], NDArray[Any] | None]) -> int:
    """One depth for a source's `count` frames, from some that are spread evenly over it."""
    sampled = np.linspace(0, count - 1, min(count, MAX_DEPTH_SAMPLE_FRAMES)).round().astype(int).tolist()
    return max((least_depth_bits(pixels) for pixels in map(read_pixels, sampled) if pixels is not None), default=16)


def to_rgb8(pixels: NDArray[Any], depth_bits: int = 16) -> Image:
    """Grey or RGB, as (height, width, 3) uint8. Levels of uint16 pixels beyond `depth_bits` become white."""
    if pixels.dtype == np.uint16:
        pixels = np.minimum(pixels >> (depth_bits - 8), 255).astype(np.uint8)
    return np.repeat(pixels[..., None], 3, axis=2) if pixels.ndim == 2 else pixels
