"""Tracks as text: our CSV, and the benchmarks' result format."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SettingsError
from evtrack.export.box_checks import check_box_sizes
from evtrack.ingest.spreadsheet import SEPARATORS, parse_number, split_rows
from evtrack.measuring.calibration import Calibration
from evtrack.quantities import AMBIGUOUS_NUMBER, UNITS_MM
from evtrack.results import STATES, Result, Table

COLUMNS = ("t_us", "x", "y", "w", "h", "score", "state")
MEASURED_COLUMNS = ("time_s", "centre_x", "centre_y", "vx_px_s", "vy_px_s")
CALIBRATED_COLUMNS = ("centre_x_{}", "centre_y_{}", "vx_{}_s", "vy_{}_s", "speed_{}_s")
LIVE_COLUMNS = ("delay_us", "skipped_windows", "dropped_events")
TIME = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d{1,2})?")
GROUPED_TIME = re.compile(r"-?\d{1,3}(([.,])\d{3}(\2\d{3}){1,4}|([ '\u00a0\u202f]\d{3}){1,5})")
MAX_TIME_US = 2**60
UNKNOWN = complex(math.nan, math.nan)
FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r", "'")


class TrackWriter:
    """Writes a track's rows. Without a calibration it leaves out the measured columns, as for true boxes."""

    def __init__(
        self, file: TextIO, calibration: Calibration | None = None, live: bool = False, named: bool = False
    ) -> None:
        self._file, self._calibration, self._live, self._named = file, calibration, live, named
        scale_columns, unit_columns = _calibrated_columns(calibration or Calibration())
        self._calibrated = [*scale_columns.values(), *unit_columns.values()]
        self._scale_count = len(scale_columns)
        self._csv = csv.writer(file, lineterminator="\n")
        earlier = [*COLUMNS, *["target"] * named, *scale_columns, *LIVE_COLUMNS * live]
        self._csv.writerow([*earlier, *MEASURED_COLUMNS, *unit_columns] if calibration else earlier)

    def write(self, result: Result) -> None:
        """The row is flushed at once, so that a kill or Ctrl-C keeps all that was made."""
        self.write_all([result])

    def write_all(self, results: Iterable[Result]) -> None:
        self._csv.writerows(map(self._cells, results))
        self._file.flush()

    def _cells(self, result: Result) -> list[str]:
        box, calibration = result.box, self._calibration
        cells = [str(result.t_us), *_decimals(box, 4), f"{result.score:.4f}", result.state]
        calibrated = self._calibrated_cells(result, calibration) if calibration and self._calibrated else []
        if self._named:
            cells.append(as_text(result.target))
        cells += calibrated[: self._scale_count]
        if self._live:
            cells += [str(getattr(result.timing, name, "")) for name in LIVE_COLUMNS]
        if calibration:
            cells.append("" if result.time_s is None else f"{result.time_s:.7f}")
            cells += _decimals(result.centre, 2) + _decimals(result.velocity_px_s, 2) + calibrated[self._scale_count :]
        return cells

    def _calibrated_cells(self, result: Result, calibration: Calibration) -> list[str]:
        centre = calibration.positions(result.box.position if result.box else UNKNOWN)
        velocity = calibration.vectors(complex(*result.velocity_px_s) if result.velocity_px_s else UNKNOWN)
        values = centre.real, centre.imag, velocity.real, velocity.imag, abs(velocity)
        return [
            "" if math.isnan(values[index]) else f"{factor * values[index]:z.{decimals}f}"
            for index, factor, decimals in self._calibrated
        ]


class Column(NamedTuple):
    quantity: int
    """An index into CALIBRATED_COLUMNS."""
    factor: float
    """From the calibration's unit to the column's."""
    decimals: int


def _calibrated_columns(calibration: Calibration) -> tuple[dict[str, Column], dict[str, Column]]:
    """By name: the three that every scale gives in millimetres, and the others, in the calibration's own unit."""

    def columns(quantities: Iterable[int], unit: str, factor: float) -> dict[str, Column]:
        # Enough for a hundredth of a pixel.
        decimals = max(3, math.ceil(2 - math.log10(factor * calibration.units_per_px)))
        return {CALIBRATED_COLUMNS[one].format(unit): Column(one, factor, decimals) for one in quantities}

    if not calibration.mm_per_px:
        return {}, {} if calibration == Calibration(unit=calibration.unit) else columns(range(5), "axes_px", 1)
    in_mm = columns((0, 1, 4), "mm", UNITS_MM[calibration.unit])
    return in_mm, {name: one for name, one in columns(range(5), calibration.unit, 1).items() if name not in in_mm}


def as_text(name: str) -> str:
    """With an apostrophe in front if a spreadsheet would otherwise run it as a formula."""
    return f"'{name}" if name.lstrip(" ").startswith(FORMULA_MARKS) else name


def _decimals(values: Iterable[float] | None, count: int) -> list[str]:
    return [f"{value:z.3f}" for value in values] if values else [""] * count


def write_benchmark_result(file: TextIO, table: Table) -> None:
    """One tab-separated x, y, w, h per window. The toolkits score a box of zero size as a miss."""
    np.savetxt(file, np.nan_to_num(table["box"]), "%.3f", "\t")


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
            time_s = _number(row.get("time_s", ""))
            if state not in STATES:
                raise ValueError(f"{state!r} is not a state")
            if not all(map(math.isfinite, box or ())):
                raise ValueError("part of the box is missing")
        except (KeyError, ValueError) as error:
            cause = f"it has no {error.args[0]}" if isinstance(error, KeyError) else error
            raise SettingsError(
                f"Line {line_number} of {path} is not a row of a track ({cause}); mend it, or use the original file."
            ) from error
        rows = tracks.setdefault(row.get("target", "").removeprefix("'"), [])
        rows.append(Result(t_us, t_us, box, numbers[4], state, time_s=time_s if math.isfinite(time_s) else None))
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
    if AMBIGUOUS_NUMBER.fullmatch(cell):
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
