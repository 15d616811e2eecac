"""What objects are made of: textured plates and ellipsoids in three dimensions, some of which swing or flap."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from evtrack.simulator.materials import ELLIPSE, OUTLINE_COUNT, RECTANGLE, ROUNDED, TEXTURE_COUNT, TEXTURE_PX
from evtrack.simulator.motion import log_uniform

QUARTER_TURN = np.pi / 2


@dataclass(frozen=True)
class Surface:
    level: float
    """Log intensity."""
    texture: int
    contrast: float
    texels_per_unit: float
    origin_texels: complex
    shading: float = 0
    """How much the log intensity changes as the surface turns to the light."""
    opacity: float = 1


@dataclass(frozen=True)
class Part:
    """A plate or an ellipsoid. Lengths are in units of the body's size; positions are x + iy from its centre.

    The part is turned about its own x axis by `tilt`, about y by `lift`, and about z by `angle`, in that order.
    """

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
    half_depth: float = 0
    """Above zero, the part is an ellipsoid, and has no outline of its own."""
    joint_z: float = 0
    """Towards the camera."""
    tilt: float = 0
    lift: float = 0
    flap: float = 0
    """Amplitude of the lift's oscillation."""
    fidget: float = 0
    """How far the angle follows the body's fidgeting, which goes on while the body stands."""


def random_surface(rng: Generator, size_px: float) -> Surface:
    is_plain = rng.random() < 0.35
    return Surface(
        level=rng.choice([-1, 1]) * (rng.uniform(1.4, 3) if rng.random() < 0.08 else rng.uniform(0.3, 1.5)),
        texture=int(rng.integers(TEXTURE_COUNT)),
        contrast=log_uniform(rng, 0.02, 0.25) if is_plain else rng.uniform(0.2, 0.9),
        texels_per_unit=size_px * log_uniform(rng, 0.4, 1.8),
        origin_texels=complex(*rng.uniform(0, TEXTURE_PX, 2)),
        shading=rng.uniform(0, 0.8),
    )


def random_body(rng: Generator, size_px: float) -> list[Part]:
    """Of parts at one depth, the later one is in front."""
    builders = [_ball, _slab, _blob, _cluster, _vehicle, _figure, _star, winged_body, insect_body]
    odds = [0.13, 0.13, 0.1, 0.12, 0.12, 0.12, 0.06, 0.14, 0.08]
    return builders[rng.choice(len(builders), p=odds)](rng, size_px)


def refinished(body: list[Part], **changes: Any) -> list[Part]:
    """The body with these fields of every surface changed."""
    return [replace(part, surface=replace(part.surface, **changes)) for part in body]


def is_solid(body: list[Part]) -> bool:
    """Whether it still shows when seen from the side."""
    return any(part.in_box and (part.half_depth or part.tilt) for part in body)


def with_carrier(rng: Generator, body: list[Part], size_px: float) -> list[Part]:
    """The body, held by a limb or a rod, or set on something larger; none of them belongs in its box."""
    surface = random_surface(rng, size_px)
    if rng.random() < 0.18:
        half_size, offset = complex(*rng.uniform(0.6, 1.8, 2)), complex(*rng.uniform(-0.9, 0.9, 2))
        return [Part(_any_outline(rng), surface, half_size, offset, in_box=False, joint_z=-0.2 * is_solid(body)), *body]
    heading = rng.uniform(0, 2 * np.pi)
    half_size = body[0].half_size
    grip = complex(np.cos(heading) * half_size.real, np.sin(heading) * half_size.imag) * rng.uniform(0.7, 1.3)
    length, girth = rng.uniform(0.6, 2), log_uniform(rng, 0.015, 0.45)
    limb = Part(ROUNDED, surface, complex(length, girth), grip, length, heading + rng.normal(0, 0.4), in_box=False)
    limb = replace(limb, swing=rng.uniform(0, 0.3))
    if girth < 0.06:
        return [limb, *body]
    hand = Part(_any_outline(rng), surface, complex(*rng.uniform(0.1, 0.45, 2)), grip, in_box=False)
    return [limb, *body, hand] if rng.random() < 0.4 else [limb, hand, *body]


