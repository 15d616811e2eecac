"""A fixed suite of scenes that training never sees, each built round one difficulty."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evtrack.training.simulator.bodies import random_body, random_surface
from evtrack.training.simulator.motion import Series, bounce, log_uniform, travel, wander
from evtrack.training.simulator.scene import NO_OBJECT, Course, Scene, SceneBuilder
from evtrack.training.simulator.scripts import plain_course

WIDTH, HEIGHT, STEPS = 240, 180, 80


@dataclass(frozen=True)
class Challenge:
    size_px: tuple[float, float] = (20, 44)
    speed: float = 0.09
    """In target sizes a step."""
    others: int = 1
    look_alikes: bool = False
    pan_px: float = 0
    deformation: float = 0.05
    occluder: bool = False
    halts: bool = False
    flicker: float = 0


CHALLENGES = {
    "small target": Challenge(size_px=(6, 12), speed=0.16),
    "fast motion": Challenge(speed=0.45),
    "clutter": Challenge(others=6),
    "look-alikes": Challenge(others=3, look_alikes=True),
    "camera motion": Challenge(pan_px=1.5),
    "deformation": Challenge(deformation=0.3),
    "occlusion": Challenge(occluder=True),
    "stop and go": Challenge(others=2, halts=True),
    "flicker": Challenge(flicker=0.12),
}


def challenge_scene(rng: Generator, challenge: Challenge) -> Scene:
    """Object 0 is the target."""
    keyframes, size_px = STEPS + 1, log_uniform(rng, *challenge.size_px)
    builder, ones = SceneBuilder(WIDTH, HEIGHT, blur_px=1.2), np.ones(keyframes)
    background = replace(random_surface(rng, 1), level=0, contrast=log_uniform(rng, 0.1, 0.5), texels_per_unit=0.7)
    glow = challenge.flicker * wander(rng, keyframes, 0.7)
    builder.add_background(background, travel(rng, ones, challenge.pan_px), 0 * ones, ones, glow)

    def roaming(own_px: float, speed_px: float) -> Course:
        start = complex(rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT))
        path: Series = bounce(start + travel(rng, ones, speed_px), WIDTH, HEIGHT, 0.8 * own_px)
        size, stretch, angle = (challenge.deformation * wander(rng, keyframes, 12) for _ in range(3))
        gait = np.sin(rng.uniform(0.2, 0.9) * np.arange(keyframes))
        return plain_course(path, own_px * np.exp(size), 3 * angle, gait)._replace(stretch=np.exp(stretch))

    body, course = random_body(rng, size_px), roaming(size_px, challenge.speed * size_px)
    course = course.halted(range(20, 45)).halted(range(58, 70)) if challenge.halts else course
    for index in range(1, challenge.others + 1):
        own_px = size_px * np.exp(rng.normal(0, 0.05 if challenge.look_alikes else 0.3))
        other = body if challenge.look_alikes else random_body(rng, own_px)
        builder.add_body(other, roaming(own_px, Challenge.speed * own_px), index)
    builder.add_body(body, course, 0)
    if challenge.occluder:
        # It sweeps over the target at the halfway step.
        sweep = (np.arange(keyframes) - STEPS // 2) * 0.2 * size_px * np.exp(2j * np.pi * rng.random())
        builder.add_body(
            random_body(rng, 1.3 * size_px), plain_course(course.centre[STEPS // 2] + sweep, 1.3 * size_px), NO_OBJECT
        )
    return builder.build()
