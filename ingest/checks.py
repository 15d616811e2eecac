"""The one pass over every event that ingest makes: is it in order and on the sensor? Plain versions of the kernels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.events import Events, make_events

MAX_SENSOR_SIDE_PX = 8192


class Survey(NamedTuple):
    in_order: bool
    largest_x: int
    """As an unsigned number, so that a negative coordinate is too large as well."""
    largest_y: int
    largest_polarity: int


def survey(events: Events) -> Survey:
    """`events` is not empty."""
    times_us = events["t_us"]
    largest = events["x"].view(np.uint16).max(), events["y"].view(np.uint16).max(), events["on"].view(np.uint8).max()
    return Survey(not (times_us[1:] < times_us[:-1]).any(), *map(int, largest))


def is_clean(events: Events, width: int, height: int) -> bool:
    """Whether the events need no repair."""
    if not len(events):
        return True
    found = survey(events)
    return found.in_order and found.largest_x < width and found.largest_y < height and found.largest_polarity <= 1


def longest_step_us(times_us: NDArray[np.int64]) -> int:
    """From one time to the next. As an unsigned number, so that a step back is long as well."""
    return int((times_us[1:] - times_us[:-1]).view(np.uint64).max(initial=0))


def pack(columns: list[NDArray[Any]], width: int, height: int) -> tuple[Events, bool]:
    """Events from integer t, x, y and polarity columns of any width, and whether they are clean."""
    t_us, x, y, polarity = columns
    is_inside = not len(x) or (min(x.min(), y.min()) >= 0 and int(x.max()) < width and int(y.max()) < height)
    if not is_inside:
        # Or the cast to 16 bits could wrap a stray coordinate back onto the sensor.
        x, y = (column.astype(np.int64).clip(-1, MAX_SENSOR_SIDE_PX) for column in (x, y))
    t_us = t_us.astype(np.int64, copy=False)
    return make_events(t_us, x, y, polarity > 0), bool(is_inside and not (t_us[1:] < t_us[:-1]).any())
