"""A session on a recording: how it is opened and saved, and the operator's commands."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as changed
from numpy.typing import NDArray

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SettingsError
from evtrack.events import EARLIEST_US, LATEST_US
from evtrack.ingest.opening import open_recording
from evtrack.ingest.options import ReadOptions
from evtrack.ingest.recording import Progress
from evtrack.pipeline.request import check_detect
from evtrack.session import editing
from evtrack.session.autosave import discard, is_autosave
from evtrack.session.detection import Adoption, begin_detection
from evtrack.session.document import is_session, read_document
from evtrack.session.fingerprint import fingerprint
from evtrack.session.locating import open_source
from evtrack.session.overview import Overview
from evtrack.session.runs import Keyframe, next_start_us
from evtrack.session.saved_file import SavedFile
from evtrack.session.spans import Span, Spans, clipped, merged, without
from evtrack.session.splicing import joined_tracks, spliced
from evtrack.session.state import SessionState
from evtrack.session.storage import Storage
from evtrack.session.targets import Target
from evtrack.session.undoable import Undoable
from evtrack.settings import ByFrame, Detect, Settings, Windowing
from evtrack.tracking.window_choice import window_for_view


class ReplaySession(Undoable):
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
            content = fingerprint(recording.path)
            if recording.t_first_us is None:
                raise RecordingError(f"{recording.path} holds no events; choose another recording.")
            windowing = ByFrame() if recording.image_period_us else window_for_view(recording, recording.t_first_us)
        except BaseException:
            recording.close()
            raise
        super().__init__(recording, stored.work if stored else SessionState(), device)
        self.title, self.auto_windowing, self.tracks_backwards = recording.path.name, windowing, True
        self._overview = Overview(recording, self.errors.append)
        # An autosave belongs to the program that wrote it, which may replace or delete it at any time.
        file = SavedFile(path, stored.sha256) if stored and not is_autosave(path) else None
        self._storage = Storage(recording, content, lambda: self.work, self.errors.append, file, not chosen_recording)
        if is_autosave(path):
            # Here, so that `take_over` has little left to write.
            self._storage.autosave.save_now()
        if self.target.segments:
            self.seek(max(self.target.keyframes[0].t_start_us, self.target.life_us[0]))
        self._choose_speed()

    @property
    def path(self) -> Path | None:
        """The session's own file, once it has one."""
        return file.path if (file := self._storage.file) else None

    @property
    def has_unsaved_work(self) -> bool:
        return self._storage.status().is_unsaved

    @property
    def trigger_times_us(self) -> NDArray[np.int64]:
        return self._overview.trigger_times_us

    def rates_per_s(self, times_us: NDArray[np.int64]) -> NDArray[np.float64]:
        return self._overview.rates_per_s(times_us)

    def tick(self, elapsed_s: float) -> None:
        self._storage.warn_if_replaced()
        super().tick(elapsed_s)

    def start_as_example(self, box: Box, windowing: Windowing | None) -> None:
        """Track from the start with a box that is not the operator's, and so is not work to be saved."""
        self.work = replace(self.work, settings=changed(self.work.settings, windowing=windowing))
        self.place_box(box)
        self._storage.example = self.work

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
        work, adoption = self.work, None
        if detect:
            check_detect(self.source, work.settings)
            work, adoption = begin_detection(work, detect, *self._in_recording(work.range_us))
        with self._undoable("Detect"):
            self._adopt(replace(work, detect=detect), adoption)

    def start_here(self) -> None:
        """Makes the window on show the active target's first."""
        target, (start_us, _) = self._tracked(self.active), self._here_us()
        if start_us >= target.end_us:
            raise SettingsError(f"{target.name} has ended by now; go back, or end it later first.")
        self._change_target("start here", editing.starting_at(target, start_us, self.tracks_backwards))

    def end_here(self) -> None:
        """Makes the window on show the active target's last."""
        target, (start_us, end_us) = self._tracked(self.active), self._here_us()
        if start_us < target.start_us:
            raise SettingsError(f"{target.name} has not started yet; go on, or start it earlier first.")
        self._change_target("end here", replace(target, end_us=end_us))

    def clear_ends(self) -> None:
        """Lets the active target run from the recording's start to its end."""
        target = editing.starting_at(self._tracked(self.active), EARLIEST_US, self.tracks_backwards)
        self._change_target("clear ends", replace(target, end_us=LATEST_US))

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
        """Makes the other's track part of the active target's. Where they overlap, they meet at the playhead."""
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

    def save(self, path: Path, overwrite: bool = False) -> None:
        """Raises SaveConflictError if `path` holds work that this session has not seen. Any thread may call it.

        `overwrite` allows that for any file but the session's own, whose change the operator cannot know of.
        """
        self._storage.save(path, overwrite)

    def take_over(self, abandoned: Path) -> None:
        """The work came from this autosave, which can go once our own holds it."""
        if self._storage.autosave.save_now():
            discard(abandoned)
        self.resume_tracking()

    def close(self, keep_autosave: bool = False) -> None:
        super().close()
        self._overview.close()
        self._storage.autosave.close(keep_autosave)
        self.source.close()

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

    def _adopt(self, work: SessionState, adoption: Adoption | None) -> None:
        super()._adopt(work, adoption)
        self._storage.edits += 1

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
