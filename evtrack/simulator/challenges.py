"""A fixed suite of scenes that training never sees, each built round one difficulty."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from evtrack.simulator.bodies import random_body, random_surface, winged_body
from evtrack.simulator.motion import Series, bounce, log_uniform, travel, wander
from evtrack.simulator.random_scenes import CameraPath, animals, camera_path, furniture, tumbling
from evtrack.simulator.scene import NO_OBJECT, Course, Scene, SceneBuilder, plain_course

WIDTH, HEIGHT, STEPS = 240, 180, 80
ROOM = complex(WIDTH, HEIGHT)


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
    turn_rate: float = 0
    """Above zero, the target has wings, and turns in depth by this many radians a step."""
    animals: bool = False
    """The target and the others are animals of one kind that touch, pause and fidget."""
    furniture: int = 0
    """Above zero, the target stands still among so many things, before a busy background."""
    sensor: dict[str, Any] = field(default_factory=dict)
    """Traits that replace the random ones."""


CHALLENGES = {
    "small target": Challenge(size_px=(6, 12), speed=0.16),
    "fast motion": Challenge(speed=0.45),
    "clutter": Challenge(others=6),
    "look-alikes": Challenge(others=3, look_alikes=True),
    "camera motion": Challenge(pan_px=1.5),
    "deformation": Challenge(deformation=0.3),
    "occlusion": Challenge(occluder=True),
    "stop and go": Challenge(others=2, halts=True),
    "flicker": Challenge(sensor={"flicker": 0.12, "flicker_steps": 1.7}),
    "lone bird": Challenge(size_px=(9, 20), speed=0.35, others=0, turn_rate=0.05, sensor={"fire_probability": 0.25}),
    "turning": Challenge(size_px=(28, 55), turn_rate=0.15),
    "touching": Challenge(animals=True),
    "dense clutter": Challenge(pan_px=6, furniture=14),
    "clumps": Challenge(speed=0.2, sensor={"clumps_per_step": 1, "max_burst": 1}),
}


def challenge_scene(rng: Generator, challenge: Challenge) -> Scene:
    """Object 0 is the target."""
    keyframes, size_px = STEPS + 1, log_uniform(rng, *challenge.size_px)
    builder, ones = SceneBuilder(WIDTH, HEIGHT, blur_px=1.2), np.ones(keyframes)
    contrast = log_uniform(rng, 0.5, 1) if challenge.furniture else log_uniform(rng, 0.1, 0.5)
    background = replace(random_surface(rng, 1), contrast=contrast, texels_per_unit=0.7)
    if challenge.furniture:
        camera = camera_path(rng, keyframes, ROOM, challenge.pan_px)
    else:
        camera = CameraPath(travel(rng, ones, challenge.pan_px), 0 * ones, ones)
    builder.add_background(background, *camera)
    if challenge.animals:
        layers = animals(rng, keyframes, ROOM, size_px, 1 + challenge.others)
    else:
        layers = furniture(rng, ROOM, size_px, camera, challenge.furniture)
    for layer in sorted(layers, key=lambda layer: layer.order):
        builder.add_body(layer.body, layer.course, layer.object_index)
    if challenge.furniture:
        course = plain_course(camera.carry(ROOM / 2, ROOM / 2, 1.15), size_px * camera.zoom, camera.angle)
        builder.add_body(random_body(rng, size_px), course, 0)
    elif not challenge.animals:
        _add_roaming_bodies(rng, builder, challenge, size_px)
    return builder.build()


def _add_roaming_bodies(rng: Generator, builder: SceneBuilder, challenge: Challenge, size_px: float) -> None:
    keyframes = STEPS + 1

    def roaming(own_px: float, speed_px: float) -> Course:
        start = complex(rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT))
        path: Series = bounce(start + travel(rng, np.ones(keyframes), speed_px), WIDTH, HEIGHT, 0.8 * own_px)
        size, stretch, angle = (challenge.deformation * wander(rng, keyframes, 12) for _ in range(3))
        gait = np.sin(rng.uniform(0.2, 0.9) * np.arange(keyframes))
        return plain_course(path, own_px * np.exp(size), 3 * angle, gait)._replace(stretch=np.exp(stretch))

    body = winged_body(rng, size_px) if challenge.turn_rate else random_body(rng, size_px)
    course = roaming(size_px, challenge.speed * size_px)
    if challenge.turn_rate:
        course = tumbling(rng, course, challenge.turn_rate)
    if challenge.halts:
        course = course.halted(range(20, 45)).halted(range(58, 70))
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
