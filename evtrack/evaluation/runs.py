"""Run a model over a dataset's sequences, in several processes."""

import multiprocessing
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

import torch

from evtrack import interrupts
from evtrack.errors import EvtrackWarning, OutputError, RecordingError, SettingsError
from evtrack.evaluation.ledger import Run
from evtrack.evaluation.sequence_results import SequenceResult, track_sequence
from evtrack.evaluation.sequences import Sequence
from evtrack.ingest.recording import Recording
from evtrack.models.loading import check_suits, load_model
from evtrack.models.specs import Model
from evtrack.nn.devices import choose_device
from evtrack.processes import start_worker

Outcome: TypeAlias = SequenceResult | str
"""A sequence's track, or why it has none."""

# Below this, starting a process and loading torch in it takes longer than the work.
MIN_ROWS_PER_PROCESS = 2000


@contextmanager
def tracking(
    sequences: list[Sequence], run: Run, device: str = "auto", jobs: int | None = None
) -> Iterator[Iterator[tuple[Sequence, Outcome]]]:
    """Gives the sequences with their outcomes, as they finish. Leaving the block stops the workers."""
    is_every_gpu = choose_device(device).type == "cuda" and ":" not in device
    devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if is_every_gpu else [device]
    cores, rows = os.cpu_count() or 1, sum(len(sequence.truth.boxes) for sequence in sequences)
    usual = len(devices) if choose_device(device).type == "cuda" else min(cores, 8, rows // MIN_ROWS_PER_PROCESS)
    jobs = min(jobs or usual, len(sequences))
    if jobs <= 1:
        try:
            yield ((sequence, _track(sequence, run, devices[0])) for sequence in sequences)
        finally:
            _model.cache_clear()
        return
    context = multiprocessing.get_context("spawn")
    places = context.SimpleQueue()
    for index in range(jobs):
        places.put(devices[index % len(devices)])
    earlier = set(multiprocessing.active_children())
    setup = f"{__name__}:{_take_place.__name__}", places, max(1, cores // jobs)
    with ProcessPoolExecutor(jobs, context, start_worker, setup) as pool:
        try:
            with interrupts.deferred():
                futures = {pool.submit(_track_in_worker, sequence, run): sequence for sequence in sequences}
            yield ((futures[future], _with_warnings(*future.result())) for future in as_completed(futures))
        except BrokenProcessPool as error:
            raise OutputError("A worker died, perhaps for lack of memory; run again with fewer --jobs.") from error
        except BaseException:
            for worker in set(multiprocessing.active_children()) - earlier:
                worker.terminate()
            raise


_worker_device = "cpu"


def _take_place(places: Any, threads: int) -> None:
    global _worker_device
    torch.set_num_threads(threads)
    _worker_device = places.get()


def _track_in_worker(sequence: Sequence, run: Run) -> tuple[Outcome, list[str]]:
    """Also returns the warnings, which the parent shows."""
    with warnings.catch_warnings(record=True, action="always", category=EvtrackWarning) as caught:
        outcome = _track(sequence, run, _worker_device)
    return outcome, [str(warning.message) for warning in caught]


def _with_warnings(outcome: Outcome, messages: list[str]) -> Outcome:
    for message in messages:
        warnings.warn(message, EvtrackWarning, stacklevel=2)
    return outcome


_model = cache(load_model)


def _track(sequence: Sequence, run: Run, device: str) -> Outcome:
    def model_for(recording: Recording) -> Model:
        model = _model(run.model, device, recording.modality)
        check_suits(model.spec, recording)
        return model

    try:
        return track_sequence(sequence, model_for, run.raw, run.window_us, run.window_scale)
    except (RecordingError, SettingsError) as error:
        return str(error)
