"""Cut a source into observations: filtered windows, each with the camera frame known at its end."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from evtrack.errors import SettingsError
from evtrack.events import LATEST_US, Source
from evtrack.ingest.image_folder import IMAGE_PERIOD_US, ImageFolder
from evtrack.ingest.recording import Recording
from evtrack.representations.filters import FilteredEvents
from evtrack.representations.observation import Observation
from evtrack.representations.windows import (
    Window,
    history_us,
    single_window,
    windows_by_count,
    windows_by_duration,
    windows_over,
)
from evtrack.settings import ByCount, ByDuration, Filters, Windowing


class Observer:
    def __init__(self, source: Source, filters: Filters) -> None:
        self.source = source
        self.events = FilteredEvents(source, filters).events

    def at(self, start_us: int, end_us: int, reach: float = 1) -> Observation:
        """One window, wherever it lies."""
        chunks = self.events(start_us - history_us(end_us - start_us, reach), end_us)
        return self._observe(single_window(chunks, start_us, end_us, reach))

    def run(self, windowing: Windowing, start_us: int, reach: float = 1) -> Iterator[Observation]:
        """Every window of a recording from `start_us` on."""
        source = self.source
        if isinstance(source, ImageFolder):
            starts_us = range(start_us - start_us % IMAGE_PERIOD_US, len(source) * IMAGE_PERIOD_US, IMAGE_PERIOD_US)
            return (self.at(t_us, t_us + IMAGE_PERIOD_US, reach) for t_us in starts_us)
        if isinstance(windowing, ByDuration):
            chunks = self.events(start_us - history_us(windowing.length_us, reach), LATEST_US)
            windows = windows_by_duration(chunks, start_us, windowing.length_us, windowing.stride_us, reach)
        elif isinstance(windowing, ByCount):
            windows = windows_by_count(self.events(start_us, LATEST_US), start_us, windowing.events, reach)
        else:
            times_us = source.frame_times_us if isinstance(source, Recording) else ()
            if not times_us:
                raise SettingsError("The source has no camera frames to cut windows by; give a duration, such as 20ms.")
            ends_us = times_us[bisect_right(times_us, start_us) :]
            spans_us = ((a, b) for a, b in pairwise(chain([start_us], ends_us)) if a < b)
            windows = windows_over(self.events(start_us, LATEST_US), spans_us, reach)
        return map(self._observe, windows)

    def over(self, spans_us: Sequence[Sequence[int]], reach: float = 1) -> Iterator[Observation]:
        """One window for each (start, end), also past the source's end. Quickest if neither ever falls."""
        starts_us, done = [start_us for start_us, _ in spans_us], 0
        if not isinstance(self.source, ImageFolder) and starts_us == sorted(starts_us):
            chunks = self.events(starts_us[0] - history_us(spans_us[0][1] - starts_us[0], reach), LATEST_US)
            for window in windows_over(chunks, ((start_us, end_us) for start_us, end_us in spans_us), reach):
                done += 1
                yield self._observe(window)
        for start_us, end_us in spans_us[done:]:
            yield self.at(start_us, end_us, reach)

    def _observe(self, window: Window) -> Observation:
        source, picture = self.source, None
        if isinstance(source, ImageFolder):
            picture = source.picture(min(window.t_start_us // IMAGE_PERIOD_US, len(source) - 1))
        return Observation(window, source.width, source.height, source.latest_frame(window.t_end_us), picture)
