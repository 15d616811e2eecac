"""Hands jobs to a Dask scheduler. Its workers need evtrack, and must see the same files under the same paths."""

import logging
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

from evtrack.batch.workers import Job, Outcome, Outcomes
from evtrack.errors import EvtrackError, EvtrackWarning, SettingsError
from evtrack.ingest.recording import Progress

CONNECT_TIMEOUT_S = 10

# A worker's threads would share one model, one working folder and one list of warnings.
_one_at_a_time = threading.Lock()


@contextmanager
def on_cluster(
    jobs: Sequence[Job[Outcome]], address: str, device: str, progress: Progress
) -> Iterator[Outcomes[Outcome]]:
    """Leaving the block withdraws the jobs that have not begun."""
    try:
        from distributed import Client
    except ImportError as error:
        raise SettingsError("--scheduler needs Dask; install it with pip install 'evtrack[dask]'.") from error
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(f"No Dask scheduler answers at {address}; check the address, and that it runs.") from error
    with _unlogged(), client:
        if not client.nthreads():
            message = f"The scheduler at {address} has no workers yet; the jobs wait for some."
            warnings.warn(message, EvtrackWarning, stacklevel=2)
        futures = client.map(_run, jobs, device=device, folder=Path.cwd(), pure=False)
        yield _outcomes({future: index for index, future in enumerate(futures)}, address, progress)


@contextmanager
def _unlogged() -> Iterator[None]:
    """Dask logs pages of tracebacks when its scheduler goes, which the one line of the error says better."""
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def _outcomes(indices: dict[Any, int], address: str, progress: Progress) -> Outcomes[Any]:
    from distributed import KilledWorker, as_completed

    progress(0)
    for done, future in enumerate(as_completed(indices, loop=next(iter(indices)).client.loop), 1):
        try:
            outcome = future.result()
        except KilledWorker:
            outcome = None
        except CancelledError as error:
            raise EvtrackError(f"The scheduler at {address} has gone; run the same command to resume.") from error
        progress(done / len(indices))
        yield indices[future], outcome


def _run(job: Job[Outcome], device: str, folder: Path) -> Outcome:
    with _one_at_a_time, ExitStack() as stack:
        try:
            stack.enter_context(chdir(folder))
        except OSError as error:
            raise SettingsError(f"A worker cannot see {folder}; run from a folder that the cluster shares.") from error
        return job(device, lambda share: None)
