"""Events that a program already holds: a structured array, or an iterator of them."""

import threading
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from evtrack.errors import RecordingError, SettingsError
from evtrack.events import EARLIEST_US, Events
from evtrack.ingest.columns import match_names, unit_in
from evtrack.ingest.live.event_buffer import EventBuffer
from evtrack.ingest.options import NeedsOption, ReadOptions
from evtrack.ingest.recording import Recording, no_progress
from evtrack.ingest.tabular import BLOCK_ROWS, Columns, TabularRecording, block_edge_rows

# So many events of an iterator are gathered, at most, to learn their time unit.
MAX_GATHERED_EVENTS = 2**22


class ArrayRecording(TabularRecording):
    """Checked, repaired and asked about like a table in a file. The caller's array is never changed."""

    format = "array"

    def __init__(self, table: NDArray[Any], options: ReadOptions) -> None:
        self._table = table
        super().__init__(Path("the array"), options, no_progress)

    def __reduce__(self) -> tuple[Callable[[], Recording], tuple[()]]:
        return partial(ArrayRecording, self._table, self.options), ()

    def _open(self) -> None:
        table = self._table
        fields = table.dtype.names if isinstance(table, np.ndarray) and table.ndim == 1 else None
        names = self.options.datasets or [(fields or ())[place] for place in match_names(fields or ()) or ()]
        if not fields or not names or not all(name in fields and table.dtype[name].kind in "biuf" for name in names):
            raise RecordingError(
                "The events are not a one-dimensional structured array with numbers for time, x, y and polarity; "
                'name its fields t, x, y and p, or pass datasets="T,X,Y,P".'
            )
        self._columns = [table[name] for name in names]
        self._set_times(self._columns[0][block_edge_rows(len(table))], len(table), unit_in(names[0]))
        self._infer_sensor()

    @cached_property
    def _size_bytes(self) -> int:
        return int(getattr(self._table, "nbytes", 0))

    def _stored_files(self) -> list[Path]:
        return []

    def _read_columns(self, block: int) -> Columns:
        return [column[block * BLOCK_ROWS : (block + 1) * BLOCK_ROWS] for column in self._columns]


class ChunkSource(EventBuffer):
    """An iterator of arrays, read only as far as it is needed. It can go back only as far as a live source."""

    is_live = False

    def __init__(self, chunks: Iterable[NDArray[Any]], options: ReadOptions) -> None:
        if not options.sensor:
            raise SettingsError("An iterator's sensor cannot be inferred; pass its size, such as sensor=(346, 260).")
        super().__init__(*options.sensor)
        self.assumptions: list[str] = []
        self._unread, self._options, self._pulling = iter(chunks), options, threading.Lock()
        self._settle_unit()
        self._pull()

    def events(self, start_us: int | None = None, end_us: int | None = None) -> Iterator[Events]:
        self._check_open()
        return self._pulled(EARLIEST_US if start_us is None else start_us, end_us)

    def __str__(self) -> str:
        return "the iterator"

    def reaches(self, t_us: int) -> bool:
        while not super().reaches(t_us) and self._pull():
            pass
        return super().reaches(t_us)

    def close(self) -> None:
        self.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _settle_unit(self) -> None:
        """Reads ahead until the events rule out the other units, as one short array seldom does."""
        ahead: list[NDArray[Any]] = []
        doubt = None
        # The iterator may fill the same array again.
        while more := list(map(copy, islice(self._unread, max(1, len(ahead))))):
            ahead += more
            try:
                with ArrayRecording(np.concatenate(ahead) if ahead[1:] else ahead[0], self._options) as piece:
                    if piece.t_first_us is not None:
                        self.assumptions, doubt = piece.assumptions, None
                    if piece.t_first_us != piece.t_last_us:
                        self._options = replace(self._options, time_unit=piece.time_unit)
                        break
            except NeedsOption as error:
                doubt = error
                if sum(map(len, ahead)) > MAX_GATHERED_EVENTS:
                    break
        if doubt:
            raise doubt
        self._unread = chain(ahead, self._unread)

    def _pulled(self, start_us: int, end_us: int | None) -> Iterator[Events]:
        if self.t_origin_us is not None and max(start_us, self.t_origin_us) < (self.t_first_us or 0):
            raise SettingsError("Those events of the iterator are no longer kept; pass one array, or a file.")
        while end_us is None or start_us < end_us:
            # The newest time is complete only once a later event has come, or none can.
            has_ended = (self.t_last_us is None or self.t_last_us <= start_us) and not self._pull()
            stop_us = (self.t_last_us or 0) + has_ended
            yield from self._chunks(start_us, stop_us if end_us is None else min(stop_us, end_us))
            if has_ended:
                return
            start_us = max(start_us, stop_us)

    def _pull(self) -> bool:
        """Takes in the next array that has events. Returns False if there is none."""
        with self._pulling:
            for chunk in self._unread:
                with ArrayRecording(chunk, self._options) as piece:
                    if piece.t_first_us is None:
                        continue
                    if self.t_last_us is not None and piece.t_first_us < self.t_last_us:
                        raise RecordingError("The iterator's arrays are not in time order; sort the events by time.")
                    for events in piece.events():
                        self.add_events(events, 0)
                return True
        return False
