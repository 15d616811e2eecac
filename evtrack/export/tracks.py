"""Finished tracks, and the tables that they are exported as."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple, TextIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import SettingsError
from evtrack.export import mot, reports
from evtrack.export.provenance import Provenance, described
from evtrack.export.tables import TrackWriter, read_tracks, write_benchmark_result
from evtrack.ingest.recording import Progress
from evtrack.measuring.kinematics import BLOCK_ROWS, kinematics
from evtrack.measuring.rows import measured_rows
from evtrack.results import Result, Table, as_table

Kind: TypeAlias = Literal["track", "summary", "visits", "spectrum", "mot", "benchmark"]
REPORTS = {"summary": reports.summary_records, "visits": reports.visit_records, "spectrum": reports.spectrum_records}
# A spreadsheet may have kept only two decimals of `time_s`.
MAX_ROUNDING_US = 10_000


class Tracks(NamedTuple):
    tables: Mapping[str, Table]
    """By target."""
    origin_us: int
    """The time of the source's first event."""
    provenance: Provenance
    """Its calibration and zones are the ones that are applied."""

    def records(self, report: reports.Report, progress: Progress = lambda share: None) -> Iterator[reports.Record]:
        """A report's rows for all targets, such as `reports.summary_records`."""
        for number, (name, table) in enumerate(self.tables.items()):
            progress(number / len(self.tables))
            for record in report(kinematics(table, self.origin_us), self.provenance.calibration, self.provenance.zones):
                yield {"target": name, **record}


def tracks_in_csv(path: Path) -> Tracks:
    """A CSV has no window starts, so they are set to give its `time_s` again. Without that, it begins at 0."""
    rows = read_tracks(path)
    first_us = min(target[0].t_us for target in rows.values())
    tables = {name or "target 1": as_table(target) for name, target in rows.items()}
    lags_us = [_lags_us(target, first_us, path) for target in rows.values()]
    # Where windows touch, half a window is half the time since the row before. The rest of a lag is the origin.
    origin_us = min(
        round(np.median(lags[1:] - np.diff(table["t_us"]) / 2) if len(lags) > 1 else lags[0])
        for table, lags in zip(tables.values(), lags_us, strict=True)
    )
    for table, lags in zip(tables.values(), lags_us, strict=True):
        table["t_start_us"] = table["t_us"] - np.rint(2 * (lags - origin_us)).astype(int)
    return Tracks(tables, first_us + origin_us, Provenance(made_from=path))


def _lags_us(rows: list[Result], first_us: int, path: Path) -> NDArray[np.float64]:
    """Each row's `t_us`, from `first_us`, less its `time_s`: a constant, and half of the row's window."""
    if any(row.time_s is None for row in rows):
        return np.zeros(len(rows))
    ends_us = np.array([row.t_us - first_us for row in rows])
    lags_us, spacings_us = ends_us - 1e6 * np.array([row.time_s for row in rows]), np.diff(ends_us)
    if np.ptp(lags_us) > spacings_us.max(initial=0) + MAX_ROUNDING_US:
        raise SettingsError(
            f"The time_s of {path} does not keep pace with its t_us: a spreadsheet has probably changed it; use the "
            "original file, or delete that column."
        )
    # Even windows need no more than the mean, which also undoes a spreadsheet's rounding.
    is_even = len(np.unique(spacings_us)) <= 1
    return np.full(len(rows), lags_us.mean()) if is_even else lags_us


def export(kind: Kind, tracks: Tracks, path: Path, progress: Progress = lambda share: None) -> None:
    """Writes the table and its description: both, or neither."""
    details = mot.details(tracks.tables) if kind == "mot" else {}
    with (
        described(path, kind, tracks.provenance, **details) as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        write_table(kind, tracks, file, progress)


def write_table(kind: Kind, tracks: Tracks, file: TextIO, progress: Progress) -> None:
    if not any(map(len, tracks.tables.values())):
        raise SettingsError("Nothing has been tracked yet; draw a box, and export when it has rows.")
    if kind == "track":
        _write_track(tracks, file, progress)
    elif kind == "mot":
        mot.write_mot(file, tracks.tables, tracks.origin_us)
    elif kind == "benchmark":
        if len(tracks.tables) > 1:
            raise SettingsError("A benchmark result holds one target; choose one with --target, or export as mot.")
        write_benchmark_result(file, *tracks.tables.values())
    elif kind == "visits" and not tracks.provenance.zones:
        raise SettingsError("There are no zones; draw one in the window, or name a session with some in --like.")
    elif not reports.write_records(file, tracks.records(REPORTS[kind], progress)):
        if kind == "spectrum":
            raise SettingsError("No target moves for 16 unbroken rows, so there is no spectrum; use a shorter window.")
        file.write(",".join(("target", *reports.VISIT_COLUMNS)) + "\n")


def _write_track(tracks: Tracks, file: TextIO, progress: Progress) -> None:
    # A batch's tables have the same columns, however many objects Detect found in each recording.
    is_named = len(tracks.tables) > 1 or bool(tracks.provenance.detect)
    writer = TrackWriter(file, tracks.provenance.calibration, named=is_named)
    done, total = 0, sum(map(len, tracks.tables.values()))
    for name, table in tracks.tables.items():
        rows = measured_rows(table, tracks.origin_us, name)
        while block := list(islice(rows, BLOCK_ROWS)):
            writer.write_all(block)
            progress((done := done + len(block)) / total)
