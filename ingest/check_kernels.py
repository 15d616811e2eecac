"""`checks`, as Numba kernels. Loading Numba takes longer than checking a small file, so only large ones come here.

They see an event as two little-endian words: its time, and x | y << 16 | polarity << 32. They OR signs together and
use unsigned indices, because comparisons and wrap-around checks do not vectorise.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evtrack.events import EARLIEST_US, EVENT_DTYPE, Events
from evtrack.ingest.checks import LARGEST_SENSOR_SIDE_PX


def pack(columns: list[NDArray[Any]], width: int, height: int) -> tuple[Events, bool]:
    words = np.empty(2 * len(columns[0]), np.int64)
    t_us, x, y, polarity = (column.astype(column.dtype.newbyteorder("="), copy=False) for column in columns)
    clean = _pack(words, t_us, x, y, polarity, width, height)
    return words.view(EVENT_DTYPE), clean


@njit(inline="always")
def _faults(t_us: Any, before_us: Any, word: Any, width: int, height: int) -> Any:
    """Negative if the event is out of order, off the sensor, or of no polarity."""
    off_sensor = width - 1 - (word & 0xFFFF) | height - 1 - (word >> 16 & 0xFFFF)
    return -np.int64(t_us < before_us) | off_sensor | 1 - (word >> 32 & 0xFF)


@njit(nogil=True, cache=True)
def is_clean(events: Events, width: int, height: int) -> bool:
    words, signs, before_us = events.view(np.int64), 0, EARLIEST_US
    for index in range(len(events)):
        t_us = words[np.uint64(2 * index)]
        signs |= _faults(t_us, before_us, words[np.uint64(2 * index + 1)], width, height)
        before_us = t_us
    return signs >= 0


@njit(nogil=True, cache=True)
def _pack(words: NDArray[np.int64], times_us: Any, x: Any, y: Any, polarity: Any, width: int, height: int) -> bool:
    signs, before_us = 0, np.int64(EARLIEST_US)
    for index in range(len(times_us)):
        column = min(max(int(np.int64(x[index])), -1), LARGEST_SENSOR_SIDE_PX) & 0xFFFF
        row = min(max(int(np.int64(y[index])), -1), LARGEST_SENSOR_SIDE_PX) & 0xFFFF
        t_us, word = np.int64(times_us[index]), column | row << 16 | np.int64(polarity[index] > 0) << 32
        words[np.uint64(2 * index)], words[np.uint64(2 * index + 1)] = t_us, word
        signs |= _faults(t_us, before_us, word, width, height)
        before_us = t_us
    return signs >= 0
