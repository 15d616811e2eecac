"""Run a model over a dataset's sequences, in several processes or on a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias

from evtrack.batch.kept_model import kept_model
from evtrack.batch.workers import DIED, Placement, running
from evtrack.errors import RecordingError, SettingsError
from evtrack.evaluation.ledger import Run
from evtrack.evaluation.sequence_results import SequenceResult, track_sequence
from evtrack.evaluation.sequences import Sequence
from evtrack.ingest.recording import Progress

Outcome: TypeAlias = SequenceResult | str
"""A sequence's track, or why it has none."""

# Below this, starting a process and loading torch in it takes longer than the work.
MIN_ROWS_PER_PROCESS = 2000


@contextmanager
def tracking(
    sequences: list[Sequence], run: Run, placement: Placement, progress: Progress
) -> Iterator[Iterator[tuple[Sequence, Outcome]]]:
    """Gives the sequences with their outcomes, as they finish. Leaving the block stops the workers."""
    jobs = [partial(_track, sequence, run) for sequence in sequences]
    rows = sum(len(sequence.truth.boxes) for sequence in sequences)
    with running(jobs, run.model, placement, progress, rows // MIN_ROWS_PER_PROCESS) as outcomes:
        yield ((sequences[index], outcome or f"{sequences[index].name}: {DIED}") for index, outcome in outcomes)


def _track(sequence: Sequence, run: Run, device: str, progress: Progress) -> Outcome:
    model_for = partial(kept_model, choice=run.model, device=device)
    try:
        return track_sequence(sequence, model_for, run.raw, run.window_us, run.window_scale)
    except (RecordingError, SettingsError) as error:
        return str(error)
