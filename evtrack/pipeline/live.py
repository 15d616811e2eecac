"""Tracks a live source. Its rows are stamped with their delay, and their times only ever rise."""

import gc
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from evtrack.boxes import Box
from evtrack.ingest.live.source import LiveSource
from evtrack.pipeline.live_schedule import LiveSchedule
from evtrack.pipeline.run import Batches, make_engine, run
from evtrack.pipeline.track_manager import TrackManager
from evtrack.representations.window_reader import WindowReader
from evtrack.results import Result, State
from evtrack.settings import ByDuration, Settings
from evtrack.tracking.protocol import Tracker


def track_live(
    source: LiveSource,
    boxes: Mapping[str, Box],
    start_us: int,
    end_us: int | None,
    settings: Settings,
    tracker: Tracker,
    stop: threading.Event,
    manager: TrackManager | None = None,
) -> Batches:
    """Boxes in the past are tracked up to the present first. Ends with the source, at `end_us`, or on `stop`.

    While the caller is slower than the windows, the targets are still followed, and it gets their newest rows only.
    """
    assert isinstance(settings.windowing, ByDuration)
    schedule = LiveSchedule(source, settings.windowing, start_us, end_us, stop)
    reader = WindowReader(source, settings.filters)
    engine = make_engine(tracker, reader, settings.raw)
    unsent: dict[str, Result] = {}

    def hand_over(rows: list[Result]) -> Batches:
        unsent.update((row.target, row) for row in rows)
        if schedule.is_wanted:
            timing, began_s = schedule.timing(), time.perf_counter()
            yield [replace(row, timing=timing) for row in sorted(unsent.values(), key=lambda row: row.t_us)]
            unsent.clear()
            schedule.note_reading(time.perf_counter() - began_s)

    with _short_collections(), source.delivering_at(schedule.window_ends):
        for rows in run(engine, schedule.windows(reader, engine.lookback_windows), boxes, manager):
            engine.set_step_budget(schedule.step_budget_us(engine.steps))
            yield from hand_over(rows)
            if schedule.has_spare_time():
                engine.prepare()
                source.use_spare_time(schedule.span_us[1] + settings.windowing.stride_us)
            for state in schedule.stalls():
                running = (row for row in rows if row.target in engine.names)
                yield from hand_over([_stale(row, schedule.span_us, state) for row in running])
    if source.fault:
        raise source.fault


@contextmanager
def _short_collections() -> Iterator[None]:
    """Hides what exists now from the garbage collector, which takes a tenth of a second over PyTorch's objects."""
    was_frozen = gc.get_freeze_count() > 0
    gc.freeze()
    try:
        yield
    finally:
        if not was_frozen:
            gc.unfreeze()


def _stale(row: Result, span_us: tuple[int, int], state: State) -> Result:
    """The row for a window whose events are overdue."""
    box = None if state == "lost" else row.box
    return Result(*span_us, box, 0.0, state if box else "lost", target=row.target)
