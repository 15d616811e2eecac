"""Where an open session's work is kept: its own file, and the autosave."""

import threading
from collections.abc import Callable
from pathlib import Path

from evtrack.errors import EvtrackWarning, SaveConflictError
from evtrack.ingest.recording import Recording
from evtrack.measuring.calibration import Calibration
from evtrack.session.autosave import Autosave, Status
from evtrack.session.document import write_session
from evtrack.session.fingerprint import Fingerprint
from evtrack.session.memo import Memo
from evtrack.session.saved_file import SavedFile, save_lock
from evtrack.session.state import SessionState


class Storage:
    def __init__(
        self,
        recording: Recording,
        content: Fingerprint,
        work: Callable[[], SessionState],
        report: Callable[[Exception], None],
        file: SavedFile | None,
        is_saved: bool,
    ) -> None:
        """`work` gives the present state, to any thread. `is_saved` says whether `file` holds just that."""
        self._recording, self._content, self._work, self._report = recording, content, work, report
        self.file, self._saved = file, (work(), work().rows_revision) if is_saved else None
        self.edits = 0
        """The session counts them here. An edit is autosaved sooner than new rows are."""
        self.example: SessionState | None = None
        """A state that is not the operator's work."""
        self._file_warned_of: SavedFile | None = None
        self._saving, self._rows_revision = threading.Lock(), Memo[int]()
        self.autosave = Autosave(recording, content, self.status, report)

    def status(self) -> Status:
        edits, work, file = self.edits, self._work(), self.file
        rows_revision = self._rows_revision.get(work.revision, lambda: work.rows_revision)
        if file:
            is_unsaved = not file.is_intact() or (work, rows_revision) != self._saved
        else:
            is_empty = not work.runs and not work.zones and work.calibration == Calibration()
            is_unsaved = not is_empty and work is not self.example
        return Status(work, rows_revision, edits, is_unsaved)

    def save(self, path: Path, overwrite: bool) -> None:
        with self._saving, save_lock(path):
            work, own = self._work(), self.file if self.file and self.file.is_at(path) else None
            if own and path.exists() and not own.is_intact(reread=True):
                raise SaveConflictError(f"{path} was changed by another program after you opened or saved it.")
            if not own and path.exists() and not overwrite:
                raise SaveConflictError(f"{path} already exists; choose another name.")
            saved = work, work.rows_revision
            self.file = SavedFile(path, write_session(path, self._recording, work, self._content))
            self._saved = saved

    def warn_if_replaced(self) -> None:
        """Once for each time that `status` has found the file changed by another program."""
        file = self.file
        if not file or not file.was_replaced or file is self._file_warned_of:
            return
        # A save may have begun or ended meanwhile, and then the new content is our own.
        if not self._saving.locked() and file is self.file:
            self._file_warned_of = file
            message = f"{file.path} was changed or removed by another program; save again to keep your work."
            self._report(EvtrackWarning(message))
