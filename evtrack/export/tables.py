"""Tracks as text: our CSV, and the benchmarks' result format."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import TextIO, get_args

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SettingsError
from evtrack.export.box_checks import check_box_sizes
from evtrack.ingest.spreadsheet import SEPARATORS, parse_number, split_rows
from evtrack.results import Result, State

COLUMNS = ("t_us", "x", "y", "w", "h", "score", "state")
SCALE_COLUMNS = ("centre_x_mm", "centre_y_mm", "speed_mm_s")
LIVE_COLUMNS = ("delay_us", "skipped_windows", "dropped_events")
TIME = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d{1,2})?")
GROUPED_TIME = re.compile(r"-?\d{1,3}(([.,])\d{3}(\2\d{3}){1,4}|([ '\u00a0\u202f]\d{3}){1,5})")
AMBIGUOUS_TIME = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
MAX_TIME_US = 2**60
FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r", "'")


class TrackWriter:
    """Writes a track's rows. Each is flushed at once, so that a kill or Ctrl-C keeps all that was made."""

    def __init__(self, file: TextIO, mm_per_px: float | None = None, live: bool = False, named: bool = False) -> None:
        self._file, self._mm_per_px, self._live, self._named = file, mm_per_px, live, named
        self._previous: dict[str, Result] = {}
        self._csv = csv.writer(file, lineterminator="\n")
        self._csv.writerow(COLUMNS + ("target",) * named + SCALE_COLUMNS * bool(mm_per_px) + LIVE_COLUMNS * live)

    def write(self, result: Result, target: str = "") -> None:
        row = [str(result.t_us), *_decimals(result.box or [math.nan] * 4), f"{result.score:.4f}", result.state]
        if self._named:
            # The apostrophe keeps a spreadsheet from running the name as a formula.
            row.append(f"'{target}" if target.lstrip(" ").startswith(FORMULA_MARKS) else target)
        if self._mm_per_px:
            before = self._previous.get(target)
            centre = result.box.centre if result.box else (math.nan, math.nan)
            row += _decimals(value * self._mm_per_px for value in (*centre, math.hypot(*velocity_px_s(before, result))))
        if self._live:
            row += [str(getattr(result.timing, name, "")) for name in LIVE_COLUMNS]
        self._csv.writerow(row)
        self._file.flush()
        self._previous[target] = result


def velocity_px_s(before: Result | None, result: Result) -> tuple[float, float]:
    """Of the centre, between two rows; NaN unless both have a box."""
    if before is None or before.box is None or result.box is None or result.t_us <= before.t_us:
        return math.nan, math.nan
    (x0, y0), (x1, y1), seconds = before.box.centre, result.box.centre, (result.t_us - before.t_us) / 1e6
    return (x1 - x0) / seconds, (y1 - y0) / seconds


def _decimals(values: Iterable[float]) -> list[str]:
    return ["" if math.isnan(value) else f"{value:.3f}" for value in values]


def write_benchmark_result(file: TextIO, results: Iterable[Result]) -> None:
    """One tab-separated x, y, w, h per window. The toolkits score a box of zero size as a miss."""
    for result in results:
        file.write("\t".join(_decimals(result.box or (0, 0, 0, 0))) + "\n")


def read_tracks(path: Path) -> dict[str, list[Result]]:
    """A track CSV by target, also as a spreadsheet saves it again. Rows come back without window starts."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise RecordingError(f"Cannot read the track {path} ({error}); choose a UTF-8 CSV file.") from error
    tracks: dict[str, list[Result]] = {}
    for line_number, row in _named_rows(text, path):
        try:
            t_us, state = _time_us(row["t_us"]), row.get("state", "tracking" if row["x"] else "lost").lower()
            numbers = [_number(row.get(name, "1")) for name in COLUMNS[1:6]]
            box = None if all(map(math.isnan, numbers[:4])) else Box(*numbers[:4])
            if state not in get_args(State):
                raise ValueError(f"{state!r} is not a state")
            if not all(map(math.isfinite, box or ())):
                raise ValueError("part of the box is missing")
        except (KeyError, ValueError) as error:
            cause = f"it has no {error.args[0]}" if isinstance(error, KeyError) else error
            raise SettingsError(
                f"Line {line_number} of {path} is not a row of a track ({cause}); mend it, or use the original file."
            ) from error
        rows = tracks.setdefault(row.get("target", "").removeprefix("'"), [])
        rows.append(Result(t_us, t_us, box, numbers[4], state))  # type: ignore[arg-type]
    if not tracks:
        raise SettingsError(f"{path} has no rows; choose a CSV that evtrack track wrote.")
    for rows in tracks.values():
        rows.sort(key=lambda row: row.t_us)
        check_box_sizes([row.box for row in rows if row.box], path)
        # Windows of a fixed event count can end at the same time, but not most of them.
        if len({row.t_us for row in rows}) <= len(rows) / 2:
            raise SettingsError(
                f"Most rows of {path} share their t_us with another: a spreadsheet has probably rounded the times, or "
                "the target column is missing; use the original file."
            )
    return tracks


def _time_us(cell: str) -> int:
    cell = cell.replace("−", "-")
    if GROUPED_TIME.fullmatch(cell):
        return int(re.sub(r"[^-\d]", "", cell))
    if AMBIGUOUS_TIME.fullmatch(cell):
        raise ValueError(f"the mark in the time {cell} may be decimal or for thousands")
    if not TIME.fullmatch(cell):
        raise ValueError(f"{cell!r} is not a time in microseconds")
    value = Decimal(cell.replace(",", "."))
    if abs(value) >= MAX_TIME_US:
        raise ValueError(f"no clock gives the time {cell}")
    # Spreadsheets keep 15 digits, which costs a Unix time less than 10 µs.
    if int(value.as_tuple().exponent) > 1:
        raise ValueError(f"a spreadsheet has rounded the time to {cell}")
    if value != int(value) and "e" not in cell.lower():
        raise ValueError(f"the time {cell} is not in whole microseconds")
    return round(value)


def _number(cell: str) -> float:
    """NaN for an empty cell."""
    if (number := parse_number(cell or "nan")) is None:
        raise ValueError(f"{cell!r} is not a number; a spreadsheet may have changed it")
    return number


def _named_rows(text: str, path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    for separator in filter(None, SEPARATORS):
        rows = list(split_rows(io.StringIO(text), separator))
        for index, (_, cells) in enumerate(rows):
            header = [cell.lower() for cell in cells]
            if set(COLUMNS[:5]) <= set(header):
                body = ((number, row) for number, row in rows[index + 1 :] if any(row) and row != cells)
                return ((number, dict(zip(header, row, strict=False))) for number, row in body)
    raise SettingsError(f"{path} has no header with {','.join(COLUMNS[:5])}; choose a CSV that evtrack track wrote.")
