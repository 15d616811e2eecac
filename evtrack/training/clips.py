"""Clips: consecutive windows of one target with its true boxes, and how to simulate them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import floor
from statistics import fmean

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.events import CameraFrame, join_events
from evtrack.models.specs import Spec
from evtrack.representations.observation import Observation
from evtrack.representations.streams import Frame
from evtrack.representations.windows import Window
from evtrack.simulator.camera import CameraTraits, photograph
from evtrack.simulator.materials import Floats
from evtrack.simulator.motion import log_uniform, wander
from evtrack.simulator.random_scenes import random_scene
from evtrack.simulator.scene import Scene
from evtrack.simulator.sensor import Sensor, SensorTraits
from evtrack.simulator.truth import true_boxes, visibility

STEP_US = 10_000
SCENE_STEPS = 24
MIN_WINDOW_STEPS, MAX_WINDOW_STEPS = 0.25, 2
# Of the sensor's pixels, in one window. With far more, a frame is white and teaches the network to guess.
MAX_FIRED_SHARE = 0.25
MIN_VISIBLE_ROWS = 5
# The events of so many windows decide whether the target shows.
VISIBLE_WINDOWS = 2


@dataclass(frozen=True, eq=False)
class Clip:
    frame: Callable[[int], Frame]
    """A row's input, which is drawn only where it is cropped."""
    boxes: Floats
    """(rows, 4): the target's x, y, w, h, cut to the sensor. Where it is absent, a box near where it was."""
    visibility: Floats
    """(rows,): 0 where the target is absent or nothing shows it, up to 1 where it is plain to see."""
    others: Floats
    """(rows, objects, 4): the boxes of other objects, with no size where they do not show."""
    has_camera: bool
    has_look_alike: bool = False
    scene: Scene | None = None
    edges_us: NDArray[np.int64] | None = None
    """(rows + 1,): where the windows begin and end. These and the scene are those of a simulated clip."""

    @property
    def visible_rows(self) -> NDArray[np.intp]:
        """Where an operator could have drawn the box."""
        return np.flatnonzero(self.visibility == 1)

    def box(self, row: int) -> Box:
        return Box(*self.boxes[row].tolist())


@dataclass(frozen=True)
class ClipStyle:
    camera_share: float = 0
    """Of the scenes: those with camera frames."""
    halt_share: float = 0.1
    """Of the objects: those that stand quite still for a while."""
    min_distractors: int = 0


