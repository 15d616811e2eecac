"""Short runs on made-up events, which compile the kernels before they are needed. See also `precompiling`."""

from collections.abc import Sequence

import numpy as np

from evtrack.boxes import Box
from evtrack.events import CameraFrame, Events, Source, make_events
from evtrack.ingest.arrays import ArrayRecording
from evtrack.ingest.live.event_buffer import EventBuffer
from evtrack.ingest.options import ReadOptions
from evtrack.models.crops import SEARCH_FACTOR, crop_around
from evtrack.models.peaks import batch_peaks
from evtrack.nn.cpu import pointwise
from evtrack.pipeline.replay import replay
from evtrack.representations.frames import Graded
from evtrack.representations.observation import Observation
from evtrack.representations.streams import Frame
from evtrack.representations.windows import Window
from evtrack.settings import ByDuration, Filters, Settings
from evtrack.tracking.picking import box_at
from evtrack.tracking.protocol import Candidate, Tracker

SENSOR_PX, WINDOW_US = 64, 1000
BLACK_FRAME, LARGE_BOX = CameraFrame(0, np.zeros((SENSOR_PX, SENSOR_PX), np.uint8)), Box(12, 12, 40, 40)
# A target whose crops are shrunk, and then two that overlap, so that the kernels for neighbours run too.
SCENES = {"": LARGE_BOX}, {"left": Box(24, 24, 10, 16), "right": Box(30, 24, 10, 16)}


def warm_up(tracker: Tracker, with_extras: bool = False) -> None:
    """So that no live window waits for a compiler. The extras are the filters, Detect and a click."""
    source = EventBuffer(SENSOR_PX, SENSOR_PX)
    source.add_events(_moving_square(), 0)
    source.add_frame(BLACK_FRAME)
    source.finish()
    _track_scenes(source, tracker)
    if with_extras:
        box_at(source, Filters(hot_pixels=True), 32, 32, 3 * WINDOW_US, 4 * WINDOW_US)


def warm_up_network(tracker: Tracker) -> None:
    """A step without events. It comes before any other work, so that `precompiling` has time for the other kernels."""
    frame = Observation(Window(0, WINDOW_US, ()), SENSOR_PX, SENSOR_PX, BLACK_FRAME)
    tracker.locate([frame], [tracker.init(frame, LARGE_BOX)], [LARGE_BOX])


def warm_up_pointwise() -> None:
    """As many of the default network's kernels as even out the two processes of `precompiling`. Without PyTorch."""
    rows = np.ones((2, 2), np.float32)
    pointwise.normalise(rows, rows, rows[0], rows[0], 1.0, False)
    pointwise.softpluses(rows[0], rows[0])


def warm_up_engine() -> None:
    """A replay with all of a bundled model's kernels but the network's. It does without PyTorch."""
    _track_scenes(ArrayRecording(_moving_square(), ReadOptions(sensor=(SENSOR_PX, SENSOR_PX))), _WithoutNetwork())


def _moving_square() -> Events:
    step, x, y = np.indices((4, 16, 16)).reshape(3, -1)
    return make_events(WINDOW_US * step, 24 + step + x, 24 + y, x % 2)


def _track_scenes(source: Source, tracker: Tracker) -> None:
    warm_up_network(tracker)
    for boxes in SCENES:
        list(replay(source, boxes, 0, None, Settings(ByDuration(WINDOW_US, WINDOW_US)), tracker))


class _WithoutNetwork:
    """Draws a crop and decodes maps, as a model does, and finds each target where it is expected."""

    def init(self, frame: Observation, box: Box) -> None:
        crop_around(Frame(frame.width, frame.height, (frame.stream(Graded()),)), box, SEARCH_FACTOR, 32, "binned")

    def locate(
        self, frames: Sequence[Observation], states: Sequence[None], regions: Sequence[Box]
    ) -> list[list[Candidate]]:
        batch_peaks(np.ones((1, 5, 2, 2), np.float32), 1)
        return [[Candidate(region, 1.0)] for region in regions]

    def update(self, state: None, frame: Observation, candidate: Candidate) -> None:
        pass
