"""Zip, gzip, bzip2, xz and Zstandard files. They cannot seek, so readers unpack them into temporary files."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeAlias

import zstandard

from evtrack.errors import RecordingError
from evtrack.ingest.formats.cut_zip import CutZip

Chooser: TypeAlias = Callable[[list[str], list[str]], int]
"""Gets the names of a zip file's members that may hold events, and of the others. Picks one of the former."""

ZIP = b"PK\x03\x04"
STREAMS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstandard.open,
}
TABLE_NAME = re.compile(r"(?!readme|licen[cs]e).*\.(txt|csv|tsv)", re.IGNORECASE)
# Events shrink tenfold at most. Past this, unpacking would only fill the disk.
MAX_UNPACKED_RATIO, FREE_UNPACKED_BYTES = 200, 2**28
PIECE_BYTES = 2**16
DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    zstandard.ZstdError,
)


def is_archive(head: bytes) -> bool:
    return head.startswith((ZIP, *STREAMS))


def max_unpacked_bytes(packed_bytes: int) -> int:
    return FREE_UNPACKED_BYTES + MAX_UNPACKED_RATIO * packed_bytes


def read_head(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file, _open(file, lambda names, others: 0) as content:
            return content.read(size)
    except DAMAGE as error:
        raise _unreadable(path, error) from error


def unpack(path: Path, into: IO[bytes], progress: Callable[[float], object], choose: Chooser) -> bool:
    """Writes out what the archive holds, as far as that is intact. Returns whether it was all."""
    packed_bytes = path.stat().st_size
    with path.open("rb") as file:
        try:
            content = _open(file, choose)
        except DAMAGE as error:
            raise _unreadable(path, error) from error
        with content:
            while into.tell() <= max_unpacked_bytes(packed_bytes):
                progress(file.tell() / packed_bytes)
                try:
                    piece = content.read1(PIECE_BYTES)
                except DAMAGE:
                    return False
                if not piece:
                    return True
                into.write(piece)
    raise RecordingError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_RATIO} times its size; unpack it.")


def _open(file: IO[bytes], choose: Chooser) -> Any:
    head = file.read(8)
    file.seek(0)
    for magic, open_stream in STREAMS.items():
        if head.startswith(magic):
            return open_stream(file, "rb")
    try:
        archive: zipfile.ZipFile | CutZip = zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        archive = CutZip(file)
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if not names:
        raise ValueError("it holds no file")
    # Datasets pack their events with calibrations, poses and pictures.
    texts = [name for name in names if TABLE_NAME.fullmatch(PurePosixPath(name).name)] or names
    likely = [name for name in texts if "event" in PurePosixPath(name).name.lower()] or texts
    return archive.open(likely[choose(likely, sorted(set(names) - set(likely)))])


def _unreadable(path: Path, error: Exception) -> RecordingError:
    return RecordingError(f"{path} is an archive that is cut, damaged or locked ({error}); unpack it first.")
