"""The recording formats, and how each is recognised by its content.

A new format is a module here with a subclass of `Recording`, and a line in FILE_READERS or FOLDER_READERS. Readers are
named as text and imported on demand, so that opening one format never pays for another's libraries.
"""

import re
from collections.abc import Callable
from pathlib import Path

from evtrack.errors import RecordingError
from evtrack.ingest.formats import archives, folders
from evtrack.ingest.formats.nmnist import is_nmnist
from evtrack.ingest.formats.text_header import is_text

HEAD_BYTES = 4096
FORMATS = (
    "AEDAT 2.0, 3.1 or 4, a ROS bag, HDF5, MATLAB, Prophesee RAW or DAT, Event Stream, N-MNIST, NumPy, UTF-8 text or "
    "a folder of images"
)
TEXT, ROS = "text.TextRecording", "ros.reader.RosRecording"
# The first that fits a file's head decides: a pattern, or a test.
FILE_READERS: dict[bytes | Callable[[bytes], bool], str] = {
    rb"#!AER-DAT4\.0": "aedat4.reader.Aedat4Recording",
    rb"#!AER-DAT3\.1": "aedat3.Aedat3Recording",
    rb"#!AER-DAT2\.0": "aedat2.Aedat2Recording",
    rb"#ROSBAG V2\.0\n|\x89MCAP0\r\n|SQLite format 3\0": ROS,
    rb"MATLAB 7\.\d.{502}\x89HDF": "matlab73.Matlab73Recording",
    rb"MATLAB 5\.0": "matlab5.Matlab5Recording",
    # The signature may follow a user block.
    rb"(|.{512}|.{1024}|.{2048})\x89HDF\r\n\x1a\n": "hdf5.Hdf5Recording",
    rb"Event Stream[\0-\x08]": "event_stream.EventStreamRecording",
    rb"\x93NUMPY|PK\x03\x04.{26}[ -~]*?\.npy": "numpy_arrays.NumpyRecording",
    rb"(% [^\n]*\n)*?% (evt \d|format EVT|Data file |Version \d)": "prophesee.PropheseeRecording",
    is_text: TEXT,
    rb"% ": "prophesee.PropheseeRecording",
    is_nmnist: "nmnist.NmnistRecording",
}
# What may come in an archive, and its reader then.
PACKED_READERS = {TEXT: "packed_text.PackedTextRecording", ROS: ROS}
# Each lists the recording's files in a folder of its kind. Any other folder is one of images.
FOLDER_READERS: dict[Callable[[Path], list[Path]], str] = {
    folders.evimo_files: "numpy_arrays.NumpyRecording",
    folders.bag_files: ROS,
    folders.numbered_arrays: "numpy_folder.NumpyFolder",
}
# Files that evtrack knows and cannot read: what they are, and what to do.
UNREADABLE = {
    rb"#!AER-DAT": "AEDAT of a version other than 2.0, 3.1 and 4; record it again with jAER or DV",
    rb"#ROS(BAG|RECORD|LOG) V1": "a ROS bag of a version before 2.0; update it with rosbag fix",
    rb"PK\x03\x04.{26}(\[Content_Types|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0": (
        "a workbook or another office document; save the table as CSV"
    ),
    rb"\xff\xfe.\0|\xfe\xff\0": "UTF-16 text; save it as UTF-8",
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar": "a 7z, RAR or tar archive; unpack it first",
    rb"[\0\x0a\x14\x1e\x28\x32]\0{3}.{8}[\0\1]\0{3}[\2-\x40]\0{3}[A-Za-z]\w*\0": (
        "a MATLAB file of version 4; save it again with -v7"
    ),
    rb"PAR1\x15|ARROW1": "a Parquet or Arrow table; save it as CSV, NumPy or HDF5",
    rb"\x80[\x02-\x05][\x95}\]c(]": "a Python pickle, which could run code; save the events with numpy.save",
    rb"....ftyp|RIFF....AVI |\x1aE\xdf\xa3": "a video; make events from it with a simulator such as v2e",
    rb"rosbag2_bagfile_information:": "the description of a ROS 2 bag; choose the folder that it is in",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the recording with git lfs pull",
}


def recognise(path: Path) -> str:
    """The module and class of the file's reader. Raises RecordingError if there is none."""
    if path.is_dir():
        return next((reader for files, reader in FOLDER_READERS.items() if files(path)), "image_folder.ImageFolder")
    if path.exists() and not path.is_file():
        raise RecordingError(f"{path} is a pipe or device; save the recording to a file first.")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head:
        raise RecordingError(f"{path} is empty; choose a recording ({FORMATS}).")
    if reader := _reader_of(head, str(path)):
        return reader
    if not archives.is_archive(head):
        raise RecordingError(f"{path} is not a recording that evtrack reads; choose {FORMATS}.")
    if reader := PACKED_READERS.get(_reader_of(archives.read_head(path, HEAD_BYTES), f"The content of {path}") or ""):
        return reader
    raise RecordingError(f"{path} is an archive, and evtrack reads only text and ROS bags from those; unpack it first.")


def folder_files(folder: Path) -> list[Path]:
    """The files that make up a folder's recording, in order. Empty for a folder of images."""
    return next(filter(None, (files(folder) for files in FOLDER_READERS)), [])


def _reader_of(head: bytes, subject: str) -> str | None:
    reader = next((reader for test, reader in FILE_READERS.items() if _fits(test, head)), None)
    if reader in (None, TEXT) and (
        kind := next((kind for mark, kind in UNREADABLE.items() if _fits(mark, head)), None)
    ):
        raise RecordingError(f"{subject} is not a recording that evtrack reads, but {kind}.")
    return reader


def _fits(test: bytes | Callable[[bytes], bool], head: bytes) -> bool:
    return test(head) if callable(test) else bool(re.match(test, head, re.DOTALL))