class SimulatedRecording:
    """A random scene, just large enough for a search region round its objects, as a random sensor saw it."""

    def __init__(self, rng: Generator, style: ClipStyle) -> None:
        size_px = log_uniform(rng, 6, 20) if rng.random() < 0.15 else log_uniform(rng, 20, 80)
        width, height = (int(np.clip(size_px * rng.uniform(3.4, 6), 80, 260)) for _ in "wh")
        room = min(int(width * height / size_px**2 / 5), 4)
        distractors = max(style.min_distractors, int(rng.integers(0, room + 1)) * (rng.random() < 0.8))
        self._scene = random_scene(rng, width, height, size_px, SCENE_STEPS, distractors, style.halt_share)
        self.width, self.height, self._traits = width, height, SensorTraits.random(rng)
        sensor = Sensor(rng, self._scene, self._traits, STEP_US)
        events, owners, object_px = zip(*(sensor.expose() for _ in range(SCENE_STEPS)), strict=True)
        self.events, self._object_px = join_events(events), np.stack(object_px)
        fired_px = [len(np.unique(part["y"].astype(int) * width + part["x"])) for part in events[3::7]]
        self._fired_share = (1 + fmean(fired_px)) / (width * height)
        self._times_us, causes = np.ascontiguousarray(self.events["t_us"]), np.concatenate(owners)
        self._object_times_us = [self._times_us[causes == index] for index in range(self._scene.object_count)]
        self._camera = CameraTraits.random(rng) if rng.random() < style.camera_share else None
        self._camera_phase, self._camera_seed = rng.random(), int(rng.integers(2**32))
        self._photographs: dict[int, CameraFrame] = {}

    def clip(self, rng: Generator, spec: Spec) -> Clip | None:
        """One object, in windows from a quarter to twice the ideal length. None if no object shows well enough."""
        scene, traits = self._scene, self._traits
        edges_us = self._window_edges_us(rng)
        starts_us, ends_us = edges_us[:-1], edges_us[1:]
        steps = (ends_us - starts_us)[:, None] / STEP_US
        # An operator draws round the events, which come a little late.
        whole = scene.boxes(starts_us / STEP_US - traits.lag_steps, ends_us / STEP_US - traits.lag_steps)
        boxes, present = true_boxes(scene, whole, self._object_px[(ends_us - 1) // STEP_US])
        since_us = ends_us - VISIBLE_WINDOWS * (ends_us - starts_us)
        counts = np.stack([t_us.searchsorted(ends_us) - t_us.searchsorted(since_us) for t_us in self._object_times_us])
        shown = present * visibility(boxes, counts.T, traits, VISIBLE_WINDOWS * steps)
        # Operators seldom box what they can hardly see, so the fainter an object is, the less often it is chosen.
        extents_px = np.sqrt(boxes[..., 2:].prod(-1)) + 1
        outlined = (counts.T / VISIBLE_WINDOWS / (3 * extents_px + 0.15 * extents_px**2)).clip(0, 1) * present
        is_chosen = outlined.mean(0) > rng.uniform(0, 0.6)
        followable = np.flatnonzero(is_chosen & ((shown == 1).sum(0) >= MIN_VISIBLE_ROWS))
        if not len(followable) or self._fired_share * steps.mean() > 2.5 * MAX_FIRED_SHARE:
            return None
        target = int(rng.choice(followable))
        others = np.delete(boxes * (shown > 0.5)[..., None], target, axis=1)
        own = _loosened(rng, np.where(present[:, target, None], boxes[:, target], whole[:, target]))
        # A camera frame shows a target that has stopped, too.
        seen = np.maximum(shown[:, target], 0.9 * present[:, target]) if self._camera else shown[:, target]

        @cache
        def frame(row: int) -> Frame:
            start_us, end_us = int(starts_us[row]), int(ends_us[row])
            reach_us = round(spec.lookback_windows * (end_us - start_us))
            oldest, first, stop = self._times_us.searchsorted([end_us - reach_us, start_us, end_us])
            window = Window(start_us, end_us, (self.events[first:stop],), (self.events[oldest:first],))
            return spec.draw(Observation(window, scene.width, scene.height, self._latest_frame(end_us, spec)))

        has_camera = self._camera is not None
        return Clip(
            frame, own, seen.astype(np.float32), others, has_camera, scene.has_look_alike(target), scene, edges_us
        )

    def _window_edges_us(self, rng: Generator) -> NDArray[np.int64]:
        """Windows whose length drifts, as the engine's steps do. Mostly they are as short as the clutter demands."""
        longest = min(MAX_WINDOW_STEPS, MAX_FIRED_SHARE * rng.uniform(0.6, 2) / self._fired_share)
        drift = rng.uniform(0, 0.9) * (rng.random() < 0.6) * wander(rng, SCENE_STEPS, log_uniform(rng, 2, 10))
        steps = np.exp(rng.normal(-0.15, 0.5) + drift).clip(max=longest).clip(MIN_WINDOW_STEPS)
        if per_step := self._traits.clumps_per_step:
            # Mostly a whole number of clumps, or some windows would be empty.
            clumps = steps * per_step
            steps = (np.rint(clumps).clip(1) if rng.random() < 0.6 else clumps.clip(0.4)) / per_step
        edges_us = [0]
        while (end_us := edges_us[-1] + round(steps[edges_us[-1] // STEP_US] * STEP_US)) < SCENE_STEPS * STEP_US:
            edges_us.append(end_us)
        return np.array(edges_us)

    def _latest_frame(self, t_us: int, spec: Spec) -> CameraFrame | None:
        if self._camera is None:
            return None
        number = floor(t_us / STEP_US / self._camera.interval_steps - self._camera_phase)
        # As at the start of a recording, where a template may be cut before the first camera frame.
        if number < 0 and not spec.needs_camera:
            return None
        if number not in self._photographs:
            time_steps = max(0, (number + self._camera_phase) * self._camera.interval_steps)
            rng = np.random.default_rng([self._camera_seed, number + 1])
            self._photographs[number] = photograph(rng, self._scene, self._camera, time_steps, STEP_US)
        return self._photographs[number]


def simulated_clips(rng: Generator, spec: Spec, style: ClipStyle, count: int) -> list[Clip]:
    """From one to `count` clips of one new scene."""
    while True:
        recording = SimulatedRecording(rng, style)
        if clips := [clip for _ in range(count) if (clip := recording.clip(rng, spec))]:
            return clips


def _loosened(rng: Generator, boxes: Floats) -> Floats:
    """The boxes as one operator would draw them: a little loosely, and by the same share throughout."""
    looseness = rng.uniform(0.1, 0.35) if rng.random() < 0.12 else rng.normal(0.03, 0.04)
    sizes = boxes[:, 2:] * np.exp(looseness + rng.normal(0, 0.03, 2))
    return np.hstack([boxes[:, :2] + (boxes[:, 2:] - sizes) / 2, sizes]).astype(np.float32)
