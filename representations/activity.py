"""Where something moves, as opposed to where the sensor is merely noisy."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Events
from evtrack.jit import cached_njit, inner_njit, larger, smaller

PATCH_PX = 5
MARGIN_ROWS = PATCH_PX // 2 + 1
MIN_IN_PATCH = 4
# The chance that a noise event passes, at a noise level this many times the frame's typical one.
NOISE_PASS_CHANCE = 1e-3
NOISE_MARGIN = 1.5
MAX_IN_PATCH = 14
NOISE_DEVIATIONS = 3

# Moving pixels are found for so many rows at a time.
BAND_ROWS = 32
# A patch's count is kept in four bits, and starts so high that it overflows where a pixel moves.
COUNT_BITS = 4
ONE, TWO, ALL = np.uint64(1), np.uint64(2), ~np.uint64(0)

Bits = NDArray[np.uint64]
"""(rows, words): one bit for each pixel. There are empty rows round the sensor, and each row ends in an empty word."""
Counts = tuple[np.uint64, np.uint64, np.uint64, np.uint64, np.uint64]
"""A count for each of a word's 64 pixels: their lowest bits first, and lastly whether each has overflowed."""
Places = tuple[NDArray[np.intp], NDArray[np.intp]]
"""Rows and columns, in reading order."""


