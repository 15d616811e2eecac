"""Cuts a source into observations: filtered windows, each with the camera frame known at its end."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from evtrack.errors import SettingsError
from evtrack.events import LATEST_US, Source
from evtrack.representations.filters import FilteredEvents
from evtrack.representations.observation import Observation
from evtrack.representations.windows import (
    Backlog,
    Window,
    history_us,
    single_window,
    windows_by_count,
    windows_by_duration,
    windows_over,
)
from evtrack.settings import ByCount, ByDuration, Filters, Windowing


class WindowReader:
    """For one thread. While `run` or `over` passes through a source, `at` reuses the events that they have read."""

    def __init__(self, source: Source, filters: Filters) -> None:
        self.source = source
        self.events = FilteredEvents(source, filters).events
        self._backlog = Backlog((), LATEST_US)

    def keep_from(self, t_us: int) -> None:
        """Keeps the events from this time on at hand for `at`."""
        self._backlog.keep_from_us = t_us

    def hold_from(self, t_us: int) -> None:
        """For many windows that begin at or soon after this time, so that their events are read once."""
        self._read_from(t_us)

    def window(self, start_us: int, end_us: int, lookback_windows: float = 1) -> Window:
        """One window, wherever it lies."""
        past_us = start_us - history_us(end_us - start_us, lookback_windows)
        if self._backlog.can_slice(past_us, end_us):
            return self._backlog.slice(start_us, end_us, past_us)
        return single_window(self.events(past_us, end_us), start_us, end_us, lookback_windows)

    def at(self, start_us: int, end_us: int, lookback_windows: float = 1) -> Observation:
        return self._observe(self.window(start_us, end_us, lookback_windows))

    def run(self, windowing: Windowing, start_us: int, lookback_windows: float = 1) -> Iterator[Observation]:
        """Every window of a recording from `start_us` on."""
        source = self.source
        if period_us := source.image_period_us:
            starts_us = range(start_us - start_us % period_us, (source.t_last_us or 0) + 1, period_us)
            return (self.at(t_us, t_us + period_us, lookback_windows) for t_us in starts_us)
        if isinstance(windowing, ByDuration):
            backlog = self._read_from(start_us - history_us(windowing.length_us, lookback_windows))
            windows = windows_by_duration(backlog, start_us, windowing.length_us, windowing.stride_us, lookback_windows)
        elif isinstance(windowing, ByCount):
            windows = windows_by_count(self._read_from(start_us), start_us, windowing.events, lookback_windows)
        else:
            if not (times_us := source.frame_times_us):
                raise SettingsError("The source has no camera frames to cut windows by; give a duration, such as 20ms.")
            ends_us = times_us[bisect_right(times_us, start_us) :]
            spans_us = ((a, b) for a, b in pairwise(chain([start_us], ends_us)) if a < b)
            windows = windows_over(self._read_from(start_us), spans_us, lookback_windows)
        return map(self._observe, windows)

    def over(self, spans_us: Sequence[Sequence[int]], lookback_windows: float = 1) -> Iterator[Observation]:
        """One window for each (start, end), also past the source's end. Quickest if neither ever falls."""
        starts_us, done = [start_us for start_us, _ in spans_us], 0
        if not self.source.image_period_us and starts_us == sorted(starts_us):
            backlog = self._read_from(starts_us[0] - history_us(spans_us[0][1] - starts_us[0], lookback_windows))
            pairs_us = ((start_us, end_us) for start_us, end_us in spans_us)
            for window in windows_over(backlog, pairs_us, lookback_windows):
                done += 1
                yield self._observe(window)
        for start_us, end_us in spans_us[done:]:
            yield self.at(start_us, end_us, lookback_windows)

    def _read_from(self, t_us: int) -> Backlog:
        self._backlog = Backlog(self.events(t_us, LATEST_US), t_us)
        return self._backlog

    def _observe(self, window: Window) -> Observation:
        source = self.source
        pictures = source.latest_frame(window.t_end_us), source.picture_at(window.t_start_us)
        return Observation(window, source.width, source.height, *pictures)
