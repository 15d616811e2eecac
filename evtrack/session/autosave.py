"""Keep unsaved work where it survives a kill, and find it again.

An autosave is a session's archive without its rows. Those lie in a folder beside it, a file for each block, and stay
there while the session is open; so an autosave writes the document and the blocks that are new.
"""

import shutil
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import BaseFileLock, FileLock

from evtrack.errors import EvtrackWarning, OutputError, RecordingError
from evtrack.files import write_files
from evtrack.ingest.recording import Recording
from evtrack.session.background import Background
from evtrack.session.blocks import Blocks, encode
from evtrack.session.containers import rows_folder, write_container
from evtrack.session.document import SUFFIX, encode_document, read_source
from evtrack.session.fingerprint import Fingerprint
from evtrack.session.state import SessionState

CHECK_EVERY_S = 1
# Rows can be made again from the boxes, so they are saved less often than edits.
CHECKS_PER_ROWS_SAVE = 15
BLOCKS_PER_WRITE = 16


def autosave_folder() -> Path:
    return platformdirs.user_state_path("evtrack") / "autosave"


def is_autosave(path: Path) -> bool:
    return path.resolve().is_relative_to(autosave_folder().resolve())


def claim(path: Path) -> BaseFileLock | None:
    """Lock an autosave, so that no other program offers or deletes it. None if it is gone, or in use."""
    # The system releases a lock when its holder dies, however it dies.
    lock = _lock_of(path)
    try:
        lock.acquire(timeout=0)
    except OSError:
        return None
    if path.exists():
        return lock
    lock.release()
    discard(path)
    return None


def abandoned_work() -> list[Path]:
    """Autosaves whose program is no longer running, newest first. Rows that belong to none are removed."""
    found = []
    for path in {entry.with_suffix(SUFFIX) for entry in autosave_folder().glob("[!.]*") if entry.suffix != ".lock"}:
        if lock := claim(path):
            found.append((path.stat().st_mtime, path))
            lock.release()
    return [path for _, path in sorted(found, reverse=True)]


def recording_name(path: Path) -> str:
    """Which recording an autosave belongs to."""
    try:
        return Path(read_source(path).absolute_path).name
    except RecordingError:
        return "a recording"


def discard(path: Path) -> None:
    path.unlink(missing_ok=True)
    shutil.rmtree(rows_folder(path), ignore_errors=True)
    # Windows refuses while the lock is held, and removes it on release.
    with suppress(OSError):
        path.with_suffix(".lock").unlink()


def _lock_of(path: Path) -> BaseFileLock:
    return FileLock(path.with_suffix(".lock"), thread_local=False)


class Status(NamedTuple):
    """Of a session's work at one moment."""

    work: SessionState
    rows_revision: int
    edits: int
    """How many the operator has made."""
    is_unsaved: bool


class Autosave(Background):
    def __init__(
        self,
        recording: Recording,
        content: Fingerprint,
        status: Callable[[], Status],
        report: Callable[[Exception], None],
    ) -> None:
        self._recording, self._content, self._status, self._report = recording, content, status, report
        self._path = autosave_folder() / f"{uuid.uuid4().hex}{SUFFIX}"
        self._lock, self._writing = _lock_of(self._path), threading.Lock()
        self._written: Status | None = None
        self._blocks = Blocks()
        self._is_failing = False
        super().__init__("autosave")

    def save_now(self) -> bool:
        """Returns whether it worked."""
        with self._writing:
            status = self._status()
            try:
                self._write(status)
                self._written, self._is_failing = status, False
            except (OSError, OutputError) as error:
                if not status.is_unsaved:
                    # Nothing is at stake, so it is not tried again before the next edit.
                    self._written = status
                elif not self._is_failing:
                    self._report(EvtrackWarning(f"Autosave fails ({error}); save the session yourself."))
                    self._is_failing = True
                return False
            return True

    def close(self, keep: bool = False) -> None:
        """Without `keep`, the operator has saved the work, or chosen not to."""
        super().close()
        if keep:
            self.save_now()
        self._lock.release()
        if not (keep and self._path.exists()):
            with suppress(OSError):
                discard(self._path)

    def _write(self, status: Status) -> None:
        """The rows of saved work are written too, so that its first edit is on the disk as soon as any other."""
        if not status.is_unsaved:
            self._path.unlink(missing_ok=True)
            if not status.work.runs:
                return
        folder, blocks = rows_folder(self._path), Blocks(self._blocks)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._lock.is_locked:
            self._lock.acquire()
        folder.mkdir(exist_ok=True)
        document = encode_document(self._path, self._recording, status.work, self._content, blocks)
        self._blocks, present = blocks, {entry.name for entry in folder.iterdir()}
        new = list(blocks.tables.keys() - present)
        for first in range(0, len(new), BLOCKS_PER_WRITE):
            if self._is_closing and not status.is_unsaved:
                return
            write_files({folder / name: encode(blocks.tables[name]) for name in new[first : first + BLOCKS_PER_WRITE]})
        if status.is_unsaved:
            write_container(self._path, document, {})
        for name in present - blocks.tables.keys():
            (folder / name).unlink(missing_ok=True)

    def _run(self) -> None:
        checks = 0
        while self._wait(timeout_s=CHECK_EVERY_S):
            status, written, checks = self._status(), self._written, checks + 1
            only_rows_grew = written and (status.edits, status.is_unsaved) == (written.edits, written.is_unsaved)
            if status != written and (not only_rows_grew or checks >= CHECKS_PER_ROWS_SAVE):
                self.save_now()
                checks = 0
