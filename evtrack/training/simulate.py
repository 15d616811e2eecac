"""Write simulated recordings with their true boxes, and training samples."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from evtrack.boxes import Box
from evtrack.events import make_events
from evtrack.export.tables import TrackWriter
from evtrack.files import partial_paths, replace_atomically
from evtrack.ingest.formats.aedat4.writer import Aedat4Writer
from evtrack.results import Result, State
from evtrack.simulator.camera import CameraTraits, photograph
from evtrack.simulator.motion import log_uniform
from evtrack.simulator.random_scenes import random_scene
from evtrack.simulator.scene import Scene
from evtrack.simulator.scripts import demo_scene
from evtrack.simulator.sensor import Sensor, SensorTraits
from evtrack.simulator.truth import true_boxes

CAMERA_NAME = "evtrack_simulated"


@dataclass(frozen=True)
class Setup:
    scene: Scene
    sensor: SensorTraits
    camera: CameraTraits | None
    step_us: int


def demo_setup() -> Setup:
    return Setup(
        demo_scene(200), SensorTraits(threshold=0.3, fire_probability=0.9, noise_per_px_step=6e-4), None, 20_000
    )


def random_setup(
    rng: Generator,
    size: tuple[int, int],
    steps: int,
    step_us: int,
    distractors: int,
    frames: bool,
    halt_share: float = 0,
) -> Setup:
    size_px = log_uniform(rng, 0.06, 0.25) * min(size)
    scene = random_scene(rng, *size, size_px, steps, distractors, halt_share)
    return Setup(scene, SensorTraits.random(rng), CameraTraits.random(rng) if frames else None, step_us)


def write_simulation(
    rng: Generator,
    setup: Setup,
    out: Path,
    progress: Callable[[float], object] = lambda share: None,
    first_step: int = 0,
) -> list[Result]:
    """Writes AEDAT4 to `out`, and beside it as CSV object 0's true track from `first_step` on, which is returned."""
    with partial_paths(out, out.with_suffix(".csv")) as (recording_path, truth_path):
        with (
            recording_path.open("w+b") as file,
            Aedat4Writer(file, setup.scene.width, setup.scene.height, CAMERA_NAME, bool(setup.camera)) as writer,
        ):
            truth = list(_record(rng, setup, writer, progress))[first_step:]
        with truth_path.open("w", encoding="utf-8", newline="") as text:
            rows = TrackWriter(text)
            for row in truth:
                rows.write(row)
    return truth


def _record(
    rng: Generator, setup: Setup, writer: Aedat4Writer, progress: Callable[[float], object]
) -> Iterator[Result]:
    """Writes each step's events and frame, and yields object 0's true row."""
    scene, step_us, camera = setup.scene, setup.step_us, setup.camera
    sensor, frames_taken = Sensor(rng, scene, setup.sensor, step_us), 0
    # One event at time zero makes `--start` count from the first step.
    writer.write_events(make_events([0], [0], [0], [True]))
    for step in range(scene.steps):
        progress(step / scene.steps)
        exposure = sensor.expose()
        writer.write_events(exposure.events)
        if camera and (due := math.floor((step + 1) / camera.interval_steps) + 1) > frames_taken:
            writer.write_frame(photograph(rng, scene, camera, (due - 1) * camera.interval_steps, step_us))
            frames_taken = due
        boxes, present = true_boxes(scene, scene.boxes(step, step + 1), exposure.object_px)
        is_still = np.array_equal(*scene.poses[step : step + 2, scene.looks["object"] == 0])
        state: State = "lost" if not present[0] else "resting" if is_still else "tracking"
        yield Result(step * step_us, (step + 1) * step_us, Box(*boxes[0].tolist()) if present[0] else None, 1.0, state)


def write_samples(model: str, count: int, seed: int, out: Path, progress: Callable[[float], object]) -> None:
    """A .npz with the fields of `Sample`, each with a leading axis of `count`."""
    from evtrack.training.batches import TRAINING
    from evtrack.training.recipes import RECIPES
    from evtrack.training.samples import Sample
    from evtrack.training.validation import simulated_sample

    samples = []
    for index in range(count):
        progress(index / count)
        samples.append(
            simulated_sample(np.random.default_rng([TRAINING, seed, index]), RECIPES[model], RECIPES[model].clips)
        )
    fields = dict(zip(Sample._fields, map(np.stack, zip(*samples, strict=True)), strict=True))
    with replace_atomically(out) as file:
        np.savez_compressed(file, allow_pickle=False, format_version=np.array(2), **fields)
