"""Recognise a recording by its content, and open it with the right reader."""

import re
from collections.abc import Callable
from importlib import import_module
from os import PathLike
from pathlib import Path

from msgspec.structs import replace

from evtrack.errors import RecordingError
from evtrack.ingest.formats.text_header import CONTROL_BYTES
from evtrack.ingest.options import NeedsOption, ReadOptions
from evtrack.ingest.recording import Progress, Recording, no_progress
from evtrack.ingest.tabular import TabularRecording

# Readers are imported on demand, so that opening one format never pays for another's libraries.
READERS = {
    rb"#!AER-DAT4\.0": "aedat4.reader.Aedat4Recording",
    rb"#!AER-DAT3\.1": "aedat3.Aedat3Recording",
    rb"#!AER-DAT2\.0": "aedat2.Aedat2Recording",
    # The signature may follow a user block, as in MATLAB's files.
    rb"(|.{512}|.{1024}|.{2048})\x89HDF\r\n\x1a\n": "hdf5.Hdf5Recording",
    rb"Event Stream[\0-\x08]": "event_stream.EventStreamRecording",
    rb"\x93NUMPY|PK\x03\x04.{26}[ -~]*?\.npy": "numpy_arrays.NumpyRecording",
    rb"(% [^\n]*\n)*?% (evt \d|format EVT|Data file |Version \d)": "prophesee.PropheseeRecording",
}
HEAD_BYTES = 4096
FORMATS = "AEDAT 2.0, 3.1 or 4, HDF5, Prophesee RAW or DAT, Event Stream, NumPy, UTF-8 text or a folder of images"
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
        if (usual := replace(options, **error.usual)) == options:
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


def recognise(path: Path) -> str:
    """The module and class of the file's reader. Raises RecordingError if there is none."""
    if path.is_dir():
        return "numpy_arrays.NumpyRecording" if (path / "dataset_events_t.npy").exists() else "image_folder.ImageFolder"
    if path.exists() and not path.is_file():
        raise RecordingError(f"{path} is a pipe or device; save the recording to a file first.")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        raise RecordingError(f"{path} is empty; choose a recording ({FORMATS}).")
    for pattern, reader in READERS.items():
        if re.match(pattern, head, re.DOTALL):
            return reader
    if not CONTROL_BYTES.search(head) and not head.startswith(b"#!AER-DAT"):
        return "text.TextRecording"
    if head.startswith(b"% "):
        return "prophesee.PropheseeRecording"
    raise RecordingError(f"{path} is not a recording that evtrack reads; choose {FORMATS}.")
