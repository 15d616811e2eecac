"""Other people's recordings and golden vectors, and small recordings of our own."""

import csv
import importlib.util
import os
import time
from pathlib import Path

import numpy as np
import pytest

from evtrack.boxes import Box
from evtrack.events import join_events, make_events
from evtrack.ingest.formats.aedat4.writer import Aedat4Writer

REPOSITORY = Path(__file__).parents[2]
FIXTURES = REPOSITORY / "tests" / "fixtures"
SHARED = REPOSITORY / (os.environ.get("EVTRACK_TEST_DATA") or "../shared")
# Generous, because no test is one of speed, and the machine may be busy.
PATIENCE_S = float(os.environ.get("EVTRACK_TEST_PATIENCE_S", 300))


def shared(name):
    """The path of some test data. Without the data folder the test is skipped; a file missing from it is a failure."""
    if not SHARED.is_dir():
        pytest.skip(f"needs {name} of the test data; see docs/development.md")
    if not (SHARED / name).exists():
        pytest.fail(f"{SHARED / name} is missing from the test data")
    return SHARED / name


def stand_in_weights(model):
    spec = importlib.util.spec_from_file_location(f"{model}_fill", shared(f"{model}/fill_weights.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.fill


def random_events(count=5000, width=346, height=260, start_us=1000, length_us=200_000, seed=0):
    """They reach all four edges, so an inferred sensor is the true one."""
    rng = np.random.default_rng(seed)
    t_us = np.sort(rng.integers(start_us, start_us + length_us, count))
    events = make_events(
        t_us, rng.integers(width, size=count), rng.integers(height, size=count), rng.random(count) < 0.5
    )
    events["x"][:2], events["y"][:2] = (0, width - 1)[:count], (height - 1, 0)[:count]
    return events


def read_all(source, *span_us):
    return join_events(list(source.events(*span_us)))


def same_events(a, b):
    return all(np.array_equal(a[field], b[field]) for field in a.dtype.names)


def write_aedat4(path, events, width=346, height=260, frames=(), triggers=None, packet_events=1000):
    with (
        path.open("wb") as file,
        Aedat4Writer(file, width, height, "test", bool(frames), triggers is not None) as writer,
    ):
        for first in range(0, len(events), packet_events):
            writer.write_events(events[first : first + packet_events])
        for frame in frames:
            writer.write_frame(frame)
        if triggers is not None:
            writer.write_triggers(triggers)
    return path


def ring_events(centres, step_us=10_000, radius=12, width=160, height=120, noise=15, seed=0):
    """A ring's outline fires in each step in which its centre has moved; None is out of view."""
    rng, pieces, before = np.random.default_rng(seed), [make_events([0], [0], [0], [True])], None
    for step, centre in enumerate(centres):
        count = 260 if centre is not None and centre != before else 0
        points = (centre or 0) + (radius - rng.uniform(0, 2, count)) * np.exp(2j * np.pi * rng.random(count))
        points = np.append(points, rng.uniform(0, width, noise) + 1j * rng.uniform(0, height, noise))
        points = rng.permutation(
            points[(abs(points.real - width / 2) < width / 2) & (abs(points.imag - height / 2) < height / 2)]
        )
        t_us = np.sort(rng.integers(step * step_us, (step + 1) * step_us, len(points)))
        pieces.append(make_events(t_us, points.real, points.imag, rng.random(len(points)) < 0.5))
        before = centre
    return join_events(pieces)


def ring_box(centre, radius=12):
    return Box.around(centre.real, centre.imag, 2 * radius, 2 * radius)


def line(start, end, steps):
    return [complex(point) for point in np.linspace(start, end, steps)]


RING_PATH = line(30 + 40j, 130 + 80j, 50)


def ring_recording(folder, centres=RING_PATH, name="ring.aedat4", **more):
    return write_aedat4(folder / name, ring_events(centres), 160, 120, **more)


def csv_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def row_box(row):
    return Box(*(float(row[name]) for name in "xywh"))


def wait_for(condition, seconds=PATIENCE_S):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result
