"""A frame camera behind the same lens as the event sensor, with motion blur, bad exposure and noise."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evtrack.events import CameraFrame
from evtrack.simulator.motion import log_uniform
from evtrack.simulator.render import Renderer
from evtrack.simulator.scene import Scene

BLUR_INSTANTS = 3


@dataclass(frozen=True)
class CameraTraits:
    interval_steps: float = 4
    exposure_steps: float = 0.5
    gain: float = 0.3
    """The share of full scale that a log intensity of zero gives."""
    gamma: float = 0.7
    noise_levels: float = 1.5
    tint: tuple[float, ...] = ()
    """Empty for a grey camera; else how much the red, green and blue contrast differ from the events'."""

    @classmethod
    def random(cls, rng: Generator) -> "CameraTraits":
        interval_steps = 1 if rng.random() < 0.35 else log_uniform(rng, 1, 12)
        badly_exposed = rng.random() < 0.2
        return cls(
            interval_steps=interval_steps,
            exposure_steps=min(log_uniform(rng, 0.05, 1) * interval_steps, 3),
            gain=log_uniform(rng, 0.004, 6) if badly_exposed else log_uniform(rng, 0.1, 0.6),
            gamma=rng.uniform(0.45, 1),
            noise_levels=log_uniform(rng, 0.4, 5),
            tint=tuple(rng.normal(0, 0.3, 3)) if rng.random() < 0.5 else (),
        )


def photograph(rng: Generator, scene: Scene, traits: CameraTraits, time_steps: float, step_us: int) -> CameraFrame:
    """The frame whose exposure ends at `time_steps`."""
    render = Renderer(scene)
    instants = time_steps - traits.exposure_steps * (np.arange(BLUR_INSTANTS) + 0.5) / BLUR_INSTANTS
    light = np.mean([np.exp(render(max(0, instant))[0]) for instant in instants], axis=0)
    if traits.tint:
        light = light[..., None] ** (1 + np.array(traits.tint, np.float32))
    levels = 255 * (traits.gain * light) ** traits.gamma + traits.noise_levels * rng.standard_normal(light.shape, "f4")
    return CameraFrame(round(time_steps * step_us), levels.clip(0, 255).astype(np.uint8))
