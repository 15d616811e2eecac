"""A synthetic scene with many targets: rings on a grid, each of which circles round its own place."""

import numpy as np
from common import LAP_US

from evtrack.boxes import Box
from evtrack.events import Events, make_events

WIDTH, HEIGHT, COLUMNS, SPACING_PX = 1280, 720, 8, 160
RADIUS_PX, ORBIT_PX, EVENTS_PER_RING_S = 16, 45, 30_000


def _centres(ring: np.ndarray, t_us: np.ndarray | int) -> np.ndarray:
    places = SPACING_PX * (ring % COLUMNS + 0.5 + 1j * (ring // COLUMNS + 0.5))
    return places + ORBIT_PX * np.exp(1j * (ring + 2 * np.pi * t_us / LAP_US))


def ring_boxes(rings: int, t_us: int) -> list[Box]:
    side_px = 2 * RADIUS_PX + 2
    return [Box.around(at.real, at.imag, side_px, side_px) for at in _centres(np.arange(rings), t_us).tolist()]


def rings_lap(rings: int) -> Events:
    """One lap of up to 32 rings. A tenth of the events are noise."""
    rng, count = np.random.default_rng(0), rings * EVENTS_PER_RING_S * LAP_US // 1_000_000
    t_us = np.arange(count) * LAP_US // count
    rims = (RADIUS_PX - rng.uniform(0, 3, count)) * np.exp(2j * np.pi * rng.random(count))
    noise = rng.uniform(0, WIDTH, count) + 1j * rng.uniform(0, HEIGHT, count)
    points = np.where(rng.random(count) < 0.1, noise, _centres(rng.integers(rings, size=count), t_us) + rims)
    return make_events(t_us, points.real, points.imag, rng.random(count) < 0.5)
