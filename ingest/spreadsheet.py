"""Lines, cells and numbers as people and spreadsheets save them: any separator, quotes, and decimal commas."""

import csv
import re
from collections.abc import Iterable, Iterator

# Commas come late, because in a file with another separator they are decimal marks. None is any white space.
SEPARATORS = (";", "\t", "|", ",", None)
NUMBER = re.compile(r"[+−-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|true|false|on|off", re.IGNORECASE | re.ASCII)
"""A cell with a finite number, or a word for 0 or 1."""
ERROR_CELL = re.compile(r"#(N/A|(DIV/0|NULL|NUM|REF|VALUE)!|NAME\?)")
WORD_VALUES = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}


def split_lines(data: bytes) -> list[str]:
    """Of UTF-8 text. A byte that is none becomes U+FFFD."""
    text = b"\n".join([b"", *data.splitlines()]).decode("utf-8", "replace")
    return text.replace("\n\ufeff", "\n").split("\n")[1:]


def split_rows(lines: Iterable[str], separator: str | None) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number, from 1, and its cells. A quoted cell may span lines.

    A row that cannot be split is the last, with the reason for its one cell.
    """
    if separator is None:
        yield from enumerate((line.replace('"', "").split() for line in lines), start=1)
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error as error:
        yield reader.line_num, [str(error)]


def split_cells(line: str, separator: str | None) -> list[str]:
    return next(split_rows([line], separator))[1]


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "%")) and not ERROR_CELL.match(line)


def count_numbers(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def parse_number(cell: str) -> float | None:
    """None if the cell holds no number. NaN and infinity are numbers."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
