"""The benchmarks' text files: one box, or one flag, for each frame."""

import io
import zipfile
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.evaluation.metrics import Boxes, Truth
from evtrack.export.box_checks import check_box_sizes
from evtrack.ingest.spreadsheet import SEPARATORS, parse_number, split_cells

Place: TypeAlias = Path | zipfile.Path

MAX_FILE_LETTERS = 2**26


def open_folder(path: Path) -> Place:
    """A folder, or a zip file as one."""
    if not path.exists():
        raise RecordingError(f"{path} does not exist; check the path.")
    return zipfile.Path(path) if path.is_file() and zipfile.is_zipfile(path) else path


def entries(folder: Place) -> dict[str, Place]:
    """By lower-case name, in order, without what operating systems leave behind."""
    try:
        found: list[Place] = sorted(folder.iterdir(), key=lambda entry: entry.name) if folder.is_dir() else []
    except OSError as error:
        raise RecordingError(f"Cannot list {folder}: {error.strerror}; check its permissions.") from error
    return {entry.name.lower(): entry for entry in found if not entry.name.startswith((".", "__MACOSX"))}


def read_text(place: Place) -> str:
    try:
        with place.open("r", encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_LETTERS + 1)
    except (OSError, UnicodeDecodeError, zipfile.BadZipFile, RuntimeError) as error:
        raise RecordingError(f"Cannot read {place} ({error}); save it as UTF-8 text.") from error
    if len(text) > MAX_FILE_LETTERS:
        raise RecordingError(f"{place} is larger than the limit of {MAX_FILE_LETTERS // 2**20} MiB; split it.")
    return text


def read_rows(place: Place, columns: int) -> NDArray[np.float64]:
    """(rows, columns). Empty lines, and titles above the first row, are passed over."""
    rows: list[list[float]] = []
    for number, line in enumerate(read_text(place).splitlines(), start=1):
        cells = _cells(line)
        row = [value for value in map(parse_number, cells) if value is not None]
        # A row with one bad cell, or of "n/a" throughout, is no title: skipping it would shift every later box.
        is_title = len(row) < max(1, columns - 1) and len(row) < len(cells) and not (len(cells) > 1 == len(set(cells)))
        if not cells or (is_title and not rows):
            continue
        if not len(row) == len(cells) == columns:
            wanted = "x, y, w and h" if columns == 4 else "one number"
            raise RecordingError(f"Line {number} of {place} is {line[:60]!r}, not {wanted}; mend it.")
        rows.append(row)
    if not rows:
        raise RecordingError(f"{place} has no rows; choose another file.")
    if columns == 4:
        check_box_sizes(rows, place)
    return np.array(rows)


def _cells(line: str) -> list[str]:
    """By the first separator that parts the line, without the empty ones."""
    splittings = (split_cells(line.strip(), separator) for separator in SEPARATORS)
    cells = next((cells for cells in splittings if len(cells) > 1), [line.strip().strip('"')])
    return [cell for cell in (cell.strip(",") for cell in cells) if cell]


def read_truth(boxes: Place, flags: Place | None, absent_flag: int) -> Truth:
    rows = read_rows(boxes, 4)
    present = np.ones(len(rows), bool) if flags is None else read_rows(flags, 1)[:, 0] != absent_flag
    if len(present) != len(rows):
        raise RecordingError(f"{flags} has {len(present)} flags for the {len(rows)} boxes of {boxes}; mend it.")
    if not present.any():
        raise RecordingError(f"{flags} marks every frame as absent; in this layout that is what {absent_flag} means.")
    return Truth(rows, present)


def format_rows(rows: Boxes, number_format: str) -> bytes:
    np.savetxt(text := io.BytesIO(), rows, number_format, "\t")
    return text.getvalue()
