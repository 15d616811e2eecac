"""What objects are made of: textured parts, some of which swing."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evtrack.training.simulator.materials import ELLIPSE, OUTLINE_COUNT, RECTANGLE, ROUNDED, TEXTURE_COUNT, TEXTURE_PX
from evtrack.training.simulator.motion import log_uniform


@dataclass(frozen=True)
class Surface:
    level: float
    """Log intensity."""
    texture: int
    contrast: float
    texels_per_unit: float
    origin_texels: complex


@dataclass(frozen=True)
class Part:
    """Lengths are in units of the body's size; positions are x + iy from its centre."""

    outline: int
    surface: Surface
    half_size: complex
    joint: complex = 0
    arm: complex = 0
    """From the joint to the part's centre, before it is turned."""
    angle: float = 0
    swing: float = 0
    """Amplitude of the angle's oscillation; its sign sets the phase."""
    in_box: bool = True
    """False for whatever carries the object: a hand, a stand, the larger thing that it is a part of."""


def random_surface(rng: Generator, size_px: float) -> Surface:
    return Surface(
        level=rng.choice([-1, 1]) * rng.uniform(0.2, 1.4),
        texture=int(rng.integers(TEXTURE_COUNT)),
        contrast=log_uniform(rng, 0.03, 0.25) if rng.random() < 0.3 else rng.uniform(0.2, 0.9),
        texels_per_unit=size_px * log_uniform(rng, 0.5, 1.8),
        origin_texels=complex(*rng.uniform(0, TEXTURE_PX, 2)),
    )


def random_body(rng: Generator, size_px: float) -> list[Part]:
    """Parts from back to front."""
    builders = [_ball, _slab, _blob, _cluster, _vehicle, _figure, _insect]
    return builders[rng.choice(len(builders), p=[0.17, 0.17, 0.14, 0.14, 0.11, 0.15, 0.12])](rng, size_px)


def with_carrier(rng: Generator, body: list[Part], size_px: float) -> list[Part]:
    """The body, held by a limb or set on something larger; neither belongs in its box."""
    surface = random_surface(rng, size_px)
    if rng.random() < 0.3:
        half_size, offset = complex(*rng.uniform(0.6, 1.8, 2)), complex(*rng.uniform(-0.9, 0.9, 2))
        return [Part(_any_outline(rng), surface, half_size, offset, in_box=False), *body]
    heading = rng.uniform(0, 2 * np.pi)
    half_size = body[0].half_size
    grip = complex(np.cos(heading) * half_size.real, np.sin(heading) * half_size.imag) * rng.uniform(0.7, 1.3)
    length, girth = rng.uniform(0.6, 2), log_uniform(rng, 0.06, 0.45)
    limb = Part(ROUNDED, surface, complex(length, girth), grip, length, heading + rng.normal(0, 0.4), in_box=False)
    limb = replace(limb, swing=rng.uniform(0, 0.3))
    hand = Part(_any_outline(rng), surface, complex(*rng.uniform(0.1, 0.45, 2)), grip, in_box=False)
    return [limb, *body, hand] if rng.random() < 0.4 else [limb, hand, *body]


def _any_outline(rng: Generator) -> int:
    return int(rng.integers(OUTLINE_COUNT))


def _half_size(aspect: float) -> complex:
    return complex(np.sqrt(aspect), 1 / np.sqrt(aspect)) / 2


def _ball(rng: Generator, size_px: float) -> list[Part]:
    return [Part(ELLIPSE, random_surface(rng, size_px), _half_size(np.exp(rng.normal(0, 0.15))))]


def _slab(rng: Generator, size_px: float) -> list[Part]:
    half_size = _half_size(log_uniform(rng, 0.3, 3.3))
    parts = [Part(int(rng.choice([RECTANGLE, ROUNDED])), random_surface(rng, size_px), half_size)]
    if rng.random() < 0.4:
        parts.append(Part(RECTANGLE, random_surface(rng, size_px), half_size * rng.uniform(0.6, 0.92)))
    return parts


def _blob(rng: Generator, size_px: float) -> list[Part]:
    return [Part(_any_outline(rng), random_surface(rng, size_px), _half_size(log_uniform(rng, 0.33, 3)))]


def _cluster(rng: Generator, size_px: float) -> list[Part]:
    core = _half_size(log_uniform(rng, 0.4, 2.5)) * 0.75
    parts = [Part(_any_outline(rng), random_surface(rng, size_px), core)]
    for _ in range(rng.integers(1, 5)):
        joint = complex(rng.uniform(-1, 1) * core.real, rng.uniform(-1, 1) * core.imag)
        half_size = complex(*rng.uniform(0.07, 0.3, 2))
        parts.append(Part(_any_outline(rng), random_surface(rng, size_px), half_size, joint, swing=rng.normal(0, 0.4)))
    return parts


def _vehicle(rng: Generator, size_px: float) -> list[Part]:
    whole = _half_size(rng.uniform(1.3, 3.6))
    w, h = whole.real, whole.imag
    paint, tyre = random_surface(rng, size_px), random_surface(rng, size_px)
    cabin = complex(rng.uniform(0.4, 0.8) * w, 0.55 * h)
    return [
        Part(int(rng.choice([ELLIPSE, ROUNDED])), random_surface(rng, size_px), cabin, -0.45j * h),
        Part(ROUNDED, paint, complex(w, 0.5 * h), 0.25j * h),
        *(Part(ELLIPSE, tyre, 0.38 * h * (1 + 1j), complex(side * 0.6 * w, 0.62 * h), swing=3) for side in (-1, 1)),
    ]


def _figure(rng: Generator, size_px: float) -> list[Part]:
    skin, shirt, trousers = (random_surface(rng, size_px) for _ in range(3))
    girth, stride = rng.uniform(0.12, 0.24), log_uniform(rng, 0.03, 0.5)
    parts = [Part(ROUNDED, shirt, complex(girth, 0.32), -0.25j), Part(ELLIPSE, skin, 0.1 + 0.12j, -0.68j)]
    for side in (-1, 1):
        leg, arm = complex(0.45 * girth, 0.42), complex(0.3 * girth, 0.32)
        parts.append(Part(ROUNDED, trousers, leg, side * girth / 2, 0.42j, swing=side * stride))
        parts.append(Part(ROUNDED, shirt, arm, complex(side * girth, -0.5), 0.32j, -0.15 * side, -side * stride))
    return parts


def _insect(rng: Generator, size_px: float) -> list[Part]:
    """Also a bird or a drone: a small core with flapping or spinning limbs."""
    surface, limbs = random_surface(rng, size_px), int(rng.integers(2, 7))
    length, girth, flap = rng.uniform(0.18, 0.32), log_uniform(rng, 0.025, 0.15), rng.uniform(0, 0.7)
    parts = [Part(_any_outline(rng), random_surface(rng, size_px), complex(*rng.uniform(0.12, 0.4, 2)))]
    for limb in range(limbs):
        angle = 2 * np.pi * limb / limbs + rng.normal(0, 0.3)
        parts.append(Part(ELLIPSE, surface, complex(length, girth), 0, 1.2 * length, angle, flap * (-1) ** limb))
    return parts
