"""How a text file of events is laid out, worked out from its first lines."""

import re
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.ingest.columns import infer_order, is_polarity, match_names, parse_order, signed_polarity, unit_in
from evtrack.ingest.formats.text_rows import parse_rows
from evtrack.ingest.formats.thousands_marks import (
    GROUPED_NUMBER,
    SPREADSHEET_SEPARATORS,
    check_unreadable_lines,
    may_be_grouped,
)
from evtrack.ingest.spreadsheet import NUMBER, SEPARATORS, count_numbers, is_comment, split_cells, split_lines

MAX_LINES_ABOVE = 200
SIZE_LINE = re.compile(r"\W*(?:geometry\W*)?(\d{2,5})[\s,;x]+(\d{2,5})\W*", re.IGNORECASE | re.ASCII)
# What a spreadsheet makes of a long whole number: 1.63395E+15.
ROUNDED_TIME = re.compile(r"\d([.,]\d{1,5})?E\+(1\d)")

# The legend of jAER's text export. Its words are joined by the rows' separator.
JAER_LEGEND = re.compile(r"#\W*dvs-events: One event per line:\W*(timestamp)?.*", re.IGNORECASE)
# CeleX-V's rows are y, x, a 12-bit brightness, polarity and time.
CELEX_PLACES, CELEX_SENSOR, CELEX_LEVELS = [4, 1, 0, 3], (1280, 800), 2**12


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
    no_event: tuple[int, int] | None = None
    """A column's place, and the value in it that marks a row as no event."""
    counts_from_bottom: bool = False
    is_inverted: bool = False
    """Whether a polarity above zero is OFF."""


def find_layout(lines: list[str], later_text: bytes, order: str | None, subject: str) -> TextLayout:
    """`lines` open the file, `later_text` has lines from all over the rest, and `order` is the `columns` option."""
    for first_line, line in enumerate(islice(lines, MAX_LINES_ABOVE)):
        for separator in SEPARATORS:
            if count_numbers(split_cells(line, separator)) >= 4 and not is_comment(line):
                return _layout_from(lines, later_text, first_line, separator, order, subject)
    for separator in SEPARATORS:
        if lines and (places := match_names(split_cells(lines[-1].lstrip("#% "), separator))):
            return TextLayout(separator, len(lines), places)
    if lines and all(re.fullmatch(r"\d+,\d+,\d+", line) for line in lines[:-1] or lines):
        raise _celex_mode_error(subject, "three columns")
    raise RecordingError(
        f"{subject} is not a recording that evtrack reads: it has no rows of four plain numbers (line {len(lines):,} "
        f"is {''.join(lines[-1:])[:60]!r}); save t, x, y and polarity without thousands marks, or choose another file."
    )


def _layout_from(
    lines: list[str], later_text: bytes, first_line: int, separator: str | None, order: str | None, subject: str
) -> TextLayout:
    cells, above = split_cells(lines[first_line], separator), lines[:first_line]
    sizes = [(int(size[1]), int(size[2])) for line in above if (size := SIZE_LINE.fullmatch(line))]
    # A comment may join a header's names with other separators than the data's.
    headers = [
        split_cells(line.lstrip("#% "), choice) for line in reversed(above) for choice in (separator or ",", ",", None)
    ]
    names = next((names for names in headers if max(match_names(names) or [len(cells)]) < len(cells)), None)
    # The first row may have a damaged cell.
    second = split_cells("".join(lines[first_line + 1 : first_line + 2]), separator)
    model = max(cells, second, key=count_numbers) if len(second) == len(cells) else cells
    numeric = [place for place, cell in enumerate(model) if NUMBER.fullmatch(cell) or GROUPED_NUMBER.fullmatch(cell)]
    layout = TextLayout(separator, first_line, [], sensor=sizes[-1] if sizes else None)
    if legend := next(filter(None, map(JAER_LEGEND.fullmatch, above)), None):
        layout = _as_jaer_writes(layout, legend)
    elif names:
        layout = replace(layout, places=match_names(names) or [])
    else:
        text = "\n".join([*lines[first_line:], ""]).encode() + later_text
        sample, numeric = _sample(text, separator, numeric, subject)
        if numeric == list(range(5)) and _is_celex(sample) and parse_order(order or "yx-pt", 5)[3] == 3:
            assumption = "The rows are like a CeleX-V's, y,x,-,p,t; those with polarity 0 are no events."
            layout = replace(layout, places=CELEX_PLACES, sensor=CELEX_SENSOR, assumption=assumption, no_event=(3, 0))
        elif numeric == list(range(4)) and not order and _is_celex_with_two_times(sample):
            raise _celex_mode_error(subject, "four columns and no polarity")
        elif not order:
            places, assumption = infer_order(sample, subject, numeric)
            layout = replace(layout, places=places, assumption=assumption)
    places = parse_order(order, len(cells)) if order else layout.places
    if places[0] < len(cells) and ROUNDED_TIME.fullmatch(cells[places[0]]):
        raise RecordingError(
            f"Line {first_line + 1} of {subject} has the time {cells[places[0]]}: a spreadsheet has rounded its digits "
            "away; use the original file, or save that column as whole numbers."
        )
    # A damaged first row must be reported like any other, not pass for a title.
    while first_line and _is_damaged_row(lines[first_line - 1], separator):
        first_line -= 1
    other_lines = split_lines(later_text) if separator in SPREADSHEET_SEPARATORS else []
    rows = (split_cells(line, separator) for line in lines[first_line:] + other_lines)
    times = (cell for row in rows for cell in row[places[0] :][:1] if cell)
    return replace(
        layout,
        first_line=first_line,
        places=places,
        unit=layout.unit or (unit_in(names[places[0]]) if names and places[0] < len(names) else None),
        may_be_grouped=separator in SPREADSHEET_SEPARATORS and may_be_grouped(times),
        other_places=tuple(place for place, cell in enumerate(cells) if cell and place not in places),
    )


