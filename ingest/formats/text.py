"""Events as lines of text: the usual exports, also after a trip through a spreadsheet.

Opening only counts the lines and reads the times at each block's ends, so that a straight read parses every line once.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.ingest.columns import SAMPLE_PIECES
from evtrack.ingest.formats.text_layout import find_layout
from evtrack.ingest.formats.text_rows import LINE_FEED, RETURN, parse_line, parse_rows
from evtrack.ingest.index_cache import Index
from evtrack.ingest.shared_file import SharedFile
from evtrack.ingest.spreadsheet import split_lines
from evtrack.ingest.tabular import Columns, TabularRecording

BLOCK_BYTES = 2**20
MAX_HEAD_BYTES, MAX_HEAD_LINES = 2**17, 1000
PIECE_BYTES = 2**11
MAX_LINE_BYTES = 2**16
# More unreadable lines than this are not damage, but a layout that was misread.
MAX_UNREADABLE_SHARE = 0.002


class TextRecording(TabularRecording):
    format = "text"
    own_options: ClassVar[tuple[str, ...]] = ("time-unit", "time-jumps", "columns")

    def _open(self) -> None:
        self._file = self._open_text()
        head_lines = bytes(next(self._blocks(0, MAX_HEAD_BYTES))[1]).splitlines(keepends=True)[:MAX_HEAD_LINES]
        head = b"".join(head_lines)
        self._layout = layout = find_layout(
            split_lines(head), self._later_lines(len(head)), self.options.columns, str(self.path)
        )
        if layout.may_be_grouped and not self.options.time_unit:
            raise RecordingError(
                f"The times of {self.path} look like 12.345, where the mark may be decimal or for thousands; save them "
                "without thousands marks or, if they are fractions, state their unit with --read time-unit=s|ms|us."
            )
        if layout.assumption:
            self._note(layout.assumption)
        self._order, self._counts_from_bottom = layout.places, layout.counts_from_bottom
        self._parsed_places = layout.places + list((layout.no_event or ())[:1])
        self._unread += [f"column {place + 1}" for place in layout.other_places]
        data_start = sum(map(len, head_lines[: layout.first_line]))
        # Parsing is slow, and a view reads the same blocks again and again.
        self._parse = lru_cache(maxsize=16)(self._parse_lines)
        index = self._cached(lambda: self._build_index(data_start))
        self._places = index["places"].tolist()
        self._set_times(index["edges"], int(index["rows"]), layout.unit)
        if layout.sensor:
            self._set_sensor(*layout.sensor)
        else:
            self._infer_sensor()

    def _open_text(self) -> SharedFile:
        return self._open_file()

    def _later_lines(self, head_size: int) -> list[str]:
        """Some whole lines from all over the file, after its head."""
        starts = range(head_size, self._file.size, max(PIECE_BYTES, self._file.size // SAMPLE_PIECES))
        pieces = (self._file.read_at(start, PIECE_BYTES) for start in starts)
        return [line for piece in pieces for line in split_lines(piece)[1:-1]]

    def _blocks(self, start: int, size: int) -> Iterator[tuple[int, memoryview]]:
        """Offsets and whole lines."""
        while data := self._file.read_at(start, size):
            stop = len(data)
            if stop == size:
                stop = data.rfind(b"\n") + 1
                stop = data.rfind(b"\r", stop, -1) + 1 or stop
            if not stop:
                raise self._long_line_error()
            yield start, memoryview(data)[:stop]
            start += stop

    def _long_line_error(self) -> RecordingError:
        return RecordingError(
            f"{self.path} has a line longer than the limit of {MAX_LINE_BYTES // 1024} KiB, so it is damaged or not a "
            "list of events; choose another file."
        )

    def _build_index(self, data_start: int) -> Index:
        places: list[tuple[int, int, int]] = []
        edges, rows, line_number = [], 0, self._layout.first_line + 1
        for start, data in self._blocks(data_start, BLOCK_BYTES):
            self._progress(start / self._file.size)
            place, line_count = (start, len(data), line_number), _count_lines(data)
            first = self._first_time(split_lines(bytes(data[:PIECE_BYTES]))[:-1])
            last = self._first_time(split_lines(bytes(data[-PIECE_BYTES:]))[:0:-1])
            # The first block is parsed in any case, so that a small file's count of rows is exact.
            if first is not None and last is not None and places:
                edges.append((first, last))
                places.append(place)
                rows += line_count
            elif len(times := self._without_non_finite(self._parse(*place))[0]):
                edges.append((times[0], times[-1]))
                places.append(place)
                rows += len(times)
            line_number += line_count
        return {
            "places": np.array(places, np.int64),
            "edges": np.array(edges, np.float64).reshape(-1, 2),
            "rows": np.array(rows),
        }

    def _first_time(self, lines: Iterable[str]) -> float | None:
        """Of the first of these lines that is an event."""
        no_event = self._layout.no_event
        for line in lines:
            row = parse_line(line, self._layout.separator, self._parsed_places)
            if row and all(map(math.isfinite, row)) and not (no_event and row[-1] == no_event[1]):
                return row[0]
        return None

    def _read_columns(self, block: int) -> Columns:
        return self._parse(*self._places[block])

    def _parse_lines(self, start: int, size: int, line_number: int) -> Columns:
        layout, data = self._layout, self._file.read_at(start, size)
        columns, unreadable = parse_rows(data, layout.separator, self._parsed_places)
        if unreadable:
            self._report_unreadable(split_lines(data), unreadable, line_number)
        if layout.no_event:
            is_event = columns.pop() != layout.no_event[1]
            columns = [column[is_event] for column in columns]
        t, (x, y, polarity) = columns[0], map(_narrowed, columns[1:])
        return [t.astype(np.float64, copy=False), x, y, polarity <= 0 if layout.is_inverted else polarity]

    def _report_unreadable(self, lines: list[str], unreadable: list[int], line_number: int) -> None:
        if max(map(len, lines)) > MAX_LINE_BYTES:
            raise self._long_line_error()
        if len(unreadable) > 1 + MAX_UNREADABLE_SHARE * len(lines):
            raise RecordingError(
                f"Line {line_number + unreadable[0]:,} of {self.path} ({lines[unreadable[0]][:60]!r}) and "
                f"{len(unreadable) - 1:,} more are not rows of events; save plain numbers, without thousands marks."
            )
        for line in unreadable:
            self._report_loss(f"Line {line_number + line:,} is damaged or incomplete, and was skipped.")


def _narrowed(column: NDArray[Any]) -> NDArray[Any]:
    """As 16-bit integers, if that changes no value. Every later pass is then several times faster."""
    with np.errstate(invalid="ignore"):
        narrow = column.astype(np.int16)
    return narrow if (narrow == column).all() else column


def _count_lines(data: memoryview) -> int:
    letters = np.frombuffer(data, np.uint8)
    return int(np.count_nonzero(letters == LINE_FEED) or np.count_nonzero(letters == RETURN))
