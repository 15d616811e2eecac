"""A row's cost on two sensors, with ten targets and with a resting one, and how quickly commands start."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from common import LAP_US, best_seconds, first_ring_box, one_lap
from rings import HEIGHT, WIDTH, ring_boxes, rings_lap

from evtrack.events import Events
from evtrack.export.tables import read_tracks
from evtrack.ingest.arrays import ArrayRecording
from evtrack.ingest.options import ReadOptions
from evtrack.models.loading import load_model
from evtrack.models.specs import Model
from evtrack.pipeline.replay import replay
from evtrack.recordings import DEMO, DEMO_TRUTH
from evtrack.settings import ByDuration, ModelChoice, Settings

WINDOW_US = 10_000


def one_pass(model: Model, events: Events, width: int, height: int) -> None:
    source, settings = (
        ArrayRecording(events, ReadOptions(sensor=(width, height))),
        Settings(ByDuration(WINDOW_US, WINDOW_US)),
    )
    batches = replay(source, {"": first_ring_box(width, height)}, 0, None, settings, model)
    if {row.state for batch in batches for row in batch} != {"tracking"}:
        sys.exit("The ring was lost, so the two sensors did not do the same work.")


def row_seconds(model: Model, targets: int, events: Events | None = None) -> Iterator[float]:
    """The engine's rows on a scene with so many rings."""
    source = ArrayRecording(rings_lap(targets) if events is None else events, ReadOptions(sensor=(WIDTH, HEIGHT)))
    boxes = {str(number): box for number, box in enumerate(ring_boxes(targets, WINDOW_US // 2))}
    began_s = time.perf_counter()
    for batch in replay(source, boxes, 0, None, Settings(ByDuration(WINDOW_US, WINDOW_US)), model):
        yield time.perf_counter() - began_s
        if any(row.state == "lost" for row in batch):
            sys.exit("A ring was lost, so not all the work was done.")
        began_s = time.perf_counter()


def targets() -> None:
    """Means over the second half of each run, when the ring that stops has come to rest."""
    model, rounds = load_model(ModelChoice(), "cpu"), []
    for _ in range(5):
        runs = row_seconds(model, 1), row_seconds(model, 10), row_seconds(model, 1, rings_lap(1, stop_us=LAP_US // 4))
        rounds.append([np.mean(list(run)[LAP_US // WINDOW_US // 2 : -1]) for run in runs])
    one_ms, ten_ms, resting_ms = 1000 * np.min(rounds, 0)
    print(f"one target {one_ms:.2f} ms; ten {ten_ms:.2f} ms, {ten_ms / one_ms:.1f}×; ", end="")
    print(f"a resting one {resting_ms:.2f} ms, {resting_ms / one_ms:.2f}×")


def sensors() -> None:
    model = load_model(ModelChoice(), "cpu")
    for rate in (250_000, 1_000_000):
        passes = (partial(one_pass, model, one_lap(*size, rate), *size) for size in ((346, 260), (1280, 720)))
        small_ms, large_ms = (1000 * seconds * WINDOW_US / LAP_US for seconds in best_seconds(*passes))
        print(
            f"{rate / 1e6:g} Mev/s: 346×260 {small_ms:.2f} ms, 1280×720 {large_ms:.2f} ms: {large_ms / small_ms:.2f}×"
        )


def starts(track_arguments: list[str]) -> None:
    def run(*words: str, **environment: str) -> None:
        subprocess.run([sys.executable, "-P", *words], check=True, capture_output=True, env=os.environ | environment)

    with TemporaryDirectory() as folder:
        track = partial(run, "-m", "evtrack", "track", *track_arguments, "--out", f"{folder}/a.csv", "--overwrite")
        commands = {"--help": partial(run, "-m", "evtrack", "--help"), "track": track}
        commands["info"] = partial(run, "-m", "evtrack", "info", str(DEMO))
        torch_s, *others_s = best_seconds(partial(run, "-c", "import torch"), *commands.values())
        print(f"import torch {torch_s:.2f} s", end="")
        for name, seconds in zip(commands, others_s, strict=True):
            print(f"; {name} {seconds:.2f} s, {seconds / torch_s:.2f}×", end="")
        began_s = time.perf_counter()
        track(NUMBA_CACHE_DIR=folder)
        first_s = time.perf_counter() - began_s
        print(f"\ntrack with no kernel cached {first_s:.1f} s, {first_s / others_s[1]:.1f}× a later run")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("track", nargs=argparse.REMAINDER, help="a recording and its --box; by default the demo")
    demo_box = ",".join(map(str, read_tracks(DEMO_TRUTH)[""][0].box or ()))
    arguments = parser.parse_args().track or [str(DEMO), "--box", demo_box]
    sensors()
    targets()
    starts(arguments)
