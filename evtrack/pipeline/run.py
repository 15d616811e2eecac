"""The one loop that feeds an engine."""

from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np

from evtrack.boxes import Box
from evtrack.errors import EvtrackError
from evtrack.events import CameraFrame, make_events
from evtrack.ingest.live.event_buffer import EventBuffer
from evtrack.pipeline.roster import Roster
from evtrack.representations.observation import Observation
from evtrack.representations.window_reader import WindowReader
from evtrack.results import Result
from evtrack.settings import ByDuration, Filters
from evtrack.tracking.engine import BaseEngine, Engine, RawEngine
from evtrack.tracking.picking import box_at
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
    engine: BaseEngine, windows: Iterator[Observation], boxes: Mapping[str, Box], roster: Roster | None = None
) -> Batches:
    """Tracks the named boxes, which belong to the first window, through the windows that a schedule yields.

    The roster adds and ends targets on the way.
    """
    if (first := next(windows, None)) is None:
        return
    roster = roster or Roster()
    yield roster.start(engine, first, boxes)
    try:
        for row in windows:
            span_us = row.window.t_start_us, row.window.t_end_us
            # Only about empty windows, because a recording must read all its triggers to answer.
            if not row.window.pieces and engine.source.is_in_gap(*span_us):
                yield roster.finish(engine) + [Result(*span_us, None, 0.0, "lost", target=one) for one in engine.names]
            else:
                yield roster.advance(engine, row)
    except EvtrackError:
        # The rows before a damaged part of a file are good.
        yield roster.finish(engine)
        raise
    yield roster.finish(engine)


def warm_up(tracker: Tracker, with_extras: bool = False) -> None:
    """Runs the kernels once, so that no live window waits for a compiler. Extras are filters, Detect and a click."""
    source, (t, x, y) = EventBuffer(64, 64), np.indices((4, 16, 16)).reshape(3, -1)
    source.add_events(make_events(1000 * t, 24 + t + x, 24 + y, x % 2), 0)
    source.add_frame(CameraFrame(0, np.zeros((64, 64), np.uint8)))
    source.finish()
    reader = WindowReader(source, Filters())
    # A target whose crops are shrunk, and then two that overlap, so that the kernels for neighbours run too.
    for boxes in ({"": Box(12, 12, 40, 40)}, {"left": Box(24, 24, 10, 16), "right": Box(30, 24, 10, 16)}):
        engine = Engine(tracker, reader)
        list(run(engine, reader.run(ByDuration(1000, 1000), 0, engine.lookback_windows), boxes))
    if with_extras:
        box_at(source, Filters(hot_pixels=True), 32, 32, 3000, 4000)
