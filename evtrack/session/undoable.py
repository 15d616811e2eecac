"""Makes each edit of a recording's session a step for undo, and has whatever the work then lacks tracked."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from evtrack.events import LATEST_US
from evtrack.ingest.recording import Recording
from evtrack.session import editing
from evtrack.session.detection import Adoption, Detection
from evtrack.session.history import History, Moment
from evtrack.session.jobs import Context, open_jobs
from evtrack.session.memo import Memo
from evtrack.session.playback import Playback
from evtrack.session.rows import MapBudget
from evtrack.session.spans import Span
from evtrack.session.state import SessionState
from evtrack.session.targets import Leg, Target
from evtrack.session.worker import TrackingWorker


class Undoable(Playback):
    def __init__(self, recording: Recording, work: SessionState, device: str) -> None:
        super().__init__(recording, work, device)
        self._history, self._is_editing = History(), False
        self._is_complete = Memo[bool]()
        self._adoption: Adoption | None = None
        self._cancelled: Detection | None = None
        self._worker = TrackingWorker(Context(recording, self.models, MapBudget()), self.errors.append)

    @property
    def step_s(self) -> float:
        return self._worker.step_s

    @property
    def progress(self) -> float | None:
        """The share of the present tracking that is done; None when there is none."""
        covered_us = [job.covered_us(self.source) for job in self._worker.jobs]
        if covered_us:
            return min(1, sum(done for done, _ in covered_us) / sum(whole for _, whole in covered_us))
        # Detect's last rows become targets at the next tick.
        return 1 if self._adoption and self._adoption.detection.is_done else None

    @property
    def is_complete(self) -> bool:
        targets = self.work.targets
        return not self._adoption and self._is_complete.get(
            self.revision, lambda: all(one.is_complete for one in targets)
        )

    @property
    def can_undo(self) -> bool:
        return bool(self._history.done)

    @property
    def can_redo(self) -> bool:
        return bool(self._history.undone)

    @property
    def undo_title(self) -> str:
        """Such as `swap`; empty if there is nothing to undo."""
        return self._history.done[-1].title if self.can_undo else ""

    @property
    def redo_title(self) -> str:
        return self._history.undone[-1].title if self.can_redo else ""

    def tick(self, elapsed_s: float) -> None:
        self._adopt_detections()
        super().tick(elapsed_s)

    def preload_model(self) -> None:
        self._worker.preload(self.settings_here.model)

    def undo(self) -> None:
        self._travel(backwards=True)

    def redo(self) -> None:
        self._travel(backwards=False)

    def cancel_tracking(self) -> None:
        """The rows made so far stay."""
        self._cancelled = self._adoption.detection if self._adoption else None
        self._worker.pause()

    def resume_tracking(self) -> None:
        """A file holds no tracker, so stored rows are tracked again from their box. That is a step for undo."""
        self._cancelled = None
        self._change("resume", targets=tuple(map(editing.resumable, self.work.targets)))
        self._assign_jobs()

    def close(self, keep_autosave: bool = False) -> None:
        self._worker.close()
        super().close()

    def _released(self, target: Target) -> Target:
        """For an edit of its boxes. One that Detect is still following goes on by itself, as any other does."""
        is_followed = self._adoption and self._adoption.is_following(target)
        return replace(target, end_us=LATEST_US) if is_followed else target

    def _moment(self) -> Moment:
        return Moment(self.work, self.active, self._shown_start_us(), self._adoption)

    @contextmanager
    def _undoable(self, title: str) -> Iterator[None]:
        before, is_outermost, self._is_editing = self._moment(), not self._is_editing, True
        try:
            yield
        finally:
            self._is_editing = not is_outermost
        if is_outermost and (self.work != before.work or self._adoption is not before.adoption):
            self._history.record(title, before, self.work)

    def _edit(self, work: SessionState) -> None:
        """Whatever an edited target now lacks is tracked."""
        if work != self.work:
            unchanged = {tuple(target.legs) for target in self.work.targets}
            finished = {leg.run for legs in unchanged for leg in legs if leg.is_complete}
            targets = (
                one if tuple(one.legs) in unchanged else editing.resumable(one, finished) for one in work.targets
            )
            self._adopt(replace(work, targets=tuple(targets)), self._adoption)

    def _travel(self, backwards: bool) -> None:
        if moment := self._history.travel(self._moment(), backwards):
            work, orientation = moment.work, self.work.orientation
            self.active, self.position_us, self.playing = moment.active, moment.position_us, False
            if work.orientation != orientation:
                work = replace(work, orientation=orientation)
            self._adopt(work, moment.adoption)

    def _adopt(self, work: SessionState, adoption: Adoption | None) -> None:
        needs_jobs = adoption is not self._adoption or _legs(work) != _legs(self.work)
        super()._edit(work)
        self._adoption = adoption
        if needs_jobs:
            self._assign_jobs()

    def _adopt_detections(self) -> None:
        """This is no edit, and needs no jobs."""
        if self._adoption:
            name = self.target.name
            work, self._adoption = self._adoption.advanced(self.work)
            self.active = next((index for index, one in enumerate(work.targets) if one.name == name), 0)
            self.work = work

    def _assign_jobs(self) -> None:
        jobs, detection = open_jobs(self.work.targets), self._adoption.detection if self._adoption else None
        if detection and not detection.is_done and detection is not self._cancelled:
            jobs.append(detection)
        self._worker.assign(jobs)

    def _untracked_us(self) -> list[Span]:
        return [span_us for job in self._worker.jobs if (span_us := job.ahead_us)]


def _legs(work: SessionState) -> list[Leg]:
    return [leg for target in work.targets for leg in target.legs]
