"""Where something moves, as opposed to where the sensor is merely noisy."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Events
from evtrack.jit import cached_njit, inner_njit

PATCH_PX = 5
MARGIN_PX = PATCH_PX // 2
MIN_IN_PATCH = 4
# The chance that a noise event passes, at a noise level this many times the frame's typical one.
NOISE_PASS_CHANCE = 1e-3
NOISE_MARGIN = 1.5
MAX_IN_PATCH = 14
NOISE_DEVIATIONS = 3

FIRED, JUDGED, MOVING = range(3)
ONE, ALL = np.uint64(1), ~np.uint64(0)

Bits = NDArray[np.uint64]
"""(3, rows, words): one bit for each pixel, with a margin round the sensor. The planes are FIRED, JUDGED and MOVING."""
Places = tuple[NDArray[np.intp], NDArray[np.intp]]
"""Rows and columns, in reading order."""


class Motion:
    """The pixels that fired, among more neighbours that did than noise would explain. Found only where asked for."""

    def __init__(self, chunks: Iterable[Events], width: int, height: int) -> None:
        self.width, self.height = width, height
        self._bits = np.zeros((3, height + 2 * MARGIN_PX, (width + MARGIN_PX) // 64 + 2), np.uint64)
        patches, filled = np.zeros((-(-height // PATCH_PX), -(-width // PATCH_PX)), np.uint8), 0
        for chunk in chunks:
            filled += _mark(self._bits, patches, chunk)
        # Noise is Poisson, so the share of empty patches gives its level, and objects hardly change that share.
        noise_per_patch = -math.log(max(1 - filled / patches.size, 1e-3))
        self._noise_per_px = noise_per_patch / PATCH_PX**2
        self._fewest = _fewest_in_patch(NOISE_MARGIN * noise_per_patch)

    def within(self, box: Box) -> Places:
        rows, columns = np.empty((2, self.count(box)), np.intp)
        _write_places(rows, columns, self._bits, self.width, *map(float, box))
        return rows, columns

    @property
    def everywhere(self) -> Places:
        return self.within(Box(0, 0, self.width, self.height))

    def count(self, box: Box) -> int:
        """How many moving pixels the box has."""
        return _count(self._bits, MOVING, self._fewest, self.width, *map(float, box))[0]

    def fired(self, box: Box) -> tuple[int, int]:
        """How many of the box's pixels fired, noise and all, and how many lie on the sensor."""
        return _count(self._bits, FIRED, self._fewest, self.width, *map(float, box))

    def excess(self, box: Box) -> float:
        """How many more of the box's pixels fired than noise could explain, however scattered they are."""
        fired_px, area_px = self.fired(box)
        noise_px = self._noise_per_px * area_px
        return fired_px - noise_px - NOISE_DEVIATIONS * math.sqrt(noise_px)


class MotionEverywhere(Motion):
    """For images without events, where stillness cannot be told."""

    def __init__(self, width: int, height: int) -> None:
        super().__init__([], width, height)
        self._bits[:] = ALL


@cached_njit(nogil=True, error_model="numpy", _nrt=False)
def _mark(bits: Bits, patches: NDArray[np.uint8], events: Events) -> int:
    """Returns how many more patches hold an event."""
    filled = 0
    for event in events:
        x, y = np.uint64(event["x"] + MARGIN_PX), np.uint64(event["y"] + MARGIN_PX)
        bits[FIRED, y, x >> np.uint64(6)] |= ONE << (x & np.uint64(63))
        patch = np.uint32(event["y"]) // np.uint32(PATCH_PX), np.uint32(event["x"]) // np.uint32(PATCH_PX)
        filled += 1 - patches[patch]
        patches[patch] = 1
    return filled


@cached_njit(nogil=True, _nrt=False)
def _count(bits: Bits, plane: int, fewest: int, width: int, x: float, y: float, w: float, h: float) -> tuple[int, int]:
    """The box's set bits in one plane, and its area on the sensor.

    For MOVING, it first judges those of the box's pixels that fired and that no earlier call has judged.
    """
    left, top, right, bottom = _bounds(bits, width, x, y, w, h)
    count = 0
    for word in range(left >> 6, (right + 63) >> 6):
        inside = _columns(word, left, right)
        for row in range(top, bottom):
            waiting = bits[FIRED, row, word] & inside & ~bits[JUDGED, row, word]
            if plane == MOVING and waiting:
                bits[JUDGED, row, word] |= waiting
                moving = bits[MOVING, row, word]
                while waiting:
                    bit = _ones(~waiting & (waiting - ONE))
                    is_moving = _in_patch(bits, 64 * word + bit - MARGIN_PX, row - MARGIN_PX) >= fewest
                    moving, waiting = moving | np.uint64(is_moving) << np.uint64(bit), waiting & (waiting - ONE)
                bits[MOVING, row, word] = moving
            count += _ones(bits[plane, row, word] & inside)
    return count, (right - left) * (bottom - top)


@cached_njit(nogil=True, _nrt=False)
def _write_places(
    rows: NDArray[np.intp], columns: NDArray[np.intp], bits: Bits, width: int, x: float, y: float, w: float, h: float
) -> None:
    """Of the box's moving pixels, which have been judged and counted."""
    left, top, right, bottom = _bounds(bits, width, x, y, w, h)
    count = 0
    for row in range(top, bottom):
        for word in range(left >> 6, (right + 63) >> 6):
            waiting = bits[MOVING, row, word] & _columns(word, left, right)
            while waiting:
                rows[count], columns[count] = row - MARGIN_PX, 64 * word + _ones(~waiting & (waiting - ONE)) - MARGIN_PX
                waiting, count = waiting & (waiting - ONE), count + 1


@inner_njit
def _bounds(bits: Bits, width: int, x: float, y: float, w: float, h: float) -> tuple[int, int, int, int]:
    """Left, top, right and bottom, in `bits`, of the sensor's pixels that the box touches."""
    right_px, bottom_px = np.float64(width), np.float64(bits.shape[1] - 2 * MARGIN_PX)
    left, right = math.floor(min(max(x, 0.0), right_px)), math.ceil(min(max(x + w, 0.0), right_px))
    top, bottom = math.floor(min(max(y, 0.0), bottom_px)), math.ceil(min(max(y + h, 0.0), bottom_px))
    return left + MARGIN_PX, top + MARGIN_PX, right + MARGIN_PX, bottom + MARGIN_PX


@inner_njit
def _columns(word: int, left: int, right: int) -> np.uint64:
    """The bits of this word that lie in [left, right)."""
    return (ALL << np.uint64(max(left - 64 * word, 0))) & (ALL >> np.uint64(max(64 * word + 64 - right, 0)))


@inner_njit
def _in_patch(bits: Bits, left: int, top: int) -> int:
    """How many pixels fired in the patch with this corner."""
    word, shift, patch = np.uint64(left >> 6), np.uint64(left & 63), np.uint64(0)
    for down in range(PATCH_PX):
        low, high = bits[FIRED, np.uint64(top + down), word], bits[FIRED, np.uint64(top + down), word + ONE]
        # In two shifts, because one by 64 is undefined.
        line = low >> shift | high << ONE << (np.uint64(63) - shift)
        patch = patch << np.uint64(PATCH_PX) | line & np.uint64(2**PATCH_PX - 1)
    return _ones(patch)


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
