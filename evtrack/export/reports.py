"""The tables of summaries, visits and spectra."""

import csv
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO, TypeAlias

from evtrack.export.tables import as_text
from evtrack.measuring.calibration import Calibration
from evtrack.measuring.kinematics import Kinematics
from evtrack.measuring.spectrum import spectrum
from evtrack.measuring.summary import summarise
from evtrack.measuring.visits import visits
from evtrack.measuring.zones import Zone

Record: TypeAlias = dict[str, str | float]
"""A row, by column. NaN is an empty cell."""
Report: TypeAlias = Callable[[Kinematics, Calibration, Sequence[Zone]], Iterator[Record]]
"""One target's rows, from its track in sensor pixels."""

VISIT_COLUMNS = ("zone", "entry_s", "exit_s", "dwell_s", "ended_by")


def summary_records(track: Kinematics, calibration: Calibration, zones: Sequence[Zone]) -> Iterator[Record]:
    calibrated, unit = track.calibrated(calibration), calibration.unit_name
    summary, found = summarise(calibrated), spectrum(calibrated)
    record: Record = {
        "rows": summary.rows,
        "start_s": summary.start_s,
        "end_s": summary.end_s,
        "duration_s": summary.duration_s,
        f"distance_{unit}": summary.distance,
        f"mean_speed_{unit}_s": summary.mean_speed,
        f"max_speed_{unit}_s": summary.max_speed,
        "doubtful_share": summary.doubtful_share,
        "peak_hz": found.peak_hz if found else math.nan,
        f"peak_amplitude_{unit}": found.peak_amplitude if found else math.nan,
    }
    for zone in zones:
        dwells_s = [visit.dwell_s for visit in visits(track, zone)]
        record |= {f"visits_{zone.name}": len(dwells_s), f"dwell_s_{zone.name}": math.fsum(dwells_s)}
    yield record


def visit_records(track: Kinematics, calibration: Calibration, zones: Sequence[Zone]) -> Iterator[Record]:
    """In the order of their entries."""
    for visit, name in sorted((visit, zone.name) for zone in zones for visit in visits(track, zone)):
        yield dict(zip(VISIT_COLUMNS, (name, visit.entry_s, visit.exit_s, visit.dwell_s, visit.ended_by), strict=True))


def spectrum_records(track: Kinematics, calibration: Calibration, zones: Sequence[Zone]) -> Iterator[Record]:
    if found := spectrum(track.calibrated(calibration)):
        names = "frequency_hz", *(f"amplitude{axis}_{calibration.unit_name}" for axis in ("_x", "_y", ""))
        for values in zip(found.frequency_hz, found.amplitude_x, found.amplitude_y, found.amplitude, strict=True):
            yield dict(zip(names, values, strict=True))


def write_records(file: TextIO, records: Iterable[Record]) -> int:
    """As CSV, with the first record's columns; later ones may lack some. Returns how many there were."""
    writer, count = None, 0
    for record in records:
        if writer is None:
            writer = csv.DictWriter(file, record, lineterminator="\n")
            writer.writeheader()
        writer.writerow({name: _cell(value) for name, value in record.items()})
        count += 1
    return count


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return as_text(value)
    if math.isnan(value):
        return ""
    # Six decimals keep a time's microseconds, and six digits a small length in a large unit.
    return f"{value:.6g}" if abs(value) < 1 else f"{value:.6f}".rstrip("0").removesuffix(".")