class Motion:
    """The pixels that fired, among more neighbours that did than noise would explain. Found only where asked for."""

    def __init__(self, chunks: Iterable[Events], width: int, height: int) -> None:
        self.width, self.height = width, height
        self._fired, self._moving = np.zeros((2, height + 2 * MARGIN_ROWS, -(-width // 64) + 1), np.uint64)
        self._is_judged = np.zeros(-(-height // BAND_ROWS), bool)
        patches, filled = np.zeros((-(-height // PATCH_PX), -(-width // PATCH_PX)), np.uint8), 0
        for chunk in chunks:
            filled += _mark(self._fired, patches, chunk)
        # Noise is Poisson, so the share of empty patches gives its level, and objects hardly change that share.
        noise_per_patch = -math.log(max(1 - filled / patches.size, 1e-3))
        self._noise_per_px = noise_per_patch / PATCH_PX**2
        self._fewest = _fewest_in_patch(NOISE_MARGIN * noise_per_patch)

    def within(self, box: Box) -> Places:
        rows, columns = np.empty((2, self.count(box)), np.intp)
        _write_places(rows, columns, self._moving, self.width, *map(float, box))
        return rows, columns

    @property
    def everywhere(self) -> Places:
        return self.within(Box(0, 0, self.width, self.height))

    def count(self, box: Box) -> int:
        """How many moving pixels the box has."""
        x, y, w, h = map(float, box)
        _judge(self._moving, self._is_judged, self._fired, self._fewest, y, h)
        return _count(self._moving, self.width, x, y, w, h)[0]

    def fired(self, box: Box) -> tuple[int, int]:
        """How many of the box's pixels fired, noise and all, and how many lie on the sensor."""
        return _count(self._fired, self.width, *map(float, box))

    def strength(self, box: Box) -> float:
        """How many of the box's pixels an object has fired. In heavy noise, far fewer than that count as moving."""
        (fired_px, area_px), quiet_share = self.fired(box), math.exp(-self._noise_per_px)
        return max(self.count(box), area_px - (area_px - fired_px) / quiet_share)

    def excess(self, box: Box) -> float:
        """How many more of the box's pixels fired than noise could explain, however scattered they are."""
        fired_px, area_px = self.fired(box)
        noise_px = self._noise_per_px * area_px
        return fired_px - noise_px - NOISE_DEVIATIONS * math.sqrt(noise_px)


class MotionEverywhere(Motion):
    """For images without events, where stillness cannot be told."""

    def __init__(self, width: int, height: int) -> None:
        super().__init__([], width, height)
        self._fired[:], self._moving[:], self._is_judged[:] = ALL, ALL, True


@cached_njit(nogil=True, error_model="numpy", _nrt=False)
def _mark(fired: Bits, patches: NDArray[np.uint8], events: Events) -> int:
    """Returns how many more patches hold an event."""
    filled = 0
    for event in events:
        x, y = np.uint64(event["x"]), np.uint64(event["y"] + MARGIN_ROWS)
        fired[y, x >> np.uint64(6)] |= ONE << (x & np.uint64(63))
        patch = np.uint32(event["y"]) // np.uint32(PATCH_PX), np.uint32(event["x"]) // np.uint32(PATCH_PX)
        filled += 1 - patches[patch]
        patches[patch] = 1
    return filled


@cached_njit(nogil=True, _nrt=False)
def _judge(moving: Bits, is_judged: NDArray[np.bool_], fired: Bits, fewest: int, y: float, h: float) -> None:
    """Finds the moving pixels from `y` to `y + h`, in the bands that no earlier call has judged."""
    (top, bottom), words = _span(y, h, len(fired) - 2 * MARGIN_ROWS), np.uint64(fired.shape[1])
    start, source, out = np.uint64((1 << COUNT_BITS) - fewest), fired.flat, moving.flat
    first = -(start & ONE), -(start >> ONE & ONE), -(start >> TWO & ONE), -(start >> (TWO + ONE)), np.uint64(0)
    for band in range(top // BAND_ROWS, (bottom + BAND_ROWS - 1) // BAND_ROWS):
        if not is_judged[band]:
            is_judged[band], row = True, MARGIN_ROWS + band * BAND_ROWS
            end = smaller(row + BAND_ROWS, len(fired) - MARGIN_ROWS)
            # One loop over all the band's words, and none over a patch's rows, so that LLVM vectorises it.
            for at in range(np.uint64(row) * words, np.uint64(end) * words):
                counts = _plus_row(_plus_row(first, source, at - TWO * words), source, at - words)
                counts = _plus_row(_plus_row(counts, source, at + TWO * words), source, at + words)
                out[at] = _plus_row(counts, source, at)[COUNT_BITS] & source[at]


@inner_njit
def _plus_row(counts: Counts, words: Any, at: np.uint64) -> Counts:
    """Adds to each count the five pixels round its own, from this word and its neighbours."""
    before, word, after = words[at - ONE], words[at], words[at + ONE]
    counts = _plus(_plus(counts, word << ONE | before >> np.uint64(63)), word << TWO | before >> np.uint64(62))
    counts = _plus(_plus(counts, word >> ONE | after << np.uint64(63)), word >> TWO | after << np.uint64(62))
    return _plus(counts, word)


@inner_njit
def _plus(counts: Counts, word: np.uint64) -> Counts:
    """Adds one to the counts whose bit is set in `word`."""
    ones, twos, fours, eights, overflow = counts
    carry = word & ones & twos
    return ones ^ word, twos ^ (word & ones), fours ^ carry, eights ^ (carry & fours), overflow | carry & fours & eights


@cached_njit(nogil=True, _nrt=False)
def _count(bits: Bits, width: int, x: float, y: float, w: float, h: float) -> tuple[int, int]:
    """The box's set bits, and its area on the sensor."""
    (left, right), (top, bottom), count = _span(x, w, width), _span(y, h, len(bits) - 2 * MARGIN_ROWS), 0
    for word in range(left >> 6, (right + 63) >> 6):
        inside = _columns(word, left, right)
        for row in range(top, bottom):
            count += _ones(bits[row + MARGIN_ROWS, word] & inside)
    return count, (right - left) * (bottom - top)


@cached_njit(nogil=True, _nrt=False)
def _write_places(
    rows: NDArray[np.intp], columns: NDArray[np.intp], bits: Bits, width: int, x: float, y: float, w: float, h: float
) -> None:
    """Of the box's set bits."""
    (left, right), (top, bottom), count = _span(x, w, width), _span(y, h, len(bits) - 2 * MARGIN_ROWS), 0
    for row in range(top, bottom):
        for word in range(left >> 6, (right + 63) >> 6):
            waiting = bits[row + MARGIN_ROWS, word] & _columns(word, left, right)
            while waiting:
                rows[count], columns[count] = row, 64 * word + _ones(~waiting & (waiting - ONE))
                waiting, count = waiting & (waiting - ONE), count + 1


@inner_njit
def _span(start: float, length: float, side_px: int) -> tuple[int, int]:
    """The first and the end of the sensor's pixels that a box touches, along one side."""
    side = np.float64(side_px)
    return math.floor(smaller(larger(start, 0.0), side)), math.ceil(smaller(larger(start + length, 0.0), side))


@inner_njit
def _columns(word: int, left: int, right: int) -> np.uint64:
    """The bits of this word that lie in [left, right)."""
    return (ALL << np.uint64(larger(left - 64 * word, 0))) & (ALL >> np.uint64(larger(64 * word + 64 - right, 0)))


@inner_njit
def _ones(word: np.uint64) -> int:
    """How many bits are set. LLVM turns this loop into one instruction."""
    count = 0
    while word:
        word, count = word & (word - ONE), count + 1
    return count


def _fewest_in_patch(noise_per_patch: float) -> int:
    below, term = 0.0, math.exp(-noise_per_patch)
    for neighbours in range(1, MAX_IN_PATCH):
        below, term = below + term, term * noise_per_patch / neighbours
        if 1 - below < NOISE_PASS_CHANCE:
            return max(MIN_IN_PATCH, neighbours + 1)
    return MAX_IN_PATCH
