"""The fixed stock of outlines and surface textures that every scene is built from."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]

TEXTURE_PX = 256
TEXTURE_COUNT = 160
OUTLINE_PX = 64
# An outline spans [−1, 1]² in its own coordinates; its distance map reaches a little further, for soft edges.
OUTLINE_REACH = 1.25
OUTLINE_POINTS = 48

ELLIPSE, RECTANGLE, ROUNDED = 0, 1, 2
OUTLINE_COUNT = 96


class Materials(NamedTuple):
    textures: Floats
    """(count, 256, 256) log intensity, zero mean and at most unit spread; they wrap round."""
    depths: Floats
    """(count, 64, 64): distance inside each outline's edge, in its own coordinates; negative outside."""
    outlines: Floats
    """(count, 48, 2) points on each edge."""


@cache
def materials() -> Materials:
    rng = np.random.default_rng(0)
    textures = [_texture(rng, TEXTURE_PAINTERS[index % len(TEXTURE_PAINTERS)]) for index in range(TEXTURE_COUNT)]
    outlines = [_superellipse(2), _superellipse(40), _superellipse(5)]
    outlines += [_random_outline(rng) for _ in range(OUTLINE_COUNT - len(outlines))]
    return Materials(np.stack(textures), np.stack([_depth_map(outline) for outline in outlines]), np.stack(outlines))


def _superellipse(power: float) -> Floats:
    angles = np.linspace(0, 2 * np.pi, OUTLINE_POINTS, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    return (circle / np.linalg.norm(circle, ord=power, axis=1, keepdims=True)).astype(np.float32)


def _random_outline(rng: Generator) -> Floats:
    if rng.random() < 0.5:
        corners = int(rng.choice([3, 4, 6, 8, 12]))
        angles = (np.arange(corners) + rng.uniform(-0.35, 0.35, corners)) * 2 * np.pi / corners + rng.uniform(0, 7)
        vertices = rng.uniform(0.45, 1, corners) * np.exp(1j * angles)
        points = np.interp(
            np.arange(OUTLINE_POINTS) * corners / OUTLINE_POINTS, range(corners), vertices, period=corners
        )
    else:
        angles = np.linspace(0, 2 * np.pi, OUTLINE_POINTS, endpoint=False)
        ripple = sum(rng.normal(0, 0.35 / k) * np.cos(k * angles + rng.uniform(0, 7)) for k in range(2, 7))
        points = np.exp(ripple + 1j * angles)
    outline = np.stack([np.real(points), np.imag(points)], axis=1)
    return (2 * (outline - outline.min(0)) / np.ptp(outline, axis=0) - 1).astype(np.float32)


def _depth_map(outline: Floats) -> Floats:
    fine_px = 4 * OUTLINE_PX
    px_per_unit = fine_px / (2 * OUTLINE_REACH)
    inside = np.zeros((fine_px, fine_px), np.uint8)
    cv2.fillPoly(inside, [np.rint((outline + OUTLINE_REACH) * px_per_unit - 0.5).astype(np.int32)], 1)
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 5) - cv2.distanceTransform(1 - inside, cv2.DIST_L2, 5)
    return np.asarray(cv2.resize(depth / px_per_unit, (OUTLINE_PX, OUTLINE_PX), interpolation=cv2.INTER_AREA), "f4")


def _texture(rng: Generator, paint: Callable[[Generator, Floats], None]) -> Floats:
    canvas = np.zeros((TEXTURE_PX, TEXTURE_PX), np.float32)
    paint(rng, canvas)
    canvas += rng.uniform(0, 0.3) * _smooth_noise(rng, rng.uniform(1, 8))
    canvas = np.asarray(cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.5, 1.2)), np.float32)
    return (canvas - canvas.mean()) / max(1.0, float(canvas.std()))


def _smooth_noise(rng: Generator, sigma_px: float) -> Floats:
    frequencies = np.fft.fftfreq(TEXTURE_PX)
    gain = np.exp(-2 * (np.pi * sigma_px) ** 2 * (frequencies[:, None] ** 2 + frequencies**2))
    noise = np.fft.ifft2(np.fft.fft2(rng.normal(size=gain.shape)) * gain).real
    return (noise / noise.std()).astype(np.float32)


def _point(rng: Generator) -> tuple[int, int]:
    return int(rng.integers(TEXTURE_PX)), int(rng.integers(TEXTURE_PX))


def _heap_of_leaves(rng: Generator, canvas: Floats) -> None:
    """Overlapping shapes with a power-law size: the classic stand-in for the statistics of photographs."""
    smallest_px = rng.uniform(2, 12)
    for _ in range(int(rng.integers(60, 700))):
        radius_px = min(70, smallest_px / np.sqrt(rng.uniform(1e-3, 1)))
        points = np.array(_point(rng)) + radius_px * _random_outline(rng) * rng.uniform(0.4, 1, 2)
        cv2.fillPoly(canvas, [points.astype(np.int32)], rng.normal())


def _architecture(rng: Generator, canvas: Floats) -> None:
    for _ in range(int(rng.integers(15, 150))):
        x, y = _point(rng)
        w, h = np.exp(rng.uniform(0.5, 5, 2)).astype(int)
        canvas[max(0, y - h // 2) : y + h // 2 + 1, max(0, x - w // 2) : x + w // 2 + 1] = rng.normal()


def _strokes(rng: Generator, canvas: Floats) -> None:
    """Folds, wires and writing."""
    for _ in range(int(rng.integers(10, 120))):
        steps = np.cumsum(rng.normal(0, 1.5, (12, 2)), axis=0) + rng.normal(0, 3, 2)
        points = np.array(_point(rng)) + np.cumsum(steps, axis=0)
        cv2.polylines(canvas, [points.astype(np.int32)], False, rng.normal(0, 1.5), int(rng.integers(1, 5)))


def _clouds(rng: Generator, canvas: Floats) -> None:
    for sigma_px in (1.5, 4, 12):
        canvas += rng.uniform(0, 1) * _smooth_noise(rng, sigma_px)


def _patches(rng: Generator, canvas: Floats) -> None:
    canvas += 2 * (_smooth_noise(rng, rng.uniform(2, 10)) > rng.uniform(0, 1.2))


def _grid(rng: Generator, canvas: Floats) -> None:
    across, down = (np.arange(TEXTURE_PX) * rng.integers(4, 32) / TEXTURE_PX % 1 < rng.uniform(0.1, 0.5) for _ in "xy")
    canvas += 2 * across + rng.choice([0, 2]) * down[:, None]
    canvas *= 1 + 0.4 * _smooth_noise(rng, 15)


TEXTURE_PAINTERS = (_heap_of_leaves, _architecture, _strokes, _clouds, _heap_of_leaves, _patches, _strokes, _grid)
