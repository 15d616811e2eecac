"""Open a recording with the reader of its format."""

from collections.abc import Callable
from importlib import import_module
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from evtrack.errors import RecordingError
from evtrack.ingest.formats import recognise
from evtrack.ingest.options import NeedsOption, ReadOptions
from evtrack.ingest.recording import Progress, Recording, no_progress
from evtrack.ingest.tabular import TabularRecording

OPEN_LISTENERS: list[Callable[[Recording], object]] = []
"""Each is called with every recording that this process opens."""


def open_recording(
    source: str | PathLike[str], options: ReadOptions | None = None, progress: Progress | None = None
) -> Recording:
    """Open a recording for reading. The file is never modified."""
    return _announced(_open(Path(source), options or ReadOptions(), progress or no_progress))


def open_with_usual_guesses(
    source: str | PathLike[str],
    options: ReadOptions | None = None,
    progress: Progress | None = None,
    may_overrule: bool = False,
) -> Recording:
    """Open the recording of a session, whose rows may have been tracked on a table's usual unit and order.

    Where the events leave those in doubt, they are added to the recording's `options`. So is a unit that the events
    rule out, unless `may_overrule`: the sessions of version 1 were tracked on it all the same.
    """
    options = options or ReadOptions()
    try:
        recording = _open(Path(source), options, progress or no_progress)
    except NeedsOption as error:
        if (usual := replace(options, **((may_overrule and error.overruling) or error.usual))) == options:
            raise
        return open_with_usual_guesses(source, usual, progress, may_overrule)
    if isinstance(recording, TabularRecording) and recording.overruled_unit and not may_overrule:
        recording.close()
        return open_with_usual_guesses(source, replace(options, time_unit=recording.overruled_unit), progress)
    return _announced(recording)


def _announced(recording: Recording) -> Recording:
    for listener in OPEN_LISTENERS:
        listener(recording)
    return recording


def _open(path: Path, options: ReadOptions, progress: Progress) -> Recording:
    try:
        module, _, name = recognise(path).rpartition(".")
        reader = getattr(import_module(f"evtrack.ingest.formats.{module}"), name)
        return reader(path, options, progress)
    except OSError as error:
        raise RecordingError(f"Cannot read {path}: {error.strerror or error}; check the path and the file.") from error
