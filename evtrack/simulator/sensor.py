"""An event sensor with a real one's faults: uneven thresholds, lag, missed events, noise and hot pixels."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evtrack.events import EVENT_DTYPE, Events, join_events, make_events
from evtrack.jit import cached_njit
from evtrack.simulator.materials import Floats
from evtrack.simulator.motion import log_uniform
from evtrack.simulator.render import Renderer
from evtrack.simulator.scene import AXES, NO_OBJECT, Scene, Z

# Rendering an instant every few pixels of motion keeps a fast edge's sweep filled.
PX_PER_SUBSTEP = 3
MAX_SUBSTEPS = 6
SUBSTEPS_PER_FLICKER = 4


@dataclass(frozen=True)
class SensorTraits:
    threshold: float = 0.25
    """The change of log intensity that fires an event."""
    threshold_spread: float = 0.15
    """Between pixels, relative."""
    fire_probability: float = 0.9
    max_burst: int = 3
    """Events that a pixel can fire while an edge passes; a refractory period swallows the rest."""
    lag_steps: float = 0.05
    trail_share: float = 0.0
    """The part of a change that arrives only over `trail_steps`, and leaves a tail behind fast objects."""
    trail_steps: float = 2.0
    noise_per_px_step: float = 0.002
    dark_noise: float = 0.0
    """How strongly noise gathers where the scene is dark."""
    hot_share: float = 0.0
    flicker: float = 0.0
    """Amplitude of the lamps' log intensity."""
    flicker_steps: float = 1.0
    """Its period."""
    clumps_per_step: int = 0
    """Above zero, the scene moves in this many jumps a step, as in events made from video or read out in packets."""
    clump_spread: float = 1.0
    """The share of the time between two jumps over which a clump's events are scattered."""

    @classmethod
    def random(cls, rng: Generator) -> "SensorTraits":
        traits = cls(
            threshold=log_uniform(rng, 0.11, 0.45),
            threshold_spread=rng.uniform(0.05, 0.35),
            fire_probability=log_uniform(rng, 0.15, 1) if rng.random() < 0.3 else rng.uniform(0.85, 1),
            max_burst=int(rng.choice([1, 2, 3, 5])),
            lag_steps=log_uniform(rng, 0.01, 0.3),
            trail_share=rng.uniform(0, 0.4) if rng.random() < 0.4 else 0,
            trail_steps=log_uniform(rng, 0.5, 6),
            noise_per_px_step=log_uniform(rng, 1e-4, 0.1),
            dark_noise=rng.uniform(0, 1.5) if rng.random() < 0.4 else 0,
            hot_share=log_uniform(rng, 1e-4, 4e-3) if rng.random() < 0.3 else 0,
        )
        if rng.random() < 0.08:
            flicker = traits.threshold * rng.uniform(0.15, 0.5)
            traits = replace(traits, flicker=flicker, flicker_steps=log_uniform(rng, 0.7, 5))
        if rng.random() < 0.22:
            spread = 1.0 if rng.random() < 0.75 else log_uniform(rng, 0.01, 0.5)
            traits = replace(traits, clumps_per_step=int(rng.choice([1, 1, 2, 4])), clump_spread=spread)
        return traits


class Exposure(NamedTuple):
    """What the sensor saw in one step."""

    events: Events
    """In time order."""
    owners: NDArray[np.int8]
    """(events,): the object that caused each, or −1."""
    object_px: NDArray[np.int64]
    """(objects,): pixels on which each is seen at the step's end."""


