"""Numbers that a spreadsheet saved with thousands marks. They are refused, since 1.279 would pass for a fraction."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.ingest.checks import MAX_SENSOR_SIDE_PX
from evtrack.ingest.formats.text_rows import parse_cell
from evtrack.ingest.spreadsheet import split_cells
from evtrack.quantities import AMBIGUOUS_NUMBER

GROUPED_NUMBER = re.compile(r"[+−-]?[1-9]\d{0,2}([.,'\u2019\s]\d{3})+([.,]\d+)?")
# Between these, a spreadsheet writes 12.345 or 12,345 as it is.
SPREADSHEET_SEPARATORS = (";", "\t", "|")


def may_be_grouped(times: Iterable[str]) -> bool:
    """Whether some times look like 12.345, and the rest are whole numbers below 1,000."""
    has_marks = False
    for time in times:
        if not AMBIGUOUS_NUMBER.fullmatch(time) and not (time.isdigit() and len(time) <= 3):
            return False
        has_marks |= not time.isdigit()
    return has_marks


def check_unreadable_lines(lines: Iterable[str], separator: str | None, subject: str) -> None:
    """Raises RecordingError if thousands marks are why these lines cannot be read. A single one is damage."""
    cells = (cell for line in lines for cell in split_cells(line, separator))
    grouped = [cell for cell in cells if GROUPED_NUMBER.fullmatch(cell) and parse_cell(cell, separator) is None]
    if len(grouped) > 1:
        raise _error(subject, grouped[0])


def check_pixels(column: NDArray[Any], separator: str | None, subject: str) -> None:
    """Raises RecordingError if only those coordinates have fractions that could be in the thousands."""
    if separator in SPREADSHEET_SEPARATORS and column.dtype.kind == "f":
        fractions = column[np.floor(column) < column]
        if len(fractions) and fractions.min() > 1 and fractions.max() < MAX_SENSOR_SIDE_PX / 1000:
            raise _error(subject, f"{fractions[0]:.3f}")


def _error(subject: str, example: str) -> RecordingError:
    return RecordingError(f"{subject} has numbers with thousands marks, such as {example}; save it without them.")
