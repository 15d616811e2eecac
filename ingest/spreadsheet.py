"""Lines, cells and numbers as people and spreadsheets save them: any separator, quotes, and decimal commas."""

import csv
import re

# Commas come late, because in a file with another separator they are decimal marks. None is any white space.
SEPARATORS = (";", "\t", "|", ",", None)
NUMBER = re.compile(r"[+−-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|true|false|on|off", re.IGNORECASE | re.ASCII)
"""A cell with a finite number, or a word for 0 or 1."""
WORD_VALUES = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}


def split_lines(data: bytes) -> list[str]:
    """Of UTF-8 text. A byte that is none becomes U+FFFD."""
    return [line.decode("utf-8", "replace").removeprefix("\ufeff") for line in data.splitlines()]


def split_cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return line.replace('"', "").split()
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return [line]


def count_numbers(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def parse_number(cell: str) -> float | None:
    """None if the cell holds no number. NaN and infinity are numbers."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
