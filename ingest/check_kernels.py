"""`checks`, as Numba kernels. Loading Numba takes longer than checking a small file, so only large ones come here."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evtrack.events import EARLIEST_US, EVENT_DTYPE, Events
from evtrack.ingest.checks import LARGEST_SENSOR_SIDE_PX


def pack(t_us: NDArray[Any], x: NDArray[Any], y: NDArray[Any], polarity: NDArray[Any]) -> Events:
    words = np.empty(2 * len(t_us), np.int64)
    _pack(words, *(column.astype(column.dtype.newbyteorder("="), copy=False) for column in (t_us, x, y, polarity)))
    return words.view(EVENT_DTYPE)


# Both kernels see an event as two little-endian words: its time, and x | y << 16 | polarity << 32.


@njit(nogil=True, cache=True)
def is_clean(events: Events, width: int, height: int) -> bool:
    # Signs OR-ed together and unsigned indices, because comparisons and wrap-around checks do not vectorise.
    words, signs, before_us = events.view(np.int64), 0, EARLIEST_US
    for index in range(len(events)):
        t_us, word = words[np.uint64(2 * index)], words[np.uint64(2 * index + 1)]
        signs |= -np.int64(t_us < before_us) | width - 1 - (word & 0xFFFF) | height - 1 - (word >> 16 & 0xFFFF)
        signs |= 1 - (word >> 32 & 0xFF)
        before_us = t_us
    return signs >= 0


@njit(nogil=True, cache=True)
def _pack(
    words: NDArray[np.int64], t_us: NDArray[Any], x: NDArray[Any], y: NDArray[Any], polarity: NDArray[Any]
) -> None:
    for index in range(len(t_us)):
        column = min(max(int(np.int64(x[index])), -1), LARGEST_SENSOR_SIDE_PX) & 0xFFFF
        row = min(max(int(np.int64(y[index])), -1), LARGEST_SENSOR_SIDE_PX) & 0xFFFF
        words[2 * index] = t_us[index]
        words[2 * index + 1] = column | row << 16 | np.int64(polarity[index] > 0) << 32
