"""Run a model over a dataset, in several processes, into result files that the benchmarks' toolkits read."""

import hashlib
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from msgspec.structs import replace

from evtrack.errors import OutputError, RecordingError, SettingsError
from evtrack.evaluation.box_files import write_rows
from evtrack.evaluation.following import follow, follower_of
from evtrack.evaluation.sequences import Sequence
from evtrack.files import output_errors, replace_atomically
from evtrack.ingest.image_folder import ImageFolder
from evtrack.ingest.recording import Recording
from evtrack.nn.devices import choose_device
from evtrack.pipeline.follower import Follower
from evtrack.session.tracking import weights_sha256
from evtrack.settings import ModelChoice
from evtrack.trackers.models import load_model

FORMAT_VERSION = 1
# Below this, starting a process and loading torch in it takes longer than the work.
FEWEST_ROWS_PER_PROCESS = 2000


class Run(msgspec.Struct, frozen=True):
    """All that decides the results besides the data."""

    model: ModelChoice
    raw: bool = False
    window_us: int | None = None
    window_scale: float = 1


class Ledger(msgspec.Struct):
    """Lies beside the results, so that a run never takes up another's."""

    format_version: int
    run: Run
    weights_sha256: str
    finished: dict[str, str]
    """The fingerprint of each sequence that has its results."""


def run_dataset(
    sequences: list[Sequence],
    run: Run,
    results: Path,
    device: str = "auto",
    jobs: int | None = None,
    overwrite: bool = False,
    progress: Callable[[float], object] = lambda share: None,
) -> dict[str, str]:
    """Fills the folder `results`, passing over what is there already. Returns the faults by sequence."""
    path = results.with_name(f"{results.name}.json")
    ledger = _open_ledger(path, results, run, overwrite)
    waiting = [
        sequence
        for sequence in sequences
        if ledger.finished.get(sequence.name) != _fingerprint(sequence)
        or not (results / f"{sequence.name}.txt").exists()
    ]
    faults = {}
    with _workers(waiting, run, results, device, jobs) as outcomes:
        for done, (sequence, fault) in enumerate(outcomes, start=len(sequences) - len(waiting) + 1):
            if fault:
                faults[sequence.name] = fault
            else:
                ledger.finished[sequence.name] = _fingerprint(sequence)
                _write_ledger(path, ledger)
            progress(done / len(sequences))
    return faults


def _open_ledger(path: Path, results: Path, run: Run, overwrite: bool) -> Ledger:
    ledger = Ledger(FORMAT_VERSION, replace(run, model=replace(run.model, weights=None)), weights_sha256(run.model), {})
    if not overwrite and results.is_dir() and any(results.glob("*.txt")):
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=Ledger)
        except (OSError, msgspec.DecodeError):
            stored = None
        if stored is None or replace(stored, finished={}) != ledger:
            raise OutputError(f"{results} holds another run's results; choose another --out, or pass --overwrite.")
        return stored
    with output_errors(results):
        results.mkdir(parents=True, exist_ok=True)
    _write_ledger(path, ledger)
    return ledger


def _write_ledger(path: Path, ledger: Ledger) -> None:
    with replace_atomically(path) as file:
        file.write(msgspec.json.format(msgspec.json.encode(ledger)))


def _fingerprint(sequence: Sequence) -> str:
    source = sequence.source
    described = source and (source.name, source.is_file() and source.stat().st_size), sequence.read, sequence.filters
    arrays = [*sequence.truth, *([] if sequence.spans_us is None else [sequence.spans_us])]
    return hashlib.sha256(msgspec.json.encode(described) + b"".join(map(np.ndarray.tobytes, arrays))).hexdigest()[:16]


@contextmanager
def _workers(
    sequences: list[Sequence], run: Run, results: Path, device: str, jobs: int | None
) -> Iterator[Iterator[tuple[Sequence, str | None]]]:
    is_every_gpu = choose_device(device).type == "cuda" and ":" not in device
    devices = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if is_every_gpu else [device]
    cores, rows = os.cpu_count() or 1, sum(len(sequence.truth.boxes) for sequence in sequences)
    usual = len(devices) if choose_device(device).type == "cuda" else min(cores, 8, rows // FEWEST_ROWS_PER_PROCESS)
    jobs = min(jobs or usual, len(sequences))
    if jobs <= 1:
        try:
            yield ((sequence, _track(sequence, run, results, devices[0])) for sequence in sequences)
        finally:
            _model.cache_clear()
        return
    context = multiprocessing.get_context("spawn")
    places = context.SimpleQueue()
    for index in range(jobs):
        places.put(devices[index % len(devices)])
    earlier = set(multiprocessing.active_children())
    with ProcessPoolExecutor(jobs, context, _take_place, (places, max(1, cores // jobs))) as pool:
        futures = {pool.submit(_track_in_worker, sequence, run, results): sequence for sequence in sequences}
        try:
            yield ((futures[future], future.result()) for future in as_completed(futures))
        except BrokenProcessPool as error:
            raise OutputError("A worker died, perhaps for lack of memory; run again with fewer --jobs.") from error
        except BaseException:
            for worker in set(multiprocessing.active_children()) - earlier:
                worker.terminate()
            raise


_worker_device = "cpu"


def _take_place(places: Any, threads: int) -> None:
    global _worker_device
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(threads)
    _worker_device = places.get()


def _track_in_worker(sequence: Sequence, run: Run, results: Path) -> str | None:
    return _track(sequence, run, results, _worker_device)


_model = cache(load_model)


def _track(sequence: Sequence, run: Run, results: Path, device: str) -> str | None:
    """Returns the fault, if it is the sequence's own."""

    def follower_for(recording: Recording) -> Follower:
        model = _model(run.model, device, recording.modality if isinstance(recording, ImageFolder) else "events")
        return follower_of(model, recording, run.raw)

    try:
        boxes, seconds = follow(sequence, follower_for, run.window_us, run.window_scale)
    except (RecordingError, SettingsError) as error:
        return str(error)
    write_rows(results / f"{sequence.name}_time.txt", seconds, "%.6f")
    # The papers' scores come from boxes cut to whole pixels. A lab's small target needs its decimals.
    write_rows(results / f"{sequence.name}.txt", boxes, "%d" if sequence.spans_us is None else "%.3f")
    return None
