"""Runs a session's jobs in the background."""

import time
from collections.abc import Callable, Hashable, Iterator

from evtrack.errors import EvtrackError
from evtrack.session.background import Background
from evtrack.session.jobs import Context, Job
from evtrack.settings import ModelChoice


class TrackingWorker(Background):
    """Always steps the job that is furthest behind, so that several targets advance together."""

    def __init__(self, context: Context, report: Callable[[Exception], None]) -> None:
        self._context, self._report = context, report
        self._jobs: list[Job] = []
        self._runs: dict[Hashable, Iterator[None]] = {}
        """By job key. Only those of the latest assignment are kept, because each holds events and templates."""
        self._preload: ModelChoice | None = None
        self.step_s = 0.0
        """A running mean."""
        super().__init__("tracker")

    @property
    def jobs(self) -> list[Job]:
        """Those still to be done."""
        with self._changed:
            return list(self._jobs)

    def assign(self, jobs: list[Job]) -> None:
        """Replaces all earlier jobs. One that was under way, or paused, goes on where it was."""
        with self._changed:
            self._jobs = list(jobs)
            self._runs = {job.key: self._runs[job.key] for job in jobs if job.key in self._runs}
            self._changed.notify()

    def pause(self) -> None:
        with self._changed:
            self._jobs = []

    def preload(self, choice: ModelChoice) -> None:
        with self._changed:
            self._preload = choice
            self._changed.notify()

    def close(self) -> None:
        super().close()
        self._runs.clear()

    def _run(self) -> None:
        while self._wait(lambda: self._jobs or self._preload):
            self._take_turn()

    def _take_turn(self) -> None:
        """One step of the first job that is ready, or else the preloading."""
        with self._changed:
            choice, self._preload = self._preload, None
            job = min((job for job in self._jobs if job.is_ready), key=lambda job: job.rank, default=None)
            if job is None:
                # Any that are left wait for a job that has failed.
                self._jobs = []
            is_new = job is not None and job.key not in self._runs
            run = self._runs.setdefault(job.key, job.steps(self._context)) if job else None
        has_ended = True
        try:
            if run:
                has_ended = self._step(run, is_new)
            elif choice:
                self._context.models.get(choice)
        except Exception as error:
            # A model that does not suit the source is reported when a box asks for it.
            if job or not isinstance(error, EvtrackError):
                self._report(error)
            with self._changed:
                # The other direction would only fail in the same way.
                self._jobs = [other for other in self._jobs if not job or other.group != job.group]
        if job:
            self._retire(job.key, has_ended)

    def _retire(self, key: Hashable, has_ended: bool) -> None:
        """Drops the job with this key if it is done. It may have been replaced meanwhile, by one with other limits."""
        with self._changed:
            same = next((job for job in self._jobs if job.key == key), None)
            if has_ended or (same and same.is_done):
                self._jobs = [job for job in self._jobs if job is not same]
                self._runs.pop(key, None)

    def _step(self, run: Iterator[None], is_new: bool) -> bool:
        """Returns whether the run has ended."""
        began_s = time.perf_counter()
        has_ended = next(run, True) is True
        if not is_new:
            self.step_s += (0.05 if self.step_s else 1) * (time.perf_counter() - began_s - self.step_s)
        return has_ended
