"""How often the rows' states are right, on simulated targets that rest for 20 s, resume, leave and return."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from evtrack.ingest.opening import open_recording
from evtrack.models.loading import load_model
from evtrack.models.specs import Model
from evtrack.pipeline.replay import replay
from evtrack.results import Result
from evtrack.settings import ByDuration, ModelChoice, Settings
from evtrack.simulator.motion import log_uniform
from evtrack.simulator.scripts import Episode, rest_and_return
from evtrack.simulator.sensor import SensorTraits
from evtrack.training.simulate import Setup, write_simulation

STEP_US = 20_000
FIRST_STEP = 4
FOUND_WITHIN_STEPS = 10
MIN_IOU = 0.3


def simulate(seed: int, rest_steps: int, passers_by: int, path: Path) -> tuple[Episode, list[Result]]:
    rng = np.random.default_rng([7, seed, passers_by])
    episode = rest_and_return(rng, rest_steps, passers_by)
    # From a quiet sensor to a noisy one: 0.05 to 1 background events per pixel and second, and some hot pixels.
    sensor = replace(
        SensorTraits.random(rng),
        threshold=rng.uniform(0.15, 0.35),
        fire_probability=rng.uniform(0.5, 1),
        noise_per_px_step=log_uniform(rng, 0.001, 0.02),
    )
    return episode, write_simulation(rng, Setup(episode.scene, sensor, None, STEP_US), path)


def track(model: Model, path: Path, truth: list[Result]) -> dict[int, Result]:
    first = truth[FIRST_STEP]
    assert first.box is not None
    with open_recording(path) as recording:
        batches = replay(
            recording, {"": first.box}, first.t_start_us, None, Settings(ByDuration(STEP_US, STEP_US)), model
        )
        return {row.t_start_us // STEP_US: row.without_maps() for batch in batches for row in batch}


def judge(episode: Episode, truth: list[Result], rows: dict[int, Result]) -> dict[str, float]:
    def is_right(step: int, state: str) -> bool:
        box, true_box = rows[step].box, truth[step].box
        return rows[step].state == state and (
            state == "lost" or bool(box and true_box and box.iou(true_box) >= MIN_IOU)
        )

    gone = [step for step in range(episode.leaves_from, len(truth)) if truth[step].box is None]
    back = next(step for step in range(episode.returns_from, len(truth)) if truth[step].box)
    return {
        "resting": float(np.mean([is_right(step, "resting") for step in episode.rest])),
        "resumed": float(
            np.mean([is_right(step, "tracking") for step in range(episode.rest.stop, episode.leaves_from)])
        ),
        "gone": float(np.mean([is_right(step, "lost") for step in gone])),
        "found in 200 ms": any(is_right(step, "tracking") for step in range(back, back + FOUND_WITHIN_STEPS)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=100, help="for each number of passers-by")
    parser.add_argument("--rest-steps", type=int, default=1000)
    parser.add_argument("--models", nargs="+", default=["mambaevt", "sttrack"])
    parser.add_argument("--weights", help="in place of the bundled ones")
    parser.add_argument("--first-seed", type=int, default=0, help="0 is for reports, not tuning")
    options = parser.parse_args()
    models = {name: load_model(ModelChoice(name, options.weights)) for name in options.models}
    for passers_by in (0, 1):
        scores: dict[str, list[dict[str, float]]] = {name: [] for name in models}
        for seed in range(options.first_seed, options.first_seed + options.sequences):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "episode.aedat4"
                episode, truth = simulate(seed, options.rest_steps, passers_by, path)
                if truth[FIRST_STEP].box is None:
                    continue
                for name, model in models.items():
                    scores[name].append(judge(episode, truth, track(model, path, truth)))
        for name, judged in scores.items():
            shares = ", ".join(f"{key} {100 * np.mean([row[key] for row in judged]):.1f} %" for key in judged[0])
            print(f"{name}, {passers_by} passing object: {shares}", flush=True)


if __name__ == "__main__":
    main()
