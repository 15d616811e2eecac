"""Shrink a square of events without fading its thin edges."""

import cv2
import numpy as np

from evtrack.events import Image
from evtrack.jit import cached_njit


def shrink_keeping_edges_reference(square: Image, size_px: int) -> Image:
    """(side, side, 3) to (size, size, 3). Averaging fades a one-pixel edge by the shrink factor; this gives it back."""
    means = cv2.resize(square.astype(np.float32), (size_px, size_px), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.convertScaleAbs(means, alpha=len(square) / size_px), np.uint8)


@cached_njit(nogil=True, fastmath=True, error_model="numpy")
def shrink_keeping_edges(square: Image, size_px: int) -> Image:
    """`shrink_keeping_edges_reference`. Rows are summed first, which vectorises, and leaves far less to do across."""
    side = len(square)
    shrink, lines = side / size_px, square.reshape(side, 3 * side)
    # Each output pixel ends in input pixel `lasts`, and takes `shares` of it.
    ends = np.arange(size_px + 1) * shrink
    lasts = np.minimum(ends.astype(np.int64), side - 1)
    shares, gain = (ends - lasts).astype(np.float32), np.float32(1 / shrink)
    out, sums = np.empty((size_px, size_px, 3), np.uint8), np.empty(3 * side, np.float32)
    for row in range(size_px):
        first, last = lines[lasts[row]], lines[lasts[row + 1]]
        of_first, of_last = np.float32(1) - shares[row], shares[row + 1]
        for index in range(3 * side):
            sums[index] = of_first * np.float32(first[index]) + of_last * np.float32(last[index])
        for whole in range(lasts[row] + 1, lasts[row + 1]):
            line = lines[whole]
            for index in range(3 * side):
                sums[index] += np.float32(line[index])
        for column in range(size_px):
            begin, end = np.uint64(3 * lasts[column]), np.uint64(3 * lasts[column + 1])
            for channel in (np.uint64(0), np.uint64(1), np.uint64(2)):
                total = shares[column + 1] * sums[end + channel] - shares[column] * sums[begin + channel]
                place = begin + channel
                while place < end:
                    total += sums[place]
                    place += np.uint64(3)
                out[row, column, channel] = min(gain * total + np.float32(0.5), np.float32(255))
    return out
