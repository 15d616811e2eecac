"""Events as lines of text: the usual exports, also after a trip through a spreadsheet.

Opening only counts the lines and reads the times at each block's ends, so that a straight read parses every line once.
"""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.ingest.columns import SAMPLE_PIECES, WRAPPED_MINUS_ONES
from evtrack.ingest.formats.text_layout import find_layout
from evtrack.ingest.formats.text_rows import LINE_FEED, RETURN, parse_line, parse_rows
from evtrack.ingest.formats.thousands_marks import check_pixels
from evtrack.ingest.index_cache import Index
from evtrack.ingest.shared_file import SharedFile
from evtrack.ingest.spreadsheet import split_cells, split_lines
from evtrack.ingest.tabular import Columns, TabularRecording

BLOCK_BYTES = 2**20
MAX_HEAD_BYTES, MAX_HEAD_LINES = 2**17, 256
LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|.+")
PIECE_BYTES = 2**11
MAX_LINE_BYTES = 2**16
# More unreadable lines than this are not damage, but a layout that was misread.
MAX_UNREADABLE_SHARE = 0.002


class TextRecording(TabularRecording):
    format = "text"
    own_options: ClassVar[tuple[str, ...]] = ("time-unit", "time-jumps", "columns")
    _is_cut = False
    """Whether the text is known to end early."""

    def _open(self) -> None:
        self._file = self._open_text()
        _, first_block = next(self._blocks(0, MAX_HEAD_BYTES))
        head_lines = [line[0] for line in islice(LINE.finditer(first_block), MAX_HEAD_LINES)]
        head = b"".join(head_lines)
        self._layout = layout = find_layout(
            split_lines(head), self._later_text(len(head)), self.options.columns, str(self.path)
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
        self._drop_cut_row()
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

    def _later_text(self, head_size: int) -> bytes:
        """Some whole lines from all over the file, after its head."""
        starts = range(head_size, self._file.size, max(PIECE_BYTES, self._file.size // SAMPLE_PIECES))
        pieces = (self._file.read_at(start, PIECE_BYTES).replace(b"\r", b"\n") for start in starts)
        return b"".join(piece[piece.find(b"\n") + 1 : piece.rfind(b"\n") + 1] for piece in pieces)

    def _drop_cut_row(self) -> None:
        """A file that is cut inside its last number ends with a row that can be read, but is wrong."""
        tail = self._file.read_at(max(0, self._file.size - PIECE_BYTES), PIECE_BYTES)
        if not tail.endswith((b"\n", b"\r")) and (self._is_cut or self._has_lost_digits(split_lines(tail)[-2:])):
            self._file.size -= len(tail.splitlines()[-1])
            self._report_loss("The last line is incomplete, and was skipped.")

    def _has_lost_digits(self, lines: list[str]) -> bool:
        """Whether the second of two rows ends with a time or a polarity that is too short. A pixel cannot show it."""
        separator, places = self._layout.separator, self._layout.places
        rows = [row for line in lines if (row := parse_line(line, separator, places))]
        if len(rows) < 2:
            return False
        before, last = (split_cells(line, separator) for line in lines)
        if places[0] == len(last) - 1:
            # Under the option time-jumps, a time that falls is no sign of damage.
            return rows[1][0] < rows[0][0] and len(last[-1]) < len(before[places[0]]) and not self.options.time_jumps
        return places[3] == len(last) - 1 and rows[1][3] > 1 and rows[1][3] not in WRAPPED_MINUS_ONES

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
        for column in (x, y):
            check_pixels(column, layout.separator, str(self.path))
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
