"""N-MNIST and N-Caltech101: no header, and five bytes an event: x, y, then polarity and a 23-bit time, big-endian."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evtrack.events import make_events
from evtrack.ingest.scanned import Decoded, ScannedRecording, State

RECORD_DTYPE = np.dtype([("x", "u1"), ("y", "u1"), ("high", "u1"), ("low", ">u2")])
BLOCK_RECORDS = 2**17
# A record in this row is no event: it moves the clock on, as the datasets' own reader has it.
OVERFLOW_ROW, OVERFLOW_US = 240, 2**13
MIN_RECORDS = 8


def is_nmnist(head: bytes) -> bool:
    """Whether the bytes, so read, give a clock that keeps rising, and pixels that vary."""
    records = np.frombuffer(head, RECORD_DTYPE, len(head) // RECORD_DTYPE.itemsize)
    if len(records) < MIN_RECORDS or records["y"].max() > OVERFLOW_ROW or not np.ptp(records["x"]):
        return False
    steps_us = np.diff(_times_us(records, 0))
    return bool(np.mean(steps_us < 0) < 0.02 and np.mean(steps_us > 0) > 0.1)


def _times_us(records: NDArray[Any], overflows: int) -> NDArray[np.int64]:
    stored_us = (records["high"].astype(np.int64) & 0x7F) << 16 | records["low"]
    return stored_us + OVERFLOW_US * (overflows + np.cumsum(records["y"] == OVERFLOW_ROW))


class NmnistRecording(ScannedRecording):
    format = "N-MNIST"
    likely_sensors = ((34, 34), (240, 180))

    def _open(self) -> None:
        self._note("The file has no header; its bytes fit the layout of N-MNIST and N-Caltech101.")
        self._scan(np.zeros(2, np.int64), None)

    def _decode(self, state: State) -> Decoded:
        records = self._without_zeroed(self._records(state, RECORD_DTYPE, BLOCK_RECORDS), state)
        events = make_events(_times_us(records, int(state[1])), records["x"], records["y"], records["high"] >> 7)
        is_event = records["y"] != OVERFLOW_ROW
        state[1] += np.count_nonzero(~is_event)
        return Decoded(events[is_event])
