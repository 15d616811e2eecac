"""Training clips from sequences with true boxes. A window is read only if a crop is cut from it."""

from collections import OrderedDict
from functools import lru_cache

import numpy as np
from numpy.random import Generator

from evtrack.errors import SettingsError
from evtrack.evaluation.sequences import Sequence
from evtrack.ingest.recording import Recording
from evtrack.models.loading import check_suits
from evtrack.models.specs import Spec
from evtrack.representations.streams import Frame
from evtrack.representations.window_reader import WindowReader
from evtrack.training.clips import Clip

MIN_ROWS, MIN_VISIBLE_ROWS = 20, 13
MAX_CLIP_ROWS = 600
OPEN_RECORDINGS = 64


def moving_rows(sequence: Sequence) -> np.ndarray:
    """(rows,): where the target can be seen in the events."""
    return sequence.truth.visible & (True if sequence.resting is None else ~sequence.resting)


def is_learnable(sequence: Sequence) -> bool:
    return len(sequence.truth.boxes) >= MIN_ROWS and moving_rows(sequence).sum() >= MIN_VISIBLE_ROWS


class LabelledDataset:
    def __init__(self, sequences: list[Sequence], spec: Spec) -> None:
        self._sequences, self._spec = sequences, spec
        self._open: OrderedDict[Sequence, tuple[Recording, WindowReader, Sequence]] = OrderedDict()

    def clip(self, rng: Generator) -> Clip:
        """A stretch of a random sequence, round a random row in which the target moves."""
        chosen = self._sequences[rng.integers(len(self._sequences))]
        recording, _, sequence = self._opened(chosen)
        moving = np.flatnonzero(moving_rows(sequence))
        middle = int(rng.integers(len(moving)))
        # Enough rows with a moving target, however long it rests between them.
        least = moving[max(0, middle - MIN_VISIBLE_ROWS) : middle + MIN_VISIBLE_ROWS]
        first = max(0, min(moving[middle] - MAX_CLIP_ROWS // 2, least[0]))
        part = sequence.part(slice(first, max(moving[middle] + MAX_CLIP_ROWS // 2, least[-1] + 1)))
        assert part.spans_us is not None
        spans_us, present = part.spans_us, part.truth.visible

        @lru_cache(maxsize=2)
        def frame(row: int) -> Frame:
            start_us, end_us = spans_us[row].tolist()
            return self._spec.draw(self._opened(chosen)[1].at(start_us, end_us, self._spec.lookback_windows))

        # Where the target is absent, the search is placed on its last box.
        known = np.maximum.accumulate(np.where(present, np.arange(len(present)), present.argmax()))
        boxes, visibility = part.truth.boxes[known].astype(np.float32), moving_rows(part).astype(np.float32)
        return Clip(frame, boxes, visibility, np.zeros((len(boxes), 0, 4), np.float32), bool(recording.frame_times_us))

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][0].close()

    def _opened(self, sequence: Sequence) -> tuple[Recording, WindowReader, Sequence]:
        if sequence not in self._open:
            if len(self._open) == OPEN_RECORDINGS:
                self._open.popitem(last=False)[1][0].close()
            recording = sequence.open()
            check_suits(self._spec, recording)
            self._open[sequence] = recording, WindowReader(recording, sequence.filters), sequence.with_spans(recording)
        self._open.move_to_end(sequence)
        return self._open[sequence]


def keep_back(sequences: list[Sequence], share: float) -> tuple[list[Sequence], list[Sequence]]:
    """Those to learn from, and those to score on: whole recordings if there are enough, else the end of each."""
    if not share:
        return sequences, []
    sources = sorted({str(sequence.source) for sequence in sequences})
    if len(sources) * share >= 1:
        kept = {
            sources[i] for i in np.linspace(0, len(sources) - 1, int(len(sources) * share) + 1).round().astype(int)[1:]
        }
        return [s for s in sequences if str(s.source) not in kept], [s for s in sequences if str(s.source) in kept]
    timed = []
    for sequence in sequences:
        with sequence.open() as recording:
            timed.append(sequence.with_spans(recording))
    ends_us = {one: one.spans_us[:, 1] for one in timed if one.spans_us is not None}
    learning, scoring = [], []
    for sequence in timed:
        # One time for all of a recording's targets, so that no window is both learnt and scored.
        moving_us = np.concatenate(
            [t_us[moving_rows(one)] for one, t_us in ends_us.items() if one.source == sequence.source]
        )
        cut = int(ends_us[sequence].searchsorted(np.quantile(moving_us, 1 - share))) if len(moving_us) else 0
        learning.append(sequence.part(slice(cut)))
        scoring.append(sequence.part(slice(cut, None)))
    if not (scoring := [sequence for sequence in scoring if moving_rows(sequence).sum() > 1]):
        raise SettingsError("There are too few true boxes to keep some back; add sequences, or pass --keep-back 0.")
    return learning, scoring
