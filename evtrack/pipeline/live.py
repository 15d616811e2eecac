"""The schedule of a live source: always the newest window, with a count of those skipped."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from evtrack.boxes import Box
from evtrack.errors import DeviceError
from evtrack.ingest.live.source import LiveSource
from evtrack.pipeline.run import Batches, make_engine, run
from evtrack.representations.observation import Observation
from evtrack.representations.window_reader import WindowReader
from evtrack.results import Timing
from evtrack.settings import ByDuration, Settings
from evtrack.tracking.protocol import Tracker

# Going through the past twice as fast as it came closes any lag in as long again, with the smallest jumps.
CATCH_UP_SPEED = 2
# In silence the clock runs on by the host's. If a paused source then resumes this far behind it, tracking rewinds.
REWIND_US = 500_000


def track_live(
    source: LiveSource,
    boxes: Mapping[str, Box],
    start_us: int,
    end_us: int | None,
    settings: Settings,
    tracker: Tracker,
    stop: threading.Event,
) -> Batches:
    """Boxes in the past are tracked up to the present first. Ends with the source, at `end_us`, or on `stop`."""
    assert isinstance(settings.windowing, ByDuration)
    schedule, boxes = NewestWindows(source, settings.windowing, start_us, end_us, stop), dict(boxes)
    reader = WindowReader(source, settings.filters)
    while not schedule.has_ended:
        engine = make_engine(tracker, reader, settings.raw)
        for rows in run(engine, schedule.windows(reader, engine.lookback_windows), boxes):
            if rows:
                timing = schedule.timing()
                boxes |= {row.target: row.box for row in rows if row.box}
                yield [replace(row, timing=timing) for row in rows]


class NewestWindows:
    def __init__(
        self, source: LiveSource, windowing: ByDuration, start_us: int, end_us: int | None, stop: threading.Event
    ) -> None:
        self._source, self._windowing, self._stop = source, windowing, stop
        self._start_us, self._end_us, self.has_ended = start_us, end_us, False
        self._dropped_events, self._skipped_windows, self._began_s = source.dropped_events, 0, 0.0

    def windows(self, reader: WindowReader, lookback_windows: float) -> Iterator[Observation]:
        """Until the end, or until time has been rewound; the engine then has to start again."""
        source, length_us, stride_us = self._source, self._windowing.length_us, self._windowing.stride_us
        is_first = is_catching_up = True
        while source.wait_until(self._start_us + length_us, self._stop):
            if is_first and self._start_us < (source.t_first_us or self._start_us):
                raise DeviceError("The window with the box has left the live buffer; draw the box on a later one.")
            self._began_s, is_first = time.monotonic(), False
            yield reader.at(self._start_us, self._start_us + length_us, lookback_windows)
            lag_us = (source.t_last_us or 0) - self._start_us - length_us
            strides = max(1, lag_us // stride_us) if lag_us > -REWIND_US else lag_us // stride_us
            is_catching_up = is_catching_up and strides > 1
            if is_catching_up:
                strides = min(strides, math.ceil(CATCH_UP_SPEED * (time.monotonic() - self._began_s) * 1e6 / stride_us))
            self._start_us, self._skipped_windows = self._start_us + strides * stride_us, max(0, strides - 1)
            if self._end_us is not None and self._start_us + length_us > self._end_us:
                break
            if strides < 0:
                return
        self.has_ended = True

    def timing(self) -> Timing:
        """Of the latest window, now that its rows are ready."""
        source, done_s = self._source, time.monotonic()
        arrival_s = source.arrival_s(self._start_us, self._start_us + self._windowing.length_us) or self._began_s
        dropped_before, self._dropped_events = self._dropped_events, source.dropped_events
        delay_us, step_us = (round((done_s - since_s) * 1e6) for since_s in (arrival_s, self._began_s))
        return Timing(time.time(), delay_us, step_us, self._skipped_windows, self._dropped_events - dropped_before)
