"""How a text file of events is laid out, worked out from its first lines, and the parsing of its rows."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.ingest.columns import infer_order, match_names, parse_order, unit_in

# Commas come late, because in a file with another separator they are decimal marks.
SEPARATORS = (";", "\t", "|", ",", None)
MAX_LINES_ABOVE = 200
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|true|false|on|off", re.IGNORECASE | re.ASCII)
WORD_VALUES = {"true": "1", "false": "0", "on": "1", "off": "0"}
SIZE_LINE = re.compile(r"\W*(?:geometry\W*)?(\d{2,5})[\s,;x]+(\d{2,5})\W*", re.IGNORECASE | re.ASCII)
# What a spreadsheet makes of a long whole number: 1.63395E+15.
ROUNDED_TIME = re.compile(r"\d([.,]\d{1,5})?E\+(1\d)")
DATA_LINE = re.compile(r"^[^\S\n]*[^\s#]", re.MULTILINE)
GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}|\d{1,3}")


@dataclass(frozen=True)
class TextLayout:
    separator: str | None
    """None for any white space."""
    first_line: int
    """Of the data, counted from 0."""
    places: list[int]
    """Of t, x, y and polarity."""
    unit: str | None = None
    sensor: tuple[int, int] | None = None
    assumption: str | None = None
    may_be_grouped: bool = False
    """Every time looks like 12.345 or 12,345, which a spreadsheet also writes for twelve thousand."""
    other_places: tuple[int, ...] = ()
    """Of the further columns that hold something."""


def split_cells(line: str, separator: str | None) -> list[str]:
    cells = (
        line.replace('"', "").split()
        if separator is None
        else next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    )
    return [cell.strip() for cell in cells]


def find_layout(lines: list[str], later_lines: list[str], order: str | None, subject: str) -> TextLayout:
    """`lines` open the file, `later_lines` come from all over the rest, and `order` is the `columns` option."""
    for first_line, line in enumerate(islice(lines, MAX_LINES_ABOVE)):
        for separator in SEPARATORS:
            if sum(bool(NUMBER.fullmatch(cell)) for cell in split_cells(line, separator)) >= 4 and line[:1] not in "#%":
                return _layout_from(lines, later_lines, first_line, separator, order, subject)
    for separator in SEPARATORS:
        if lines and (places := match_names(split_cells(lines[-1].lstrip("#% "), separator))):
            return TextLayout(separator, len(lines), places)
    raise RecordingError(
        f"{subject} is not a recording that evtrack reads: it has no rows of four plain numbers; choose another file."
    )


def _layout_from(
    lines: list[str], later_lines: list[str], first_line: int, separator: str | None, order: str | None, subject: str
) -> TextLayout:
    cells, above = split_cells(lines[first_line], separator), lines[:first_line]
    sizes = [(int(size[1]), int(size[2])) for line in above if (size := SIZE_LINE.fullmatch(line))]
    # A comment may join a header's names with other separators than the data's.
    headers = [
        split_cells(line.lstrip("#% "), choice) for line in reversed(above) for choice in (separator or ",", ",", None)
    ]
    names = next((names for names in headers if max(match_names(names) or [len(cells)]) < len(cells)), None)
    assumption = None
    if order:
        places = parse_order(order, len(cells))
    elif names:
        places = match_names(names) or []
    else:
        numeric = [place for place, cell in enumerate(cells) if NUMBER.fullmatch(cell)]
        sample, unreadable = parse_rows(lines[first_line:] + later_lines, separator, numeric)
        if len(unreadable) > len(sample):
            # A further column that only some rows have.
            numeric = numeric[:4]
            sample, _ = parse_rows(lines[first_line:] + later_lines, separator, numeric)
        places, assumption = infer_order(sample, subject, numeric)
    if places[0] < len(cells) and ROUNDED_TIME.fullmatch(cells[places[0]]):
        raise RecordingError(
            f"Line {first_line + 1} of {subject} has the time {cells[places[0]]}: a spreadsheet has rounded its digits "
            "away; use the original file, or save that column as whole numbers."
        )
    # A damaged first row must be reported like any other, not pass for a title.
    while first_line and _is_damaged_row(lines[first_line - 1], separator):
        first_line -= 1
    unit = unit_in(names[places[0]]) if names and places[0] < len(names) else None
    times = [
        cell for line in lines[first_line:] for cell in split_cells(line, separator)[places[0] : places[0] + 1] if cell
    ]
    may_be_grouped = (
        separator in (";", "\t", "|") and all(map(GROUPED.fullmatch, times)) and not "".join(times).isdigit()
    )
    sensor = sizes[-1] if sizes else None
    other_places = tuple(place for place, cell in enumerate(cells) if cell and place not in places)
    return TextLayout(separator, first_line, places, unit, sensor, assumption, may_be_grouped, other_places)


def _is_damaged_row(line: str, separator: str | None) -> bool:
    return line[:1] not in "#%" and sum(bool(NUMBER.fullmatch(cell)) for cell in split_cells(line, separator)) >= 3


def parse_rows(lines: list[str], separator: str | None, places: list[int]) -> tuple[NDArray[np.float64], list[int]]:
    """(rows, 4) values, and the indices of the lines that are neither rows, comments, headers nor empty."""
    text = "\n".join(lines)
    # NumPy warns of a text without rows, and threads cannot silence a warning safely.
    if DATA_LINE.search(text):
        text = text if separator == "," else text.replace(",", ".")
        with suppress(ValueError, csv.Error):
            return np.loadtxt(io.StringIO(text), delimiter=separator, usecols=places, ndmin=2, quotechar='"'), []
    rows, unreadable = [], []
    for index, line in enumerate(lines):
        cells = split_cells(line, separator)
        if not any(cells) or line.lstrip()[:1] in ("#", "%") or match_names(cells):
            continue
        chosen = [cells[place] for place in places if place < len(cells)]
        # In a comma-separated file, a quoted 1,234 may be a thousand or a fraction.
        if (
            len(chosen) == len(places)
            and all(map(NUMBER.fullmatch, chosen))
            and not (separator == "," and "," in "".join(chosen))
        ):
            rows.append([float(WORD_VALUES.get(cell.lower(), cell.replace(",", "."))) for cell in chosen])
        else:
            unreadable.append(index)
    return np.array(rows, np.float64).reshape(-1, len(places)), unreadable
