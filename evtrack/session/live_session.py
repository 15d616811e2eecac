"""A session on a live source: its targets, a view that can be frozen, messages for a rig, and the Record button."""

import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as changed
from numpy.typing import NDArray

from evtrack.errors import EvtrackError, OutputError, SettingsError
from evtrack.events import LATEST_US
from evtrack.ingest.live.recorder import Recorder
from evtrack.ingest.live.source import LiveSource
from evtrack.pipeline.request import resolve
from evtrack.results import STATES, Result, plain_result
from evtrack.session.base import Session
from evtrack.session.live_delays import RecentDelays
from evtrack.session.live_files import LiveFiles, capture_path
from evtrack.session.live_outlets import Outlets
from evtrack.session.live_tracker import LiveTracker
from evtrack.session.rows import within
from evtrack.session.runs import Keyframe, Segment
from evtrack.session.state import SessionState
from evtrack.session.targets import Target
from evtrack.settings import ByDuration, Detect, Settings

RATE_COLUMNS = 8
# What Detect's automatic window looks at.
WINDOW_SAMPLE_US = 100_000
BUFFER_MARGIN_US = 500_000
# For so many rows after a target has stopped, the model may still see it in the frame's longer channels.
AFTERGLOW_ROWS = 4


class LiveSession(Session[LiveSource]):
    def __init__(self, address: str, device: str = "auto") -> None:
        """This may take long, and may run on another thread than the rest."""
        super().__init__(LiveSource(address), SessionState(), device)
        self.title, self.playing = str(self.source), True
        self.delays_us = RecentDelays()
        self.skipped_windows, self.recording_since_s, self._step_s = 0, 0.0, 0.0
        self.outlets = Outlets(self.errors.append)
        self._files = LiveFiles(self.source, self.errors.append)
        self._tracker = LiveTracker(self.source, self.models, self.outlets.put, self._keep, self.errors.append)
        self._recorder: Recorder | None = None
        """Until its recording has been wound up."""
        self._loading: threading.Thread | None = None
        self._wants_restart = self._has_told_of_wait = self._has_told_of_fault = False

    @property
    def step_s(self) -> float:
        return self._step_s

    @property
    def origin_us(self) -> int:
        return self.source.t_origin_us or 0

    @property
    def is_recording(self) -> bool:
        return bool(self._recorder and self._recorder.is_running)

    @property
    def track_path(self) -> Path | None:
        """Where the rows go as they are made."""
        return self._files.track_path

    @property
    def trigger_times_us(self) -> NDArray[np.int64]:
        return np.array(list(self.source.trigger_times_us), np.int64)

    def rates_per_s(self, times_us: NDArray[np.int64]) -> NDArray[np.float64]:
        coarse_us = times_us[::RATE_COLUMNS]
        rates = np.diff(self.source.counts_before(coarse_us.tolist())) * 1e6 / np.maximum(np.diff(coarse_us), 1)
        return np.append(rates, rates[-1:].sum()).repeat(RATE_COLUMNS)[: len(times_us)]

    def take_notices(self) -> list[str]:
        return [self.source.notices.popleft() for _ in range(len(self.source.notices))]

    def take_finished_session(self) -> Path | None:
        """Once for each recording: its session's file, when that has been written."""
        if path := self._files.finished_session:
            self._files.finished_session = None
        return path

    def preload_model(self) -> None:
        earlier, choice = self._loading, self.work.settings.model

        def load() -> None:
            if earlier:
                earlier.join()
            try:
                self.models.get(choice)
            except Exception as error:
                self._wants_restart = False
                self.errors.append(error)

        self._loading = threading.Thread(target=load, name="evtrack loader", daemon=True)
        self._loading.start()

    def tick(self, elapsed_s: float) -> None:
        self._watch_outputs()
        if self.source.t_first_us is not None:
            self._show_comings_and_goings()
            if self._wants_restart and not (self._loading and self._loading.is_alive()):
                try:
                    self._restart()
                except EvtrackError as error:
                    self.errors.append(error)
            # A frozen view is pushed on when its events leave the buffer.
            self.position_us = max(self.position_us, self.source.t_first_us)
            super().tick(elapsed_s)

    def change_settings(self, **changes: object) -> None:
        """For all targets. They go on as they were until the model has loaded."""
        if not isinstance(changes.get("windowing") or self.auto_windowing, ByDuration):
            raise SettingsError("A live source is cut into windows by duration; give one, such as 10ms.")
        super().change_settings(**changes)
        self._wants_restart, self._has_told_of_wait = True, False
        self.preload_model()

    def detect(self, detect: Detect | None) -> None:
        """It goes on until it is switched off, which leaves its targets running."""
        settings = self._resolved(self._tracker.settings or self.work.settings, [], detect) if detect else None
        super().detect(detect)
        self._tracker.set_detect(detect, settings)
        self.playing = True

    def add_target(self) -> None:
        taken = {target.name for target in self.work.targets}
        name = next(name for name in iter(self._tracker.new_name, None) if name not in taken)
        self._change("new target", targets=(*self.work.targets, self.work.new_target(name)))
        self.active = len(self.work.targets) - 1

    def rename_target(self, name: str) -> None:
        before = self.target.name
        super().rename_target(name)
        self._tracker.rename(before, self.target.name)
        self._files.rename(before, self.target.name)

    def remove_target(self) -> None:
        self._tracker.end(self.target.name)
        super().remove_target()

    def remove_box(self) -> None:
        self._tracker.end(self.target.name)
        self._edit(self._with_target(Target(self.target.name, colour=self.target.colour)))

    def toggle_recording(self) -> None:
        if self._recorder:
            self.source.stop_recording(wait=False)
            self._recorder = None
            self._files.end_recording()
        else:
            self._recorder = self.source.start_recording(capture_path(".aedat4"))
            self.recording_since_s = time.monotonic()
            self._files.begin_recording(self._recorder)

    def close(self, keep_autosave: bool = False) -> None:
        self._tracker.close()
        self.source.close()
        if self._recorder:
            self.toggle_recording()
        if self._loading:
            self._loading.join()
        self._files.close()
        self.outlets.close()
        super().close()

    def _edit(self, work: SessionState) -> None:
        self._files.set_work(work)
        if work.zones != self.work.zones:
            self.outlets.set_zones(work.zones)
        super()._edit(work)

    def _settings_at(self, t_us: int, is_new: bool = False) -> Settings:
        return self._tracker.settings or self.work.settings

    def _last_start_us(self) -> int:
        windowing = self.settings_here.windowing
        length_us = windowing.length_us if isinstance(windowing, ByDuration) else 0
        return max((self.source.t_last_us or 0) - length_us, self.source.t_first_us or 0)

    def _advance(self, elapsed_s: float) -> None:
        """The newest row while there are rows, so that the boxes lie on their own picture."""
        tables = (track.segment.rows.table for track in self._tracker.running)
        starts_us = [int(table["t_start_us"][-1]) for table in tables if len(table)]
        self.position_us = min(starts_us, default=self._last_start_us())

    def _track(self, keyframe: Keyframe) -> None:
        self._put(self.target.name, self._tracker.place(self.target.name, keyframe))

    def _retrack(self, changes: dict[str, object]) -> None:
        """That waits for `_restart`."""

    def _put(self, name: str, segment: Segment) -> None:
        """Makes it the whole track of the target of that name, which is added if there is none."""
        targets = {target.name: target for target in self.work.targets}
        colour = (targets.get(name) or self.work.new_target(name)).colour
        is_detected = segment.keyframe.origin == "detector"
        targets[name] = Target(name, (segment,), colour=colour, is_detected=is_detected)
        self._edit(replace(self.work, targets=tuple(targets.values())))

    def _show_comings_and_goings(self) -> None:
        """Targets that Detect began join the work. Those that have ended leave it when their events do."""
        while self._tracker.found:
            track = self._tracker.found.popleft()
            self._put(track.name, track.segment)
        running, targets = {track.segment for track in self._tracker.running}, []
        for target in self.work.targets:
            if target.segments and target.end_us == LATEST_US and target.segments[-1] not in running:
                targets.append(replace(target, end_us=target.segments[-1].reached_us))
            elif not target.is_detected or target.end_us > (self.source.t_first_us or 0):
                targets.append(target)
        if tuple(targets) != self.work.targets:
            names, active = [target.name for target in targets], self.target.name
            self._edit(replace(self.work, targets=tuple(targets)))
            self.active = names.index(active) if active in names else self.active

    def _restart(self) -> None:
        """Goes on with the work's settings, once every target has a row whose events show it."""
        # Detect finds its own targets again.
        kept = {target.name for target in self.work.targets if not target.is_detected}
        running = [track for track in self._tracker.running if track.name in kept]
        rows = {track: row for track in running if (row := self._last_clear_row(track.segment))}
        if still := [one.name for one in running if one not in rows and one.last_row and one.last_row.box]:
            if not self._has_told_of_wait:
                self.source.notices.append(f"The new settings apply once {' and '.join(still)} has moved.")
            self._has_told_of_wait = True
            return
        self._wants_restart = False
        if not self._tracker.settings:
            return
        settings = self._resolved(self.work.settings, list(rows.values()), self.work.detect)
        if settings != self._tracker.settings:
            keyframes = {
                track: self._keyframe(row.box, row.t_start_us, settings, "tracker")
                for track, row in rows.items()
                if row.box
            }
            self._tracker.restart(settings, keyframes)
            for track in keyframes:
                self._put(track.name, track.segment)

    @property
    def _kept_from_us(self) -> int:
        """The events from here on will still be there when a new engine reads them."""
        first_us = self.source.t_first_us or 0
        return first_us + BUFFER_MARGIN_US if first_us > self.origin_us else first_us

    def _last_clear_row(self, segment: Segment) -> Result | None:
        """Where a new model can learn a target. At rest its box is empty, or shows whatever passes."""
        first_us, keyframe = self._kept_from_us, segment.keyframe
        table = within(segment.rows.table, (first_us, LATEST_US))
        is_tracking = table["state"] == STATES.index("tracking")
        is_followed = is_tracking[:-AFTERGLOW_ROWS] & is_tracking[AFTERGLOW_ROWS:]
        if len(seen := table[:-AFTERGLOW_ROWS][is_followed]) or len(seen := table[is_tracking]):
            return plain_result(seen[seen["score"] >= np.median(seen["score"])][-1])
        own = Result(keyframe.t_start_us, keyframe.t_start_us, keyframe.box, 1.0, "tracking")
        return own if keyframe.t_start_us >= first_us else None

    def _resolved(self, settings: Settings, rows: list[Result], detect: Detect | None) -> Settings:
        """With a definite window: the shortest that the rows' boxes ask for, or else one that suits what moves."""
        if self.source.t_last_us is None:
            raise SettingsError("No event has arrived yet; wait for the first picture.")
        places = [([row.box], row.t_start_us) for row in rows if row.box]
        places = places or [([], self.source.t_last_us - WINDOW_SAMPLE_US)]
        choices = (resolve(self.source, boxes, t_us, settings, detect).windowing for boxes, t_us in places)
        durations = (one for one in choices if isinstance(one, ByDuration))
        self.auto_windowing = min(durations, key=lambda one: one.length_us)
        return changed(settings, windowing=self.auto_windowing)

    def _keep(self, rows: list[tuple[Result, Keyframe]]) -> None:
        """On the tracker's thread, after each window."""
        self._files.add(rows)
        if timing := rows[-1][0].timing:
            self.delays_us.add(timing.delay_us)
            self.skipped_windows += timing.skipped_windows
            self._step_s += (0.05 if self._step_s else 1) * (timing.step_us / 1e6 - self._step_s)

    def _watch_outputs(self) -> None:
        """Reports what has failed, and winds up a recording that cannot go on."""
        self.outlets.stop_failed()
        source, recorder = self.source, self._recorder
        if recorder and (not recorder.is_running or source.health == "ended"):
            self.errors.extend([OutputError(recorder.fault)] if recorder.fault else [])
            self.toggle_recording()
        if source.fault and not self._has_told_of_fault:
            self._has_told_of_fault = True
            self.errors.append(source.fault)
