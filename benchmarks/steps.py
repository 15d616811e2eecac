"""A row's cost on a small sensor and on a large one. `evtrack bench` has the other costs of a row."""

import sys
from functools import partial

from common import best_seconds, first_ring_box, one_lap

from evtrack.evaluation.rings import LAP_US
from evtrack.events import Events
from evtrack.ingest.arrays import ArrayRecording
from evtrack.ingest.options import ReadOptions
from evtrack.models.loading import load_model
from evtrack.models.specs import Model
from evtrack.pipeline.replay import replay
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


def sensors() -> None:
    model = load_model(ModelChoice(), "cpu")
    for rate in (250_000, 1_000_000):
        passes = (partial(one_pass, model, one_lap(*size, rate), *size) for size in ((346, 260), (1280, 720)))
        small_ms, large_ms = (1000 * seconds * WINDOW_US / LAP_US for seconds in best_seconds(*passes))
        print(
            f"{rate / 1e6:g} Mev/s: 346×260 {small_ms:.2f} ms, 1280×720 {large_ms:.2f} ms: {large_ms / small_ms:.2f}×"
        )


if __name__ == "__main__":
    sensors()
