"""The schedule of a recording: every window, forwards or backwards."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import takewhile

from evtrack.boxes import Box
from evtrack.errors import SettingsError
from evtrack.events import Source
from evtrack.pipeline.run import Batches, make_engine, run
from evtrack.pipeline.track_manager import TrackManager
from evtrack.representations.observation import Observation
from evtrack.representations.reversal import ReversedSource
from evtrack.representations.window_reader import WindowReader
from evtrack.results import Result
from evtrack.settings import Settings
from evtrack.tracking.protocol import Tracker

# The rows before the boxes are made last to first, and all wait in memory. Maps take 11 to 42 kB a row.
MAX_BACKWARD_ROWS_WITH_MAPS = 10_000


def replay(
    source: Source,
    boxes: Mapping[str, Box],
    start_us: int,
    end_us: int | None,
    settings: Settings,
    tracker: Tracker,
    manager: TrackManager | None = None,
) -> Batches:
    """The boxes' own window, then every later one that ends by `end_us`. `settings` come from `resolve`."""
    assert settings.windowing is not None
    reader = WindowReader(source, settings.filters)
    engine = make_engine(tracker, reader, settings.raw)
    windows = reader.run(settings.windowing, start_us, engine.lookback_windows)

    def chosen() -> Iterator[Observation]:
        if (first := next(windows, None)) is None:
            raise SettingsError("No events are left after the start; start earlier, or filter less.")
        yield first
        yield from takewhile(lambda row: end_us is None or row.window.t_end_us <= end_us, windows)

    return run(engine, chosen(), boxes, manager)


def replay_backwards(
    source: Source, boxes: Mapping[str, Box], box_end_us: int, start_us: int, settings: Settings, tracker: Tracker
) -> Batches:
    """The windows that begin at `start_us` or later and come before the boxes' own, the latest first."""
    batches = replay(ReversedSource(source), boxes, -box_end_us, -start_us, settings, tracker)
    next(batches)
    for batch in batches:
        yield [replace(row, t_start_us=-row.t_us, t_us=-row.t_start_us) for row in batch]


def replay_both_ways(
    source: Source,
    boxes: Mapping[str, Box],
    at_us: int,
    span_us: tuple[int, int | None],
    settings: Settings,
    tracker: Tracker,
    manager: TrackManager | None = None,
) -> Batches:
    """Every window of the span, in time order, for boxes that belong to the window that begins at `at_us`.

    The track manager applies from there on.
    """
    forwards = replay(source, boxes, at_us, span_us[1], settings, tracker, manager)
    own, earlier = next(forwards), list[Result]()
    if own and own[0].t_start_us > span_us[0]:
        # In reverse, so that turning the whole list round leaves each window's targets in order.
        for batch in replay_backwards(
            source, dict(reversed(list(boxes.items()))), own[0].t_us, span_us[0], settings, tracker
        ):
            earlier += batch if len(earlier) < MAX_BACKWARD_ROWS_WITH_MAPS else map(Result.without_maps, batch)
            yield []
    earlier.reverse()
    yield earlier + own
    yield from forwards
