"""The schedule of a live source, on a host's clock that the test moves."""

import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from evtrack.events import make_events
from evtrack.ingest.live.event_buffer import EventBuffer
from evtrack.ingest.live.gaps import Gaps
from evtrack.ingest.live.source import LiveSource
from evtrack.pipeline import live_schedule
from evtrack.pipeline.live_schedule import MAX_LOAD, LiveSchedule
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import ByDuration, Filters


class Arrived(EventBuffer):
    """100 ms of events that were due from the host's second 10 on, and all arrived at its second 11."""

    dropped_events, is_in_gap = 0, LiveSource.is_in_gap

    def __init__(self):
        super().__init__(8, 8)
        self.gaps = Gaps()
        self.add_events(make_events(np.arange(0, 100_001, 100), 0, 0, True), 11)

    def due_s(self, t_us):
        return 10 + t_us / 1e6


@pytest.fixture
def run(monkeypatch):
    host, source = (
        SimpleNamespace(now_s=11, perf_counter=lambda: host.now_s, time=lambda: 0, sleep=time.sleep),
        Arrived(),
    )
    monkeypatch.setattr(live_schedule, "time", host)
    schedule = LiveSchedule(source, ByDuration(20_000, 20_000), 0, 100_000, threading.Event())

    def windows():
        for row in schedule.windows(WindowReader(source, Filters()), 1):
            yield row
            assert not list(schedule.stalls())

    return host, source, schedule, windows()


def test_a_rows_delay_includes_the_time_that_its_events_waited_before_they_arrived(run):
    host, _, schedule, windows = run
    next(windows)
    host.now_s += 0.002
    assert (schedule.timing().delay_us, schedule.timing().step_us) == (982_000, 2000)


def test_the_budget_goes_by_the_usual_cost_of_one_step_and_not_by_windows_without_any(run):
    host, _, schedule, windows = run
    budgets_us = []
    for _, (cost_s, steps) in zip(windows, [(0.009, 0), (0.004, 2), (0.0001, 2), (0.002, 3), (0.009, 4)], strict=True):
        host.now_s += cost_s
        budgets_us.append(schedule.step_budget_us(steps))
    assert budgets_us == pytest.approx([0, *[2000 / MAX_LOAD] * 4])


def test_there_is_spare_time_only_while_the_next_window_is_incomplete(run):
    *_, schedule, windows = run
    assert [schedule.has_spare_time() for _ in windows] == [False] * 4 + [True]


def test_a_window_that_reaches_into_a_gap_comes_without_its_events(run):
    _, source, _, windows = run
    source.gaps.resume(source, 0, [(30_000, 35_000)])
    assert [row.window.event_count for row in windows] == [200, 0, 200, 200, 200]


def test_a_tracker_whose_steps_fit_stops_skipping_after_a_hiccup(monkeypatch):
    """Windows of 5 ms cost 0.3 ms, and a step every 25 ms costs 19 ms, whichever windows are skipped."""
    host, source = SimpleNamespace(now_s=0.1, perf_counter=lambda: host.now_s), Arrived()
    monkeypatch.setattr(live_schedule, "time", host)
    schedule, ends_us, stepped_us = LiveSchedule(source, ByDuration(5000, 5000), 0, 4_000_000, threading.Event()), [], 0
    for row in schedule.windows(WindowReader(source, Filters()), 1):
        ends_us.append(row.t_us)
        host.now_s += 0.0003 + (0.019 if row.t_us // 25_000 > stepped_us // 25_000 else 0)
        host.now_s += 0.2 if stepped_us < 1_000_000 <= row.t_us else 0
        stepped_us, busy_until_s = row.t_us, host.now_s
        source.advance_to(max(round(1e6 * busy_until_s), row.t_us + 5000))
        assert not list(schedule.stalls())
        host.now_s = max(busy_until_s, (row.t_us + 5000) / 1e6)
    assert 2_000_000 in ends_us and ends_us[ends_us.index(2_000_000) :] == list(range(2_000_000, 4_000_001, 5000))
