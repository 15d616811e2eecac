"""Where something moves, as opposed to where the sensor is merely noisy."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Events
from evtrack.jit import cached_njit

PATCH_PX = 5
MARGIN_PX = PATCH_PX // 2
MIN_IN_PATCH = 4
# The chance that a noise event passes, at a noise level this many times the frame's typical one.
NOISE_PASS_CHANCE = 1e-3
NOISE_MARGIN = 1.5
MAX_IN_PATCH = 14
NOISE_DEVIATIONS = 3


Places = tuple[NDArray[np.intp], NDArray[np.intp]]
"""Rows and columns, in reading order."""


class Motion:
    """The pixels that fired, among more neighbours that did than noise would explain. Found only where asked for."""

    def __init__(self, chunks: Iterable[Events], width: int, height: int) -> None:
        self.width, self.height = width, height
        self._fired = np.zeros((height + 2 * MARGIN_PX, width + 2 * MARGIN_PX), bool)
        patches = np.zeros([-(-side // PATCH_PX) for side in self._fired.shape], bool)
        for chunk in chunks:
            _mark(self._fired, patches, chunk)
        # Noise is Poisson, so the share of empty patches gives its level, and objects hardly change that share.
        patches = patches[: -(-height // PATCH_PX), : -(-width // PATCH_PX)]
        empty_share = 1 - np.count_nonzero(patches) / patches.size
        noise_per_patch = -math.log(max(empty_share, 1e-3))
        self._noise_per_px, self._fewest = (
            noise_per_patch / PATCH_PX**2,
            _fewest_in_patch(NOISE_MARGIN * noise_per_patch),
        )
        self._counts: dict[Box, int] = {}

    def within(self, box: Box) -> Places:
        rows, columns = box.pixels()
        fired = self._fired[MARGIN_PX:, MARGIN_PX:][rows, columns]
        return _crowded(self._fired, np.flatnonzero(fired), fired.shape[1], columns.start, rows.start, self._fewest)

    def count(self, box: Box) -> int:
        """How many moving pixels the box has."""
        if box not in self._counts:
            self._counts[box] = len(self.within(box)[0])
        return self._counts[box]

    def fired(self, box: Box) -> tuple[int, int]:
        """How many of the box's pixels fired, noise and all, and how many lie on the sensor."""
        fired = self._fired[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX][box.pixels()]
        return int(np.count_nonzero(fired)), fired.size

    def excess(self, box: Box) -> float:
        """How many more of the box's pixels fired than noise could explain, however scattered they are."""
        fired_px, area_px = self.fired(box)
        noise_px = self._noise_per_px * area_px
        return fired_px - noise_px - NOISE_DEVIATIONS * math.sqrt(noise_px)

    @cached_property
    def everywhere(self) -> Places:
        fired = self._fired
        return _crowded(fired, np.flatnonzero(fired), fired.shape[1], -MARGIN_PX, -MARGIN_PX, self._fewest)


class MotionEverywhere(Motion):
    """For images without events, where stillness cannot be told."""

    def __init__(self, width: int, height: int) -> None:
        super().__init__([], width, height)
        self._fired[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX] = True


@cached_njit(nogil=True)
def _mark(fired: NDArray[np.bool_], patches: NDArray[np.bool_], events: Events) -> None:
    for event in events:
        x, y = np.uint32(event["x"] + MARGIN_PX), np.uint32(event["y"] + MARGIN_PX)
        fired[y, x] = patches[y // np.uint32(PATCH_PX), x // np.uint32(PATCH_PX)] = True


@cached_njit(nogil=True)
def _crowded(
    fired: NDArray[np.bool_], pixels: NDArray[np.intp], width: int, left: int, top: int, fewest: int
) -> Places:
    """`pixels` count through a part of the sensor that is `width` wide and begins at (left, top)."""
    rows, columns, count = np.empty_like(pixels), np.empty_like(pixels), 0
    for pixel in pixels:
        y, x, neighbours = top + pixel // width, left + pixel % width, 0
        for down in range(PATCH_PX):
            for across in range(PATCH_PX):
                neighbours += fired[np.uint64(y + down), np.uint64(x + across)]
        rows[count], columns[count] = y, x
        count += neighbours >= fewest
    return rows[:count], columns[:count]


def _fewest_in_patch(noise_per_patch: float) -> int:
    below, term = 0.0, math.exp(-noise_per_patch)
    for neighbours in range(1, MAX_IN_PATCH):
        below, term = below + term, term * noise_per_patch / neighbours
        if 1 - below < NOISE_PASS_CHANCE:
            return max(MIN_IN_PATCH, neighbours + 1)
    return MAX_IN_PATCH
