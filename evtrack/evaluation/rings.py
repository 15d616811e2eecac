"""A synthetic scene with many targets: rings on a grid, each of which circles round its own place."""

import numpy as np

from evtrack.boxes import Box
from evtrack.events import Events, make_events

WIDTH, HEIGHT, COLUMNS, SPACING_PX = 1280, 720, 8, 160
LAP_US = 2_000_000
RADIUS_PX, ORBIT_PX, EVENTS_PER_RING_S = 16, 45, 30_000


def _centres(ring: np.ndarray, t_us: np.ndarray | int) -> np.ndarray:
    places = SPACING_PX * (ring % COLUMNS + 0.5 + 1j * (ring // COLUMNS + 0.5))
    return places + ORBIT_PX * np.exp(1j * (ring + 2 * np.pi * t_us / LAP_US))


def ring_boxes(rings: int, t_us: int) -> list[Box]:
    side_px = 2 * RADIUS_PX + 2
    return [Box.around(at.real, at.imag, side_px, side_px) for at in _centres(np.arange(rings), t_us).tolist()]


def rings_lap(rings: int, stop_us: int | None = None) -> Events:
    """One lap of up to 32 rings. A tenth of the events are noise, which goes on if the rings slow down to a stop."""
    rng, count = np.random.default_rng(0), rings * EVENTS_PER_RING_S * LAP_US // 1_000_000
    t_us = np.arange(count) * LAP_US // count
    pace = np.ones(count) if stop_us is None else np.clip(2 - 2 * t_us / stop_us, 0, 1)
    rims = (RADIUS_PX - rng.uniform(0, 3, count)) * np.exp(2j * np.pi * rng.random(count))
    on_rings = _centres(rng.integers(rings, size=count), pace.cumsum() * LAP_US / count) + rims
    noise, is_noise = rng.uniform(0, WIDTH, count) + 1j * rng.uniform(0, HEIGHT, count), rng.random(count) < 0.1
    points, fires = np.where(is_noise, noise, on_rings), is_noise | (rng.random(count) < pace)
    return make_events(t_us[fires], points.real[fires], points.imag[fires], rng.random(fires.sum()) < 0.5)
