"""A session on a recording: several targets, corrections, undo and saving."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as changed
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SaveConflictError, SettingsError, WeightsError
from evtrack.ingest.opening import open_recording
from evtrack.ingest.options import ReadOptions
from evtrack.ingest.recording import Progress, Recording
from evtrack.session.autosave import Autosave, discard, is_autosave
from evtrack.session.base import Session
from evtrack.session.document import SessionState, is_session, read_document, write_session
from evtrack.session.fingerprint import fingerprint
from evtrack.session.jobs import Context, ForwardJob, open_jobs
from evtrack.session.loaded_models import with_present_weights
from evtrack.session.locating import open_source
from evtrack.session.overview import Overview
from evtrack.session.rows import MapBudget, next_doubtful_us
from evtrack.session.saved_file import SavedFile, save_lock
from evtrack.session.targets import Backtrack, Keyframe, Segment, Target
from evtrack.session.worker import TrackingWorker
from evtrack.settings import ByDuration, ByFrame, Windowing
from evtrack.tracking.window_choice import window_for_view

SPEEDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, math.inf)
MAX_WINDOWS_PER_S = 110
UNTRACKED_FASTEST_SPEED = 100
FOLLOWING_STEPS = 3
GLIDE_S = 0.02
MAX_UNDO_STEPS, MAX_UNDO_BYTES = 100, 2**27


def _renewed(keyframe: Keyframe) -> Keyframe:
    try:
        return with_present_weights(keyframe)
    except WeightsError:
        # The worker reports it for this segment, and the others are tracked.
        return changed(keyframe)


def _runs(state: SessionState) -> list[Segment | Backtrack]:
    return [run for target in state.targets for run in target.runs]


def _row_bytes(states: Iterable[SessionState]) -> int:
    return sum(run.rows.table.nbytes + run.earlier.nbytes for run in {run for state in states for run in _runs(state)})


class ReplaySession(Session[Recording]):
    def __init__(
        self,
        path: Path,
        options: ReadOptions | None = None,
        device: str = "auto",
        progress: Progress | None = None,
        chosen_recording: Path | None = None,
    ) -> None:
        """`path` is a recording or a session file. This may take long, and may run on another thread than the rest.

        `chosen_recording` stands in for the one that a session file names.
        """
        stored = read_document(path) if is_session(path) else None
        if stored:
            recording = open_source(stored.source, path, progress, chosen_recording)
        else:
            recording = open_recording(path, options, progress)
        try:
            self._content = fingerprint(recording.path)
            if recording.t_first_us is None:
                raise RecordingError(f"{recording.path} holds no events; choose another recording.")
            windowing = ByFrame() if recording.image_period_us else window_for_view(recording, recording.t_first_us)
        except BaseException:
            recording.close()
            raise
        super().__init__(recording, stored.work if stored else SessionState(), device)
        self.title, self.auto_windowing, self.speed = recording.path.name, windowing, 1.0
        self._overview = Overview(recording, self.errors.append)
        # An autosave belongs to the program that wrote it, which may replace or delete it at any time.
        self._file = SavedFile(path, stored.sha256) if stored and not is_autosave(path) else None
        self._saved = self._state() if self._file and not chosen_recording else None
        self._file_warned_of: SavedFile | None = None
        self.tracks_backwards = True
        self._glide_us: int | None = None
        self._glided_s = 0.0
        self._example: SessionState | None = None
        self._undone: list[tuple[SessionState, int, int]] = []
        self._done: list[tuple[SessionState, int, int]] = []
        self._worker = TrackingWorker(Context(recording, self.models, MapBudget()), self.errors.append)
        self._autosave = Autosave(recording, self._content, self._unsaved_work)
        self.position_us = min((s.keyframe.t_start_us for s in self.target.segments), default=self.position_us)
        self._choose_speed()

    @property
    def path(self) -> Path | None:
        """The session's own file, once it has one."""
        return self._file.path if self._file else None

    @property
    def step_s(self) -> float:
        return self._worker.step_s

    @property
    def progress(self) -> float | None:
        """The share of the present tracking that is done; None when there is none."""
        covered_us = [job.covered_us(self.source) for job in self._worker.jobs]
        return (
            min(1, sum(done for done, _ in covered_us) / sum(whole for _, whole in covered_us)) if covered_us else None
        )

    @property
    def is_complete(self) -> bool:
        return all(target.is_complete for target in self.work.targets)

    @property
    def has_unsaved_work(self) -> bool:
        return self._unsaved_work() is not None

    @property
    def trigger_times_us(self) -> NDArray[np.int64]:
        return self._overview.trigger_times_us

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def rates_per_s(self, times_us: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._overview.rates_per_s(times_us)

    def take_notices(self) -> list[str]:
        notices, file = self._autosave.notices, self._file
        if file and file.was_replaced and file is not self._file_warned_of:
            self._file_warned_of = file
            notices.append(f"{file.path} was changed or removed by another program; save again to keep your work.")
        return [notices.popleft() for _ in range(len(notices))]

    def preload_model(self) -> None:
        self._worker.preload(self.settings_here.model)

    def start_as_example(self, box: Box, windowing: Windowing | None) -> None:
        """Track from the start with a box that is not the operator's, and so is not work to be saved."""
        self.work = replace(self.work, settings=changed(self.work.settings, windowing=windowing))
        self.place_box(box)
        self._example = self.work

    def toggle_playing(self) -> None:
        if not self.playing and self.position_us >= self._last_start_us():
            self.seek(next((int(piece.table["t_start_us"][0]) for piece in self.target.pieces()), self.origin_us))
        self._glide_us = None
        super().toggle_playing()

    def jump_to_doubt(self) -> bool:
        """Returns whether there is an uncertain or lost span after the playhead."""
        if (t_us := next_doubtful_us(self.target.table(), self.position_us)) is not None:
            self.position_us, self.playing = t_us, False
        return t_us is not None

    def remove_box(self) -> None:
        """The operator's box that the track under the playhead comes from."""
        if keyframe := self.target.keyframe_at(self._shown_start_us()):
            kept = (segment for segment in self.target.segments if segment.keyframe is not keyframe)
            self._edit_track(self.target.with_segments(kept, self.tracks_backwards))

    def track_again(self) -> None:
        """From the box that the row on show comes from. This brings back the maps, which a file does not hold."""
        if keyframe := self.target.keyframe_at(self._shown_start_us()):
            self._track(with_present_weights(keyframe))

    def add_target(self) -> None:
        names = [target.name for target in self.work.targets]
        name = next(
            name for number in range(len(names) + 1, 2 * len(names) + 2) if (name := f"target {number}") not in names
        )
        self._edit(replace(self.work, targets=(*self.work.targets, Target(name))))
        self.active, self.playing = len(names), False

    def rename_target(self, name: str) -> None:
        name = " ".join(name.split())
        if not name or any(target.name == name for target in self.work.targets if target is not self.target):
            raise SettingsError("A target needs a name of its own; type another.")
        self._edit(self._with_target(replace(self.target, name=name)))

    def remove_target(self) -> None:
        others = tuple(target for target in self.work.targets if target is not self.target)
        self._edit(replace(self.work, targets=others or SessionState().targets))

    def undo(self) -> None:
        self._travel(self._done, self._undone)

    def redo(self) -> None:
        self._travel(self._undone, self._done)

    def cancel_tracking(self) -> None:
        """The rows made so far stay."""
        self._worker.pause()

    def resume_tracking(self) -> None:
        """A file holds no tracker, so stored rows are tracked again from their box. That is a step for undo."""
        self._edit(replace(self.work, targets=tuple(target.resumable(_renewed) for target in self.work.targets)))
        self._assign_jobs()

    def save(self, path: Path, overwrite: bool = False) -> None:
        """Raises SaveConflictError if `path` holds work that this session has not seen.

        `overwrite` allows that for any file but the session's own, whose change the operator cannot know of.
        """
        state, own = self._state(), self._file if self._file and self._file.is_at(path) else None
        with save_lock(path):
            if own and path.exists() and not own.is_intact(reread=True):
                raise SaveConflictError(f"{path} was changed by another program after you opened or saved it.")
            if not own and path.exists() and not overwrite:
                raise SaveConflictError(f"{path} already exists; choose another name.")
            sha256 = write_session(path, self.source, state[0], self._content)
        self._file, self._saved = SavedFile(path, sha256), state

    def take_over(self, abandoned: Path) -> None:
        """The work came from this autosave, which can go once our own holds it."""
        if self._autosave.save_now():
            discard(abandoned)
        self.resume_tracking()

    def close(self, keep_autosave: bool = False) -> None:
        self._worker.close()
        self._overview.close()
        self._autosave.close(keep_autosave)
        super().close()
        self.source.close()

    def _state(self) -> tuple[SessionState, int]:
        """It changes with every edit and every new row."""
        work = self.work
        return work, sum(len(run.rows.table) for run in _runs(work)) + sum(
            target.is_complete for target in work.targets
        )

    def _unsaved_work(self) -> tuple[SessionState, int] | None:
        state, file = self._state(), self._file
        if file:
            return None if file.is_intact() and state == self._saved else state
        work = state[0]
        return state if work is not self._example and any(target.segments for target in work.targets) else None

    def _edit_track(self, target: Target) -> None:
        """Replace the active target, and track whatever it now lacks."""
        self._edit(self._with_target(target.resumable(_renewed)))

    def _assign_jobs(self) -> None:
        self._worker.assign(open_jobs(self.work.targets))

    def _edit(self, work: SessionState, amend: bool = False) -> None:
        if work == self.work:
            return
        if not amend:
            self._done = [*self._done[1 - MAX_UNDO_STEPS :], (self.work, self.active, self._shown_start_us())]
            while len(self._done) > 1 and _row_bytes(state for state, _, _ in self._done) > MAX_UNDO_BYTES:
                del self._done[0]
        self._undone.clear()
        self._adopt(work, self.active)

    def _travel(
        self, source: list[tuple[SessionState, int, int]], destination: list[tuple[SessionState, int, int]]
    ) -> None:
        if source:
            work, active, self.position_us = source.pop()
            destination.append((self.work, self.active, self.position_us))
            self._adopt(work, active)
            self.playing = False

    def _adopt(self, work: SessionState, active: int) -> None:
        boxes_changed = _runs(work) != _runs(self.work)
        self.work, self.active = work, min(active, len(work.targets) - 1)
        if boxes_changed:
            self._assign_jobs()

    def _track(self, keyframe: Keyframe) -> None:
        is_first = not any(target.segments for target in self.work.targets)
        targets = []
        for target in self.work.targets:
            span = target.span_at(keyframe.t_start_us)
            if target is self.target:
                target = target.with_box(keyframe, self.tracks_backwards).resumable(_renewed)
            elif span and span[0].keyframe.is_tracked_with(keyframe):
                target = target.with_box(_renewed(span[0].keyframe), self.tracks_backwards)
            targets.append(target)
        self._edit(replace(self.work, targets=tuple(targets)))
        self.position_us, self.playing, self._glide_us = keyframe.t_start_us, True, None
        if is_first:
            self._choose_speed()

    def _choose_speed(self) -> None:
        """Slow enough to follow: a rotor's whole recording may last a twentieth of a second."""
        windowing = self.settings_here.windowing
        if isinstance(windowing, ByDuration):
            fastest = min(1, MAX_WINDOWS_PER_S * windowing.stride_us / 1e6)
            self.speed = max((speed for speed in SPEEDS if speed <= fastest), default=SPEEDS[0])

    def _last_start_us(self) -> int:
        return self.source.t_last_us or 0

    def _view_start_us(self) -> int:
        return self._glide_us if self.playing and self._glide_us is not None else self.window_start_us()

    def _advance(self, elapsed_s: float) -> None:
        """The playhead keeps to the tracker's pace, so that the operator sees every part of the track."""
        windowing, limit_us, is_waiting = self.settings_here.windowing, self._last_start_us(), False
        stride_us = windowing.stride_us if isinstance(windowing, ByDuration) else 1
        for job in self._worker.jobs:
            if isinstance(job, ForwardJob) and self.position_us <= job.end_us(self.source):
                reached_us = job.reached_us + stride_us - 1
                limit_us, is_waiting = min(limit_us, max(reached_us, self.position_us)), True
        pace_us_s = 1e6 * (self.speed if math.isfinite(self.speed) else UNTRACKED_FASTEST_SPEED)
        if is_waiting and self.step_s and stride_us > 1:
            # Slowing as it nears the tracker gives an even pace, where running into it would give stops and starts.
            pace_us_s = min(pace_us_s, (limit_us - self.position_us) / (FOLLOWING_STEPS * self.step_s))
        self.position_us = min(self.position_us + math.ceil(pace_us_s * elapsed_s), limit_us)
        self.playing = is_waiting or self.position_us < limit_us
        # Too few windows a second would look jerky, so the view then glides from one to the next.
        self._glided_s += elapsed_s
        if stride_us == 1 or pace_us_s * GLIDE_S > stride_us:
            self._glide_us = None
        elif self._glide_us is None or self._glided_s >= GLIDE_S:
            self._glide_us, self._glided_s = self.position_us, 0.0
