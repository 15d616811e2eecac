"""Recognise a recording by its content, and open it with the right reader."""

from importlib import import_module
from os import PathLike
from pathlib import Path

from evtrack.errors import RecordingError
from evtrack.ingest.recording import Recording

# Readers are imported on demand, so that opening one format never pays for another's libraries.
READERS = {
    b"#!AER-DAT4.0": ("aedat4.reader", "Aedat4Recording"),
    b"#!AER-DAT2.0": ("aedat2", "Aedat2Recording"),
    b"\x89HDF\r\n\x1a\n": ("hdf5", "Hdf5Recording"),
    b"% ": ("prophesee_raw", "RawRecording"),
}
FOLDER_READER = ("image_folder", "ImageFolder")
FORMATS = "AEDAT4, AEDAT 2.0, HDF5, Prophesee RAW or a folder of images"


def open_recording(source: str | PathLike[str]) -> Recording:
    """Open a recording for reading. The file is never modified."""
    path = Path(source)
    try:
        module, name = FOLDER_READER if path.is_dir() else _recognise(path)
        return getattr(import_module(f"evtrack.ingest.{module}"), name)(path)
    except OSError as error:
        raise RecordingError(f"Cannot read {path}: {error.strerror or error}; check the path and the file.") from error


def _recognise(path: Path) -> tuple[str, str]:
    if path.exists() and not path.is_file():
        raise RecordingError(f"{path} is a pipe or device; save the recording to a file first.")
    with path.open("rb") as file:
        head = file.read(16)
    if not head:
        raise RecordingError(f"{path} is empty; choose a recording ({FORMATS}).")
    for magic, reader in READERS.items():
        if head.startswith(magic):
            return reader
    raise RecordingError(f"{path} is not a recording that evtrack reads; choose {FORMATS}.")
