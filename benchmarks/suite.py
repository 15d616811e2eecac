"""Success rate on the simulated suite: the bundled models, and each with one part taken away."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from evtrack.export.tables import read_tracks
from evtrack.ingest.opening import open_recording
from evtrack.pipeline.follower import Follower
from evtrack.pipeline.observer import Observer
from evtrack.representations.observation import Observation
from evtrack.settings import ByDuration, Filters, ModelChoice
from evtrack.trackers.models import Model, load_model
from evtrack.training.simulate import Setup, write_simulation
from evtrack.training.simulator.camera import CameraTraits
from evtrack.training.simulator.challenges import CHALLENGES, challenge_scene
from evtrack.training.simulator.sensor import SensorTraits

STEP_US, FIRST_STEP = 10_000, 4


@dataclass(frozen=True)
class Variant:
    model: Model
    raw: bool = True
    alter: Callable[[Observation], Observation] = lambda observation: observation


def sequences(folder: Path, seed: int, each: int) -> Iterator[tuple[str, Path]]:
    """Simulated only if they are not in `folder` yet."""
    for number, (name, challenge) in enumerate(CHALLENGES.items()):
        for index in range(each):
            if not (path := folder / f"{seed}-{number}-{index}.aedat4").exists():
                rng = np.random.default_rng([9, seed, number, index])
                sensor = replace(SensorTraits.random(rng), threshold=rng.uniform(0.15, 0.4))
                write_simulation(
                    rng, Setup(challenge_scene(rng, challenge), sensor, CameraTraits.random(rng), STEP_US), path
                )
            yield name, path


def success_rate(variant: Variant, path: Path) -> float:
    """The area under the IoU curve, over the windows in which the target shows."""
    truth, follower = read_tracks(path.with_suffix(".csv"))[""][FIRST_STEP:], Follower(variant.model, variant.raw)
    if truth[0].box is None:
        return float("nan")
    with open_recording(path) as recording:
        windows = Observer(recording, Filters()).run(ByDuration(STEP_US, STEP_US), FIRST_STEP * STEP_US, follower.reach)
        observations = map(variant.alter, windows)
        follower.start(next(observations), truth[0].box)
        pairs = zip(map(follower.step, observations), truth[1:], strict=False)
        ious = np.array([row.box.iou(true.box) if row.box else 0 for row, true in pairs if true.box])
    return float(100 * np.mean(ious[:, None] > np.linspace(0, 1, 21)))


def variants() -> Iterator[tuple[str, Variant]]:
    mambaevt, sttrack = load_model(ModelChoice()), load_model(ModelChoice("sttrack"))
    yield "MambaEVT", Variant(mambaevt)
    yield "STTrack, both streams", Variant(sttrack)
    yield "STTrack, events alone", Variant(sttrack, alter=lambda seen: replace(seen, camera=None))
    yield (
        "STTrack, frames alone",
        Variant(sttrack, alter=lambda seen: replace(seen, window=replace(seen.window, pieces=(), history=()))),
    )
    unsuppressed = load_model(ModelChoice("sttrack"))
    unsuppressed.network.get_submodule("backbone").suppressed_counts = [0] * sttrack.spec.network.depth  # type: ignore[assignment]
    yield "STTrack, BSI suppression off", Variant(unsuppressed)
    forgetful = load_model(ModelChoice("sttrack"))
    forgetful.network.register_forward_pre_hook(lambda _, inputs: (*inputs[:3], torch.zeros_like(inputs[3])))
    yield "STTrack, temporal tokens zeroed", Variant(forgetful)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", type=int, default=6, help="sequences per challenge")
    parser.add_argument("--seed", type=int, default=0, help="0 is for reports; tune on another")
    parser.add_argument("--keep", type=Path, help="a folder for the sequences")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        suite = list(sequences(options.keep or Path(scratch), options.seed, options.each))
        print("| |", " | ".join(CHALLENGES), "| mean |")
        for title, variant in variants():
            rates = np.reshape([success_rate(variant, path) for _, path in suite], (len(CHALLENGES), -1))
            print(
                f"| {title} |",
                " | ".join(f"{rate:.1f}" for rate in (*np.nanmean(rates, 1), np.nanmean(rates))),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
