"""Writing results without destroying earlier ones."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO, TextIO

from evtrack.errors import OutputError


def check_output(path: Path, overwrite: bool, *inputs: Path) -> None:
    """Call before the work, not after it."""
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise OutputError(f"{path} is one of the inputs; choose another name.")
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise OutputError(f"Cannot write {path}: it is a folder, or its folder does not exist; choose another name.")
    if path.is_file() and not overwrite:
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
    with partial_path(path) as partial, partial.open("w+b") as file:
        yield file


@contextmanager
def partial_path(path: Path) -> Iterator[Path]:
    """As `replace_atomically`, for libraries that want a name. It keeps the suffix, which some go by."""
    partial = path.with_name(f".{path.stem}.{os.getpid()}.partial{path.suffix}")
    with output_errors(path):
        try:
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def unused_name(path: Path) -> Path:
    """`path`, or the same with the first free number."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(candidate for candidate in chain([path], numbered) if not candidate.exists())


@contextmanager
def open_text_output(path: Path, overwrite: bool) -> Iterator[TextIO]:
    """For rows that are flushed one by one, so that closing has nothing to add and its failure nothing to tell."""
    with output_errors(path):
        file = path.open("w" if overwrite or not path.is_file() else "x", encoding="utf-8", newline="")
    try:
        yield file
    finally:
        with suppress(OSError):
            file.close()
