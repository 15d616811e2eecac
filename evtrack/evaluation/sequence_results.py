"""Tracks one sequence from its first true box, through the windows that have labels."""

import time
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SettingsError
from evtrack.evaluation.metrics import Boxes
from evtrack.evaluation.sequences import Sequence, Spans
from evtrack.ingest.recording import Recording
from evtrack.pipeline.run import make_engine, run
from evtrack.representations.window_reader import WindowReader
from evtrack.tracking.protocol import Tracker

MAX_WINDOWS = 10_000_000


class SequenceResult(NamedTuple):
    boxes: Boxes
    """One for each true box; zeros before the start, and where the target is lost."""
    seconds: NDArray[np.float64]
    assumptions: list[str]
    """What was assumed or repaired in the recording."""


def track_sequence(
    sequence: Sequence,
    tracker_for: Callable[[Recording], Tracker],
    raw: bool,
    window_us: int | None = None,
    window_scale: float = 1,
) -> SequenceResult:
    """`window_scale` lengthens each window backwards."""
    truth = sequence.truth
    if not truth.visible.any():
        raise RecordingError(f"{sequence.name} has no true box to start from; remove it.")
    first, found = (
        int(truth.visible.argmax()),
        SequenceResult(np.zeros_like(truth.boxes), np.zeros(len(truth.boxes)), []),
    )
    with sequence.open() as recording:
        if window_scale != 1 and recording.image_period_us:
            raise SettingsError(f"The pictures of {sequence.name} have fixed windows; leave out --window-scale.")
        labelled_us = sequence.with_spans(recording, window_us).part(slice(first, None)).spans_us
        assert labelled_us is not None
        spans_us, rows = _filled_in(labelled_us)
        spans_us[:, 0] = spans_us[:, 1] - np.round(window_scale * np.diff(spans_us)[:, 0])
        reader = WindowReader(recording, sequence.filters)
        engine = make_engine(tracker_for(recording), reader, raw)
        windows, boxes = reader.over(spans_us.tolist(), engine.lookback_windows), list[Box | None]()
        began_s = time.perf_counter()
        # The last batch belongs to no window.
        for row, batch in zip(
            [*rows, None], run(engine, windows, {"": Box(*truth.boxes[first].tolist())}), strict=True
        ):
            boxes += (result.box for result in batch)
            if row is not None:
                found.seconds[first + row] = -began_s + (began_s := time.perf_counter())
        for row, box in zip(rows, boxes, strict=True):
            if row is not None:
                found.boxes[first + row] = box or 0
    return found._replace(assumptions=recording.assumptions)


def _filled_in(labelled_us: Spans) -> tuple[Spans, list[int | None]]:
    """With windows between those that have a box, and each window's index among those, if it has one."""
    if (np.diff(labelled_us[:, 1]) // np.diff(labelled_us)[1:, 0]).sum() > MAX_WINDOWS:
        raise SettingsError(f"The true boxes span more than {MAX_WINDOWS:,} windows; check their t_us.")
    spans_us: list[tuple[int, int]] = [tuple(labelled_us[0])]
    rows: list[int | None] = [0]
    for row, ((_, before_us), (start_us, end_us)) in enumerate(pairwise(labelled_us.tolist()), start=1):
        steps = max(1, round((end_us - before_us) / (end_us - start_us)))
        ends_us = [before_us + (end_us - before_us) * step // steps for step in range(1, steps + 1)]
        spans_us += [(t_us - (end_us - start_us), t_us) for t_us in ends_us]
        rows += [*[None] * (steps - 1), row]
    return np.array(spans_us), rows
