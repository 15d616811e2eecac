"""Numba loops that paint events onto a frame. Ingest has checked every coordinate against the sensor."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from evtrack.events import Events, Image
from evtrack.jit import cached_njit, inner_njit, smaller
from evtrack.representations.prefetching import prefetch_after

BLOCK_EVENTS = 512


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


def counts_by_age(
    pieces: Iterable[Events], left: int, top: int, rows: int, columns: int, bin_px: int, since_us: tuple[int, ...]
) -> NDArray[np.uint8]:
    """(3, rows, columns): the events in each bin, counted as `count_in_bins` does."""
    counts, places = np.zeros((3, rows * columns + BLOCK_EVENTS), np.uint8), np.empty(BLOCK_EVENTS, np.uint32)
    for piece in pieces:
        count_in_bins(counts, places, left, top, rows, columns, bin_px, piece, since_us)
    return counts[:, : rows * columns].reshape(3, rows, columns)


@cached_njit(nogil=True, error_model="numpy", _nrt=False)
def count_in_bins(
    counts: NDArray[np.uint8],
    places: NDArray[np.uint32],
    left: int,
    top: int,
    rows: int,
    columns: int,
    bin_px: int,
    events: Events,
    since_us: tuple[int, int, int],
) -> None:
    """Counts each event, up to 255, in the first plane whose `since_us` it reaches. The latest time comes first.

    counts: (3, bins + BLOCK_EVENTS). Events outside the bins go to the spare places, which saves a branch, and each to
    its own, so that none waits for the one before. `places` is room for BLOCK_EVENTS.
    """
    width, height, bins, per_px = columns * bin_px, rows * bin_px, rows * columns, np.float32(1 / bin_px)
    end, half = len(events), np.float32(0.5)
    for age in range(3):
        plane, first = counts[age], _count_before(events, since_us[age])
        for start in range(first, end, BLOCK_EVENTS):
            block = events[start : smaller(end, start + BLOCK_EVENTS)]
            # This loop vectorises, as long as it has no integer division and no store that depends on the events.
            for index in range(len(block)):
                x, y = np.int32(block[index]["x"] - left), np.int32(block[index]["y"] - top)
                row, column = np.int32((np.float32(y) + half) * per_px), np.int32((np.float32(x) + half) * per_px)
                is_inside = (np.uint32(x) < np.uint32(width)) & (np.uint32(y) < np.uint32(height))
                spare = np.uint32(bins + index)
                places[index] = smaller(np.uint32(row * columns + column), spare) if is_inside else spare
            for index in range(len(block)):
                prefetch_after(block, index)
                count = plane[places[index]]
                plane[places[index]] = count + (count < 255)
        end = first


@inner_njit
def _count_before(events: Events, t_us: int) -> int:
    low, high = 0, len(events)
    while low < high:
        middle = (low + high) // 2
        if events[middle]["t_us"] < t_us:
            low = middle + 1
        else:
            high = middle
    return low


@cached_njit(nogil=True)
def paint_recency(frame: Image, left: int, top: int, events: Events, now_us: int, decay_us: float) -> None:
    """Channels ON, OFF and either hold 255·exp(−age / decay) of the pixel's latest such event."""
    for event in events:
        x, y = event["x"] - left, event["y"] - top
        if 0 <= x < frame.shape[1] and 0 <= y < frame.shape[0]:
            level = np.uint8(255.0 * np.exp((event["t_us"] - now_us) / decay_us) + 0.5)
            frame[y, x, 0 if event["on"] else 1] = frame[y, x, 2] = level
