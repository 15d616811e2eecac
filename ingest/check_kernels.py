"""`checks`, as Numba kernels. Loading Numba takes longer than checking a small file, so only large ones come here."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evtrack.events import EVENT_DTYPE, Events
from evtrack.ingest.checks import LARGEST_SENSOR_SIDE_PX, Survey


def survey(events: Events) -> Survey:
    return Survey(*_survey(events.view(np.int64)))


def pack(t_us: NDArray[Any], x: NDArray[Any], y: NDArray[Any], polarity: NDArray[Any]) -> Events:
    words = np.empty(2 * len(t_us), np.int64)
    _pack(words, *(column.astype(column.dtype.newbyteorder("="), copy=False) for column in (t_us, x, y, polarity)))
    return words.view(EVENT_DTYPE)


# Both see an event as two little-endian words: its time, and x | y << 16 | polarity << 32.


@njit(nogil=True, cache=True)
def _survey(words: NDArray[np.int64]) -> tuple[bool, int, int, int]:
    steps_back = x = y = polarity = 0
    for index in range(1, len(words) // 2):
        steps_back += words[2 * index] < words[2 * index - 2]
    for index in range(len(words) // 2):
        word = words[2 * index + 1]
        x, y, polarity = max(x, word & 0xFFFF), max(y, word >> 16 & 0xFFFF), max(polarity, word >> 32 & 0xFF)
    return steps_back == 0, x, y, polarity


@njit(nogil=True, cache=True)
def _pack(
    words: NDArray[np.int64], t_us: NDArray[Any], x: NDArray[Any], y: NDArray[Any], polarity: NDArray[Any]
) -> None:
    for index in range(len(t_us)):
        column = min(max(int(np.int64(x[index])), -1), LARGEST_SENSOR_SIDE_PX) & 0xFFFF
        row = min(max(int(np.int64(y[index])), -1), LARGEST_SENSOR_SIDE_PX) & 0xFFFF
        words[2 * index] = t_us[index]
        words[2 * index + 1] = column | row << 16 | np.int64(polarity[index] > 0) << 32
