"""Picks the pixels of a window at which something moves, against noise and flicker all over the sensor.

A pixel is judged by its 5×5 block: far more of that block's pixels fired than is usual in the window, or their summed
polarity is far from the usual. Flicker may fire every pixel, but it fires them all alike.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.events import Events
from evtrack.jit import cached_njit, inner_njit
from evtrack.representations.activity import MIN_IN_PATCH, NOISE_MARGIN, PATCH_PX

MARGIN_PX = PATCH_PX // 2
# A block stands out by so many standard deviations, and so much more, because small counts have long tails.
COUNT_DEVIATIONS, COUNT_SLACK, POLARITY_DEVIATIONS, POLARITY_SLACK = 3.1, 2.5, 3.5, 2
# A pixel's summed polarity stays within this, so that a hot one adds little to its block's.
MAX_PIXEL_POLARITY = 4
# About so many blocks tell what is usual.
SAMPLED_BLOCKS = 600
# With fewer empty blocks than this, their share says little about the noise.
MIN_EMPTY_SHARE = 0.1
# A fired pixel holds 1 plus this times its summed polarity, so that one sum gives a block's count and its polarity.
POLARITY_UNIT = 32

Counts = NDArray[np.int32]
Image = NDArray[np.int16]
"""The sensor, with a margin."""


class Pixels(NamedTuple):
    """The arrays are (n,)."""

    x: Counts
    y: Counts
    polarity: NDArray[np.float64]
    """From −1, where it got darker than the scene as a whole, to 1."""
    noise: float
    """The share of the sensor's pixels that fire by chance."""


class Foreground:
    """For one thread. It keeps its image from window to window, so that the cost depends on the events alone."""

    def __init__(self, width: int, height: int) -> None:
        self._image = np.zeros((height + 2 * MARGIN_PX, width + 2 * MARGIN_PX), np.int16)
        self._fired = np.empty((2, width * height), np.int32)
        stride = max(2, int(math.sqrt(width * height / SAMPLED_BLOCKS)))
        self._samples = np.mgrid[:width:stride, :height:stride].reshape(2, -1).astype(np.int32)

    def pixels(self, chunks: Iterable[Events]) -> Pixels:
        count = 0
        for chunk in chunks:
            count = _draw(self._image, *self._fired, count, chunk)
        x, y = self._fired[:, :count]
        sample = np.empty((3, self._samples.shape[1]), np.int32)
        _read(self._image, *self._samples, sample)
        usual = _usual(*sample)
        noise = NOISE_MARGIN * usual.fired
        min_count = noise + COUNT_DEVIATIONS * math.sqrt(noise) + COUNT_SLACK
        min_offset = POLARITY_DEVIATIONS * usual.spread + POLARITY_SLACK
        moving = np.empty((3, count), np.int32)
        x, y, own = moving[:, : _take_moving(self._image, x, y, min_count, usual.polarity, min_offset, moving)]
        return Pixels(x, y, (own - usual.polarity / PATCH_PX**2).clip(-1, 1), usual.fired / PATCH_PX**2)


class Usual(NamedTuple):
    """What a block without an object holds."""

    fired: float
    polarity: float
    spread: float
    """The polarity's standard deviation."""


def _usual(own: Counts, polarities: Counts, counts: Counts) -> Usual:
    """From a sample, as `_read` gives it."""
    # Noise is Poisson, so the share of empty blocks gives a low level, and objects hardly change that share.
    empty_share = 1 - np.count_nonzero(counts) / len(counts)
    count = -math.log(empty_share) if empty_share > MIN_EMPTY_SHARE else _quantile(counts, 1 / 2)
    least_spread = math.sqrt(min(NOISE_MARGIN * count, 2))
    if empty_share > 2 / 3:
        return Usual(count, 0.0, least_spread)
    polarity = _quantile(polarities, 1 / 2)
    # Two thirds of a normal distribution lie within one standard deviation. Scenery that moves raises that estimate, so
    # it is limited to what these pixels would give if they fired independently.
    spread = min(_quantile(np.abs(polarities - polarity), 2 / 3), PATCH_PX * float(own.std()))
    return Usual(count, polarity, max(spread, least_spread))


def _quantile(values: NDArray[Any], share: float) -> float:
    """Quicker than NumPy's on so few values."""
    return float(np.sort(values)[int(share * len(values))])


@cached_njit(nogil=True, _nrt=False)
def _draw(image: Image, xs: Counts, ys: Counts, count: int, events: Events) -> int:
    """Draws the events. It adds new pixels to the `count` that are listed, and returns how many there then are."""
    limit = POLARITY_UNIT * MAX_PIXEL_POLARITY
    for index in range(len(events)):
        event = events[index]
        y, x = np.uint32(event["y"] + MARGIN_PX), np.uint32(event["x"] + MARGIN_PX)
        if not image[y, x]:
            xs[count], ys[count], image[y, x] = event["x"], event["y"], 1
            count += 1
        total = image[y, x] + POLARITY_UNIT * (2 * np.int32(event["on"]) - 1)
        image[y, x] = min(max(total, 1 - limit), 1 + limit)
    return count


@cached_njit(nogil=True, _nrt=False)
def _read(image: Image, xs: Counts, ys: Counts, found: Counts) -> None:
    """Fills `found` (3, n) with what `_block` gives at these places."""
    for index in range(len(xs)):
        found[0, index], found[1, index], found[2, index] = _block(image, xs[index], ys[index])


@cached_njit(nogil=True, _nrt=False)
def _take_moving(
    image: Image, xs: Counts, ys: Counts, min_count: float, usual: float, min_offset: float, moving: Counts
) -> int:
    """Fills `moving` (3, n) with x, y and polarity, and returns how many there are. It leaves the image empty."""
    found = 0
    for index in range(len(xs)):
        own, polarity, count = _block(image, xs[index], ys[index])
        # Under flicker, this keeps out the pixels beside an object.
        offset = polarity - usual if own * PATCH_PX**2 > usual else usual - polarity
        if count >= MIN_IN_PATCH and (count >= min_count or (offset >= min_offset and own * PATCH_PX**2 != usual)):
            moving[0, found], moving[1, found], moving[2, found] = xs[index], ys[index], own
            found += 1
    for index in range(len(xs)):
        image[np.uint32(ys[index] + MARGIN_PX), np.uint32(xs[index] + MARGIN_PX)] = 0
    return found


@inner_njit
def _block(image: Image, x: int, y: int) -> tuple[int, int, int]:
    """A pixel's polarity, that of its block, and how many of the block's pixels fired."""
    total, left, top = 0, np.uint64(x), np.uint64(y)
    for down in range(PATCH_PX):
        for across in range(PATCH_PX):
            total += image[top + np.uint64(down), left + np.uint64(across)]
    own = image[top + np.uint64(MARGIN_PX), left + np.uint64(MARGIN_PX)]
    return own // POLARITY_UNIT, total // POLARITY_UNIT, total % POLARITY_UNIT
