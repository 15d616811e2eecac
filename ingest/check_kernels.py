"""`checks`, as Numba kernels. Loading Numba takes longer than checking a small file, so only large ones come here.

They see an event as two little-endian words: its time, and x | y << 16 | polarity << 32. They OR signs together and
use unsigned indices, because comparisons and wrap-around checks do not vectorise.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evtrack.events import EARLIEST_US, EVENT_DTYPE, Events
from evtrack.ingest.checks import MAX_SENSOR_SIDE_PX
from evtrack.jit import cached_njit

# Each tile is checked while it is still in the cache.
TILE_EVENTS = 2048


def pack(columns: list[NDArray[Any]], width: int, height: int) -> tuple[Events, bool]:
    words = np.empty(2 * len(columns[0]), np.int64)
    t_us, x, y, polarity = (column.astype(column.dtype.newbyteorder("="), copy=False) for column in columns)
    clean = _pack(words, t_us, x, y, polarity, width, height)
    return words.view(EVENT_DTYPE), clean


@cached_njit(nogil=True)
def is_clean(events: Events, width: int, height: int) -> bool:
    return _are_clean(events.view(np.int64), width, height)


@cached_njit(nogil=True, _nrt=False)
def longest_step_us(times_us: NDArray[np.int64]) -> int:
    longest: Any = np.uint64(0)
    for index in range(len(times_us) - 1):
        longest = max(longest, np.uint64(times_us[np.uint64(index + 1)] - times_us[np.uint64(index)]))
    return longest


@cached_njit(nogil=True)
def _are_clean(words: NDArray[np.int64], width: int, height: int) -> bool:
    signs, before_us = 0, EARLIEST_US
    for index in range(len(words) // 2):
        t_us, word = words[np.uint64(2 * index)], words[np.uint64(2 * index + 1)]
        signs |= -np.int64(t_us < before_us) | width - 1 - (word & 0xFFFF) | height - 1 - (word >> 16 & 0xFFFF)
        signs |= 1 - (word >> 32 & 0xFF)
        before_us = t_us
    return signs >= 0


@cached_njit(nogil=True)
def _pack_tile(words: NDArray[np.int64], t_us: Any, x: Any, y: Any, polarity: Any) -> None:
    for index in range(len(t_us)):
        column = min(max(int(np.int64(x[index])), -1), MAX_SENSOR_SIDE_PX) & 0xFFFF
        row = min(max(int(np.int64(y[index])), -1), MAX_SENSOR_SIDE_PX) & 0xFFFF
        words[2 * index] = t_us[index]
        words[2 * index + 1] = column | row << 16 | np.int64(polarity[index] > 0) << 32


@cached_njit(nogil=True)
def _pack(words: NDArray[np.int64], t_us: Any, x: Any, y: Any, polarity: Any, width: int, height: int) -> bool:
    clean = True
    for first in range(0, len(t_us), TILE_EVENTS):
        stop = first + TILE_EVENTS
        _pack_tile(words[2 * first : 2 * stop], t_us[first:stop], x[first:stop], y[first:stop], polarity[first:stop])
        clean &= _are_clean(words[max(0, 2 * first - 2) : 2 * stop], width, height)
    return clean
