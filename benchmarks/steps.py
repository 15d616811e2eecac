"""A row's cost on two sensors at one event rate, and how quickly commands start."""

import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial

from common import LAP_US, best_seconds, first_ring_box, one_lap
from rings import HEIGHT, WIDTH, ring_boxes, rings_lap

from evtrack.events import Events
from evtrack.ingest.arrays import ArrayRecording
from evtrack.ingest.options import ReadOptions
from evtrack.models.loading import load_model
from evtrack.models.specs import Model
from evtrack.pipeline.replay import replay
from evtrack.recordings import DEMO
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


def row_seconds(model: Model, targets: int) -> Iterator[float]:
    """The engine's rows on a scene with so many rings."""
    source = ArrayRecording(rings_lap(targets), ReadOptions(sensor=(WIDTH, HEIGHT)))
    boxes = {str(number): box for number, box in enumerate(ring_boxes(targets, WINDOW_US // 2))}
    began_s = time.perf_counter()
    for batch in replay(source, boxes, 0, None, Settings(ByDuration(WINDOW_US, WINDOW_US)), model):
        yield time.perf_counter() - began_s
        if any(row.state == "lost" for row in batch):
            sys.exit("A ring was lost, so not all the work was done.")
        began_s = time.perf_counter()


def sensors() -> None:
    model = load_model(ModelChoice(), "cpu")
    for rate in (250_000, 1_000_000):
        passes = (partial(one_pass, model, one_lap(*size, rate), *size) for size in ((346, 260), (1280, 720)))
        small_ms, large_ms = (1000 * seconds * WINDOW_US / LAP_US for seconds in best_seconds(*passes))
        print(
            f"{rate / 1e6:g} Mev/s: 346×260 {small_ms:.2f} ms, 1280×720 {large_ms:.2f} ms: {large_ms / small_ms:.2f}×"
        )


def starts() -> None:
    commands = ["-c", "import torch"], ["-m", "evtrack", "--help"], ["-m", "evtrack", "info", str(DEMO)]
    runs = (
        partial(subprocess.run, [sys.executable, "-P", *words], check=True, capture_output=True) for words in commands
    )
    torch_s, help_s, info_s = best_seconds(*runs)
    print(f"import torch {torch_s:.2f} s; --help {help_s:.2f} s, {help_s / torch_s:.2f}×; ", end="")
    print(f"info {info_s:.2f} s, {info_s / torch_s:.2f}×")


if __name__ == "__main__":
    sensors()
    starts()
