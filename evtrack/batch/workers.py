"""Runs jobs in worker processes. A job that kills its process takes no other with it."""

import multiprocessing
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from evtrack import interrupts
from evtrack.batch.kept_model import forget_model
from evtrack.errors import EvtrackWarning
from evtrack.ingest.recording import Progress
from evtrack.processes import start_worker
from evtrack.settings import ModelChoice

POLL_S = 0.2
MAX_USUAL_WORKERS = 8
DIED = "Its process died, perhaps for lack of memory; run again, with fewer --jobs."

Outcome = TypeVar("Outcome")
Job: TypeAlias = Callable[[str, Progress], Outcome]
"""It is called with a device, and a function for its share done. It and its outcome must pickle."""
Outcomes: TypeAlias = Iterator[tuple[int, Outcome | None]]
"""Each job's index and outcome, as they finish. None if its process died."""


class Placement(NamedTuple):
    """Where jobs run."""

    device: str = "auto"
    workers: int | None = None
    """None: one for each GPU, or for each core up to eight."""
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers take the place of those."""


@contextmanager
def running(
    jobs: Sequence[Job[Outcome]],
    model: ModelChoice,
    placement: Placement,
    progress: Progress,
    max_cpu_workers: int = MAX_USUAL_WORKERS,
) -> Iterator[Outcomes[Outcome]]:
    """Leaving the block stops the jobs. Their warnings are given again in this process.

    With one job, or where `max_cpu_workers` is below two and no number of workers is asked for, no process is started.
    """
    if placement.scheduler and jobs:
        from evtrack.batch.cluster import on_cluster

        relayed = [partial(_with_warnings, job) for job in jobs]
        with on_cluster(relayed, placement.scheduler, placement.device, progress) as outcomes:
            yield _warning_again(outcomes)
        return
    devices = _devices(model, placement, min(max_cpu_workers, MAX_USUAL_WORKERS))[: len(jobs)] if jobs[1:] else []
    if not devices:
        try:
            yield _in_turn(jobs, placement.device, progress)
        finally:
            forget_model()
        return
    earlier, threads = set(multiprocessing.active_children()), max(1, (os.cpu_count() or 1) // len(devices))
    workers = [Worker(device, threads) for device in devices]
    try:
        yield _warning_again(_side_by_side(jobs, workers, progress))
    finally:
        with interrupts.deferred():
            for process in set(multiprocessing.active_children()) - earlier:
                process.terminate()
            for worker in workers:
                worker.close()


class Worker:
    """One process, which keeps its model from job to job."""

    def __init__(self, device: str, threads: int) -> None:
        self._context = multiprocessing.get_context("spawn")
        self._device, self._threads, self.share_done = device, threads, self._context.RawValue("d")
        self._pool: ProcessPoolExecutor | None = None

    def submit(self, job: Job[Outcome]) -> Future[tuple[Outcome, list[str]]]:
        setup = f"{__name__}:{_set_up.__name__}", self.share_done, self._threads
        self.share_done.value = 0
        with interrupts.deferred():
            self._pool = self._pool or ProcessPoolExecutor(1, self._context, start_worker, setup)
            return self._pool.submit(_with_warnings, job, self._device, _note_share)

    def close(self) -> None:
        """The next job starts a new process."""
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _devices(model: ModelChoice, placement: Placement, max_cpu_workers: int) -> list[str]:
    """One for each worker."""
    places = [placement.device]
    if placement.device != "cpu":
        import torch

        from evtrack.models.loading import load_model
        from evtrack.nn.devices import choose_device

        device = choose_device(placement.device)
        if device.type == "cuda" and placement.device == "auto":
            device = load_model(model, "auto").runner.device
        if device.type == "cpu":
            places = ["cpu"]
        elif ":" not in placement.device:
            places = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if places == ["cpu"] and not placement.workers and max_cpu_workers < 2:
        return []
    usual = min(os.cpu_count() or 1, max_cpu_workers) if places == ["cpu"] else len(places)
    return [places[index % len(places)] for index in range(placement.workers or usual)]


def _in_turn(jobs: Sequence[Job[Outcome]], device: str, progress: Progress) -> Outcomes[Outcome]:
    def advance(done: int, share: float) -> None:
        progress((done + share) / len(jobs))

    return ((index, job(device, partial(advance, index))) for index, job in enumerate(jobs))


def _side_by_side(
    jobs: Sequence[Job[Outcome]], workers: list[Worker], progress: Progress
) -> Outcomes[tuple[Outcome, list[str]]]:
    waiting, idle = deque(enumerate(jobs)), deque(workers)
    busy: dict[Future[tuple[Outcome, list[str]]], tuple[int, Worker]] = {}
    while waiting or busy:
        while waiting and idle:
            (index, job), worker = waiting.popleft(), idle.popleft()
            busy[worker.submit(job)] = index, worker
        left = len(waiting) + sum(1 - worker.share_done.value for _, worker in busy.values())
        progress(1 - left / len(jobs))
        for future in wait(busy, POLL_S, FIRST_COMPLETED).done:
            index, worker = busy.pop(future)
            idle.append(worker)
            if has_died := isinstance(future.exception(), BrokenProcessPool):
                worker.close()
            yield index, None if has_died else future.result()


def _with_warnings(job: Job[Outcome], device: str, progress: Progress) -> tuple[Outcome, list[str]]:
    with warnings.catch_warnings(record=True, action="always", category=EvtrackWarning) as caught:
        outcome = job(device, progress)
    return outcome, [str(warning.message) for warning in caught]


def _warning_again(outcomes: Outcomes[tuple[Outcome, list[str]]]) -> Outcomes[Outcome]:
    for index, answer in outcomes:
        outcome, messages = answer or (None, [])
        for message in messages:
            warnings.warn(message, EvtrackWarning, stacklevel=2)
        yield index, outcome


_share_done: Any = None


def _set_up(share_done: Any, threads: int) -> None:
    global _share_done
    _share_done = share_done
    # Torch reads this when a job first imports it.
    os.environ["OMP_NUM_THREADS"] = str(threads)


def _note_share(share: float) -> None:
    _share_done.value = share
