"""Times a row with one moving target, with ten, and with one that rests, on synthetic rings."""

import time
from collections.abc import Iterator

import numpy as np

from evtrack.errors import EvtrackError
from evtrack.evaluation.rings import HEIGHT, LAP_US, WIDTH, ring_boxes, rings_lap
from evtrack.ingest.arrays import ArrayRecording
from evtrack.ingest.options import ReadOptions
from evtrack.pipeline.replay import replay
from evtrack.settings import ByDuration, Settings
from evtrack.tracking.protocol import Tracker

WINDOW_US = 10_000
# How many rings there are, and when they stop.
SCENES = {"one moving target": (1, None), "ten moving targets": (10, None), "a resting target": (1, LAP_US // 5)}


def time_scenes(tracker: Tracker, rounds: int) -> dict[str, float]:
    """Each scene's mean seconds a row over its second half, in its quickest round. The scenes take turns."""
    # The last batch only hands over the rows that were waiting.
    half = slice(LAP_US // WINDOW_US // 2, -1)
    seconds = [[np.mean(list(row_seconds(tracker, *one))[half]) for one in SCENES.values()] for _ in range(rounds)]
    return dict(zip(SCENES, np.min(seconds, 0).tolist(), strict=True))


def row_seconds(tracker: Tracker, rings: int, stop_us: int | None = None) -> Iterator[float]:
    """The engine's rows on one lap of so many rings."""
    source = ArrayRecording(rings_lap(rings, stop_us), ReadOptions(sensor=(WIDTH, HEIGHT)))
    boxes = {str(number): box for number, box in enumerate(ring_boxes(rings, WINDOW_US // 2))}
    began_s = time.perf_counter()
    for batch in replay(source, boxes, 0, None, Settings(ByDuration(WINDOW_US, WINDOW_US)), tracker):
        yield time.perf_counter() - began_s
        if any(row.state == "lost" for row in batch):
            raise EvtrackError("The model lost a ring, so its times would mislead; try another model.")
        began_s = time.perf_counter()
