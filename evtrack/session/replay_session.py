"""A session on a recording: several targets, corrections, undo and saving."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as changed
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.errors import EvtrackWarning, RecordingError, SaveConflictError, SettingsError
from evtrack.events import EARLIEST_US, LATEST_US
from evtrack.ingest.opening import open_recording
from evtrack.ingest.options import ReadOptions
from evtrack.ingest.recording import Progress, Recording
from evtrack.measuring.calibration import Calibration
from evtrack.pipeline.request import resolve
from evtrack.session import editing
from evtrack.session.autosave import Autosave, Status, discard, is_autosave
from evtrack.session.base import Session
from evtrack.session.detection import Adoption, Detection
from evtrack.session.document import is_session, read_document, write_session
from evtrack.session.fingerprint import fingerprint
from evtrack.session.history import History, Moment
from evtrack.session.jobs import Context, open_jobs
from evtrack.session.locating import open_source
from evtrack.session.overview import Overview
from evtrack.session.rows import MapBudget, next_doubtful_us
from evtrack.session.saved_file import SavedFile, save_lock
from evtrack.session.spans import Span, Spans, clipped, merged, without
from evtrack.session.splicing import joined_tracks, spliced
from evtrack.session.state import SessionState
from evtrack.session.targets import Keyframe, Leg, Target, next_start_us
from evtrack.session.worker import TrackingWorker
from evtrack.settings import ByDuration, ByFrame, Detect, Settings, Windowing
from evtrack.tracking.window_choice import window_for_view

SPEEDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, math.inf)
MAX_WINDOWS_PER_S = 110
UNTRACKED_FASTEST_SPEED = 100
FOLLOWING_STEPS = 3
GLIDE_S = 0.02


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
        self._saved = (self.work, self.work.rows_revision) if self._file and not chosen_recording else None
        self._file_warned_of: SavedFile | None = None
        self._saving = threading.Lock()
        self.tracks_backwards = True
        self._glide_us: int | None = None
        self._glided_s = 0.0
        self._example: SessionState | None = None
        self._history, self._edits, self._is_editing = History(), 0, False
        self._adoption: Adoption | None = None
        self._cancelled: Detection | None = None
        self._worker = TrackingWorker(Context(recording, self.models, MapBudget()), self.errors.append)
        self._autosave = Autosave(recording, self._content, self._status, self.errors.append)
        if is_autosave(path):
            # Here, so that `take_over` has little left to write.
            self._autosave.save_now()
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
        if covered_us:
            return min(1, sum(done for done, _ in covered_us) / sum(whole for _, whole in covered_us))
        # Detect's last rows become targets at the next tick.
        return 1 if self._adoption and self._adoption.detection.is_done else None

    @property
    def is_complete(self) -> bool:
        return not self._adoption and all(target.is_complete for target in self.work.targets)

    @property
    def has_unsaved_work(self) -> bool:
        return self._status().is_unsaved

    @property
    def trigger_times_us(self) -> NDArray[np.int64]:
        return self._overview.trigger_times_us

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

    def rates_per_s(self, times_us: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._overview.rates_per_s(times_us)

    def tick(self, elapsed_s: float) -> None:
        self._adopt_detections()
        file = self._file
        # During a save, the new content is our own.
        is_replaced = file and file.was_replaced and not self._saving.locked() and file is self._file
        if file and is_replaced and file is not self._file_warned_of:
            self._file_warned_of = file
            message = f"{file.path} was changed or removed by another program; save again to keep your work."
            self.errors.append(EvtrackWarning(message))
        super().tick(elapsed_s)

    def preload_model(self) -> None:
        self._worker.preload(self.settings_here.model)

    def start_as_example(self, box: Box, windowing: Windowing | None) -> None:
        """Track from the start with a box that is not the operator's, and so is not work to be saved."""
        self.work = replace(self.work, settings=changed(self.work.settings, windowing=windowing))
        self.place_box(box)
        self._example = self.work

    def toggle_playing(self) -> None:
        if not self.playing and self.position_us in (self._last_start_us(), self.work.range_us[1] - 1):
            firsts_us = (int(piece.table["t_start_us"][0]) for piece in self.target.pieces())
            self.seek(next(firsts_us, self.work.range_us[0]))
        self._glide_us = None
        super().toggle_playing()

    def jump_to_doubt(self) -> bool:
        """Returns whether there is an uncertain or lost span after the playhead."""
        if (t_us := next_doubtful_us(self.target.table(), self.position_us)) is not None:
            self.position_us, self.playing = t_us, False
        return t_us is not None

    def place_box(self, box: Box, new_target: bool = False, play: bool = True) -> None:
        if not self.work.range_us[0] <= self._shown_start_us() < self.work.range_us[1]:
            raise SettingsError("This window lies outside the in and out range; widen the range, or draw within it.")
        super().place_box(box, new_target, play)

    def remove_box(self) -> None:
        """The box that the track under the playhead comes from."""
        if keyframe := self.target.keyframe_at(self._shown_start_us()):
            target = editing.without_box(self._released(self.target), keyframe.t_start_us, self.tracks_backwards)
            self._change_target("remove box", target)

    def track_again(self) -> None:
        """From the box that the row on show comes from. This brings back the maps, which a file does not hold."""
        if keyframe := self.target.keyframe_at(self._shown_start_us()):
            with self._undoable("track again"):
                self._track_from(self._released(self.target), keyframe)
            self.playing = True

    def use_settings_for_all(self) -> None:
        """Tracks every target again, with the settings of the track on show."""
        settings = self.settings_here
        targets = (
            replace(editing.retracked(one, lambda box: self._with_settings(box, settings)), is_detected=False)
            for one in map(self._released, self.work.targets)
        )
        self._change("settings", targets=tuple(targets))

    def detect(self, detect: Detect | None) -> None:
        """Makes a target of every moving object in the range that is none yet.

        It replaces the targets of an earlier Detect, unless the operator has edited them. None only ends it.
        """
        adoption = None
        if detect:
            ((start_us, end_us),) = self._in_recording(self.work.range_us)
            replaced = [
                one for one in self.work.tracked if one.is_detected and one.life_us == (one.start_us, one.end_us)
            ]
            kept = [one for one in self.work.tracked if one not in replaced]
            settings = self.work.settings
            if kept and not settings.windowing:
                settings = changed(settings, windowing=kept[0].keyframes[0].settings.windowing)
            settings = resolve(self.source, [], start_us, settings, detect)
            self.auto_windowing = settings.windowing or self.auto_windowing
            detection = Detection(detect, settings, (start_us, end_us), kept)
            adoption = Adoption(detection, frozenset(one.segments[-1] for one in replaced))
        with self._undoable("Detect"):
            self._adoption = adoption
            super().detect(detect)
        self._assign_jobs()

    def start_here(self) -> None:
        """Makes the window on show the active target's first."""
        target, (start_us, _) = self._tracked(self.active), self._here_us()
        if start_us >= target.end_us:
            raise SettingsError(f"{target.name} has ended by now; go back, or end it later first.")
        self._change_target("start here", replace(target, start_us=start_us))

    def end_here(self) -> None:
        """Makes the window on show the active target's last."""
        target, (start_us, end_us) = self._tracked(self.active), self._here_us()
        if start_us < target.start_us:
            raise SettingsError(f"{target.name} has not started yet; go on, or start it earlier first.")
        self._change_target("end here", replace(target, end_us=end_us))

    def clear_ends(self) -> None:
        """Lets the active target run from the recording's start to its end."""
        self._change_target("clear ends", replace(self._tracked(self.active), start_us=EARLIEST_US, end_us=LATEST_US))

    def mark_absent(self, start_us: int, end_us: int) -> None:
        """The active target's rows that begin in this span become lost ones, whatever the tracker finds."""
        target = self._tracked(self.active)
        absent = merged(target.absent + self._in_recording((start_us, end_us)))
        self._change_target("mark absent", replace(target, absent=absent))

    def mark_present(self, start_us: int, end_us: int) -> None:
        target = self._tracked(self.active)
        absent = without(target.absent, self._in_recording((start_us, end_us)))
        self._change_target("mark present", replace(target, absent=absent))

    def swap_from_here(self, other_index: int) -> None:
        """From the window on show onwards, the active target and the other have each other's tracks."""
        (own, other), (t_us, _) = self._pair(other_index), self._here_us()
        swapped = {self.active: spliced(own, other, t_us), other_index: spliced(other, own, t_us)}
        self._change("swap", targets=tuple(swapped.get(index, one) for index, one in enumerate(self.work.targets)))

    def join(self, other_index: int) -> None:
        """Makes the other's track part of the active target's. Where both have boxes, they meet at the playhead."""
        own, other = self._pair(other_index)
        targets = list(self.work.targets)
        targets[self.active] = joined_tracks(own, other, self._here_us()[0])
        del targets[other_index]
        with self._undoable("join"):
            self.active -= 1 if other_index < self.active else 0
            self._edit(replace(self.work, targets=tuple(targets)))

    def set_range(self, in_us: int | None, out_us: int | None) -> None:
        """Only the windows that begin in [in, out) are tracked and exported. None leaves that end open."""
        range_us = EARLIEST_US if in_us is None else in_us, LATEST_US if out_us is None else out_us
        self._in_recording(range_us)
        self._change("range", range_us=range_us)

    def set_in_here(self) -> None:
        """An out point that would come before it is cleared."""
        in_us, out_us = self._here_us()[0], self.work.range_us[1]
        self.set_range(in_us, out_us if out_us > in_us else None)

    def set_out_here(self) -> None:
        in_us, out_us = self.work.range_us[0], self._here_us()[1]
        self.set_range(in_us if in_us < out_us else None, out_us)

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

    def save(self, path: Path, overwrite: bool = False) -> None:
        """Raises SaveConflictError if `path` holds work that this session has not seen. Any thread may call it.

        `overwrite` allows that for any file but the session's own, whose change the operator cannot know of.
        """
        with self._saving, save_lock(path):
            work, own = self.work, self._file if self._file and self._file.is_at(path) else None
            if own and path.exists() and not own.is_intact(reread=True):
                raise SaveConflictError(f"{path} was changed by another program after you opened or saved it.")
            if not own and path.exists() and not overwrite:
                raise SaveConflictError(f"{path} already exists; choose another name.")
            saved = work, work.rows_revision
            self._file = SavedFile(path, write_session(path, self.source, work, self._content))
            self._saved = saved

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

    def _status(self) -> Status:
        edits, work, file = self._edits, self.work, self._file
        rows_revision = work.rows_revision
        if file:
            is_unsaved = not file.is_intact() or (work, rows_revision) != self._saved
        else:
            is_unsaved = work is not self._example and bool(
                work.runs or work.zones or work.calibration != Calibration()
            )
        return Status(work, rows_revision, edits, is_unsaved)

    def _here_us(self) -> Span:
        """Pauses, and gives the start of the window on show and that of the next."""
        self.hold()
        start_us, row, view = self.window_start_us(), self.target.result_at(self.position_us), self.view
        end_us = row.t_us if row and row.t_start_us == start_us else view.t_end_us if view else start_us
        return start_us, next_start_us(self.settings_here, start_us, end_us)

    def _in_recording(self, span_us: Span) -> Spans:
        if not (spans_us := clipped((span_us,), (self.origin_us, self._last_start_us() + 1))):
            raise SettingsError("The span has no part of the recording; give a start that comes before its end.")
        return spans_us

    def _tracked(self, index: int) -> Target:
        if not (target := self.work.targets[index]).segments:
            raise SettingsError(f"{target.name} has no track yet; draw its box first.")
        return target

    def _pair(self, other_index: int) -> tuple[Target, Target]:
        """The active target and another, for an edit of both."""
        if other_index == self.active:
            raise SettingsError("That takes two targets; choose another.")
        own, other = self._tracked(self.active), self.work.targets[other_index]
        return replace(self._released(own), is_detected=False), replace(self._released(other), is_detected=False)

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
            self._adopt(
                work if work.orientation == orientation else replace(work, orientation=orientation), moment.adoption
            )

    def _adopt(self, work: SessionState, adoption: Adoption | None) -> None:
        needs_jobs = adoption is not self._adoption or _legs(work) != _legs(self.work)
        super()._edit(work)
        self._adoption, self._edits = adoption, self._edits + 1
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

    def _track(self, keyframe: Keyframe) -> None:
        self._track_from(editing.present_from(self._released(self.target), keyframe.t_start_us), keyframe)

    def _track_from(self, target: Target, keyframe: Keyframe) -> None:
        is_first = not self.work.tracked
        self._replace_track(editing.with_box(target, keyframe, self.tracks_backwards), [keyframe])
        self.position_us, self._glide_us = keyframe.t_start_us, None
        if is_first:
            self._choose_speed()

    def _retrack(self, changes: dict[str, object]) -> None:
        """The whole target, from its own boxes. An automatic window is chosen once, at the first."""
        if not (target := self._released(self.target)).segments:
            return
        if "windowing" in changes:
            first = (target.boxes or target.keyframes)[0]
            windowing = self._with_settings(first, changed(first.settings, **changes)).settings.windowing
            changes = changes | {"windowing": windowing}
        if any(changed(box.settings, **changes) != box.settings for box in target.keyframes):
            target = editing.retracked(target, lambda box: self._with_settings(box, changed(box.settings, **changes)))
            self._replace_track(target, target.keyframes)

    def _with_settings(self, keyframe: Keyframe, settings: Settings) -> Keyframe:
        return self._keyframe(keyframe.box, keyframe.t_start_us, settings, keyframe.origin)

    def _replace_track(self, target: Target, new: list[Keyframe]) -> None:
        """Of the active target. Other targets' boxes that go with its `new` ones are tracked again with them."""
        targets = []
        for other in self.work.targets:
            for keyframe in new if other is not self.target else ():
                if (own := other.segment_at(keyframe.t_start_us)) and own.keyframe.is_tracked_with(keyframe):
                    other = editing.with_box(self._released(other), own.keyframe, self.tracks_backwards)
            targets.append(other)
        targets[self.active] = replace(target, is_detected=False)
        self._edit(replace(self.work, targets=tuple(targets)))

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
        if self.position_us < (out_us := self.work.range_us[1]):
            limit_us = min(limit_us, out_us - 1)
        for reached_us, end_us in filter(None, (job.ahead_us for job in self._worker.jobs)):
            if self.position_us < end_us:
                limit_us, is_waiting = min(limit_us, max(reached_us - 1, self.position_us)), True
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


def _legs(work: SessionState) -> list[Leg]:
    return [leg for target in work.targets for leg in target.legs]
