"""An event sensor with a real one's faults: uneven thresholds, lag, missed events, noise and hot pixels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.random import Generator
from numpy.typing import NDArray

from evtrack.events import EVENT_DTYPE, Events, join_events, make_events
from evtrack.training.simulator.materials import Floats
from evtrack.training.simulator.motion import log_uniform
from evtrack.training.simulator.render import render
from evtrack.training.simulator.scene import Scene, X, Y

# Rendering an instant every few pixels of motion keeps a fast edge's sweep filled.
PX_PER_SUBSTEP = 2.5
MOST_SUBSTEPS = 8


@dataclass(frozen=True)
class SensorTraits:
    threshold: float = 0.25
    """The change of log intensity that fires an event."""
    threshold_spread: float = 0.15
    """Between pixels, relative."""
    fire_probability: float = 0.9
    lag_steps: float = 0.05
    trail_share: float = 0.0
    """The part of a change that arrives only over `trail_steps`, and leaves a tail behind fast objects."""
    trail_steps: float = 2.0
    noise_per_px_step: float = 0.002
    dark_noise: float = 0.0
    """How strongly noise gathers where the scene is dark."""
    hot_share: float = 0.0

    @classmethod
    def random(cls, rng: Generator) -> "SensorTraits":
        return cls(
            threshold=log_uniform(rng, 0.14, 0.6),
            threshold_spread=rng.uniform(0.05, 0.35),
            fire_probability=log_uniform(rng, 0.15, 1) if rng.random() < 0.45 else rng.uniform(0.85, 1),
            lag_steps=log_uniform(rng, 0.01, 0.3),
            trail_share=rng.uniform(0, 0.4) if rng.random() < 0.45 else 0,
            trail_steps=log_uniform(rng, 1, 6),
            noise_per_px_step=log_uniform(rng, 2e-4, 0.1),
            dark_noise=rng.uniform(0, 1.5) if rng.random() < 0.4 else 0,
            hot_share=log_uniform(rng, 1e-4, 4e-3) if rng.random() < 0.3 else 0,
        )


class Exposure(NamedTuple):
    events: Events
    """Not in time order."""
    object_events: NDArray[np.int64]
    """(objects,): events that each object caused."""
    object_px: NDArray[np.int64]
    """(objects,): pixels on which each is seen at the step's end."""


class Sensor:
    """Watches `scene` from `first_step` on, one step for each call of `expose`."""

    def __init__(self, rng: Generator, scene: Scene, traits: SensorTraits, step_us: int, first_step: int = 0) -> None:
        self._rng, self._scene, self._traits, self._step_us, self._step = rng, scene, traits, step_us, first_step
        light, _ = render(scene, first_step)
        spread = traits.threshold_spread * rng.standard_normal(light.shape, np.float32)
        self._thresholds = traits.threshold * np.exp(spread)
        self._quick, self._slow = light, light.copy()
        self._reference = light + self._thresholds * (1.6 * rng.random(light.shape, np.float32) - 0.8)
        self._hot = rng.integers(light.size, size=rng.poisson(traits.hot_share * light.size))
        self._crossed = np.empty(light.size, np.int8)
        self._fired = np.zeros(light.size, EVENT_DTYPE)

    def expose(self) -> Exposure:
        scene, traits = self._scene, self._traits
        moves = np.diff(scene.poses[self._step : self._step + 2], axis=0)[0]
        substeps = int(np.clip(np.ceil(np.hypot(moves[:, X], moves[:, Y]).max() / PX_PER_SUBSTEP), 2, MOST_SUBSTEPS))
        edges_us = self._step * self._step_us + np.arange(substeps + 1) * self._step_us // substeps
        gains = 1 - np.exp(-1 / substeps / np.array([traits.lag_steps, traits.trail_steps], np.float32))
        pieces, object_events = [], np.zeros(scene.object_count + 1, np.int64)
        for substep in range(substeps):
            light, owners = render(scene, self._step + (substep + 1) / substeps)
            state = (plane.reshape(-1) for plane in (light, self._quick, self._slow, self._reference, self._thresholds))
            _compare(*state, gains[0], gains[1], np.float32(traits.trail_share), self._crossed)
            start_us, end_us = edges_us[substep : substep + 2]
            count = _emit(
                self._rng, self._crossed, owners, traits.fire_probability, start_us, end_us, self._fired, object_events
            )
            pieces.append(join_events([self._fired[:count]]))
        pieces.append(self._noise(light, edges_us[0], edges_us[-1]))
        self._step += 1
        object_px = np.bincount(owners[owners >= 0], minlength=scene.object_count)
        return Exposure(join_events(pieces), object_events[:-1], object_px)

    def _noise(self, light: Floats, start_us: int, end_us: int) -> Events:
        rng, traits = self._rng, self._traits
        pixels = rng.integers(light.size, size=rng.poisson(traits.noise_per_px_step * light.size))
        pixels = pixels[rng.random(len(pixels)) < np.exp(-traits.dark_noise * (light.flat[pixels] + 0.5))]
        y, x = np.divmod(np.concatenate([pixels, self._hot]), light.shape[1])
        return make_events(rng.integers(start_us, end_us, len(x)), x, y, rng.random(len(x)) < 0.5)


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _compare(
    light: Floats,
    quick: Floats,
    slow: Floats,
    reference: Floats,
    thresholds: Floats,
    quick_gain: np.float32,
    slow_gain: np.float32,
    trail_share: np.float32,
    crossed: NDArray[np.int8],
) -> None:
    """Advance every pixel's two low-pass filters, and note how many thresholds it crossed, with their sign."""
    for pixel in range(len(light)):
        quick[pixel] += quick_gain * (light[pixel] - quick[pixel])
        slow[pixel] += slow_gain * (light[pixel] - slow[pixel])
    for pixel in range(len(light)):
        sensed = quick[pixel] + trail_share * (slow[pixel] - quick[pixel])
        crossings = np.trunc((sensed - reference[pixel]) / thresholds[pixel])
        reference[pixel] += crossings * thresholds[pixel]
        crossed[pixel] = np.int8(min(max(crossings, np.float32(-3)), np.float32(3)))


@njit(nogil=True, cache=True)
def _emit(
    rng: Generator,
    crossed: NDArray[np.int8],
    owners: NDArray[np.int8],
    fire_probability: float,
    start_us: int,
    end_us: int,
    fired: Events,
    object_events: NDArray[np.int64],
) -> int:
    """At most one event a pixel, as a refractory period allows. Returns how many were written to `fired`."""
    height, width = owners.shape
    miss = 1 - fire_probability
    odds = np.array([0.0, 1 - miss, 1 - miss**2, 1 - miss**3])
    count = 0
    for y in range(height):
        for x in range(width):
            crossings = crossed[y * width + x]
            if crossings == 0:
                continue
            # One draw decides both whether the pixel fires and when.
            moment = rng.random() / odds[abs(crossings)]
            if moment < 1:
                event = fired[count]
                event["t_us"] = start_us + int(moment * (end_us - start_us))
                event["x"], event["y"], event["on"] = x, y, crossings > 0
                object_events[owners[y, x]] += 1
                count += 1
    return count
