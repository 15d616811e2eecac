"""Choose a window length from the events themselves: long enough to show a shape, short enough not to smear it."""

import numpy as np

from evtrack.boxes import Box
from evtrack.events import Source
from evtrack.pipeline.observer import Observer
from evtrack.representations.activity import FEWEST_IN_PATCH, Motion
from evtrack.settings import ByDuration, Filters

CHOICES_US = (100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000, 100_000)
# When nothing moves, there is nothing to go by.
FALLBACK_US = 20_000
# An outline plus some texture. On simulated scenes these give the window that the bundled models were trained with.
OUTLINE_PX_PER_EXTENT = 3
TEXTURE_SHARE = 0.2
SHAPED_SHARE = 0.05
# Of the events' centre, in box sizes. The object itself has then moved twice as far.
LARGEST_DRIFT = 0.15
VIEW_SHARE = 0.005
LONGEST_VIEW_US = 20_000


def window_for_box(observer: Observer, box: Box, start_us: int) -> ByDuration:
    """The length at which the moving pixels in `box` come closest to a clear outline."""
    wanted_px = OUTLINE_PX_PER_EXTENT * box.extent_px + TEXTURE_SHARE * box.extent_px**2
    return _closest(observer, box, start_us, wanted_px, CHOICES_US)


def window_for_view(source: Source, start_us: int) -> ByDuration:
    """A length that shows the scene well enough to draw a first box."""
    whole, observer = Box(0, 0, source.width, source.height), Observer(source, Filters())
    choices_us = tuple(length_us for length_us in CHOICES_US if length_us <= LONGEST_VIEW_US)
    return _closest(observer, whole, start_us, VIEW_SHARE * whole.w * whole.h, choices_us)


def _closest(observer: Observer, box: Box, start_us: int, wanted_px: float, choices_us: tuple[int, ...]) -> ByDuration:
    source, counts, first = observer.source, [], None
    for length_us in choices_us:
        motion = Motion(observer.events(start_us, start_us + length_us), start_us, source.width, source.height)
        count = len(motion.within(box)[0])
        if count >= SHAPED_SHARE * wanted_px:
            # A thin or faint object would cross its whole box before it filled it.
            places = np.array(motion.within(box.scaled(2)))
            first = places if first is None else first
            # The centre of a few pixels is uncertain, which is no drift. They pass for motion only in clumps.
            doubt_px = 2 * np.hypot(*places.std(1)) / np.sqrt(first.shape[1] / FEWEST_IN_PATCH)
            if np.hypot(*(places.mean(1) - first.mean(1))) > max(LARGEST_DRIFT * box.extent_px, doubt_px):
                break
        counts.append(count)
        if count >= wanted_px:
            break
    if max(counts) < SHAPED_SHARE * wanted_px:
        return ByDuration(FALLBACK_US, FALLBACK_US)
    # The first of equals: a count that has stopped growing means that the target has left the box, or the file ended.
    length_us = choices_us[int(np.abs(np.log((np.array(counts) + 1) / wanted_px)).argmin())]
    return ByDuration(length_us, length_us)
