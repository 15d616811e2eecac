"""Write the simulated suite as a dataset: a folder for each challenge."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from evtrack.files import output_errors
from evtrack.simulator.camera import CameraTraits
from evtrack.simulator.challenges import CHALLENGES, Challenge, challenge_scene
from evtrack.simulator.sensor import SensorTraits
from evtrack.training.batches import SUITE
from evtrack.training.simulate import Setup, write_simulation

STEP_US = 10_000
# An operator draws the box once the multi-scale frame has something in every channel.
FIRST_STEP = 4


def suite_paths(folder: Path, each: int) -> list[Path]:
    names = [name.replace(" ", "-") for name in CHALLENGES]
    return [folder / name / f"{name}-{index + 1:02}.aedat4" for name in names for index in range(each)]


def write_suite(folder: Path, each: int, seed: int, progress: Callable[[float], object] = lambda share: None) -> None:
    """`each` sequences for every challenge."""
    paths, challenges = suite_paths(folder, each), list(CHALLENGES.values())
    for done, path in enumerate(paths):
        progress(done / len(paths))
        number, index = divmod(done, each)
        rng = np.random.default_rng([SUITE, seed, number, index])
        with output_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        # A target that is too small or thin to show leaves no box to start from.
        while not write_simulation(rng, _setup(rng, challenges[number]), path, first_step=FIRST_STEP)[0].box:
            pass


def _setup(rng: Generator, challenge: Challenge) -> Setup:
    # Flicker and clumps are challenges of their own.
    traits: dict[str, Any] = {
        "threshold": rng.uniform(0.15, 0.4),
        "flicker": 0,
        "clumps_per_step": 0,
    } | challenge.sensor
    sensor = replace(SensorTraits.random(rng), **traits)
    return Setup(challenge_scene(rng, challenge), sensor, CameraTraits.random(rng), STEP_US)
