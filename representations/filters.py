"""Noise filters. Each looks back a fixed time, so a read after a seek gives the same events as a straight one."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from evtrack.events import EARLIEST_US, EVENT_DTYPE, LATEST_US, Events, Source, count_before
from evtrack.jit import cached_njit
from evtrack.settings import Filters

HOT_SAMPLE_US = 1_000_000
HOT_SAMPLE_EVENTS = 5_000_000
MIN_HOT_EVENTS = 10
HOT_RATIO = 5


def find_hot_pixels(chunks: Iterable[Events], width: int, height: int) -> NDArray[np.bool_]:
    """(height, width): pixels that fire several times as often as most of their neighbours, which no edge does."""
    counts, seen = np.zeros((height, width), np.float32), 0
    for chunk in chunks:
        add_counts(counts, chunk)
        if (seen := seen + len(chunk)) > HOT_SAMPLE_EVENTS:
            break
    ring = np.ones((3, 3), np.float32)
    ring[1, 1] = 0
    neighbours = cv2.filter2D(counts, -1, ring, borderType=cv2.BORDER_CONSTANT)
    busiest = cv2.dilate(counts, ring.astype(np.uint8))
    # Leaving out the busiest neighbour lets two hot pixels lie side by side, but not a thin line pass for hot.
    return (counts >= MIN_HOT_EVENTS) & (counts > HOT_RATIO * (1 + (neighbours - busiest) / 3))


@cached_njit(nogil=True, _nrt=False)
def add_counts(counts: NDArray[np.float32], events: Events) -> None:
    """Adds the events to the (height, width) counts, which are exact up to 2²⁴."""
    for event in events:
        counts[event["y"], event["x"]] += 1


@cached_njit(nogil=True, _nrt=False)
def keep_events(
    events: Events,
    kept: Events,
    blocked: NDArray[np.bool_],
    last_us: NDArray[np.int64],
    noise_us: int,
    refractory_us: int,
) -> int:
    """Copies the events that pass into `kept`, and returns their number. A span of zero switches its filter off.

    last_us: (height + 2, width + 2), each pixel's latest event, with a margin. It is updated, unless both are off.
    """
    count = 0
    for event in events:
        x, y, t_us = event["x"], event["y"], event["t_us"]
        if blocked[y, x]:
            continue
        passes = True
        if noise_us or refractory_us:
            passes = t_us - last_us[y + 1, x + 1] >= refractory_us
            last_us[y + 1, x + 1] = EARLIEST_US
            if passes and noise_us:
                newest_us = EARLIEST_US
                for row in range(y, y + 3):
                    for column in range(x, x + 3):
                        newest_us = max(newest_us, last_us[row, column])
                passes = t_us - newest_us <= noise_us
            last_us[y + 1, x + 1] = t_us
        if passes:
            kept[count] = event
            count += 1
    return count


class FilteredEvents:
    """A source's events as tracking and display see them. Any thread may read."""

    def __init__(self, source: Source, filters: Filters) -> None:
        self._source, self._filters = source, filters
        self._blocked: tuple[int, NDArray[np.bool_]] | None = None

    def events(self, start_us: int, end_us: int = LATEST_US) -> Iterator[Events]:
        source, filters = self._source, self._filters
        if filters == Filters():
            yield from map(_read_only, source.events(start_us, end_us))
            return
        noise_us, refractory_us = filters.noise_us or 0, filters.refractory_us or 0
        shape = (source.height + 2, source.width + 2) if noise_us or refractory_us else (0, 0)
        blocked, last_us = self._blocked_pixels(), np.full(shape, EARLIEST_US)
        for chunk in source.events(start_us - max(noise_us, refractory_us), end_us):
            kept = np.zeros(len(chunk), EVENT_DTYPE)
            kept = kept[: keep_events(_read_only(chunk), kept, blocked, last_us, noise_us, refractory_us)]
            if len(kept := kept[count_before(kept, start_us) :]):
                yield _read_only(kept)

    def _blocked_pixels(self) -> NDArray[np.bool_]:
        source = self._source
        first_us, last_us = source.t_first_us or 0, source.t_last_us or 0
        # Constant for a recording. A live source's span moves on, and is sampled afresh every few seconds.
        epoch = (
            last_us // (5 * HOT_SAMPLE_US) if last_us - first_us > HOT_SAMPLE_US else last_us // (HOT_SAMPLE_US // 4)
        )
        if self._blocked is None or self._blocked[0] != epoch:
            blocked = np.zeros((source.height, source.width), bool)
            if self._filters.hot_pixels:
                middle_us = max(first_us, (first_us + last_us - HOT_SAMPLE_US) // 2)
                blocked = find_hot_pixels(
                    source.events(middle_us, middle_us + HOT_SAMPLE_US), source.width, source.height
                )
            for region in self._filters.excluded:
                blocked[region.pixels()] = True
            self._blocked = epoch, blocked
        return self._blocked[1]


def _read_only(events: Events) -> Events:
    """Some sources' events are so. Were others' not, Numba would compile each kernel for both kinds."""
    view = events.view()
    view.flags.writeable = False
    return view