class Sensor:
    """Watches `scene` from its beginning, one step for each call of `expose`."""

    def __init__(self, rng: Generator, scene: Scene, traits: SensorTraits, step_us: int) -> None:
        self._rng, self._scene, self._traits, self._step_us, self._step = rng, scene, traits, step_us, 0
        self._render = Renderer(scene)
        light, self._owners = self._render(0)
        thresholds = traits.threshold * np.exp(traits.threshold_spread * rng.standard_normal(light.shape, np.float32))
        reference = light + thresholds * (1.6 * rng.random(light.shape, np.float32) - 0.8)
        self._pixels = np.stack([light, light, light, light, reference, thresholds]).reshape(6, -1)
        self._hot = rng.integers(light.size, size=rng.poisson(traits.hot_share * light.size))
        self._hot_events_per_step = log_uniform(rng, 1, 12)
        self._fired = np.zeros(light.size * traits.max_burst, EVENT_DTYPE)
        self._fired_owners = np.empty(len(self._fired), np.int8)

    def expose(self) -> Exposure:
        traits, substeps = self._traits, self._substeps()
        edges_us = (self._step * self._step_us + np.arange(substeps + 1) * self._step_us // substeps).tolist()
        gains = 1 - np.exp(-1 / substeps / np.array([traits.lag_steps, traits.trail_steps]))
        faults = traits.fire_probability, traits.max_burst, traits.clump_spread if traits.clumps_per_step else -1.0
        pieces, owners = [], []
        for substep in range(substeps):
            time_steps, owners_before = self._step + (substep + 1) / substeps, self._owners
            light, self._owners = self._render(time_steps)
            lamps = traits.flicker * np.sin(2 * np.pi * time_steps / traits.flicker_steps)
            crossed = _sense(light.reshape(-1), self._pixels, *np.array([lamps, *gains, traits.trail_share], "f4"))
            span_us, out = edges_us[substep : substep + 2], (self._fired, self._fired_owners)
            count = _emit(self._rng, crossed, self._pixels, owners_before, self._owners, *faults, *span_us, *out)
            pieces.append(join_events([self._fired[:count]]))
            owners.append(self._fired_owners[:count].copy())
        pieces.append(self._noise(light, edges_us[0], edges_us[-1]))
        owners.append(np.full(len(pieces[-1]), NO_OBJECT, np.int8))
        self._step += 1
        events = join_events(pieces)
        # NumPy sorts small integers by radix, several times faster.
        order = (events["t_us"] - edges_us[0]).astype(np.min_scalar_type(self._step_us)).argsort(kind="stable")
        object_px = np.bincount(self._owners[self._owners >= 0], minlength=self._scene.object_count)
        return Exposure(events.take(order), np.concatenate(owners)[order], object_px)

    def _substeps(self) -> int:
        traits = self._traits
        if traits.clumps_per_step:
            return traits.clumps_per_step
        before, after = self._scene.poses[self._step : self._step + 2]
        moves = np.abs(after - before)
        moves_px = moves[:, :Z].max(1) + moves[:, AXES : AXES + 6].max(1)
        for_flicker = SUBSTEPS_PER_FLICKER / traits.flicker_steps if traits.flicker else 1
        return min(int(np.ceil(max(moves_px.max() / PX_PER_SUBSTEP, for_flicker))), MAX_SUBSTEPS)

    def _noise(self, light: Floats, start_us: int, end_us: int) -> Events:
        rng, traits = self._rng, self._traits
        pixels = rng.integers(light.size, size=rng.poisson(traits.noise_per_px_step * light.size))
        pixels = pixels[rng.random(len(pixels)) < np.exp(-traits.dark_noise * (light.flat[pixels] + 0.5))]
        hot = self._hot.repeat(rng.poisson(self._hot_events_per_step))
        y, x = np.divmod(np.concatenate([pixels, hot]), light.shape[1])
        return make_events(rng.integers(start_us, end_us, len(x)), x, y, rng.random(len(x)) < 0.5)


QUICK, SLOW, SENSED, SENSED_BEFORE, REFERENCE, THRESHOLD = range(6)
"""The rows of the pixels' state, all in log intensity: two low-pass filters, their mix now and one instant ago, the
level at which the pixel last fired, and its threshold."""


@cached_njit(nogil=True, fastmath=True, error_model="numpy")
def _sense(
    light: Floats,
    pixels: Floats,
    lamps: np.float32,
    quick_gain: np.float32,
    slow_gain: np.float32,
    trail_share: np.float32,
) -> NDArray[np.intp]:
    """Advances every pixel's filters, and returns the pixels that have crossed a threshold."""
    quick, slow, sensed, before = pixels[QUICK], pixels[SLOW], pixels[SENSED], pixels[SENSED_BEFORE]
    reference, threshold, has_crossed = pixels[REFERENCE], pixels[THRESHOLD], np.empty(len(light), np.bool_)
    # Separate loops, because LLVM does not vectorise one over so many arrays.
    for pixel in range(len(light)):
        quick[pixel] += quick_gain * (light[pixel] + lamps - quick[pixel])
        slow[pixel] += slow_gain * (light[pixel] + lamps - slow[pixel])
    for pixel in range(len(light)):
        before[pixel] = sensed[pixel]
        sensed[pixel] = quick[pixel] + trail_share * (slow[pixel] - quick[pixel])
    for pixel in range(len(light)):
        has_crossed[pixel] = abs(sensed[pixel] - reference[pixel]) >= threshold[pixel]
    crossed, count = np.empty(len(light), np.intp), 0
    for pixel in range(len(light)):
        crossed[count] = pixel
        count += has_crossed[pixel]
    return crossed[:count]


@cached_njit(nogil=True, error_model="numpy")
def _emit(
    rng: Generator,
    crossed: NDArray[np.intp],
    pixels: Floats,
    owners_before: NDArray[np.int8],
    owners: NDArray[np.int8],
    fire_probability: float,
    max_burst: int,
    clump_spread: float,
    start_us: int,
    end_us: int,
    fired: Events,
    fired_owners: NDArray[np.int8],
) -> int:
    """Writes an event for each crossing to `fired`, and returns how many there are.

    An event's time is when the sensed level, taken as linear between the two instants, passes the threshold. If
    `clump_spread` is not negative, it is instead random within that last share of the span.
    """
    count = 0
    for pixel in crossed:
        y, x = divmod(np.uint32(pixel), np.uint32(owners.shape[1]))
        sensed, before, level = pixels[SENSED, pixel], pixels[SENSED_BEFORE, pixel], pixels[REFERENCE, pixel]
        crossings = int(abs(sensed - level) / pixels[THRESHOLD, pixel])
        stride = pixels[THRESHOLD, pixel] * np.sign(sensed - level)
        pixels[REFERENCE, pixel] += crossings * stride
        left = max_burst
        for crossing in range(1, crossings + 1):
            # One draw decides both whether the pixel fires and, in a clump, when.
            draw = rng.random() / fire_probability
            if draw >= 1 or not left:
                continue
            if clump_spread >= 0:
                share = 1 - clump_spread * draw
            else:
                share = (level + crossing * stride - before) / (sensed - before) if sensed != before else draw
            event = fired[count]
            event["t_us"] = start_us + int(min(max(share, 0.0), 0.99999) * (end_us - start_us))
            event["x"], event["y"], event["on"] = x, y, stride > 0
            fired_owners[count] = owners[y, x] if owners[y, x] >= 0 else owners_before[y, x]
            count, left = count + 1, left - 1
    return count
