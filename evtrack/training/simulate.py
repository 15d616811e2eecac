"""Write simulated recordings with their true boxes, and training samples."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from evtrack.events import join_events, make_events
from evtrack.export.tables import TrackWriter
from evtrack.files import replace_atomically
from evtrack.ingest.aedat4.writer import Aedat4Writer
from evtrack.results import Result, State
from evtrack.training.simulator.camera import CameraTraits, photograph
from evtrack.training.simulator.motion import log_uniform
from evtrack.training.simulator.scene import Scene, random_scene
from evtrack.training.simulator.scripts import demo_scene
from evtrack.training.simulator.sensor import Sensor, SensorTraits
from evtrack.training.simulator.truth import true_boxes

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
    scene, step_us, camera = setup.scene, setup.step_us, setup.camera
    sensor, truth, frames_taken = Sensor(rng, scene, setup.sensor, step_us), [], 0
    with (
        replace_atomically(out) as file,
        Aedat4Writer(file, scene.width, scene.height, CAMERA_NAME, bool(camera)) as writer,
    ):
        for step in range(scene.steps):
            progress(step / scene.steps)
            exposure = sensor.expose()
            # One event at time zero makes `--start` count from the first step.
            events = join_events([make_events([0], [0], [0], [True])[: step == 0], exposure.events])
            writer.write_events(events[np.argsort(events["t_us"], kind="stable")])
            if camera and (due := math.floor((step + 1) / camera.interval_steps) + 1) > frames_taken:
                writer.write_frame(photograph(rng, scene, camera, (due - 1) * camera.interval_steps, step_us))
                frames_taken = due
            boxes, present, _ = true_boxes(scene, step, exposure, setup.sensor)
            is_still = np.array_equal(*scene.poses[step : step + 2, scene.looks["object"] == 0])
            state: State = "lost" if not present[0] else "resting" if is_still else "tracking"
            truth.append(Result(step * step_us, (step + 1) * step_us, boxes[0] if present[0] else None, 1.0, state))
    text = io.StringIO()
    rows = TrackWriter(text)
    for row in truth[first_step:]:
        rows.write(row)
    with replace_atomically(out.with_suffix(".csv")) as file:
        file.write(text.getvalue().encode())
    return truth[first_step:]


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
        np.savez_compressed(file, allow_pickle=False, format_version=np.array(1), **fields)
