"""Parse lines of events. Arrow takes regular text; whatever it refuses is read line by line."""

from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray
from pyarrow import csv

from evtrack.ingest.columns import match_names
from evtrack.ingest.shared_file import FORK_LOCK
from evtrack.ingest.spreadsheet import WORD_VALUES, is_comment, parse_number, split_cells, split_lines

SPACE, TAB, LINE_FEED, RETURN = b" \t\n\r"


def parse_rows(data: bytes, separator: str | None, places: list[int]) -> tuple[list[NDArray[Any]], list[int]]:
    """These columns, and the indices of the lines that are neither rows, comments, headers nor empty."""
    if separator != ",":
        data = data.replace(b",", b".")
    columns = _parse_regular(data, separator or " ", places)
    if columns is None and separator is None:
        columns = _parse_regular(_with_single_spaces(data), " ", places)
    return (columns, []) if columns else parse_line_by_line(data, separator, places)


def parse_line_by_line(data: bytes, separator: str | None, places: list[int]) -> tuple[list[NDArray[Any]], list[int]]:
    rows, unreadable = [], []
    for index, line in enumerate(split_lines(data)):
        if (row := parse_line(line, separator, places)) is not None:
            rows.append(row)
        elif any(cells := split_cells(line, separator)) and not is_comment(line) and not match_names(cells):
            unreadable.append(index)
    return list(np.array(rows, np.float64).reshape(-1, len(places)).T), unreadable


def parse_line(line: str, separator: str | None, places: list[int]) -> list[float] | None:
    cells = split_cells(line, separator)
    if len(cells) <= max(places) or is_comment(line):
        return None
    row = []
    for place in places:
        if (value := parse_cell(cells[place], separator)) is None:
            return None
        row.append(value)
    return row


def parse_cell(cell: str, separator: str | None) -> float | None:
    # In a comma-separated file, a quoted 1,234 may be a thousand or a fraction.
    return None if separator == "," and "," in cell else WORD_VALUES.get(cell.lower(), parse_number(cell))


def _parse_regular(data: bytes, separator: str, places: list[int]) -> list[NDArray[Any]] | None:
    # Arrow knows no comments.
    if b"#" in data or b"%" in data:
        return None
    try:
        with FORK_LOCK:
            table = csv.read_csv(
                pyarrow.py_buffer(data),
                csv.ReadOptions(use_threads=False, block_size=len(data) + 1, autogenerate_column_names=True),
                csv.ParseOptions(delimiter=separator),
                csv.ConvertOptions(null_values=[]),
            )
            read = table.columns[: max(places) + 1]
            is_number = [column.type in (pyarrow.int64(), pyarrow.float64(), pyarrow.bool_()) for column in read]
            # Between two spaces Arrow sees an empty cell, which would shift the later columns.
            if len(read) <= max(places) or not all(is_number if separator == " " else (is_number[p] for p in places)):
                return None
            return [read[place].to_numpy() for place in places]
    except pyarrow.ArrowInvalid:
        return None


def _with_single_spaces(data: bytes) -> bytes:
    """Without the tabs and the padding that align columns."""
    letters = np.frombuffer(data, np.uint8)
    is_blank = (letters == SPACE) | (letters == TAB)
    is_gap = is_blank | (letters == LINE_FEED) | (letters == RETURN)
    return letters[~(is_blank & np.append(True, is_gap[:-1]))].tobytes().replace(b"\t", b" ")
