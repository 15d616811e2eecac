"""Clips of a model's input frames with every object's true box, and how to simulate one."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, floor
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import CameraFrame, Events
from evtrack.representations.observation import Observation
from evtrack.representations.streams import Frame
from evtrack.representations.windows import Window
from evtrack.trackers.specs import Spec
from evtrack.training.simulator.camera import CameraTraits, photograph
from evtrack.training.simulator.motion import log_uniform
from evtrack.training.simulator.scene import Scene, random_scene
from evtrack.training.simulator.sensor import Sensor, SensorTraits
from evtrack.training.simulator.truth import true_boxes

STEP_US = 10_000
LONGEST_GAP_STEPS = 40
# As at the start of a recording, where a template may be cut before the first camera frame.
LATE_CAMERA_SHARE = 0.15


@dataclass(frozen=True)
class Shot:
    """One window of a clip."""

    frame: Frame
    has_camera: bool
    boxes: list[Box]
    """Per object, cut to the sensor."""
    present: NDArray[np.bool_]
    """(objects,): enough of it is on the sensor and unhidden."""
    active: NDArray[np.bool_]
    """(objects,): present, and it fired enough events for an operator to draw a box round it."""


Clip: TypeAlias = list[list[Shot]]
"""Runs of consecutive windows."""


@dataclass(frozen=True)
class ClipStyle:
    run_steps: int
    camera_share: float = 0
    """Of the clips: those with camera frames."""
    halt_share: float = 0
    """Of the objects: those that stand quite still for a while."""
    fewest_distractors: int = 0


def random_stage(rng: Generator, steps: int, style: ClipStyle) -> tuple[Scene, SensorTraits]:
    """A scene just large enough for a search region round its objects, and a sensor to watch it."""
    size_px = log_uniform(rng, 6, 16) if rng.random() < 0.12 else log_uniform(rng, 14, 90)
    width, height = (int(np.clip(size_px * rng.uniform(2.4, 6), 64, 240)) for _ in "wh")
    room = int(width * height / size_px**2 / 4)
    distractors = max(style.fewest_distractors, int(rng.integers(0, min(room, 6) + 1)))
    return random_scene(rng, width, height, size_px, steps, distractors, style.halt_share), SensorTraits.random(rng)


def film(
    rng: Generator, scene: Scene, traits: SensorTraits, camera: CameraTraits | None, steps: range, spec: Spec
) -> list[Shot]:
    """Consecutive windows. As in a real recording, the first few have little history."""
    sensor = Sensor(rng, scene, traits, STEP_US, steps.start)
    history: deque[Events] = deque(maxlen=ceil(spec.reach) - 1)
    shots = []
    for step, camera_frame in zip(steps, _latest_frames(rng, scene, camera, steps), strict=True):
        exposure = sensor.expose()
        window = Window(step * STEP_US, (step + 1) * STEP_US, (exposure.events,), tuple(history))
        frame = spec.draw(Observation(window, scene.width, scene.height, camera_frame)).drawn()
        shots.append(Shot(frame, camera is not None, *true_boxes(scene, step, exposure, traits)))
        history.append(exposure.events)
    return shots


def _latest_frames(
    rng: Generator, scene: Scene, camera: CameraTraits | None, steps: range
) -> Iterator[CameraFrame | None]:
    """For each step, the last camera frame taken by its end."""
    if camera is None:
        yield from [None] * len(steps)
        return
    phase, first_step = rng.random(), steps.start + 2 * (rng.random() < LATE_CAMERA_SHARE)
    frame, taken = None, None
    for step in steps:
        due = max(0, (floor((step + 1) / camera.interval_steps - phase) + phase) * camera.interval_steps)
        if due != taken and step >= first_step:
            frame, taken = photograph(rng, scene, camera, due, STEP_US), due
        yield frame


def training_clip(rng: Generator, spec: Spec, style: ClipStyle) -> Clip:
    """Two runs of one scene, far enough apart for its objects to have turned, grown and changed course."""
    gap = int(rng.integers(style.run_steps, LONGEST_GAP_STEPS))
    scene, traits = random_stage(rng, gap + style.run_steps, style)
    camera = CameraTraits.random(rng) if style.camera_share and rng.random() < style.camera_share else None
    return [film(rng, scene, traits, camera, range(first, first + style.run_steps), spec) for first in (0, gap)]
