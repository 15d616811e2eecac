"""Numba loops that paint events onto a frame. Ingest has checked every coordinate against the sensor."""

import numpy as np
from numpy.typing import NDArray

from evtrack.events import Events, Image
from evtrack.jit import cached_njit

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


def empty_counts(bins: int) -> NDArray[np.uint8]:
    """Three planes, each in whole words of eight bins, with spare places at its end."""
    return np.zeros((3, bins + -bins % 8 + BLOCK_EVENTS), np.uint8)


@cached_njit(nogil=True, error_model="numpy")
def count_in_bins(
    counts: NDArray[np.uint8],
    left: int,
    top: int,
    rows: int,
    columns: int,
    bin_px: int,
    events: Events,
    since_us: tuple[int, int, int],
) -> None:
    """Counts each event, up to 255, in the first plane whose `since_us` it reaches. The latest time comes first.

    counts: from `empty_counts`. Events outside the bins go to its spare places, which saves a branch, and each to
    its own, so that none waits for the one before.
    """
    width, height, bins, per_px = columns * bin_px, rows * bin_px, rows * columns, np.float32(1 / bin_px)
    places, end, half = np.empty(BLOCK_EVENTS, np.uint32), len(events), np.float32(0.5)
    for age in range(3):
        plane, first = counts[age], _count_before(events, since_us[age])
        for start in range(first, end, BLOCK_EVENTS):
            block = events[start : min(end, start + BLOCK_EVENTS)]
            # This loop vectorises, as long as it has no integer division and no store that depends on the events.
            for index in range(len(block)):
                x, y = np.int32(block[index]["x"] - left), np.int32(block[index]["y"] - top)
                row, column = np.int32((np.float32(y) + half) * per_px), np.int32((np.float32(x) + half) * per_px)
                is_inside = (np.uint32(x) < np.uint32(width)) & (np.uint32(y) < np.uint32(height))
                spare = np.uint32(bins + index)
                places[index] = min(np.uint32(row * columns + column), spare) if is_inside else spare
            for index in range(len(block)):
                count = plane[places[index]]
                plane[places[index]] = count + (count < 255)
        end = first


@cached_njit(nogil=True)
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
def shade_counts(pixels: Image, counts: NDArray[np.uint8], channels: tuple[int, int, int], levels: Image) -> None:
    """Channel channels[k] of the black (bins, 3) pixels gets its level for the sum of the counts in planes 0 to k."""
    newest, middle, oldest = counts[0], counts[1], counts[2]
    words = newest.view(np.uint64), middle.view(np.uint64), oldest.view(np.uint64)
    first, second, third = np.uint64(channels[0]), np.uint64(channels[1]), np.uint64(channels[2])
    for word in range(-(-len(pixels) // 8)):
        if words[0][word] | words[1][word] | words[2][word]:
            for index in range(np.uint64(8 * word), np.uint64(min(8 * word + 8, len(pixels)))):
                count = np.uint64(newest[index])
                pixels[index, first] = levels[first, count]
                count = min(count + middle[index], np.uint64(255))
                pixels[index, second] = levels[second, count]
                pixels[index, third] = levels[third, min(count + oldest[index], np.uint64(255))]


@cached_njit(nogil=True)
def paint_recency(frame: Image, left: int, top: int, events: Events, now_us: int, decay_us: float) -> None:
    """Channels ON, OFF and either hold 255·exp(−age / decay) of the pixel's latest such event."""
    for event in events:
        x, y = event["x"] - left, event["y"] - top
        if 0 <= x < frame.shape[1] and 0 <= y < frame.shape[0]:
            level = np.uint8(255.0 * np.exp((event["t_us"] - now_us) / decay_us) + 0.5)
            frame[y, x, 0 if event["on"] else 1] = frame[y, x, 2] = level
