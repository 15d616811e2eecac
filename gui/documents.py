"""Opening, saving and recovering sessions."""

from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QInputDialog, QWidget

from evtrack.errors import DeviceError, EvtrackWarning, MissingRecordingError, SaveConflictError
from evtrack.files import unused_name
from evtrack.gui import dialogs
from evtrack.gui.notices import Remedy
from evtrack.gui.preferences import remember_source
from evtrack.gui.read_dialog import ReadDialog
from evtrack.gui.tasks import Task, patiently
from evtrack.ingest.live.addresses import is_live
from evtrack.ingest.live.cameras import Listing
from evtrack.ingest.live.process import find_cameras
from evtrack.ingest.options import ReadOptions
from evtrack.outputs import check_output
from evtrack.session import autosave
from evtrack.session.base import Session
from evtrack.session.document import SUFFIX, is_session, read_document
from evtrack.session.live_session import LiveSession
from evtrack.session.replay_session import ReplaySession


class Documents(QObject):
    """Owns the window's one session."""

    session_changed = Signal()

    def __init__(self, window: QWidget, device: str) -> None:
        super().__init__(window)
        self.session: Session[Any] | None = None
        self.device, self._window = device, window
        self._claims = ExitStack()
        """The locks on autosaves that are being recovered."""

    def open(
        self,
        source: str,
        options: ReadOptions | None = None,
        then: Callable[[Any], object] | None = None,
        chosen_recording: Path | None = None,
    ) -> None:
        """The present session stays until the new one has opened. `then` gets the new one."""
        if not self.may_close():
            return
        live = is_live(source)
        if live and isinstance(self.session, LiveSession):
            self.close()  # It may be the same camera.

        def job(progress: Callable[[float], None]) -> Session[Any]:
            return (
                LiveSession(source, self.device)
                if live
                else ReplaySession(Path(source).absolute(), options, self.device, progress, chosen_recording)
            )

        def done(session: Session[Any]) -> None:
            with self._claims.pop_all():
                self.close()
                self.session = session
                if live or not autosave.is_autosave(Path(source)):
                    remember_source(source if live else str(Path(source).absolute()))
                if then:
                    then(session)
            self.session_changed.emit()

        def failed(error: Exception) -> None:
            remedy: Remedy | None = None
            if isinstance(error, MissingRecordingError):
                remedy = "Choose the recording…", lambda: self._choose_recording(source, then)
            elif "--read" in str(error) or options not in (None, ReadOptions()):
                remedy = "Reading options…", lambda: self._edit_reading(source, [str(error)], options or ReadOptions())
            dialogs.show_error(self._window, error, remedy)

        self._abandon_tasks()
        Task(self._window, f"Opening {source}", job, done, failed)

    def choose_and_open(self, folder: bool = False) -> None:
        if path := dialogs.choose_path(
            self._window, "Open an image folder" if folder else "Open a recording or a session", folder=folder
        ):
            self.open(str(path))

    def choose_camera(self) -> None:
        def ask(listing: Listing) -> None:
            if advice := listing.advice():
                dialogs.show_error(self._window, EvtrackWarning(advice) if listing.cameras else DeviceError(advice))
            if names := [f"camera:{one.serial} ({one.model})" for one in listing.cameras]:
                name, accepted = QInputDialog.getItem(self._window, "Camera", "Camera", names, editable=False)
                if accepted:
                    self.open(f"camera:{listing.cameras[names.index(name)].serial}")

        Task(self._window, "Looking for cameras", lambda _: find_cameras(), ask)

    def choose_stream(self) -> None:
        address, accepted = QInputDialog.getText(self._window, "Network stream", "HOST:PORT", text="127.0.0.1:7777")
        if accepted:
            self.open(f"tcp://{address.strip().removeprefix('tcp://')}")

    def show_reading(self) -> None:
        if isinstance(self.session, ReplaySession):
            recording = self.session.source
            summary = f"{recording.path}: {recording.format}, {recording.width}×{recording.height}"
            self._edit_reading(str(recording.path), [summary, *recording.assumptions], recording.options)

    def save(self, choose_name: bool = False) -> bool:
        """Returns whether it was saved."""
        if not isinstance(session := self.session, ReplaySession):
            return False
        path = session.path
        if choose_name or path is None:
            suggestion = path or unused_name(session.source.path.with_suffix(SUFFIX))
            path = dialogs.choose_path(self._window, "Save the session", f"Sessions (*{SUFFIX})", save_as=suggestion)
        with dialogs.reporting(self._window):
            if path and self._save_as(session, path):
                remember_source(str(session.path))
                return True
        return False

    def may_close(self) -> bool:
        """Asks about unsaved work, and about a recording that is under way."""
        session = self.session
        if isinstance(session, LiveSession) and session.is_recording:
            return bool(dialogs.ask(self._window, "A recording is under way.", "Stop recording", "Keep recording"))
        if not (isinstance(session, ReplaySession) and session.has_unsaved_work):
            return True
        answer = dialogs.ask(self._window, f"Save your work on {session.title}?", "Save", "Discard")
        return self.save() if answer else answer is not None

    def offer_recovery(self) -> bool:
        """Returns whether the operator took some earlier work back."""
        for path in autosave.abandoned_work():
            # Another window may have taken it while an earlier question was open.
            if not (claim := autosave.claim(path)):
                continue
            self._claims.callback(claim.release)
            when = f"{datetime.fromtimestamp(path.stat().st_mtime):%Y-%m-%d %H:%M}"
            question = f"evtrack was stopped with unsaved work on {autosave.recording_name(path)} ({when})."
            answer = dialogs.ask(self._window, question, "Recover", "Discard", "Later")
            if answer:
                self.open(str(path), then=lambda session, path=path: session.take_over(path))  # type: ignore[misc]
                return True
            if answer is False:
                autosave.discard(path)
            self._claims.close()
        return False

    def close(self, keep_autosave: bool = False) -> None:
        self._abandon_tasks()
        self._claims.close()
        session, self.session = self.session, None
        if session:
            self.session_changed.emit()
            session.close(keep_autosave)

    def _save_as(self, session: ReplaySession, path: Path) -> bool:
        """The file chooser has already asked about replacing another file. Returns whether it was saved."""
        if not is_session(path):
            check_output(path, True, session.source.path)
        try:
            patiently(self._window, lambda: session.save(path, overwrite=True), "Saving…")
        except SaveConflictError as conflict:
            copy = unused_name(path)
            question = f"{conflict} To keep both, save your work as {copy.name}."
            if not dialogs.confirm(self._window, question, "Save a copy"):
                return False
            patiently(self._window, lambda: session.save(copy), "Saving…")
        return True

    def _choose_recording(self, source: str, then: Callable[[Any], object] | None) -> None:
        with dialogs.reporting(self._window):
            stored = read_document(Path(source)).source
            is_folder = stored.content.is_folder if stored.content else not Path(stored.path).suffix
            path = dialogs.choose_path(self._window, f"Find {Path(stored.absolute_path).name}", folder=is_folder)
            question = f"{path} differs from the recording that the session was made on, so its rows may not fit."
            differs = path and stored.content and not stored.content.matches(path)
            if path and (not differs or dialogs.confirm(self._window, question, "Use it anyway", is_default=False)):
                self.open(source, None, then, path)

    def _abandon_tasks(self) -> None:
        for task in self._window.findChildren(Task):
            task.abandon()

    def _edit_reading(self, source: str, findings: list[str], options: ReadOptions) -> None:
        dialog = ReadDialog(self._window, findings, options)
        dialog.accepted.connect(lambda: self.open(source, dialog.options))
        dialog.open()