def winged_body(rng: Generator, size_px: float) -> list[Part]:
    """A bird, a bat or an aircraft, heading along x."""
    trunk = random_surface(rng, size_px)
    wing = trunk if rng.random() < 0.7 else random_surface(rng, size_px)
    length, girth = rng.uniform(0.3, 0.55), rng.uniform(0.07, 0.18)
    half_size, outline = complex(rng.uniform(0.22, 0.42), rng.uniform(0.08, 0.24)), _any_outline(rng)
    sweep, lift, flap = rng.uniform(-0.1, 0.6), rng.uniform(-0.2, 0.8), rng.uniform(0.2, 1) * (rng.random() < 0.65)
    wings = [
        Part(outline, wing, half_size, 0, half_size.real, side * (QUARTER_TURN + sweep), lift=lift, flap=flap)
        for side in (-1, 1)
    ]
    tail = Part(_any_outline(rng), wing, complex(*rng.uniform(0.06, 0.2, 2)), -length, tilt=rng.uniform(0, 1.5))
    head = _ellipsoid(trunk, 0.7 * girth, 0.7 * girth, 0.7 * girth, length)
    return [_ellipsoid(trunk, length, girth, girth), head, tail, *wings]


def insect_body(rng: Generator, size_px: float) -> list[Part]:
    """A walking animal seen from above, heading along x, with thin legs, and wings or a tail that it fidgets with."""
    shell, length, girth = random_surface(rng, size_px), rng.uniform(0.35, 0.55), rng.uniform(0.1, 0.22)
    leg, wing = complex(rng.uniform(0.1, 0.24), log_uniform(rng, 0.01, 0.04)), complex(0.3, rng.uniform(0.03, 0.13))
    faint, spread = replace(shell, level=shell.level * rng.uniform(0.3, 1)), rng.uniform(0.1, 0.5)
    parts = [_ellipsoid(shell, length, girth, girth), _ellipsoid(shell, 0.6 * girth, 0.8 * girth, 0.6 * girth, length)]
    for side in (-1, 1):
        for pair in range(-1, rng.integers(1, 3)):
            joint, angle = complex(0.3 * pair * length, 0.6 * side * girth), side * (QUARTER_TURN - 0.7 * pair)
            twitch = rng.normal(0, 0.5) * (rng.random() < 0.4)
            parts.append(Part(ROUNDED, faint, leg, joint, leg.real, angle, 0.35 * (-1) ** pair, fidget=twitch))
        fidget = side * rng.uniform(0, 1.1) * (rng.random() < 0.7)
        parts.append(Part(ELLIPSE, faint, wing, 0.1, 0.3, side * (np.pi - spread), joint_z=girth, fidget=-fidget))
    return parts


def _any_outline(rng: Generator) -> int:
    return int(rng.integers(OUTLINE_COUNT))


def _half_size(aspect: float) -> complex:
    return complex(np.sqrt(aspect), 1 / np.sqrt(aspect)) / 2


def _ellipsoid(surface: Surface, half_w: float, half_h: float, half_depth: float, joint: complex = 0) -> Part:
    return Part(ELLIPSE, surface, complex(half_w, half_h), joint, half_depth=half_depth)


def _cuboid(surface: Surface, half_size: complex, half_depth: float, joint: complex = 0) -> list[Part]:
    w, h = half_size.real, half_size.imag
    return [
        face
        for side in (-1, 1)
        for face in (
            Part(RECTANGLE, surface, half_size, joint, joint_z=side * half_depth),
            Part(RECTANGLE, surface, complex(half_depth, h), joint + side * w, lift=QUARTER_TURN),
            Part(RECTANGLE, surface, complex(w, half_depth), joint + side * h * 1j, tilt=QUARTER_TURN),
        )
    ]


def _ball(rng: Generator, size_px: float) -> list[Part]:
    half_size, surface = _half_size(np.exp(rng.normal(0, 0.15))), random_surface(rng, size_px)
    return [Part(ELLIPSE, surface, half_size, half_depth=0.5 * (rng.random() < 0.6))]


