"""The files of a live session: the CSV of its rows, and for each recording a session. All three share one name."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import platformdirs

from evtrack.boxes import Box
from evtrack.errors import EvtrackError, OutputError
from evtrack.export.provenance import Provenance, description_path
from evtrack.export.tables import LIVE_COLUMNS, TrackWriter
from evtrack.files import open_text_output, output_errors, unused_name, write_file
from evtrack.ingest.live.recorder import Recorder
from evtrack.ingest.live.source import LiveSource
from evtrack.results import Result, Timing
from evtrack.session.document import SUFFIX
from evtrack.session.recorded_run import RecordedRun
from evtrack.session.runs import Keyframe
from evtrack.session.state import SessionState

ROWS_PER_WRITE = 1000


def captures_folder() -> Path:
    """`recordings` in the working folder if there is one, as in a clone; otherwise `evtrack` among the documents."""
    local = Path("recordings")
    return local.absolute() if local.is_dir() else platformdirs.user_documents_path() / "evtrack"


def capture_path(suffix: str) -> Path:
    """With a name that no recording, CSV or session has yet."""
    with output_errors(captures_folder()):
        captures_folder().mkdir(parents=True, exist_ok=True)
    first = captures_folder() / f"capture-{datetime.now():%Y%m%d-%H%M%S}"
    stems = chain([first], (first.with_name(f"{first.name}-{number}") for number in count(2)))
    free = (stem for stem in stems if not any(stem.with_suffix(one).exists() for one in (".aedat4", ".csv", SUFFIX)))
    return next(free).with_suffix(suffix)


class LiveFiles:
    """Any thread may call it, and none waits for the disk: the work is done in order, on a thread of its own."""

    def __init__(self, source: LiveSource, report: Callable[[Exception], object]) -> None:
        self.track_path: Path | None = None
        """Where the rows go, or last went."""
        self.finished_session: Path | None = None
        self._source, self._report = source, report
        self._worker = ThreadPoolExecutor(1, "evtrack files")
        self._open_files, self._work, self._has_failed = ExitStack(), SessionState(), False
        self._keyframes: dict[Keyframe, str] = {}
        """Those of the open CSV's rows, each with its target's name."""
        self._writer: TrackWriter | None = None
        self._recorded: tuple[Recorder, RecordedRun] | None = None

    def add(self, rows: list[tuple[Result, Keyframe]]) -> None:
        self._later(self._add, rows)

    def rename(self, name: str, new_name: str) -> None:
        self._later(self._rename, name, new_name)

    def set_work(self, work: SessionState) -> None:
        """A new calibration also applies to the rows that the open CSV already has."""
        self._later(self._adopt, work)

    def begin_recording(self, recorder: Recorder) -> None:
        self._later(self._switch_to, (recorder, RecordedRun(recorder.path)))

    def end_recording(self) -> None:
        self._later(self._save_session)

    def close(self) -> None:
        self._later(self._switch_to, None)
        self._worker.shutdown()

    def _later(self, job: Callable[..., object], *arguments: Any) -> None:
        self._worker.submit(self._guarded, job, *arguments)

    def _guarded(self, job: Callable[..., object], *arguments: Any) -> None:
        try:
            job(*arguments)
        except Exception as error:
            self._report(error)

    def _add(self, rows: list[tuple[Result, Keyframe]]) -> None:
        for row, keyframe in rows:
            self._keyframes[keyframe] = row.target
            if self._recorded:
                self._recorded[1].add(row, keyframe)
        if not self._has_failed:
            self._write(row for row, _ in rows)

    def _rename(self, name: str, new_name: str) -> None:
        if self._recorded:
            self._recorded[1].rename(name, new_name)

    def _write(self, rows: Iterator[Result], path: Path | None = None) -> None:
        """After a failure, no more rows are written until the next recording begins or ends."""
        try:
            if not self._writer:
                self.track_path = path or self._new_track_path()
                file = self._open_files.enter_context(open_text_output(self.track_path, overwrite=False))
                self._writer = TrackWriter(file, self._work.calibration, live=True, named=True)
            with output_errors(str(self.track_path)):
                while some := list(islice(rows, ROWS_PER_WRITE)):
                    self._writer.write_all(some)
        except EvtrackError as error:
            self._has_failed = True
            raise OutputError(f"{error} Tracking goes on without that file.") from error

    def _new_track_path(self) -> Path:
        return self._recorded[0].path.with_suffix(".csv") if self._recorded else capture_path(".csv")

    def _close_track(self) -> None:
        self._writer = None
        self._open_files.close()

    def _adopt(self, work: SessionState) -> None:
        is_recalibrated, self._work = work.calibration != self._work.calibration, work
        if is_recalibrated and self._writer and (path := self.track_path) and not self._has_failed:
            self._close_track()
            # It stays until the new one is whole.
            with output_errors(path):
                earlier = path.rename(unused_name(path.with_stem(f"{path.stem}.earlier")))
                self._write(_written_rows(earlier), path)
                earlier.unlink()

    def _switch_to(self, recorded: tuple[Recorder, RecordedRun] | None) -> None:
        """Ends the open CSV, so that the next row begins another."""
        self._recorded, self._has_failed, had_rows = recorded, False, bool(self._writer)
        keyframes, self._keyframes = self._keyframes, {}
        self._close_track()
        if had_rows and self.track_path:
            self._guarded(self._describe, self.track_path, keyframes)

    def _describe(self, path: Path, keyframes: dict[Keyframe, str]) -> None:
        boxes, work = defaultdict[str, list[tuple[int, Box]]](list), self._work
        for keyframe, name in keyframes.items():
            boxes[name] += [(keyframe.t_start_us, keyframe.box)] if keyframe.origin == "operator" else []
        settings = [(keyframe.settings, keyframe.weights_sha256) for keyframe in keyframes]
        provenance = Provenance(self._source, None, settings, boxes, work.detect, work.calibration, work.zones)
        write_file(description_path(path), provenance.encode(path, "track", {}))

    def _save_session(self) -> None:
        if recorded := self._recorded:
            self._switch_to(None)
            recorder, run = recorded
            recorder.close()
            self.finished_session = run.save(self._work)
            self._source.notices.append(f"Recorded {recorder.written_events:,} events to {recorder.path}.")


def _written_rows(path: Path) -> Iterator[Result]:
    """Reads back a CSV that `LiveFiles` wrote, with all that its columns are made from."""
    with path.open(newline="", encoding="utf-8") as file:
        for cells in csv.DictReader(file):
            t_us, (delay_us, skipped, dropped) = int(cells["t_us"]), (int(cells[name]) for name in LIVE_COLUMNS)
            yield Result(
                t_us,
                t_us,
                Box(*(float(cells[name]) for name in "xywh")) if cells["x"] else None,
                float(cells["score"]),
                cells["state"],  # type: ignore[arg-type]
                timing=Timing(0, delay_us, 0, skipped, dropped),
                target=cells["target"].removeprefix("'"),
                time_s=float(cells["time_s"]),
                velocity_px_s=(float(cells["vx_px_s"]), float(cells["vy_px_s"])) if cells["vx_px_s"] else None,
            )
