"""Follow one sequence from its first true box."""

import time
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SettingsError
from evtrack.evaluation.metrics import Boxes
from evtrack.evaluation.sequences import Sequence, Spans
from evtrack.ingest.image_folder import ImageFolder
from evtrack.ingest.recording import Recording
from evtrack.pipeline.follower import Follower, check_suits
from evtrack.pipeline.observer import Observer
from evtrack.representations.observation import Observation
from evtrack.results import Result
from evtrack.trackers.models import Model

MOST_WINDOWS = 10_000_000


class Following(Protocol):
    """A Follower, or another project's tracker dressed as one."""

    reach: float

    def start(self, observation: Observation, box: Box) -> Result: ...

    def step(self, observation: Observation) -> Result: ...


def follower_of(model: Model, recording: Recording, raw: bool) -> Follower:
    check_suits(model.spec, recording)
    return Follower(model, raw, not isinstance(recording, ImageFolder) or recording.has_events)


class Followed(NamedTuple):
    boxes: Boxes
    """One for each true box; zeros before the start, and where the target is lost."""
    seconds: NDArray[np.float64]
    assumptions: list[str]
    """What was assumed or repaired in the recording."""


def follow(
    sequence: Sequence,
    follower_for: Callable[[Recording], Following],
    window_us: int | None = None,
    window_scale: float = 1,
) -> Followed:
    """`window_scale` lengthens each window backwards."""
    truth = sequence.truth
    if not truth.visible.any():
        raise RecordingError(f"{sequence.name} has no true box to start from; remove it.")
    first, found = int(truth.visible.argmax()), Followed(np.zeros_like(truth.boxes), np.zeros(len(truth.boxes)), [])
    with sequence.open() as recording:
        if window_scale != 1 and isinstance(recording, ImageFolder):
            raise SettingsError(f"The pictures of {sequence.name} have fixed windows; leave out --window-scale.")
        labelled_us = sequence.with_spans(recording, window_us).part(slice(first, None)).spans_us
        assert labelled_us is not None
        spans_us, rows = _filled_in(labelled_us)
        spans_us[:, 0] = spans_us[:, 1] - np.round(window_scale * np.diff(spans_us)[:, 0])
        follower = follower_for(recording)
        observations, began_s = (
            Observer(recording, sequence.filters).over(spans_us.tolist(), follower.reach),
            time.perf_counter(),
        )
        for row, observation in zip(rows, observations, strict=True):
            box = Box(*truth.boxes[first].tolist())
            result = follower.start(observation, box) if row == 0 else follower.step(observation)
            if row is not None:
                found.boxes[first + row] = result.box or 0
                found.seconds[first + row] = -began_s + (began_s := time.perf_counter())
    return found._replace(assumptions=recording.assumptions)


def _filled_in(labelled_us: Spans) -> tuple[Spans, list[int | None]]:
    """With windows between those that have a box, and each window's index among those, if it has one."""
    if (np.diff(labelled_us[:, 1]) // np.diff(labelled_us)[1:, 0]).sum() > MOST_WINDOWS:
        raise SettingsError(f"The true boxes span more than {MOST_WINDOWS:,} windows; check their t_us.")
    spans_us: list[tuple[int, int]] = [tuple(labelled_us[0])]
    rows: list[int | None] = [0]
    for row, ((_, before_us), (start_us, end_us)) in enumerate(pairwise(labelled_us.tolist()), start=1):
        steps = max(1, round((end_us - before_us) / (end_us - start_us)))
        ends_us = [before_us + (end_us - before_us) * step // steps for step in range(1, steps + 1)]
        spans_us += [(t_us - (end_us - start_us), t_us) for t_us in ends_us]
        rows += [*[None] * (steps - 1), row]
    return np.array(spans_us), rows