def _slab(rng: Generator, size_px: float) -> list[Part]:
    half_size, surface = _half_size(log_uniform(rng, 0.25, 4)), random_surface(rng, size_px)
    if rng.random() < 0.35:
        return _cuboid(surface, half_size, log_uniform(rng, 0.08, 0.5))
    parts = [Part(int(rng.choice([RECTANGLE, ROUNDED])), surface, half_size)]
    if rng.random() < 0.4:
        parts.append(Part(RECTANGLE, random_surface(rng, size_px), half_size * rng.uniform(0.6, 0.92)))
    return parts


def _blob(rng: Generator, size_px: float) -> list[Part]:
    return [Part(_any_outline(rng), random_surface(rng, size_px), _half_size(log_uniform(rng, 0.33, 3)))]


def _cluster(rng: Generator, size_px: float) -> list[Part]:
    core, solid = _half_size(log_uniform(rng, 0.4, 2.5)) * 0.75, float(rng.random() < 0.6)
    parts = [Part(_any_outline(rng), random_surface(rng, size_px), core, half_depth=solid * rng.uniform(0.1, 0.4))]
    for _ in range(rng.integers(1, 5)):
        joint = complex(rng.uniform(-1, 1) * core.real, rng.uniform(-1, 1) * core.imag)
        part = Part(_any_outline(rng), random_surface(rng, size_px), complex(*rng.uniform(0.07, 0.3, 2)), joint)
        joint_z, tilt, lift = solid * rng.normal(0, [0.2, 1, 1])
        parts.append(replace(part, swing=rng.normal(0, 0.4), joint_z=joint_z, tilt=tilt, lift=lift))
    return parts


def _vehicle(rng: Generator, size_px: float) -> list[Part]:
    whole = _half_size(rng.uniform(1.6, 3.6))
    w, h = whole.real, whole.imag
    paint, glass, tyre = (random_surface(rng, size_px) for _ in range(3))
    half_depth = h * rng.uniform(0.9, 1.3)
    wheels = [
        Part(ELLIPSE, tyre, 0.38 * h * (1 + 1j), complex(end * w, 0.62 * h), swing=1, joint_z=side * half_depth)
        for end in (-0.6, 0.6)
        for side in (-1.05, 1.05)
    ]
    cabin = _ellipsoid(glass, rng.uniform(0.5, 0.9) * w, 0.85 * h, 0.95 * half_depth, -0.15j * h)
    return [*_cuboid(paint, complex(w, 0.45 * h), half_depth, 0.25j * h), cabin, *wheels]


def _figure(rng: Generator, size_px: float) -> list[Part]:
    skin, shirt, trousers = (random_surface(rng, size_px) for _ in range(3))
    girth, stride = rng.uniform(0.14, 0.26), log_uniform(rng, 0.03, 0.5)
    parts = [_ellipsoid(shirt, girth, 0.4, 1.2 * girth, -0.22j), _ellipsoid(skin, 0.1, 0.12, 0.1, -0.7j)]
    for side in (-1, 1):
        leg, arm = _ellipsoid(trousers, 0.5 * girth, 0.48, 0.5 * girth), _ellipsoid(shirt, 0.06, 0.34, 0.06, -0.5j)
        parts.append(replace(leg, arm=0.4j, swing=side * stride, joint_z=0.55 * side * girth))
        wave = rng.normal(0, 1) * (rng.random() < 0.2)
        parts.append(replace(arm, arm=0.3j, swing=-side * stride, joint_z=1.2 * side * girth, fidget=wave))
    return parts


def _star(rng: Generator, size_px: float) -> list[Part]:
    """A small core with limbs that swing or spin, like a drone's."""
    surface, limbs = random_surface(rng, size_px), int(rng.integers(2, 7))
    length, girth, swing = rng.uniform(0.18, 0.32), log_uniform(rng, 0.025, 0.15), rng.uniform(0, 0.7)
    core = complex(*rng.uniform(0.12, 0.4, 2))
    parts = [Part(_any_outline(rng), random_surface(rng, size_px), core, half_depth=0.15 * (rng.random() < 0.6))]
    for limb in range(limbs):
        angle = 2 * np.pi * limb / limbs + rng.normal(0, 0.3)
        parts.append(Part(ELLIPSE, surface, complex(length, girth), 0, 1.2 * length, angle, swing * (-1) ** limb))
    return parts
