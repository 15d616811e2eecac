"""Numba loops that paint events onto a frame. Ingest has checked every coordinate; nothing here does."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evtrack.events import Events, Image


@njit(nogil=True, cache=True)
def paint_spans(frame: Image, events: Events, since_us: NDArray[np.int64]) -> None:
    """Channel c becomes 255 at each event that is no earlier than since_us[c]."""
    for event in events:
        for channel in range(3):
            if event["t_us"] >= since_us[channel]:
                frame[event["y"], event["x"], channel] = 255


@njit(nogil=True, cache=True)
def paint_recency(frame: Image, events: Events, now_us: int, decay_us: float) -> None:
    """Channels ON, OFF and either hold 255·exp(−age / decay) of the pixel's latest such event."""
    for event in events:
        level = np.uint8(255.0 * np.exp((event["t_us"] - now_us) / decay_us) + 0.5)
        frame[event["y"], event["x"], 0 if event["on"] else 1] = level
        frame[event["y"], event["x"], 2] = level


@njit(nogil=True, cache=True)
def count_events(counts: NDArray[np.uint8], events: Events, since_us: int) -> None:
    """Adds the events from `since_us` on to the (height, width) counts, which stop at 255."""
    for event in events:
        if event["t_us"] >= since_us and counts[event["y"], event["x"]] < 255:
            counts[event["y"], event["x"]] += 1
