"""Tracks as text: our CSV, and the benchmarks' result format."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO, get_args

from evtrack.boxes import Box
from evtrack.errors import RecordingError, SettingsError
from evtrack.results import Result, State

COLUMNS = ("t_us", "x", "y", "w", "h", "score", "state")
SCALE_COLUMNS = ("centre_x_mm", "centre_y_mm", "speed_mm_s")
LIVE_COLUMNS = ("delay_us", "skipped_windows", "dropped_events")
FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r", "'")


class TrackWriter:
    """Writes one target's rows. Each is flushed at once, so that a kill or Ctrl-C keeps all that was made."""

    def __init__(self, file: TextIO, mm_per_px: float | None = None, live: bool = False, named: bool = False) -> None:
        self._file, self._mm_per_px, self._live, self._named = file, mm_per_px, live, named
        self._previous: tuple[str, Result] | None = None
        self._csv = csv.writer(file, lineterminator="\n")
        self._csv.writerow(COLUMNS + ("target",) * named + SCALE_COLUMNS * bool(mm_per_px) + LIVE_COLUMNS * live)

    def write(self, result: Result, target: str = "") -> None:
        row = [str(result.t_us), *_decimals(result.box or [math.nan] * 4), f"{result.score:.4f}", result.state]
        if self._named:
            # The apostrophe keeps a spreadsheet from running the name as a formula.
            row.append(f"'{target}" if target.lstrip(" ").startswith(FORMULA_MARKS) else target)
        if self._mm_per_px:
            before = self._previous[1] if self._previous and self._previous[0] == target else None
            centre = result.box.centre if result.box else (math.nan, math.nan)
            row += _decimals(value * self._mm_per_px for value in (*centre, math.hypot(*velocity_px_s(before, result))))
        if self._live:
            row += [str(getattr(result.timing, name, "")) for name in LIVE_COLUMNS]
        self._csv.writerow(row)
        self._file.flush()
        self._previous = target, result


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
            t_us, state = (
                int(re.sub(r"[.,]00?$", "", row["t_us"])),
                row.get("state", "tracking" if row["x"] else "lost").lower(),
            )
            numbers = [float(row.get(name, "1").replace(",", ".") or "nan") for name in COLUMNS[1:6]]
            box = None if all(map(math.isnan, numbers[:4])) else Box(*numbers[:4])
            if state not in get_args(State):
                raise ValueError(f"{state!r} is not a state")
            if not all(map(math.isfinite, box or ())):
                raise ValueError("part of the box is missing")
        except (KeyError, ValueError) as error:
            raise SettingsError(f"Line {line_number} of {path} is not a row of a track ({error}); mend it.") from error
        rows = tracks.setdefault(row.get("target", "").removeprefix("'"), [])
        rows.append(Result(t_us, t_us, box, numbers[4], state))  # type: ignore[arg-type]
    if not tracks:
        raise SettingsError(f"{path} has no rows; choose a CSV that evtrack track wrote.")
    return {name: sorted(rows, key=lambda row: row.t_us) for name, rows in tracks.items()}


def _named_rows(text: str, path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error:
            continue
        for index, (_, cells) in enumerate(rows):
            header = [cell.lower() for cell in cells]
            if set(COLUMNS[:5]) <= set(header):
                body = ((number, row) for number, row in rows[index + 1 :] if any(row) and row != cells)
                return ((number, dict(zip(header, row, strict=False))) for number, row in body)
    raise SettingsError(f"{path} has no header with {','.join(COLUMNS[:5])}; choose a CSV that evtrack track wrote.")
