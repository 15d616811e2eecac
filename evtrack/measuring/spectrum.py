"""The amplitude spectrum of a target's position, and its peak."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.measuring.kinematics import Kinematics
from evtrack.measuring.smoother import Series

Reals = NDArray[np.float64]

MIN_SAMPLES, MAX_SAMPLES = 16, 2**15
# Frequencies are this much denser than a segment resolves, so that no peak falls between two.
PADDING = 4
# A peak stands out if it is this many times the median of the octave below its own, and of the one above.
PROMINENCE = 5
# Less motion than this share of the distance from the origin is rounding.
MIN_AMPLITUDE = 1e-9


class Spectrum(NamedTuple):
    """A sine that swings 1.5 to either side has an amplitude of 1.5, in the unit of the kinematics."""

    frequency_hz: Reals
    amplitude_x: Reals
    amplitude_y: Reals
    peak_hz: float
    """Of the highest peak that stands out, or else of the highest. So a slow drift does not hide a vibration."""
    peak_amplitude: float

    @property
    def amplitude(self) -> Reals:
        return np.hypot(self.amplitude_x, self.amplitude_y)


def spectrum(track: Kinematics) -> Spectrum | None:
    """By Welch's method, with segments as long as the longest unbroken stretch. None if that is short or still."""
    bounds = np.flatnonzero(np.diff(np.r_[False, track.is_linked, False])).reshape(-1, 2)
    spacings_s = np.diff(track.time_s)[track.is_linked]
    if not spacings_s.any():
        return None
    # Rows of a fixed event count can be far closer in a burst than on the whole.
    step_s = max(float(np.median(spacings_s)), float(spacings_s.mean()) / 4)
    counts = (np.diff(track.time_s[bounds])[:, 0] / step_s + 1.5).astype(int)
    if (length := min(int(counts.max()), MAX_SAMPLES)) < MIN_SAMPLES:
        return None
    segments = []
    for (first, last), count in zip(bounds[counts >= length], counts[counts >= length], strict=True):
        times_s, positions = track.time_s[first : last + 1], track.position[first : last + 1]
        even = np.interp(times_s[0] + step_s * np.arange(count), times_s, positions)
        starts = np.linspace(0, count - length, math.ceil(2 * count / length) - 1).astype(int)
        segments += [even[start : start + length] for start in starts]
    amplitudes = np.sqrt(sum(_amplitudes(segment) ** 2 for segment in segments) / len(segments))
    both = np.hypot(*amplitudes)
    if both.max() <= MIN_AMPLITUDE * np.abs(segments[0]).max():
        return None
    peak = _peak(both)
    strongest = max(segments, key=lambda segment: np.hypot(*_amplitudes(segment)[:, peak]))
    peak_hz = _best_cycles(strongest, peak / PADDING) / (length * step_s)
    frequency_hz = np.arange(len(both)) / (PADDING * length * step_s)
    return Spectrum(frequency_hz, amplitudes[0], amplitudes[1], peak_hz, float(both[peak]))


def _amplitudes(segment: Series) -> Reals:
    """(2, frequencies), of x and y, without their straight trend and under a Hann window."""
    window, ramp = np.hanning(len(segment)), np.linspace(-1, 1, len(segment))
    rest = segment - sum(term * ((window * term) @ segment) / (window @ term**2) for term in (ramp**0, ramp))
    return 2 * np.abs(np.fft.rfft(window * [rest.real, rest.imag], PADDING * len(segment))) / window.sum()


def _peak(amplitude: Reals) -> int:
    """The index of `Spectrum.peak_hz`."""
    # Two rows to a period are more likely a beat of the windows with the sensor's readout than motion.
    amplitude = amplitude[: -2 * PADDING]
    peaks = 1 + np.flatnonzero((amplitude[1:-1] >= amplitude[:-2]) & (amplitude[1:-1] >= amplitude[2:]))
    edges = PADDING * 2 ** np.arange(math.ceil(math.log2(len(amplitude) / PADDING)))
    # Below two cycles to a segment, nothing stands out.
    floors = np.array([np.inf, np.inf, *map(np.median, np.split(amplitude, edges)[1:]), 0])
    octaves = np.searchsorted(edges, peaks, "right")
    prominent = peaks[amplitude[peaks] > PROMINENCE * np.maximum(floors[octaves], floors[octaves + 2])]
    peaks = prominent if len(prominent) else peaks
    return int(peaks[amplitude[peaks].argmax()]) if len(peaks) else 1


def _best_cycles(segment: Series, cycles: float) -> float:
    """Of the sine, on a straight trend, that fits best nearby. With few cycles, the spectrum's own peak is off."""
    shares, weights = np.linspace(0, 1, len(segment), endpoint=False), np.sqrt(np.hanning(len(segment)))[:, None]
    values = weights * np.column_stack([segment.real, segment.imag])

    def misfit(cycles: float) -> float:
        phase = 2 * np.pi * cycles * shares
        terms = weights * np.column_stack([np.sin(phase), np.cos(phase), shares, shares**0])
        return float(((terms @ np.linalg.lstsq(terms, values)[0] - values) ** 2).sum())

    for step in 0.5 ** np.arange(1, 9):
        cycles = min((one for one in (cycles, cycles - step, cycles + step) if 0 < one <= len(segment) / 2), key=misfit)
    return float(cycles)