def _sample(
    text: bytes, separator: str | None, places: list[int], subject: str
) -> tuple[NDArray[np.float64], list[int]]:
    """(rows, columns) values, and the places that they come from."""
    columns, unreadable = parse_rows(text, separator, places)
    if unreadable:
        lines = split_lines(text)
        check_unreadable_lines((lines[line] for line in unreadable), separator, subject)
    if len(unreadable) > len(columns[0]) and len(places) > 4:
        # A further column that only some rows have.
        return _sample(text, separator, places[:4], subject)
    return np.stack(columns, axis=1, dtype=np.float64), places


def _as_jaer_writes(layout: TextLayout, legend: re.Match[str]) -> TextLayout:
    return replace(
        layout,
        places=[0, 1, 2, 3] if legend[1] else [3, 0, 1, 2],
        unit="us" if "int32" in legend[0] else "s",
        assumption="Rows are mirrored, as jAER's text export counts them from the bottom.",
        no_event=(4, 1) if "special" in legend[0] else None,
        counts_from_bottom=True,
        is_inverted="flipped" in legend[0],
    )


def _is_celex(sample: NDArray[np.float64]) -> bool:
    y, x, level, polarity, t = sample[np.isfinite(sample).all(axis=1)].T
    is_within = (x < CELEX_SENSOR[0]).all() and (y < CELEX_SENSOR[1]).all() and (level < CELEX_LEVELS).all()
    # Polarity 0 needs a brightness to be measured twice alike, which a brief or sparse file may lack.
    signs = set(np.unique(signed_polarity(polarity)).tolist())
    has_signs = signs == {-1, 0, 1} or (signs == {-1, 1} and level.max() >= CELEX_SENSOR[0])
    # The sensor is read out row by row, so in a busy scene x seldom falls.
    falls = [np.mean(np.diff(values) < 0) for values in (t, x, level)]
    return bool(has_signs and is_within and falls[0] < min(0.1, *falls[1:]))


def _is_celex_with_two_times(sample: NDArray[np.float64]) -> bool:
    y, x, *times = sample.T
    is_within = (x < CELEX_SENSOR[0]).all() and (y < CELEX_SENSOR[1]).all()
    return bool(
        is_within and min(t.max(initial=0) for t in times) >= CELEX_LEVELS and not any(map(is_polarity, sample.T))
    )


def _celex_mode_error(subject: str, finding: str) -> RecordingError:
    return RecordingError(
        f"{subject} has {finding}, as a CeleX writes in its timestamp modes; record in its intensity mode, or add a "
        "column of ones for the polarity."
    )


def _is_damaged_row(line: str, separator: str | None) -> bool:
    return not is_comment(line) and count_numbers(split_cells(line, separator)) >= 3
