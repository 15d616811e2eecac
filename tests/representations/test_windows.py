from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from evtrack.events import join_events, make_events
from evtrack.ingest.arrays import ArrayRecording
from evtrack.ingest.options import ReadOptions
from evtrack.representations.window_reader import WindowReader
from evtrack.representations.windows import Backlog, single_window, windows_by_count, windows_by_duration, windows_over
from evtrack.settings import Filters
from support.data import random_events, same_events

cuts = st.lists(st.integers(0, 300), max_size=12).map(sorted)
EVENTS = random_events(300, length_us=2000)
TIMES = EVENTS["t_us"]


def between(start_us, end_us):
    return EVENTS[(start_us <= TIMES) & (end_us > TIMES)]


def summary(windows):
    return [(w.t_start_us, w.t_end_us, w.events.tolist(), join_events(w.history).tolist()) for w in windows]


@given(cuts, st.integers(900, 2000), st.integers(1, 400), st.integers(5, 400), st.sampled_from([1, 2.5, 4]))
def test_windows_by_duration_equal_plain_slices_however_the_input_is_cut(
    cuts, start_us, length_us, stride_us, lookback_windows
):
    windows = list(
        windows_by_duration(Backlog(np.split(EVENTS, cuts)), start_us, length_us, stride_us, lookback_windows)
    )
    assert [window.t_start_us for window in windows] == list(range(start_us, TIMES[-1] + 1, stride_us))
    for window in windows:
        assert same_events(window.events, between(window.t_start_us, window.t_start_us + length_us))
        assert same_events(
            join_events(window.history),
            between(window.t_start_us - round(length_us * (lookback_windows - 1)), window.t_start_us),
        )
    assert summary(
        [single_window([EVENTS], windows[-1].t_start_us, windows[-1].t_end_us, lookback_windows)]
    ) == summary(windows[-1:])


@given(cuts, st.integers(1, 120))
def test_windows_by_count_hold_every_event_once(cuts, count):
    windows = list(windows_by_count(Backlog(np.split(EVENTS, cuts)), 1200, count, lookback_windows=3))
    assert same_events(join_events([window.events for window in windows]), between(1200, 10**9))
    assert {window.event_count for window in windows[:-1]} <= {count}
    assert summary(windows) == summary(windows_by_count(Backlog([EVENTS]), 1200, count, lookback_windows=3))


@given(cuts, st.sets(st.integers(1000, 2900), min_size=2, max_size=12).map(sorted))
def test_uneven_windows_do_not_depend_on_the_cuts(cuts, edges_us):
    assert summary(windows_over(Backlog(np.split(EVENTS, cuts)), pairwise(edges_us), 4)) == summary(
        windows_over(Backlog([EVENTS]), pairwise(edges_us), 4)
    )


def test_silence_gives_empty_windows_but_a_jump_of_hours_does_not():
    def windows(later_us):
        return list(
            windows_by_duration(Backlog([make_events([0], 1, 1, True), make_events([later_us], 1, 1, True)]), 0, 20_000)
        )

    assert len(windows(20_000_000)) == 1001
    hours = windows(5 * 3600 * 10**6 + 7)
    assert len(hours) < 10
    assert (hours[-1].t_start_us, hours[-1].event_count) == (5 * 3600 * 10**6, 1)


def test_growing_windows_from_one_start_are_read_once_and_a_far_one_on_its_own():
    source = ArrayRecording(EVENTS, ReadOptions(sensor=(int(EVENTS["x"].max()) + 1, int(EVENTS["y"].max()) + 1)))
    first_us, reads = source.t_first_us, []
    reader, length_us = WindowReader(source, Filters()), (source.t_last_us - first_us) // 10

    def in_small_chunks(start_us, end_us):
        reads.append(start_us - first_us)
        return np.array_split(between(start_us, end_us), 50)

    reader.events = in_small_chunks
    reader.hold_from(first_us)
    for span in (0, 1), (1, 2), (0, 3), (8, 9):
        start_us, end_us = (first_us + count * length_us for count in span)
        assert reader.window(start_us, end_us).events.tolist() == between(start_us, end_us).tolist()
    assert reads == [0, 8 * length_us]
