"""A session on a live source: one target, a view that can be frozen, and the Record button."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray

from evtrack.errors import OutputError, SettingsError
from evtrack.export.tables import TrackWriter
from evtrack.files import open_text_output, output_errors, unused_name
from evtrack.ingest.live.source import LiveSource
from evtrack.session.base import Session
from evtrack.session.document import SessionState
from evtrack.session.rows import Rows
from evtrack.session.targets import Keyframe, Segment, Target
from evtrack.settings import ByDuration

DELAYS_KEPT = 500
RATE_COLUMNS = 8


def captures_folder() -> Path:
    """`recordings` in the working folder if there is one, as in a clone; otherwise `evtrack` among the documents."""
    local = Path("recordings")
    return local.absolute() if local.is_dir() else platformdirs.user_documents_path() / "evtrack"


def capture_path(suffix: str) -> Path:
    with output_errors(captures_folder()):
        captures_folder().mkdir(parents=True, exist_ok=True)
    return unused_name(captures_folder() / f"capture-{datetime.now():%Y%m%d-%H%M%S}{suffix}")


class LiveSession(Session[LiveSource]):
    def __init__(self, address: str, device: str = "auto") -> None:
        """This may take long, and may run on another thread than the rest."""
        super().__init__(LiveSource(address), SessionState(), device)
        self.title, self.playing = f"{self.source.info.name} ({address})", True
        self.track_path: Path | None = None
        """Where the rows go as they are made."""
        self.delays_us: deque[int] = deque(maxlen=DELAYS_KEPT)
        self.skipped_windows, self.recording_since_s = 0, 0.0
        self._step_s = 0.0
        self._files = ExitStack()
        self._writer: TrackWriter | None = None
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def step_s(self) -> float:
        return self._step_s

    @property
    def origin_us(self) -> int:
        return self.source.t_origin_us or 0

    @property
    def is_recording(self) -> bool:
        return bool(self.source.recorder and self.source.recorder.is_running)

    @property
    def trigger_times_us(self) -> NDArray[np.int64]:
        return np.array(list(self.source.trigger_times_us), np.int64)

    def rates_per_s(self, times_us: NDArray[np.int64]) -> NDArray[np.float64]:
        coarse_us = times_us[::RATE_COLUMNS]
        rates = np.diff(self.source.counts_before(coarse_us.tolist())) * 1e6 / np.maximum(np.diff(coarse_us), 1)
        return np.append(rates, rates[-1:].sum()).repeat(RATE_COLUMNS)[: len(times_us)]

    def take_notices(self) -> list[str]:
        return [self.source.notices.popleft() for _ in range(len(self.source.notices))]

    def preload_model(self) -> None:
        if self._thread is None:
            choice = self.work.settings.model
            self._run_next(lambda stop: self.models.get(choice))

    def tick(self, elapsed_s: float) -> None:
        if self.source.t_first_us is not None:
            # A frozen view is pushed on when its events leave the buffer.
            self.position_us = max(self.position_us, self.source.t_first_us)
            super().tick(elapsed_s)

    def change_settings(self, **changes: object) -> None:
        if not isinstance(changes.get("windowing") or self.auto_windowing, ByDuration):
            raise SettingsError("A live source is cut into windows by duration; give one, such as 10ms.")
        super().change_settings(**changes)

    def remove_box(self) -> None:
        self._stop.set()
        self._edit(self._with_target(Target(self.target.name)))

    def toggle_recording(self) -> None:
        if self.is_recording:
            self.source.stop_recording(wait=False)
        else:
            self.source.start_recording(path := capture_path(".aedat4"))
            self.source.notices.append(f"Recording to {path}.")
            self.recording_since_s = time.monotonic()

    def close(self, keep_autosave: bool = False) -> None:
        self._stop.set()
        self.source.close()
        if self._thread:
            self._thread.join()
        self._files.close()
        super().close()

    def _last_start_us(self) -> int:
        windowing = self.settings_here.windowing
        length_us = windowing.length_us if isinstance(windowing, ByDuration) else 0
        return max((self.source.t_last_us or 0) - length_us, self.source.t_first_us or 0)

    def _advance(self, elapsed_s: float) -> None:
        """The newest row while there are rows, so that the box lies on its own picture."""
        table = self.target.segments[-1].rows.table if self.target.segments and not self._stop.is_set() else ()
        self.position_us = int(table["t_start_us"][-1]) if len(table) else self._last_start_us()  # type: ignore[call-overload]

    def _track(self, keyframe: Keyframe) -> None:
        segment = Segment(keyframe, Rows(live=True))
        self._edit(self._with_target(Target(self.target.name, (segment,))))
        self.playing = True
        self._run_next(lambda stop: self._track_live(segment, stop))

    def _run_next(self, job: Callable[[threading.Event], object]) -> None:
        """In place of the present job, without making the caller wait for that one to end."""
        self._stop.set()
        earlier, stop = self._thread, threading.Event()

        def run() -> None:
            if earlier:
                earlier.join()
            try:
                job(stop)
            except Exception as error:
                self.errors.append(error)
            stop.set()

        self._stop, self._thread = stop, threading.Thread(target=run, name="evtrack tracker", daemon=True)
        self._thread.start()

    def _track_live(self, segment: Segment, stop: threading.Event) -> None:
        from evtrack.pipeline.live import track_live

        keyframe, model = segment.keyframe, self.models.get(segment.keyframe.settings.model)
        if self.track_path is None and not stop.is_set():
            self._open_track_file()
        self.delays_us.clear()
        for (result,) in track_live(
            self.source, {"": keyframe.box}, keyframe.t_start_us, None, keyframe.settings, model, stop
        ):
            assert result.timing is not None
            segment.rows.append(result)
            self.delays_us.append(result.timing.delay_us)
            self.skipped_windows += result.timing.skipped_windows
            self._step_s += (0.05 if self._step_s else 1) * (result.timing.step_us / 1e6 - self._step_s)
            if self._writer:
                try:
                    self._writer.write(result)
                except OSError as error:
                    self._writer = None
                    self.source.notices.append(f"Rows no longer reach {self.track_path}: {error.strerror}.")

    def _open_track_file(self) -> None:
        try:
            self.track_path = path = capture_path(".csv")
            with output_errors(path):
                self._writer = TrackWriter(
                    self._files.enter_context(open_text_output(path, False)), self.work.mm_per_px, live=True
                )
            self.source.notices.append(f"Rows are written to {path}.")
        except OutputError as error:
            self.source.notices.append(f"{error} Tracking goes on without a file.")
