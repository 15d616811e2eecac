"""Random paths, sampled once per step. A step is one window of a tracker."""

from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Series: TypeAlias = NDArray[Any]
"""(keyframes,), real, or complex for x + iy."""


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wander(rng: Generator, keyframes: int, timescale_steps: float) -> Series:
    """A smooth random signal with about unit spread."""
    rates, phases = rng.normal(0, 1 / timescale_steps, (4, 1)), rng.uniform(0, 2 * np.pi, (4, 1))
    return np.sin(rates * np.arange(keyframes) + phases).sum(0) / np.sqrt(2)


def stop_and_go(rng: Generator, keyframes: int) -> Series:
    """A pace between 0 and 1 that now and then comes to a near halt."""
    return np.clip(1 + 1.2 * wander(rng, keyframes, log_uniform(rng, 2, 8)), 0.03, 1)


def travel(rng: Generator, pace: Series, speed_px: float) -> Series:
    """Displacements from the start, at about `speed_px` a step: from straight runs to shaking."""
    keyframes, timescale_steps = len(pace), log_uniform(rng, 1, 25)
    if rng.random() < 0.5:
        velocity = (wander(rng, keyframes, timescale_steps) + 1j * wander(rng, keyframes, timescale_steps)) / np.sqrt(2)
    else:
        # Things in labs and streets mostly move along one of the sensor's axes.
        heading = rng.choice([0, np.pi / 2, np.pi, rng.uniform(0, 2 * np.pi)])
        turn = log_uniform(rng, 0.03, 2) * wander(rng, keyframes, 3 * timescale_steps)
        velocity = np.exp(1j * (heading + turn) + 0.3 * wander(rng, keyframes, timescale_steps))
    return np.cumsum(speed_px * pace * velocity)


def bounce(path: Series, width: float, height: float, margin_px: float) -> Series:
    """The path reflected at walls that stand `margin_px` inside the sensor's edges."""

    def fold(values: Series, length: float) -> Series:
        margin = min(margin_px, 0.4 * length)
        room = length - 2 * margin
        return margin + room - np.abs((values - margin) % (2 * room) - room)

    return fold(path.real, width) + 1j * fold(path.imag, height)


def sway(path: Series, width: float, height: float, margin_px: float) -> Series:
    """The path folded like `bounce`, but it slows down and turns round smoothly at the walls."""

    def fold(values: Series, length: float) -> Series:
        room = max(length / 2 - margin_px, 0.1 * length)
        return length / 2 + room * np.sin((values - length / 2) / room)

    return fold(path.real, width) + 1j * fold(path.imag, height)


def bursts(rng: Generator, keyframes: int) -> Series:
    """Between 0 and 1: exactly zero for a third to a half of the time, in stretches of several steps."""
    return np.clip(rng.uniform(0, 0.6) + 1.3 * wander(rng, keyframes, log_uniform(rng, 1.5, 6)), 0, 1)
