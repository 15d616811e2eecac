"""Notice when another program writes a session's file, so that neither side's work is lost."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from evtrack.files import output_errors
from evtrack.session.containers import DAMAGE, open_container

LOCK_TIMEOUT_S = 30


@dataclass(eq=False)
class SavedFile:
    """A session's file, as this program last read or wrote it."""

    path: Path
    sha256: str
    was_replaced: bool = False
    """What the last `is_intact` found."""
    _status: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        # Now, on the thread that read or wrote the file, since an old format has to be read whole.
        self.is_intact()

    def is_at(self, path: Path) -> bool:
        return self.path.resolve() == path.resolve()

    def is_intact(self, reread: bool = False) -> bool:
        """Whether the file still has that content. Without `reread`, it is read only if its size or times changed."""
        try:
            found = self.path.stat()
            status = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
            if reread or status != self._status:
                with open_container(self.path) as container:
                    self.was_replaced = container.sha256 != self.sha256
                self._status = status
        except DAMAGE:
            self.was_replaced, self._status = True, ()
        return not self.was_replaced


@contextmanager
def save_lock(path: Path) -> Iterator[None]:
    """Keeps other evtrack programs from saving to `path` between our check of it and our writing."""
    # Named by a digest, because the session's own name may already be as long as a name can be.
    real = path.resolve()
    lock_path = real.with_name(f".evtrack-save-{hashlib.sha256(os.fsencode(real.name)).hexdigest()[:16]}.lock")
    with output_errors(path), FileLock(lock_path, timeout=LOCK_TIMEOUT_S):
        try:
            yield
        finally:
            # While it is held: filelock then makes a waiter begin again. On Windows it removes the file itself.
            with suppress(OSError):
                lock_path.unlink()
