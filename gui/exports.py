"""The Export menu."""

import math
from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QBuffer
from PySide6.QtWidgets import QWidget

from evtrack.export.tracks import Kind
from evtrack.files import write_file
from evtrack.gui import dialogs
from evtrack.gui.documents import Documents
from evtrack.gui.tasks import Task
from evtrack.ingest.recording import Progress
from evtrack.outputs import check_output
from evtrack.session import exporting
from evtrack.session.live_files import captures_folder
from evtrack.session.replay_session import ReplaySession

CSV, TEXT = "CSV (*.csv)", "Text (*.txt)"


class Exports:
    def __init__(self, view: QWidget, documents: Documents, announce: Callable[..., object]) -> None:
        """`announce` is `Notices.post`."""
        self._view, self._documents, self._announce = view, documents, announce

    def csv(self) -> None:
        self._table("track", CSV, "-track.csv")

    def summary(self) -> None:
        self._table("summary", CSV, "-summary.csv")

    def visits(self) -> None:
        self._table("visits", CSV, "-visits.csv")

    def spectra(self) -> None:
        self._table("spectrum", CSV, "-spectrum.csv")

    def mot(self) -> None:
        self._table("mot", TEXT, "-mot.txt")

    def benchmark(self) -> None:
        self._table("benchmark", TEXT, "-result.txt")

    def maps(self) -> None:
        def write(session: ReplaySession, path: Path, progress: Progress) -> None:
            exporting.export_maps(session.source, session.work, self._documents.device, path, progress, session.path)

        self._export("HDF5 (*.h5)", "-maps.h5", write)

    def video(self) -> None:
        def write(session: ReplaySession, path: Path, progress: Progress) -> None:
            speed = session.speed if math.isfinite(session.speed) else None
            exporting.export_video(session.source, session.work, speed, path, progress, session.path)

        self._export("Videos (*.mp4 *.gif)", "-track.mp4", write)

    def snapshot(self) -> None:
        picture, encoded = self._view.grab(), QBuffer()
        picture.save(encoded, "PNG")
        with dialogs.reporting(self._view):
            if path := self._choose("PNG (*.png)", "-snapshot.png"):
                write_file(path, bytes(encoded.data().data()))
                self._announce(f"Wrote {path}.")

    def _table(self, kind: Kind, kinds: str, ending: str) -> None:
        def write(session: ReplaySession, path: Path, progress: Progress) -> None:
            work = session.work.only(session.target) if kind == "benchmark" else session.work
            exporting.export_table(kind, session.source, work, path, progress, session.path)

        self._export(kinds, ending, write)

    def _export(self, kinds: str, ending: str, write: Callable[[ReplaySession, Path, Progress], None]) -> None:
        session = self._documents.session
        with dialogs.reporting(self._view):
            if isinstance(session, ReplaySession) and (path := self._choose(kinds, ending)):
                message, kind = f"Wrote {path}.", "notice"
                if not session.is_complete:
                    message += " Tracking had not finished, so it ends early or has rows from before your last change."
                    kind = "warning"
                Task(
                    self._view.window(),
                    f"Writing {path}",
                    lambda progress: write(session, path, progress),
                    lambda _: self._announce(message, kind),
                )

    def _choose(self, kinds: str, ending: str) -> Path | None:
        session = self._documents.session
        inputs = (
            [path for path in (session.path, session.source.path) if path] if isinstance(session, ReplaySession) else []
        )
        model = inputs[0] if inputs else captures_folder() / "live"
        path = dialogs.choose_path(self._view, "Export", kinds, save_as=model.with_name(model.stem + ending))
        if path:
            check_output(path, True, *inputs)
        return path
