"""A recording with true boxes, and the window that each box belongs to."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SettingsError
from evtrack.evaluation.metrics import Truth
from evtrack.export.box_checks import check_boxes_fit
from evtrack.ingest.opening import open_recording
from evtrack.ingest.options import ReadOptions
from evtrack.ingest.recording import Recording
from evtrack.representations.window_reader import WindowReader
from evtrack.settings import Filters
from evtrack.tracking.window_choice import window_for_box

Spans: TypeAlias = NDArray[np.int64]
"""(windows, 2): start and end, in µs."""

EVENTVOT_CSV = ReadOptions(sensor=(1280, 720), time_unit="us", columns="x,y,p,t")
EVENTVOT_WINDOWS = 500
# Boxes that lie further apart were labelled on some windows only, and say nothing of the window's length.
MAX_LABELLED_WINDOW_US = 100_000


@dataclass(frozen=True, eq=False)
class Sequence:
    name: str
    source: Path | None
    """None if only the truth is at hand."""
    truth: Truth
    spans_us: Spans | None = None
    """Of each true box; None in the benchmarks' layouts. Where start equals end, only the end is known."""
    read: ReadOptions = field(default_factory=ReadOptions)
    filters: Filters = field(default_factory=Filters)
    group: str = ""
    """The subfolder of the dataset that it lies in."""
    resting: NDArray[np.bool_] | None = None
    """(rows,): where the target is known to give no events."""

    def open(self) -> Recording:
        if self.source is None:
            raise RecordingError(f"{self.name} has true boxes but no images or events; give --results to score files.")
        return open_recording(self.source, self.read)

    def part(self, rows: slice) -> "Sequence":
        """Only the spans of a sequence that has them can be cut; see `with_spans`."""
        assert self.spans_us is not None
        truth, resting = Truth(self.truth.boxes[rows], self.truth.present[rows]), self.resting
        return replace(
            self, truth=truth, spans_us=self.spans_us[rows], resting=None if resting is None else resting[rows]
        )

    def with_spans(self, recording: Recording, window_us: int | None = None) -> "Sequence":
        """With a definite window for every true box."""
        if window_us and (self.spans_us is None or recording.image_period_us):
            raise SettingsError(f"The windows of {self.name} are fixed by its layout; leave out --window.")
        check_boxes_fit(self.truth.boxes[self.truth.visible], recording, f"The true boxes of {self.name}")
        if self.spans_us is None:
            return replace(self, spans_us=_benchmark_spans(recording, len(self.truth.boxes)))
        starts_us, ends_us = self.spans_us.T
        if (
            not (recording.t_first_us or 0) - MAX_LABELLED_WINDOW_US <= ends_us[-1]
            or ends_us[0] > (recording.t_last_us or 0) + MAX_LABELLED_WINDOW_US
        ):
            raise SettingsError(f"The true boxes of {self.name} lie outside its recording; t_us is on its own clock.")
        if window_us or (starts_us == ends_us).any():
            starts_us = ends_us - (window_us or self._usual_window_us(recording, ends_us))
        return replace(self, spans_us=np.stack([starts_us, ends_us], axis=1))

    def _usual_window_us(self, recording: Recording, ends_us: NDArray[np.int64]) -> int:
        if recording.image_period_us:
            return recording.image_period_us
        if len(ends_us) > 1 and 0 < (spacing_us := round(np.median(np.diff(ends_us)))) <= MAX_LABELLED_WINDOW_US:
            return spacing_us
        first = int(self.truth.visible.argmax())
        box = Box(*self.truth.boxes[first].tolist())
        return window_for_box(WindowReader(recording, self.filters), box, int(ends_us[first])).length_us


def _benchmark_spans(recording: Recording, rows: int) -> Spans:
    if recording.image_period_us:
        if recording.image_count != rows:
            raise RecordingError(f"{recording.path} has {recording.image_count} images but {rows} true boxes; mend it.")
        origin_us, length_us = 0, recording.image_period_us
    else:
        # EventVOT's pictures: a 500th of the recording each, without the first, and closed at the far end.
        first_us = _eventvot_origin_us(recording)
        length_us = ((recording.t_last_us or 0) - first_us) // EVENTVOT_WINDOWS
        if not length_us or rows >= EVENTVOT_WINDOWS:
            raise RecordingError(f"{recording.path} cannot be cut as EventVOT is, into {rows} of 500 windows.")
        origin_us = first_us + length_us + 1
    return origin_us + length_us * (np.arange(rows)[:, None] + np.arange(2))


def _eventvot_origin_us(recording: Recording) -> int:
    """The benchmark's script discards the first line, even if it is an event."""
    with recording.path.open("rb") as file:
        has_header = not file.read(1).isdigit()
    times_us = next(recording.events(), np.zeros(1, [("t_us", "i8")]))["t_us"]
    return int(times_us[0 if has_header else min(1, len(times_us) - 1)])
