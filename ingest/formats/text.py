"""Events as lines of text: RPG, v2e, Metavision, EventVOT and DV exports, also after a trip through a spreadsheet."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from evtrack.errors import RecordingError
from evtrack.ingest.columns import SAMPLE_PIECES
from evtrack.ingest.formats.text_layout import find_layout, parse_rows
from evtrack.ingest.index_cache import Index
from evtrack.ingest.tabular import Columns, TabularRecording, largest_coordinates

BLOCK_BYTES = 2**20
SAMPLE_BYTES = 2**17
PIECE_BYTES = 2**11
MAX_LINE_BYTES = 2**16
# More unreadable lines than this are not damage, but a layout that was misread.
MAX_UNREADABLE_SHARE = 0.002


def _lines(data: bytes) -> list[str]:
    return [line.decode("utf-8-sig", "replace") for line in data.splitlines()]


class TextRecording(TabularRecording):
    format = "text"
    own_options = ("time-unit", "time-jumps", "columns")

    def _open(self) -> None:
        self._file = self._open_file()
        _, head = next(self._blocks(0, SAMPLE_BYTES))
        self._layout = layout = find_layout(_lines(head), self._later_lines(), self.options.columns, str(self.path))
        if layout.may_be_grouped and not self.options.time_unit:
            raise RecordingError(
                f"The times of {self.path} look like 12.345, where the mark may be decimal or for thousands; save them "
                "without thousands marks or, if they are fractions, state their unit with --read time-unit=s|ms|us."
            )
        if layout.assumption:
            self._note(layout.assumption)
        self._order = layout.places
        self._unread = [f"column {place + 1}" for place in layout.other_places]
        data_start = sum(map(len, head.splitlines(keepends=True)[: layout.first_line]))
        index = self._cached(lambda: self._build_index(data_start))
        self._places = index["places"]
        # Parsing is slow, and a view reads the same blocks again and again.
        self._parse = lru_cache(maxsize=16)(self._parse_block)
        self._set_times(index["edges"], int(index["rows"]), layout.unit)
        if layout.sensor:
            self._set_sensor(*layout.sensor)
        else:
            self._infer_sensor(largest=tuple(index["largest"].tolist()))

    def _later_lines(self) -> list[str]:
        """Some whole lines from all over the file, after its head."""
        starts = range(SAMPLE_BYTES, self._file.size, max(PIECE_BYTES, self._file.size // SAMPLE_PIECES))
        pieces = (self._file.read_at(start, PIECE_BYTES).replace(b"\0", b"?") for start in starts)
        return [line for piece in pieces for line in _lines(piece)[1:-1]]

    def _blocks(self, start: int, size: int) -> Iterator[tuple[int, bytes]]:
        """Offsets and whole lines."""
        while data := self._file.read_at(start, size):
            if len(data) == size:
                data = data[: max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1]
            if max(map(len, data.splitlines()), default=size) > MAX_LINE_BYTES:
                raise RecordingError(
                    f"{self.path} has a line longer than the limit of {MAX_LINE_BYTES // 1024} KiB, so it is "
                    "damaged or not a list of events; choose another file."
                )
            yield start, data
            start += len(data)

    def _build_index(self, data_start: int) -> Index:
        layout, size = self._layout, self._file.size
        places, edges, largest, rows, line_number = [], [], [(0, 0)], 0, layout.first_line + 1
        for start, data in self._blocks(data_start, BLOCK_BYTES):
            self._progress(start / size)
            lines = _lines(data.replace(b"\0", b"?"))
            values, unreadable = parse_rows(lines, layout.separator, layout.places)
            if len(unreadable) > 1 + MAX_UNREADABLE_SHARE * len(lines):
                raise RecordingError(
                    f"Line {line_number + unreadable[0]:,} of {self.path} ({lines[unreadable[0]][:60]!r}) and "
                    f"{len(unreadable) - 1:,} more are not rows of events; save plain numbers, without thousands marks."
                )
            for line in unreadable:
                self._report_loss(f"Line {line_number + line:,} is damaged or incomplete, and was skipped.")
            if not np.isfinite(values).all():
                self._report_loss("Rows that hold NaN or infinity were skipped.")
            if len(times := values[np.isfinite(values[:, 0]), 0]):
                places.append((start, len(data)))
                edges.append((times[0], times[-1]))
                largest.append(largest_coordinates(values[:, 1], values[:, 2]))
            rows, line_number = rows + len(times), line_number + len(lines)
        return {
            "places": np.array(places, np.int64),
            "edges": np.array(edges, np.float64).reshape(-1, 2),
            "largest": np.max(largest, axis=0),
            "rows": np.array(rows),
        }

    def _read_columns(self, block: int) -> Columns:
        return self._parse(block)

    def _parse_block(self, block: int) -> Columns:
        start, size = self._places[block].tolist()
        data = self._file.read_at(start, size).replace(b"\0", b"?")
        return list(parse_rows(_lines(data), self._layout.separator, self._layout.places)[0].T)
