"""Formats without an index. One pass notes the decoder's state before each block, and that is a place to seek to."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from evtrack.events import TRIGGER_DTYPE, Events, Triggers
from evtrack.ingest.index_cache import Index
from evtrack.ingest.recording import Recording
from evtrack.ingest.sensors import KNOWN_SENSORS, infer_sensor
from evtrack.ingest.shared_file import SharedFile

State: TypeAlias = NDArray[np.int64]
"""A decoder's whole memory; the first entry is its position, in one file the byte offset."""

# A disk or a copy that fails leaves zeros, which would otherwise read as events at pixel (0, 0) and time zero.
MIN_ZEROED_RUN = 16
# A small file's events are kept from the pass. For a large one, fresh memory costs more than decoding again.
MAX_KEPT_FILE_BYTES, MAX_KEPT_BYTES = 2**22, 2**24


class Decoded(NamedTuple):
    events: Events
    triggers: Triggers = np.zeros(0, TRIGGER_DTYPE)
    frames: Sequence[tuple[int, int, int]] = ()
    """Each one's time, and two numbers by which the reader finds it."""
    is_head: bool = False
    """Whether a survey saw only the block's first events. The block then lasts until the next one begins."""


def _may_have_zero_run(data: NDArray[np.uint8], run_bytes: int) -> bool:
    """A quick test on whole 64-bit words, of which such a run of at least 32 bytes covers all but one."""
    is_zero, span = data[: len(data) // 8 * 8].view(np.uint64) == 0, run_bytes // 8 - 2
    return bool((is_zero[:-span] & is_zero[span:]).any())


class ScannedRecording(Recording):
    likely_sensors: ClassVar[Sequence[tuple[int, int]]] = KNOWN_SENSORS

    @cached_property
    def _file(self) -> SharedFile:
        return self._open_file()

    @property
    def _end(self) -> int:
        """The position at which the state has passed everything."""
        return self._file.size

    def _check_whole(self) -> None:
        """Raises OSError if the file has been cut since it was opened."""
        self._file.check_whole()

    @abstractmethod
    def _decode(self, state: State) -> Decoded:
        """The next block. It advances `state`, at least by a byte."""

    def _survey(self, state: State, needs_all: bool) -> Decoded:
        """As `_decode`, for the index: the triggers and frames, and unless it `needs_all`, the first and last event."""
        return self._decode(state)

    def _scan(self, state: State, sensor: tuple[int, int] | None) -> None:
        """Call from `_open`. Without `sensor`, the size is inferred from the events."""
        self._kept: list[Events] = []
        self._resources.callback(self._kept.clear)
        self._index = index = self._cached(lambda: self._build_index(state, sensor is None))
        if sensor is None and self.options.sensor is None:
            largest_x, largest_y = index["largest"].tolist()
            width, height, assumption = infer_sensor(largest_x, largest_y, self.likely_sensors)
            sensor = width, height
            self._note(assumption)
        self._set_sensor(*(sensor or (0, 0)))
        self._set_blocks(index["spans_us"])
        self._set_frames(index["frames"][:, 0], index["frames"][:, 3])

    def _build_index(self, state: State, needs_extent: bool) -> Index:
        size = self._end
        states, spans_us, frames, triggers, trigger_blocks = [], [], [], [np.zeros(0, TRIGGER_DTYPE)], []
        largest, is_open_ended = np.zeros(2, np.int64), False
        room_bytes = MAX_KEPT_BYTES if self._size_bytes < MAX_KEPT_FILE_BYTES else 0
        while state[0] < size:
            self._progress(state[0] / size)
            before = state.copy()
            events, found_triggers, found_frames, is_head = self._survey(state, needs_extent or room_bytes > 0)
            if len(events):
                states.append(before)
                times_us = events["t_us"]
                spans_us.append([times_us.item(0), times_us.item(-1)])
                if is_open_ended:
                    spans_us[-2][1] = max(spans_us[-2][1], spans_us[-1][0])
                is_open_ended = is_head
            if len(events) and room_bytes > 0:
                events.flags.writeable = False
                self._kept.append(events)
                room_bytes -= events.nbytes
            if len(events) and needs_extent:
                largest = np.maximum(largest, (events["x"].max(), events["y"].max()))
            frames += [(*frame, len(states) - 1) for frame in found_frames]
            if len(found_triggers):
                triggers.append(found_triggers)
                trigger_blocks += [len(states) - 1] * len(found_triggers)
        return {
            "states": np.array(states, np.int64).reshape(-1, len(state)),
            "spans_us": np.array(spans_us, np.int64),
            "last_state": state,
            "largest": largest,
            "frames": np.array(frames, np.int64).reshape(-1, 4),
            "triggers": np.concatenate(triggers),
            "trigger_blocks": np.array(trigger_blocks, np.intp),
        }

    def _read_block(self, block: int) -> Events:
        if block < len(self._kept):
            self._check_whole()
            return self._kept[block]
        return self._decode(self._index["states"][block].copy()).events

    def _read_triggers(self) -> tuple[Triggers, NDArray[np.intp]]:
        return self._index["triggers"], self._index["trigger_blocks"]

    def _records(self, state: State, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        """The next fixed-size records, which advances `state`. A last one that is cut short is reported."""
        data = np.frombuffer(self._file.read_at(state[0], count * dtype.itemsize), np.uint8)
        if len(data) % dtype.itemsize:
            self._report_loss("The file is cut inside its last record.")
        state[0] += max(1, len(data))
        return data[: len(data) - len(data) % dtype.itemsize].view(dtype)

    def _without_zeroed(self, records: NDArray[Any], state: State) -> NDArray[Any]:
        """`records`, which end at `state`, less any run of zero bytes and the torn record at each end of it."""
        data, size = records.view(np.uint8), records.itemsize
        if not _may_have_zero_run(data, MIN_ZEROED_RUN * size):
            return records
        is_zero, intact = ~data.reshape(-1, size).any(axis=1), np.ones(len(records), bool)
        for first, stop in np.flatnonzero(np.diff(is_zero, prepend=False, append=False)).reshape(-1, 2).tolist():
            if stop - first >= MIN_ZEROED_RUN:
                intact[max(0, first - 1) : stop + 1] = False
                start, end = (int(state[0]) - (len(records) - edge) * size for edge in (first, stop))
                self._report_loss(f"Bytes {start:,} to {end:,} are zeroed, and were skipped.")
        return records[intact]
