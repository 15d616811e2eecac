"""The schedule of a live source: every window while the tracker keeps up, and otherwise the newest.

It goes by the sensor's clock alone. A window is given out only once all its events have arrived.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean, median

from evtrack.errors import DeviceError
from evtrack.events import LATEST_US
from evtrack.ingest.live.clock import STALL_S
from evtrack.ingest.live.gathering import WindowEnds
from evtrack.ingest.live.source import LiveSource
from evtrack.representations.observation import Observation
from evtrack.representations.window_reader import WindowReader
from evtrack.representations.windows import Window
from evtrack.results import State, Timing
from evtrack.settings import ByDuration
from evtrack.tracking.stepper import MAX_SKIPPED_US

# Going through the past twice as fast as it came closes any lag in as long again, with the smallest jumps.
CATCH_UP_SPEED = 2
# A tracker that is faster than real time works off this lag without skipping.
TOLERATED_LAG_US = 50_000
# The model does not step in every window, so their costs differ widely.
TIMED_WINDOWS = 64
# The share of real time that the model's steps should take, by the median of so many.
MAX_LOAD, TIMED_STEPS = 0.45, 16
# Time for the threads that send a window's rows to wake and take the GIL.
SENDING_S = 0.0001


class LiveSchedule:
    """For one thread, which calls `timing` and goes through `stalls` after each of the `windows`."""

    def __init__(
        self, source: LiveSource, windowing: ByDuration, start_us: int, end_us: int | None, stop: threading.Event
    ) -> None:
        self._source, self._stop, self._end_us = source, stop, end_us
        self._length_us, self._stride_us = windowing.length_us, windowing.stride_us
        self._start_us, self._told_us = start_us, start_us - windowing.stride_us
        """Where the present window begins, and the last one that had rows."""
        self._dropped_events, self._began_s, self._has_caught_up = source.dropped_events, 0.0, False
        self._costs_s, self._step_costs_s = deque[float](maxlen=TIMED_WINDOWS), deque[float](maxlen=TIMED_STEPS)
        self._skips, self._steps = deque[int](maxlen=TIMED_WINDOWS), 0
        self._is_newest = self._has_slow_reader = False

    @property
    def span_us(self) -> tuple[int, int]:
        """Of the present window."""
        return self._start_us, self._start_us + self._length_us

    @property
    def window_ends(self) -> WindowEnds:
        return WindowEnds(self.span_us[1], self._stride_us)

    @property
    def is_wanted(self) -> bool:
        """Whether the present window's rows should go out. A slow reader gets only the newest."""
        return self._is_newest or not self._has_slow_reader

    def windows(self, reader: WindowReader, lookback_windows: float) -> Iterator[Observation]:
        """One that reaches into a gap comes without its events, because a part of them would mislead."""
        source = self._source
        while not source.wait_briefly(self.span_us[1]):
            if self._is_over(self.span_us[1]):
                return
        if self._start_us < (source.t_first_us or 0):
            raise DeviceError("The window with the box has left the live buffer; draw the box on a later one.")
        while not self._stop.is_set():
            self._began_s = time.perf_counter()
            row = reader.at(*self.span_us, lookback_windows)
            yield replace(row, window=Window(*self.span_us, ())) if source.is_in_gap(*self.span_us) else row
            last_us = min(source.t_last_us or 0, LATEST_US if self._end_us is None else self._end_us)
            if (behind := (last_us - self.span_us[1]) // self._stride_us) < 1:
                return
            strides = min(self._strides(behind), behind)
            self._skips.append(strides - 1)
            self._start_us, self._is_newest = self._start_us + strides * self._stride_us, strides == behind
            self._has_caught_up |= self._is_newest

    def step_budget_us(self, steps: int) -> float:
        """The real time to allow for one step of one target, now that the engine has taken so many in all.

        A row that is carried forward from a longer step is better than a skipped one.
        """
        if steps > self._steps:
            self._step_costs_s.append((time.perf_counter() - self._began_s) / (steps - self._steps))
        self._steps = steps
        return 1e6 * median(self._step_costs_s or [0]) / MAX_LOAD

    def has_spare_time(self) -> bool:
        """Lets the present window's rows go out, and returns whether the next window is still incomplete then."""
        began_s, next_end_us = time.perf_counter(), self.span_us[1] + self._stride_us
        if not self._source.reaches(next_end_us):
            # Not a lock's timeout, which Windows rounds up to 16 ms.
            time.sleep(SENDING_S)
        self._began_s += time.perf_counter() - began_s
        return not self._source.reaches(next_end_us)

    def stalls(self) -> Iterator[State]:
        """Waits for the next window. If that is overdue, moves on to it and yields the state that its rows must have.

        So a rig hears at once that the last position is stale, and again if the connection breaks.
        """
        source, told = self._source, None
        self._costs_s.append(time.perf_counter() - self._began_s)
        while self._end_us is None or self.span_us[1] + self._stride_us <= self._end_us:
            if source.wait_briefly(self.span_us[1] + self._stride_us) or self._is_over(self._end_us):
                return
            state: State = "lost" if source.health == "reconnecting" else "uncertain"
            if (source.stalled_s > STALL_S or state == "lost") and told not in (state, "lost"):
                self._start_us, self._began_s, told = self._start_us + self._stride_us, time.perf_counter(), state
                yield state

    def timing(self) -> Timing:
        """Of the present window, now that its rows are ready."""
        source, done_s = self._source, time.perf_counter()
        # Events may also have waited before they arrived: in a driver's queue, a socket or a relay.
        due_s = min(source.arrival_s(*self.span_us) or self._began_s, source.due_s(self.span_us[1]))
        delay_us, step_us = (round((done_s - since_s) * 1e6) for since_s in (due_s, self._began_s))
        dropped_before, self._dropped_events = self._dropped_events, source.dropped_events
        skipped, self._told_us = (self._start_us - self._told_us) // self._stride_us - 1, self._start_us
        return Timing(time.time(), delay_us, step_us, skipped, self._dropped_events - dropped_before)

    def note_reading(self, seconds: float) -> None:
        """Takes in how long the reader took over the rows. What it takes beyond a stride is not the tracker's cost."""
        excess_s = max(0, seconds - self._stride_us / 1e6)
        self._has_slow_reader, self._began_s = excess_s > 0, self._began_s + excess_s

    def _is_over(self, end_us: int | None) -> bool:
        source = self._source
        return self._stop.is_set() or source.has_finished or (end_us is not None and source.has_outlasted(end_us))

    def _strides(self, behind: int) -> int:
        """How far on the next window should lie, when so many after the present one are complete."""
        # Without the slowest, so that one hiccup does not make a quick tracker skip.
        costs_s = sorted(self._costs_s)[:-1] or list(self._costs_s)
        lag_us, pace = behind * self._stride_us, fmean(costs_s) * 1e6 / self._stride_us
        # So far behind, a running track jumps to the present, and the engine looks for its targets there.
        if (lag_us > MAX_SKIPPED_US and self._has_caught_up) or self._start_us < (self._source.t_first_us or 0):
            return behind
        # A skipped window leaves its step to the next, so the mean cost alone would make skipping look needed for good.
        skipped, cheap_s = sum(self._skips), costs_s[len(costs_s) // 4]
        unskipped_s = (sum(costs_s) + skipped * cheap_s) / (len(costs_s) + skipped)
        is_easy = unskipped_s * 1e6 < self._stride_us and lag_us <= TOLERATED_LAG_US and not self._has_slow_reader
        strides = 1 if is_easy else max(1, math.ceil(CATCH_UP_SPEED * pace))
        if (gap_end_us := self._source.gaps.end_us(*self.span_us)) is not None:
            strides = max(strides, math.ceil((gap_end_us - self._start_us) / self._stride_us))
        return strides
