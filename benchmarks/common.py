"""What the benchmarks share: side-by-side timing, and synthetic recordings of any size."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from evtrack.boxes import Box
from evtrack.evaluation.rings import LAP_US
from evtrack.events import Events, make_events
from evtrack.ingest.formats.aedat4.writer import Aedat4Writer

RING_RADIUS_PX = 30


def best_seconds(*contenders: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each one's shortest time. They take turns, after a first round that warms them up."""
    seconds = np.zeros((rounds + 1, len(contenders)))
    for index in np.ndindex(*seconds.shape):
        began_s = time.perf_counter()
        contenders[index[1]]()
        seconds[index] = time.perf_counter() - began_s
    return seconds[1:].min(0).tolist()


def ring_centres(t_us: np.ndarray, width: int, height: int) -> np.ndarray:
    return complex(width, height) / 2 + height / 4 * np.exp(2j * np.pi * t_us / LAP_US)


def first_ring_box(width: int, height: int) -> Box:
    centre = complex(ring_centres(np.zeros(1), width, height)[0])
    return Box.around(centre.real, centre.imag, 2 * RING_RADIUS_PX + 4, 2 * RING_RADIUS_PX + 4)


def one_lap(width: int, height: int, events_per_s: int) -> Events:
    """A ring that circles once, at 200,000 events a second at most, in uniform noise that makes up the rest."""
    rng, count = np.random.default_rng(0), events_per_s * LAP_US // 1_000_000
    t_us = np.arange(count) * LAP_US // count
    points = rng.uniform(0, width, count) + 1j * rng.uniform(0, height, count)
    on_ring = rng.random(count) < min(0.8, 200_000 / events_per_s)
    rim = (RING_RADIUS_PX - rng.uniform(0, 3, on_ring.sum())) * np.exp(2j * np.pi * rng.random(on_ring.sum()))
    points[on_ring] = ring_centres(t_us[on_ring], width, height) + rim
    return make_events(t_us, points.real, points.imag, rng.random(count) < 0.5)


def laps(lap: Events, count: int) -> Iterator[Events]:
    """The same array each time, moved on in place."""
    lap = lap.copy()
    for _ in range(count):
        yield lap
        lap["t_us"] += LAP_US


def write_laps(path: Path, lap: Events, count: int, width: int, height: int, packet_events: int = 10_000) -> Path:
    with path.open("wb") as file, Aedat4Writer(file, width, height, "benchmark") as writer:
        for events in laps(lap, count):
            for first in range(0, len(events), packet_events):
                writer.write_events(events[first : first + packet_events])
    return path
