"""Short simulated clips, drawn as a model's input frames, with every object's true box."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import Events, Image
from evtrack.representations.frames import Representation
from evtrack.representations.windows import Window
from evtrack.training.simulator.motion import log_uniform
from evtrack.training.simulator.scene import Scene, random_scene
from evtrack.training.simulator.sensor import Exposure, Sensor, SensorTraits

STEP_US = 10_000
RUN_STEPS = 6
LONGEST_GAP_STEPS = 40


@dataclass(frozen=True)
class Shot:
    """One window of a clip."""

    frame: Image
    boxes: list[Box]
    """Per object, cut to the sensor."""
    present: NDArray[np.bool_]
    """(objects,): enough of it is on the sensor and unhidden."""
    active: NDArray[np.bool_]
    """(objects,): present, and it fired enough events for an operator to draw a box round it."""


def random_stage(rng: Generator, steps: int, fewest_distractors: int = 0) -> tuple[Scene, SensorTraits]:
    """A scene just large enough for a search region round its objects, and a sensor to watch it."""
    size_px = log_uniform(rng, 6, 16) if rng.random() < 0.12 else log_uniform(rng, 14, 90)
    width, height = (int(np.clip(size_px * rng.uniform(2.4, 6), 64, 240)) for _ in "wh")
    room = int(width * height / size_px**2 / 4)
    distractors = max(fewest_distractors, int(rng.integers(0, min(room, 6) + 1)))
    return random_scene(rng, width, height, size_px, steps, distractors), SensorTraits.random(rng)


def film(rng: Generator, scene: Scene, traits: SensorTraits, steps: range, representation: Representation) -> list[Shot]:
    """Consecutive windows. As in a real recording, the first few have little history."""
    sensor = Sensor(rng, scene, traits, STEP_US, steps.start)
    history: deque[Events] = deque(maxlen=ceil(representation.reach) - 1)
    shots = []
    for step in steps:
        exposure = sensor.expose()
        window = Window(step * STEP_US, (step + 1) * STEP_US, (exposure.events,), tuple(history))
        frame = representation.render(window, scene.width, scene.height)
        shots.append(Shot(frame, *true_boxes(scene, step, exposure, traits)))
        history.append(exposure.events)
    return shots


def true_boxes(
    scene: Scene, step: int, exposure: Exposure, traits: SensorTraits
) -> tuple[list[Box], NDArray[np.bool_], NDArray[np.bool_]]:
    """The `boxes`, `present` and `active` of a Shot."""
    whole = [Box(*box) for box in scene.boxes(step).tolist()]
    boxes = [box.intersection(Box(0, 0, scene.width, scene.height)) for box in whole]
    area_px, whole_px = _areas_px(boxes), _areas_px(whole)
    present = (area_px > 0.3 * whole_px) & (exposure.object_px > 0.12 * area_px) & (area_px > 9)
    enough_events = 0.7 * np.sqrt(area_px) + 0.7 * traits.noise_per_px_step * area_px
    return boxes, present, present & (exposure.object_events > enough_events)


def _areas_px(boxes: Iterable[Box]) -> NDArray[np.float64]:
    return np.array([box.w * box.h for box in boxes])


def training_clip(rng: Generator, representation: Representation, fewest_distractors: int = 0) -> list[list[Shot]]:
    """Two runs of one scene, far enough apart for its objects to have turned, grown and changed course."""
    gap = int(rng.integers(RUN_STEPS, LONGEST_GAP_STEPS))
    scene, traits = random_stage(rng, gap + RUN_STEPS, fewest_distractors)
    return [film(rng, scene, traits, range(first, first + RUN_STEPS), representation) for first in (0, gap)]
