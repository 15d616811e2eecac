"""The one way to write a file: whole or not at all, whatever fails and whenever a signal comes.

The content goes to a hidden partial file beside the target, which takes the target's name once it is on the disk. The
writer holds a lock meanwhile. The system releases that if the process is killed, so the next writer in the folder can
tell an abandoned partial file from one in use, also across machines.
"""

import errno
import io
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from evtrack import interrupts
from evtrack.errors import OutputError

PARTIAL_NAME = re.compile(r"(\.evtrack-[0-9a-f]{16})\.(lock|partial.*)")
MAX_SUFFIX_LETTERS = 16
REMEDIES = {
    errno.ENOSPC: "free some space, or choose another place",
    errno.ENAMETOOLONG: "choose a shorter name",
}


@contextmanager
def output_errors(place: Path | str) -> Iterator[None]:
    """Turns the system's refusals (no such folder, no permission, disk full) into one line."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = REMEDIES.get(error.errno or 0, "choose another place")
        raise OutputError(f"Cannot write {place}: {error.strerror or error}; {remedy}.") from error


@contextmanager
def replace_atomically(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on the disk.

    A failed write raises OutputError, and a signal what its handler raised, whatever a library in the block makes of
    them. Never give the file to h5py (see `hdf5_writer`) or `torch.save`, which can crash on either.
    """
    with partial_path(path) as partial:
        raw = _CheckedFile(partial, "w+")
        try:
            with io.BufferedRandom(raw) as file:
                yield file
        finally:
            if raw.error:
                raise raw.error


def write_file(path: Path, content: bytes) -> None:
    write_files({path: content})


def write_files(contents: dict[Path, bytes]) -> None:
    """Writes files that belong together: all of them, or none."""
    with partial_paths(*contents) as partials:
        for partial, content in zip(partials, contents.values(), strict=True):
            partial.write_bytes(content)


@contextmanager
def partial_path(path: Path) -> Iterator[Path]:
    """As `replace_atomically`, for libraries that want a name. It keeps the suffix, which some go by.

    The block must raise if the library keeps quiet about a failed write.
    """
    with partial_paths(path) as (partial,):
        yield partial


@contextmanager
def partial_paths(*paths: Path) -> Iterator[list[Path]]:
    """As `partial_path`, for files that take their names together."""
    with output_errors(" and ".join(map(str, paths))), ExitStack() as cleanup:
        partials = list(map(_Partial, paths))
        for folder in {partial.target.parent for partial in partials}:
            clear_abandoned(folder)
        try:
            with interrupts.deferred():
                for partial in partials:
                    cleanup.enter_context(_locked(partial.lock_path, wait_s=-1))
                    cleanup.callback(partial.path.unlink, missing_ok=True)
            with interrupts.never_lost():
                yield [partial.path for partial in partials]
                for partial in partials:
                    partial.prepare()
            with interrupts.deferred():
                for partial in partials:
                    partial.commit()
        finally:
            with interrupts.deferred():
                cleanup.close()


def replace_with(path: Path, finished: Path) -> None:
    """Moves `finished`, a whole file on the same disk, into the place of `path`."""
    with output_errors(path):
        partial = _Partial(path)
        partial.path = finished
        partial.prepare()
        partial.commit()


@contextmanager
def open_text_output(path: Path, overwrite: bool, keep_on_error: bool = True) -> Iterator[TextIO]:
    """For rows that can be read while they are written. Each `flush` adds whole rows, or raises OSError and adds none.

    Ctrl-C and a kill keep the rows so far. A file without any is removed.
    """
    raw, is_device, has_failed = None, False, False
    try:
        with output_errors(path):
            is_device = path.exists() and not path.is_file()
            if is_device:
                raw = io.FileIO(path, "w")
            else:
                real = Path(os.path.realpath(path))
                clear_abandoned(real.parent)
                with interrupts.deferred():
                    raw = io.FileIO(real, "w" if overwrite else "x")
        yield cast(TextIO, _WholeRows(raw))
    except Exception:
        has_failed = True
        raise
    finally:
        if raw:
            with interrupts.deferred(), output_errors(path):
                is_unwanted = not is_device and (not raw.tell() or (has_failed and not keep_on_error))
                raw.close()
                if is_unwanted:
                    real.unlink(missing_ok=True)


def unused_name(path: Path) -> Path:
    """`path`, or the same with the first free number."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(candidate for candidate in chain([path], numbered) if not candidate.exists())


def clear_abandoned(folder: Path) -> None:
    """Removes the partial files of writers that were killed."""
    with suppress(OSError):
        for match in filter(None, map(PARTIAL_NAME.fullmatch, os.listdir(folder))):  # noqa: PTH208
            # Timeout is an OSError. Another user's files may also be out of reach.
            with interrupts.deferred(), suppress(OSError), _locked(folder / f"{match[1]}.lock", wait_s=0):
                if match[2] != "lock":
                    (folder / match[0]).unlink(missing_ok=True)


@contextmanager
def _locked(path: Path, wait_s: float) -> Iterator[None]:
    from filelock import FileLock

    lock = FileLock(path, timeout=wait_s, thread_local=False)
    lock.acquire()
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            path.unlink()


class _Partial:
    """A hidden file on its way to `target`."""

    def __init__(self, target: Path) -> None:
        # Through a link, as a plain write would go.
        self.target = Path(os.path.realpath(target))
        self.replaces = self.target.exists()
        if self.replaces and not self.target.is_file():
            raise OSError("it is a folder, pipe or device")
        # Renaming would pass over the protection.
        if self.replaces and not os.access(self.target, os.W_OK):
            raise OSError("it is write-protected")
        # The lock would make a missing folder.
        self.target.parent.stat()
        self.lock_path = self.target.with_name(f".evtrack-{os.urandom(8).hex()}.lock")
        self.path = self.lock_path.with_suffix(f".partial{target.suffix[:MAX_SUFFIX_LETTERS]}")

    def prepare(self) -> None:
        """Does all that can fail or take long, so that `commit` is a rename."""
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())
        if self.target.exists():
            if not self.replaces:
                raise OSError("another program has made a file of that name meanwhile")
            # Some file systems have no permissions.
            with suppress(OSError):
                shutil.copymode(self.target, self.path)

    def commit(self) -> None:
        self.path.replace(self.target)


class _CheckedFile(io.FileIO):
    """Remembers a failed write, which a library may hide or report as something else."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.error = error
            raise


class _WholeRows(io.StringIO):
    """Gathers text, and adds it to a file at each flush: all of it, or none."""

    def __init__(self, raw: io.FileIO) -> None:
        super().__init__(newline="")
        self._raw = raw

    def flush(self) -> None:
        data, raw = self.getvalue().encode(), self._raw
        self.seek(0)
        self.truncate()
        start = raw.tell() if raw.seekable() else None
        try:
            while data:
                data = data[raw.write(data) :]
        except OSError:
            if start is not None:
                # A device cannot be cut back.
                with suppress(OSError):
                    raw.truncate(raw.seek(start))
            raise
