"""Small scenes of rings and bars, tracked from memory."""

import numpy as np

import evtrack
from evtrack.events import join_events, make_events
from support.data import line, ring_box

SENSOR = 160, 120


def merged(*parts):
    events = join_events(parts)
    return events[np.argsort(events["t_us"], kind="stable")]


def track(events, box, sensor=SENSOR, **options):
    return list(evtrack.track(events, box, read={"sensor": sensor}, **{"window": "10ms"} | options))


def slowing(start, end, steps):
    """A straight path that comes smoothly to a stop."""
    return [complex(start + (end - start) * (1 - (1 - share) ** 2)) for share in np.linspace(0, 1, steps)]


def starting(start, end, steps):
    return line(start + (end - start) / steps, end, steps)


def bar_events(xs, first_step):
    """A tall bar that sweeps across the whole view."""
    steps, rows, sides = np.meshgrid(range(len(xs)), range(5, 115), (0, 1, 8, 9), indexing="ij")
    x = np.array(xs)[steps] + sides
    events = make_events((first_step + steps).ravel() * 10_000 + 5000, x.ravel(), rows.ravel(), True)
    return events[(events["x"] >= 0) & (events["x"] < SENSOR[0])]


def smooth_ring(centre_at, length_us, events_per_px=130, radius=12, seed=0):
    """A ring that moves continuously, and fires in proportion to the way that it covers."""
    rng, grid_us = np.random.default_rng(seed), np.arange(0, length_us, 20)
    way_px = np.append(0, np.abs(np.diff(centre_at(grid_us))).cumsum())
    t_us = np.append(
        0, np.interp(np.sort(rng.uniform(0, way_px[-1], round(events_per_px * way_px[-1]))), way_px, grid_us)
    )
    points = centre_at(t_us) + (radius - rng.uniform(0, 2, len(t_us))) * np.exp(2j * np.pi * rng.random(len(t_us)))
    return make_events(t_us, points.real, points.imag, rng.random(len(t_us)) < 0.5)


def ious(rows, centres, radius=12):
    return np.array(
        [row.box.iou(ring_box(centre, radius)) if row.box else 0 for row, centre in zip(rows, centres, strict=True)]
    )


def states(rows):
    return {row.state for row in rows}
