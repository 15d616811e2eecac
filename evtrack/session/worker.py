"""Track a recording's segments in the background."""

import threading
import time
from collections.abc import Callable, Iterator

from evtrack.errors import EvtrackError
from evtrack.ingest.recording import Recording
from evtrack.results import Result
from evtrack.session.targets import Anchor, Segment
from evtrack.session.tracking import Models, track_from
from evtrack.settings import ModelChoice


class TrackingWorker:
    """Always steps the segment that is furthest behind, so that several targets advance together."""

    def __init__(self, recording: Recording, models: Models, report: Callable[[Exception], None]) -> None:
        self._recording, self._models, self._report = recording, models, report
        self._jobs: dict[Segment, Anchor | None] = {}
        self._runs: dict[Segment, Iterator[Result]] = {}
        self._preload: ModelChoice | None = None
        self._closing = False
        self._changed = threading.Condition()
        self.step_s = 0.0
        """A running mean."""
        self._thread = threading.Thread(target=self._run, name="evtrack tracker", daemon=True)
        self._thread.start()

    @property
    def jobs(self) -> dict[Segment, Anchor | None]:
        """The segments still to be tracked, each up to its next box."""
        with self._changed:
            return dict(self._jobs)

    def assign(self, jobs: dict[Segment, Anchor | None], resumable: list[Segment]) -> None:
        """Replaces all earlier jobs. The `resumable` segments keep their trackers, so they can go on later."""
        with self._changed:
            self._jobs = {segment: later for segment, later in jobs.items() if not segment.is_tracked_to(later)}
            self._runs = {segment: run for segment, run in self._runs.items() if segment in resumable}
            self._changed.notify()

    def preload(self, choice: ModelChoice) -> None:
        with self._changed:
            self._preload = choice
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()
        self._runs.clear()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closing or self._jobs or self._preload)
                if self._closing:
                    return
                choice, self._preload = self._preload, None
                segment = min(self._jobs, key=self._reached_us, default=None)
                is_new = segment is not None and segment not in self._runs
                if segment and is_new:
                    self._runs[segment] = track_from(self._recording, segment.anchor, self._models)
                run = self._runs[segment] if segment else None
            try:
                if segment and run:
                    self._step(segment, run, is_new)
                elif choice:
                    self._models.get(choice)
            except Exception as error:
                # A model that does not suit the source is reported when a box asks for it.
                if segment or not isinstance(error, EvtrackError):
                    self._report(error)
                with self._changed:
                    if segment:
                        self._jobs.pop(segment, None)
                        self._runs.pop(segment, None)

    def _reached_us(self, segment: Segment) -> int:
        table = segment.rows.table
        return int(table["t_us"][-1]) if segment in self._runs and len(table) else segment.anchor.t_start_us

    def _step(self, segment: Segment, run: Iterator[Result], is_new: bool) -> None:
        began_s = time.perf_counter()
        result = next(run, None)
        if is_new:
            segment.restart()
        else:
            self.step_s += (0.05 if self.step_s else 1) * (time.perf_counter() - began_s - self.step_s)
        if result:
            segment.rows.append(result)
        with self._changed:
            segment.reaches_end = result is None
            if segment in self._jobs and segment.is_tracked_to(self._jobs[segment]):
                del self._jobs[segment]
