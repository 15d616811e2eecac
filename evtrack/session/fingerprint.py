"""Identify a recording by its bytes, whatever its name. Sessions store the result, so the rule must not change."""

import hashlib
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path

from msgspec import Struct

from evtrack.errors import RecordingError
from evtrack.ingest.formats import folder_files
from evtrack.ingest.formats.image_folder import IMAGE_SUFFIXES, LAYOUTS

# 32 MiB in all, in few enough pieces for a spinning disk or a network share.
SAMPLES, SAMPLE_BYTES = 128, 2**18


class Fingerprint(Struct, frozen=True):
    is_folder: bool
    size_bytes: int
    sha256: str
    """Of the files' sizes and their bytes; past 32 MiB, of evenly spaced samples that include both ends."""

    def matches(self, path: Path) -> bool:
        """False also if `path` is absent or unreadable. A file of another size is not read."""
        try:
            is_possible = path.is_dir() if self.is_folder else path.is_file() and path.stat().st_size == self.size_bytes
            files = _files_of(path) if is_possible else []
            return sum(file.stat().st_size for file in files) == self.size_bytes and fingerprint(path) == self
        except (OSError, RecordingError):
            return False


def fingerprint(path: Path) -> Fingerprint:
    """`path` is a recording's file or folder. A folder's files count as one run of bytes."""
    try:
        files = _files_of(path)
        sizes = [file.stat().st_size for file in files]
        starts = list(accumulate(sizes, initial=0))
        digest = hashlib.sha256(repr(sizes).encode())
        for start, end in _sample_spans(starts[-1]):
            for index in range(bisect_right(starts, start) - 1, bisect_right(starts, end - 1)):
                first = max(start, starts[index])
                with files[index].open("rb") as file:
                    file.seek(first - starts[index])
                    digest.update(file.read(min(end, starts[index + 1]) - first))
    except OSError as error:
        raise RecordingError(f"Cannot read {path}: {error.strerror or error}; check the file.") from error
    return Fingerprint(path.is_dir(), starts[-1], digest.hexdigest())


def _sample_spans(size_bytes: int) -> list[tuple[int, int]]:
    if size_bytes <= SAMPLES * SAMPLE_BYTES:
        return [(0, size_bytes)]
    starts = (number * (size_bytes - SAMPLE_BYTES) // (SAMPLES - 1) for number in range(SAMPLES))
    return [(start, start + SAMPLE_BYTES) for start in starts]


def _files_of(path: Path) -> list[Path]:
    """Only the recording's own, so that notes, labels and results can be added to a folder."""
    if not path.is_dir():
        return [path]
    if files := folder_files(path):
        return files
    subfolders = {entry.name.lower(): entry for entry in path.iterdir() if entry.is_dir()}
    names = next(((pictures, camera) for pictures, _, camera in LAYOUTS if pictures in subfolders), ())
    folders = [subfolders[name] for name in names if name in subfolders] or [path]
    return [
        file
        for folder in folders
        for file in sorted(folder.iterdir(), key=lambda file: file.name)
        if file.suffix.lower() in IMAGE_SUFFIXES and not file.name.startswith(".")
    ]
