"""The one loop that feeds an engine."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

from evtrack.boxes import Box
from evtrack.errors import EvtrackError
from evtrack.pipeline.track_manager import TrackManager
from evtrack.representations.observation import Observation
from evtrack.representations.window_reader import WindowReader
from evtrack.results import Result
from evtrack.tracking.engine import BaseEngine, Engine, RawEngine
from evtrack.tracking.protocol import Tracker
from evtrack.tracking.refinement import RefinedEngine

Batches: TypeAlias = Iterator[list[Result]]
"""After each window, the rows that have become final. A batch may be empty."""


def make_engine(tracker: Tracker, reader: WindowReader, raw: bool) -> BaseEngine:
    if raw:
        return RawEngine(tracker, reader)
    # Refining needs later rows, and events with their own times.
    is_refined = not reader.source.is_live and not reader.source.image_period_us
    return RefinedEngine(tracker, reader) if is_refined else Engine(tracker, reader)


def run(
    engine: BaseEngine, windows: Iterator[Observation], boxes: Mapping[str, Box], manager: TrackManager | None = None
) -> Batches:
    """Tracks the named boxes, which belong to the first window, through the windows that a schedule yields.

    The track manager adds and ends targets on the way.
    """
    if (first := next(windows, None)) is None:
        return
    manager = manager or TrackManager()
    yield manager.start(engine, first, boxes)
    try:
        for row in windows:
            span_us = row.window.t_start_us, row.window.t_end_us
            # Only about empty windows, because a recording must read all its triggers to answer.
            if not row.window.pieces and engine.source.is_in_gap(*span_us):
                yield manager.finish(engine) + [Result(*span_us, None, 0.0, "lost", target=one) for one in engine.names]
            else:
                yield manager.advance(engine, row)
    except EvtrackError:
        # The rows before a damaged part of a file are good.
        yield manager.finish(engine)
        raise
    yield manager.finish(engine)
