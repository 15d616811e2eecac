"""What fine-tuning on a few corrected sessions gains, in a simulated lab that the bundled models handle badly.

The lab tracks the tip of an animal's abdomen, which its wings cover now and then, while another animal courts it.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import evtrack
from evtrack.ingest.recording import Recording
from evtrack.results import Result
from evtrack.session.document import write_session
from evtrack.session.rows import Rows
from evtrack.session.runs import Keyframe, Segment
from evtrack.session.state import SessionState
from evtrack.session.targets import Target
from evtrack.settings import ByDuration, Settings
from evtrack.simulator.bodies import Surface, insect_body
from evtrack.simulator.random_scenes import animals
from evtrack.simulator.scene import SceneBuilder
from evtrack.simulator.sensor import SensorTraits
from evtrack.training.simulate import Setup, write_simulation

WIDTH, HEIGHT, STEPS, STEP_US, FIRST_STEP = 346, 260, 200, 10_000, 4
ANIMAL_PX = 70
SESSIONS, TESTS = 4, 12
SENSOR = SensorTraits(threshold=0.25, fire_probability=0.7, noise_per_px_step=0.01, trail_share=0.2)


def record(path: Path, seed: int) -> list[Result]:
    """Every recording has the same species, arena and sensor."""
    body = insect_body(np.random.default_rng(0), ANIMAL_PX)
    tip = replace(body[1], joint=-0.8 * body[1].joint)
    body = [*(replace(part, in_box=False) for part in body), tip]
    rng, builder, zero = np.random.default_rng([11, seed]), SceneBuilder(WIDTH, HEIGHT, 1.2), np.zeros(STEPS + 1)
    builder.add_background(Surface(0, 3, 0.1, 1, 0), zero + 0j, zero, zero + 1)
    for layer in reversed(animals(rng, STEPS + 1, complex(WIDTH, HEIGHT), ANIMAL_PX, 2)):
        builder.add_body(body, layer.course, layer.object_index)
    truth = write_simulation(rng, Setup(builder.build(), SENSOR, None, STEP_US), path, first_step=FIRST_STEP)
    first = next(index for index, row in enumerate(truth) if row.state == "tracking")
    return truth[first:]


def save_corrected_session(path: Path, truth: list[Result]) -> None:
    rows = Rows()
    for row in truth:
        rows.append(row)
    assert truth[0].box is not None
    keyframe = Keyframe(truth[0].t_start_us, truth[0].box, Settings(ByDuration(STEP_US, STEP_US)), "")
    with evtrack.open(path) as recording:
        assert isinstance(recording, Recording)
        write_session(
            path.with_suffix(".evtrack"), recording, SessionState((Target("tip", (Segment(keyframe, rows, True),)),))
        )


def success_rate(tests: dict[Path, list[Result]], model: str, weights: Path | None) -> float:
    rates = []
    for path, truth in tests.items():
        assert truth[0].box is not None
        start, window = f"{truth[0].t_start_us}us", f"{STEP_US}us"
        rows = evtrack.track(path, truth[0].box, start=start, window=window, model=model, weights=weights)
        ious = [row.box.iou(true.box) if row.box else 0 for row, true in zip(rows, truth, strict=False) if true.box]
        rates.append(np.mean(np.array(ious)[:, None] > np.linspace(0, 1, 21)))
    return 100 * float(np.mean(rates))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="mambaevt")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as name:
        paths, weights = (
            [Path(name, f"{seed}.aedat4") for seed in range(SESSIONS + TESTS)],
            Path(name, "lab.safetensors"),
        )
        truths = {path: record(path, seed) for seed, path in enumerate(paths)}
        for path in paths[:SESSIONS]:
            save_corrected_session(path, truths.pop(path))
        sessions = [path.with_suffix(".evtrack") for path in paths[:SESSIONS]]
        before = success_rate(truths, model, None)
        print(f"SR on {TESTS} other recordings: {before:.1f} with the bundled weights", flush=True)
        subprocess.run(
            [sys.executable, "-m", "evtrack", "train", *sessions, "--model", model, "--out", weights], check=True
        )
        print(f"and {success_rate(truths, model, weights):.1f} after fine-tuning on {SESSIONS} sessions")


if __name__ == "__main__":
    main()
