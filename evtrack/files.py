"""Writing results without destroying earlier ones."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from evtrack.errors import OutputError


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise OutputError(f"{path} already exists; choose another name, or pass --overwrite.")


@contextmanager
def output_errors(path: Path) -> Iterator[None]:
    """Turns the system's refusals (no such folder, no permission, disk full) into one line."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}; choose another place.") from error


@contextmanager
def replace_atomically(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with output_errors(path):
        try:
            with partial.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
