"""Numba loops that paint events onto a frame. Ingest has checked every coordinate against the sensor."""

import numpy as np
from numpy.typing import NDArray

from evtrack.events import Events, Image
from evtrack.jit import cached_njit


@cached_njit(nogil=True)
def paint_spans(frame: Image, left: int, top: int, events: Events, since_us: NDArray[np.int64]) -> None:
    """Channel c becomes 255 at each event that is no earlier than since_us[c]. `frame` begins at (left, top)."""
    height, width = np.uint64(frame.shape[0]), np.uint64(frame.shape[1])
    for event in events:
        # Unsigned, so that one comparison checks both ends.
        x, y = np.uint64(event["x"] - left), np.uint64(event["y"] - top)
        if (x < width) & (y < height):
            for channel in range(3):
                if event["t_us"] >= since_us[channel]:
                    frame[y, x, channel] = 255


@cached_njit(nogil=True, error_model="numpy")
def paint_graded(
    frame: Image,
    left: int,
    top: int,
    bin_px: int,
    events: Events,
    since_us: NDArray[np.int64],
    next_levels: Image,
) -> None:
    """Each event that is no earlier than since_us[c] takes channel c of its bin from level v to next_levels[c, v]."""
    height, width = np.uint64(frame.shape[0] * bin_px), np.uint64(frame.shape[1] * bin_px)
    for event in events:
        x, y = np.uint64(event["x"] - left), np.uint64(event["y"] - top)
        if (x < width) & (y < height):
            row, column = np.uint32(y) // np.uint32(bin_px), np.uint32(x) // np.uint32(bin_px)
            for channel in range(3):
                if event["t_us"] >= since_us[channel]:
                    frame[row, column, channel] = next_levels[channel, frame[row, column, channel]]


@cached_njit(nogil=True)
def paint_recency(frame: Image, left: int, top: int, events: Events, now_us: int, decay_us: float) -> None:
    """Channels ON, OFF and either hold 255·exp(−age / decay) of the pixel's latest such event."""
    for event in events:
        x, y = event["x"] - left, event["y"] - top
        if 0 <= x < frame.shape[1] and 0 <= y < frame.shape[0]:
            level = np.uint8(255.0 * np.exp((event["t_us"] - now_us) / decay_us) + 0.5)
            frame[y, x, 0 if event["on"] else 1] = frame[y, x, 2] = level


@cached_njit(nogil=True)
def count_events(counts: NDArray[np.uint8], events: Events, since_us: int) -> None:
    """Adds the events from `since_us` on to the (height, width) counts, which stop at 255."""
    for event in events:
        if event["t_us"] >= since_us and counts[event["y"], event["x"]] < 255:
            counts[event["y"], event["x"]] += 1
