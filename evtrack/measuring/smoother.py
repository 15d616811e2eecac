"""Velocities from noisy positions, smoothed only as much as their noise calls for.

The velocities from row to row are split into octaves (the à trous wavelet transform). The highest holds little but
noise, so it tells how much noise is in the others. Each is kept where it stands out from its noise, and dropped
elsewhere.
"""

import math
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Series: TypeAlias = NDArray[np.complex128]
"""(rows,) of x + iy."""
Weights: TypeAlias = tuple[float, ...]
"""A symmetric filter: the weights of the rows that are 0, 1, 2 and so on strides away."""

# Turns central differences, which lose 12 % of a vibration with seven rows to a period, into seven-point ones.
SHARPENING: Weights = (23 / 15, -3 / 10, 1 / 30)
# One for each octave, at twice the stride of the last. All pass a cubic unchanged.
LOW_PASSES: tuple[Weights, ...] = ((44 / 64, 15 / 64, -6 / 64, 1 / 64), *[(10 / 16, 4 / 16, -1 / 16)] * 3)
# An octave's power is averaged by this filter at each of these strides.
BLUR, BLUR_STRIDES = (2 / 4, 1 / 4), (1, 2, 4, 8)
# Each octave is dropped below so many times the power of its noise. The exponent sets how soon it is then kept whole.
NOISE_MARGINS, STEEPNESS = np.array([6, 3, 3, 3, 3]), 4
# The second octave needs this share less where the third has so many times the power that it needs.
OVERLAP_DISCOUNT, CLEAR_MARGIN = 0.75, 3
# The mean root of the magnitude of complex Gaussian noise of unit power.
GAUSSIAN_MEAN_ROOT = math.gamma(1.25)
REACH_ROWS = len(SHARPENING) + sum((len(one) - 1) * 2**n for n, one in enumerate(LOW_PASSES)) + sum(BLUR_STRIDES)
"""A velocity depends on no row that is further away."""


class Stretches:
    """Runs of rows between breaks. A filter sees each run mirrored at its ends, and nothing of the others."""

    def __init__(self, is_linked: NDArray[np.bool_]) -> None:
        """is_linked: (rows - 1,), whether each row and the next belong to one run."""
        begins = np.append(True, ~is_linked)
        bounds, runs = np.append(np.flatnonzero(begins), len(begins)), begins.cumsum() - 1
        self._rows, self._first, self._last = np.arange(len(begins)), bounds[runs], bounds[runs + 1] - 1
        self._neighbours: dict[int, NDArray[np.intp]] = {}

    def filtered(self, values: NDArray[Any], weights: Weights, stride: int) -> NDArray[Any]:
        """values: (rows, ...)."""
        result = weights[0] * values
        for step, weight in enumerate(weights[1:], 1):
            result += weight * (self._shifted(values, step * stride) + self._shifted(values, -step * stride))
        return result

    def _shifted(self, values: NDArray[Any], offset: int) -> NDArray[Any]:
        if offset not in self._neighbours:
            self._neighbours[offset] = self._inside(2 * self._inside(self._rows + offset) - self._rows - offset)
        return values.take(self._neighbours[offset], axis=0)

    def _inside(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.minimum(np.maximum(rows, self._first), self._last)


def denoised(interval_velocities: Series) -> Series:
    """Takes and gives the (rows - 1,) mean velocities between neighbouring rows.

    NaN among them is a break, across which nothing is smoothed.
    """
    if not len(interval_velocities):
        return interval_velocities
    stretches = Stretches(~np.isnan(np.diff(interval_velocities)))
    octaves = _octaves(interval_velocities, stretches)
    # The noise is told from the mean root of the highest octave's magnitude, which a sudden move hardly raises.
    means = np.column_stack([np.sqrt(np.abs(octaves[:, 0])), octaves.real**2 + octaves.imag**2])
    for stride in BLUR_STRIDES:
        means = stretches.filtered(means, BLUR, stride)
    noise, power = (means[:, :1] / GAUSSIAN_MEAN_ROOT) ** 4, means[:, 1:]
    limits = NOISE_MARGINS * noise * _noise_powers()
    # The filters overlap, so a vibration that stands out in one octave has a weaker part in the one above.
    limits[:, 1] *= 1 - OVERLAP_DISCOUNT * _gains(power[:, 2], CLEAR_MARGIN * limits[:, 2])
    return (_gains(power, limits) * octaves).sum(axis=1)


def at_rows(interval_velocities: Series) -> Series:
    """(rows,): the velocities at the rows' own instants. A row between two breaks gets NaN."""
    central = mean_of_known(np.append(np.nan, interval_velocities), np.append(interval_velocities, np.nan))
    return Stretches(~np.isnan(interval_velocities)).filtered(central, SHARPENING, 1)


def mean_of_known(first: Series, second: Series) -> Series:
    """NaN only where both are."""
    return np.where(np.isnan(first), second, np.where(np.isnan(second), first, (first + second) / 2))


def _gains(power: NDArray[np.float64], limits: NDArray[np.float64]) -> NDArray[np.float64]:
    return 1 - (limits / np.maximum(power, np.maximum(limits, 1e-30))) ** STEEPNESS


def _octaves(values: Series, stretches: Stretches) -> NDArray[np.complex128]:
    """(values, octaves), the highest first and what remains last. They add up to the values."""
    rest, octaves = values, []
    for octave, weights in enumerate(LOW_PASSES):
        smoother = stretches.filtered(rest, weights, 2**octave)
        octaves.append(rest - smoother)
        rest = smoother
    return np.stack([*octaves, rest], axis=1)


@cache
def _noise_powers() -> NDArray[np.float64]:
    """(octaves,): how independent errors of the positions spread over the octaves, relative to the highest."""
    steps = np.diff((np.arange(-REACH_ROWS, REACH_ROWS + 1) == 0).astype(complex))
    powers = (np.abs(_octaves(steps, Stretches(np.ones(len(steps) - 1, bool)))) ** 2).sum(axis=0)
    return powers / powers[0]
