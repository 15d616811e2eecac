"""Keep unsaved work where it survives a kill, and find it again."""

import threading
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import platformdirs
from filelock import BaseFileLock, FileLock

from evtrack.errors import OutputError
from evtrack.ingest.recording import Recording
from evtrack.session.document import SUFFIX, Document, SessionState, write_session
from evtrack.session.fingerprint import Fingerprint

CHECK_EVERY_S = 1
# Rows can be made again from the boxes, and a long track takes a while to write; so they are saved less often.
CHECKS_PER_ROWS_SAVE = 15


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
    """Autosaves whose program is no longer running, newest first."""
    found = []
    for path in autosave_folder().glob(f"[!.]*{SUFFIX}"):
        if lock := claim(path):
            found.append((path.stat().st_mtime, path))
            lock.release()
    return [path for _, path in sorted(found, reverse=True)]


def recording_name(path: Path) -> str:
    """Which recording an autosave belongs to."""
    try:
        return Path(msgspec.json.decode(path.read_bytes(), type=Document).source.absolute_path).name
    except (OSError, msgspec.DecodeError):
        return "a recording"


def discard(path: Path) -> None:
    path.unlink(missing_ok=True)
    # Windows refuses while the lock is held, and removes it on release.
    with suppress(OSError):
        path.with_suffix(".lock").unlink()


def _lock_of(path: Path) -> BaseFileLock:
    return FileLock(path.with_suffix(".lock"), thread_local=False)


class Autosave:
    def __init__(
        self, recording: Recording, content: Fingerprint, unsaved: Callable[[], tuple[SessionState, int] | None]
    ) -> None:
        """`unsaved` gives the work and its number of rows, or None if there is nothing to keep."""
        self._recording, self._content, self._unsaved = recording, content, unsaved
        self._path = autosave_folder() / f"{uuid.uuid4().hex}{SUFFIX}"
        self._lock = _lock_of(self._path)
        self._written: tuple[SessionState, int] | None = None
        self._writing, self._closing = threading.Lock(), threading.Event()
        self.notices: deque[str] = deque()
        self._is_failing = False
        self._thread = threading.Thread(target=self._run, name="evtrack autosave", daemon=True)
        self._thread.start()

    def save_now(self) -> bool:
        """Returns whether it worked."""
        with self._writing:
            state = self._unsaved()
            try:
                if state is None:
                    self._path.unlink(missing_ok=True)
                else:
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    if not self._lock.is_locked:
                        self._lock.acquire()
                    write_session(self._path, self._recording, state[0], self._content)
                self._written, self._is_failing = state, False
            except (OSError, OutputError) as error:
                if not self._is_failing:
                    self.notices.append(f"Autosave fails ({error}); save the session yourself.")
                self._is_failing = True
            return not self._is_failing

    def close(self, keep: bool) -> None:
        """Without `keep`, the operator has saved the work, or chosen not to."""
        self._closing.set()
        self._thread.join()
        if keep:
            self.save_now()
        self._lock.release()
        if not (keep and self._path.exists()):
            with suppress(OSError):
                discard(self._path)

    def _run(self) -> None:
        checks = 0
        while not self._closing.wait(CHECK_EVERY_S):
            state, written, checks = self._unsaved(), self._written, checks + 1
            only_rows_grew = state and written and state[0] is written[0]
            if state != written and (not only_rows_grew or checks >= CHECKS_PER_ROWS_SAVE):
                self.save_now()
                checks = 0
