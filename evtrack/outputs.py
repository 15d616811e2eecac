"""Checks of an output's name, made before the work: nothing may replace a recording, a session or an input."""

import os
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from evtrack.errors import OutputError, RecordingError
from evtrack.files import output_errors

HEAD_BYTES = 2**16
POLARITIES = {"0", "1", "-1", "+1"}
MIN_NUMBERED_IMAGES = 3
# One of the summary, one of the visits and one of the spectrum. A table of events may have a `target` too.
REPORT_COLUMNS = {"doubtful_share", "dwell_s", "frequency_hz"}


def check_output(path: Path, overwrite: bool, *inputs: Path) -> None:
    """Raises OutputError unless `path` may be written. Links and other spellings count as the file they lead to."""
    with output_errors(path):
        real = Path(os.path.realpath(path))
        if path.exists() and any(os.path.exists(given) and path.samefile(given) for given in inputs):  # noqa: PTH110
            raise OutputError(f"{path} is one of the inputs; choose another name.")
        if path.is_dir() or not (path.exists() or real.parent.is_dir()):
            raise OutputError(
                f"Cannot write {path}: it is a folder, or its folder does not exist; choose another name."
            )
        if _joins_image_folder(real, inputs):
            raise OutputError(f"{path} would become an image of the recording; choose another folder.")
        if path.exists() and not path.is_file():
            return
        if path.exists() and (kind := _protected_kind(real)):
            raise OutputError(
                f"{path} already exists and is {kind}, which not even --overwrite replaces; choose another name."
            )
        if path.exists() and not overwrite:
            raise OutputError(f"{path} already exists; choose another name, or pass --overwrite.")
        if not all(os.access(place, os.W_OK) for place in (real.parent, real) if place.exists()):
            raise OutputError(f"Cannot write {path}: it or its folder is write-protected; choose another place.")


def check_distinct(*paths: Path) -> None:
    """Raises OutputError if two outputs of one command are one file, or would be where letter case does not count."""
    seen: dict[str, Path] = {}
    for path in paths:
        if (key := os.path.realpath(path).casefold()) in seen:
            raise OutputError(f"Two outputs would be written to {seen[key]}; give each a name of its own.")
        seen[key] = path


def is_track(path: Path) -> bool:
    """Whether the file has the header of a track CSV."""
    from evtrack.export.tables import COLUMNS

    return any(set(COLUMNS[:5]) <= set(cells) for cells in _splittings(_first_lines(path)))


def _protected_kind(path: Path) -> str | None:
    from evtrack.session.document import is_session

    if is_session(path):
        return "a session"
    return "a recording" if _is_recording(path) else None


def _is_recording(path: Path) -> bool:
    """Goes by content, and counts recordings that are damaged or need reading options."""
    from evtrack.ingest.formats import recognise

    try:
        reader = recognise(path).partition(".")[0]
    except RecordingError:
        return "".join(_first_lines(path)).startswith("#!AER-DAT") or _is_numbered_image(path)
    if reader == "text":
        return _is_event_table(path)
    if reader == "hdf5":
        from evtrack.export.maps import is_maps_file

        return not is_maps_file(path)
    if reader == "numpy_arrays" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            # Simulated training samples.
            return not {"format_version.npy", "templates.npy"} <= set(archive.namelist())
    return True


def _is_event_table(path: Path) -> bool:
    """Any text with rows of four numbers, unless it is one of our exports."""
    from evtrack.ingest.spreadsheet import count_numbers

    lines = _first_lines(path)
    has_numbers = any(count_numbers(cells) >= 4 for cells in _splittings(lines))
    return has_numbers and not (is_track(path) or _is_benchmark_result(lines) or _is_report_or_mot(lines))


def _is_report_or_mot(lines: list[str]) -> bool:
    """Reports are known by their columns, and MOTChallenge lines by the three unused fields at their end."""
    is_report = any("target" in cells and not REPORT_COLUMNS.isdisjoint(cells) for cells in _splittings(lines[:1]))
    return is_report or (lines[0].count(",") == 9 and lines[0].rstrip().endswith(",-1,-1,-1"))


def _first_lines(path: Path) -> list[str]:
    from evtrack.ingest.spreadsheet import split_lines

    with path.open("rb") as file:
        return split_lines(file.read(HEAD_BYTES))


def _splittings(lines: list[str]) -> Iterator[list[str]]:
    """Each line's cells, by each separator in turn."""
    from evtrack.ingest.spreadsheet import SEPARATORS, split_cells

    return (split_cells(line.lower(), separator) for line in lines for separator in SEPARATORS)


def _is_benchmark_result(lines: list[str]) -> bool:
    # The last line may be cut.
    rows = [line.split("\t") for line in lines[: max(1, len(lines) - 1)]]
    if not all(len(row) == 4 and all(re.fullmatch(r"-?\d+(\.\d{3})?", cell) for cell in row) for row in rows):
        return False
    return not any(set(column) <= POLARITIES for column in zip(*rows, strict=True))


def _is_image(path: Path) -> bool:
    from evtrack.ingest.formats.image_folder import IMAGE_SUFFIXES

    return path.suffix.lower() in IMAGE_SUFFIXES


def _is_numbered_image(path: Path) -> bool:
    """Whether it is one of a series such as frame0001.png, which is how an image folder holds a recording."""
    if not _is_image(path):
        return False
    pattern = re.sub(r"\d+", "0", path.name)
    return sum(re.sub(r"\d+", "0", other.name) == pattern for other in path.parent.iterdir()) >= MIN_NUMBERED_IMAGES


def _joins_image_folder(path: Path, inputs: tuple[Path, ...]) -> bool:
    folders = {Path(os.path.realpath(given)) for given in inputs} & set(path.parents[:2])
    if not folders or not _is_image(path):
        return False
    images = filter(_is_image, path.parent.iterdir())
    return any(map(_is_numbered_image, islice(images, MIN_NUMBERED_IMAGES)))
