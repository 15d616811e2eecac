"""Scenes that follow a script: the demo, an arena, and a target that rests, resumes, leaves and returns."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evtrack.simulator.bodies import Part, Surface, insect_body, random_body, random_surface
from evtrack.simulator.materials import ELLIPSE, ROUNDED
from evtrack.simulator.motion import Series, bounce, bursts, log_uniform, sway, travel, wander
from evtrack.simulator.random_scenes import walking
from evtrack.simulator.scene import Course, Scene, SceneBuilder, plain_course

START_STEPS = 10


def _still_stage(width: int, height: int, steps: int, surface: Surface) -> SceneBuilder:
    builder, zero = SceneBuilder(width, height, blur_px=1.2), np.zeros(steps + 1)
    builder.add_background(surface, zero.astype(complex), zero, zero + 1)
    return builder


def demo_scene(steps: int) -> Scene:
    """On 346×260: a moth flies a figure of eight past a ball and a block, and settles for a moment."""
    time = np.linspace(0, 1, steps + 1)
    builder = _still_stage(346, 260, steps, Surface(0, 3, 0.15, 1, 0))
    ball, block = Surface(1.0, 5, 0.25, 20, 0), Surface(-0.9, 1, 0.3, 25, 0)
    builder.add_body(
        [Part(ELLIPSE, ball, 0.5 + 0.5j)], plain_course(bounce(300 + 40j + time * (-500 - 50j), 346, 260, 16), 26), 1
    )
    builder.add_body(
        [Part(ROUNDED, block, 0.7 + 0.35j)], plain_course(30 + 222j + 290 * time, 30, 0.3 * np.sin(9 * time)), 2
    )
    wing, trunk = Surface(-0.9, 2, 0.35, 30, 0), Surface(-1.3, 3, 0.2, 30, 0)
    wings = [Part(ELLIPSE, wing, 0.26 + 0.15j, 0.05, 0.27, side * 1.75, side * 0.22) for side in (-1, 1)]
    moth = [*wings, Part(ELLIPSE, trunk, 0.4 + 0.12j), Part(ELLIPSE, trunk, 0.1 + 0.1j, 0.42)]
    phase = 2 * np.pi * 1.15 * time - 1.1
    path = 173 + 120j + 115 * np.sin(phase) + 62j * np.sin(2 * phase)
    flight = plain_course(path, 36, np.unwrap(np.angle(np.gradient(path))), np.sin(1.3 * np.arange(steps + 1)))
    builder.add_body(moth, flight.halted(range(steps * 11 // 20, steps * 13 // 20)), 0)
    return builder.build()


def arena_scene(rng: Generator, count: int, steps: int) -> Scene:
    """On 346×260: identical insects that walk about, pause, fidget, and cross over one another."""
    room, size_px, keyframes = 346 + 260j, 24, steps + 1
    builder, body = _still_stage(346, 260, steps, Surface(0, 3, 0.1, 1, 0)), insect_body(rng, size_px)
    for index in range(count):
        pace = bursts(rng, keyframes)
        # They start apart and on the move, as an operator would choose the moment.
        pace[:START_STEPS] = 1
        start = room / 2 + 85 * np.exp(2j * np.pi * index / count)
        path = sway(start + travel(rng, pace, 0.1 * size_px), room.real, room.imag, size_px)
        builder.add_body(body, walking(rng, path, size_px, 0.07 * size_px), index)
    return builder.build()


class Episode(NamedTuple):
    scene: Scene
    rest: range
    """The steps in which object 0 stands still. Later it leaves the view, and comes back at another place."""
    leaves_from: int
    returns_from: int


def rest_and_return(rng: Generator, rest_steps: int, passers_by: int, width: int = 240, height: int = 180) -> Episode:
    """A still camera. The passers-by roam the whole time, also across the resting target."""
    size_px, moving_steps, away_steps = log_uniform(rng, 14, 40), 50, 100
    speed_px, room = max(1.0, rng.uniform(0.05, 0.15) * size_px), complex(width, height)

    def somewhere() -> complex:
        return complex(rng.uniform(0.25, 0.75) * width, rng.uniform(0.25, 0.75) * height)

    def roam(start: complex, steps: int, speed_px: float) -> Series:
        return bounce(start + travel(rng, np.ones(steps), speed_px), width, height, size_px)

    def line(start: complex, end: complex) -> Series:
        return np.linspace(start, end, max(2, round(abs(end - start) / (1.5 * speed_px))))[1:]

    def outside(inside: complex) -> complex:
        margin = 2 * size_px
        return complex(
            rng.choice(
                [
                    complex(-margin, inside.imag),
                    complex(width + margin, inside.imag),
                    complex(inside.real, -margin),
                    complex(inside.real, height + margin),
                ]
            )
        )

    before = roam(somewhere(), 2 * moving_steps, speed_px)
    leaving, back = line(before[-1], outside(before[-1])), somewhere()
    entering = line(entry := outside(back), back)
    # Halfway through its absence it shrinks to nothing and changes sides, so that it never sweeps across the view.
    away = np.concatenate([np.full(away_steps // 2, leaving[-1]), np.full(away_steps // 2, entry)])
    path = np.concatenate([before, leaving, away, entering, roam(back, moving_steps, speed_px)])
    keyframes = len(path) + rest_steps
    path = np.concatenate([path, np.full(rest_steps, path[-1])])
    sizes_px = np.full(keyframes, size_px)
    swap = len(before) + len(leaving) + away_steps // 2
    sizes_px[swap - 1 : swap + 1] = 1e-3
    background = replace(random_surface(rng, 1), level=0, contrast=log_uniform(rng, 0.06, 0.5), texels_per_unit=1)
    builder = _still_stage(width, height, keyframes - 1, background)

    def lively(centre: Series, size_px: float | Series) -> Course:
        return plain_course(
            centre, size_px, 0.2 * wander(rng, keyframes, 20), np.sin(rng.uniform(0.2, 0.9) * np.arange(keyframes))
        )

    rest = range(moving_steps, moving_steps + rest_steps)
    builder.add_body(random_body(rng, size_px), lively(path, sizes_px).halted(rest), 0)
    for index in range(1, passers_by + 1):
        own_px = size_px * np.exp(rng.normal(0, 0.3))
        start = complex(rng.uniform(0, room.real), rng.uniform(0, room.imag))
        builder.add_body(random_body(rng, own_px), lively(roam(start, keyframes, speed_px), own_px), index)
    return Episode(builder.build(), rest, len(before) + rest_steps, swap + rest_steps)
