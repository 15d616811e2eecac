"""Event Stream 2 (.es), from DVS and ATIS sensors: each event is a time step, flags and two coordinates."""

import struct

import numpy as np
from numpy.typing import NDArray

from evtrack.errors import RecordingError
from evtrack.events import EVENT_DTYPE, Events
from evtrack.ingest.scanned import Decoded, ScannedRecording, State
from evtrack.jit import cached_njit

HEADER = struct.Struct("<12sBBBBHH")
DVS, ATIS = 1, 2
BLOCK_BYTES = 2**20
EVENT_BYTES = 5


@cached_njit(nogil=True)
def decode_event_stream(
    data: NDArray[np.uint8], t_us: int, is_atis: bool, height: int, events: Events
) -> tuple[int, int, int]:
    """Fills `events`. Returns how many, the bytes used, and the time reached."""
    count = position = 0
    while position < len(data):
        first = int(np.int64(data[position]))
        if first >= (0xFC if is_atis else 0xFE):
            t_us += 63 * (first & 3) if is_atis else 127 * (first & 1)
            position += 1
            continue
        if position + EVENT_BYTES > len(data):
            break
        t_us += first >> 2 if is_atis else first >> 1
        # An ATIS also reports exposure measurements, which are not events.
        if not (is_atis and first & 1):
            event = events[count]
            event["t_us"], event["on"] = t_us, (first >> 1 if is_atis else first) & 1
            event["x"] = np.int64(data[position + 1]) | np.int64(data[position + 2]) << 8
            event["y"] = height - 1 - (np.int64(data[position + 3]) | np.int64(data[position + 4]) << 8)
            count += 1
        position += EVENT_BYTES
    return count, position, t_us


class EventStreamRecording(ScannedRecording):
    format = "Event Stream"

    def _open(self) -> None:
        with self.path.open("rb") as file:
            _, major, _, _, self._kind, width, self._rows = HEADER.unpack(
                file.read(HEADER.size).ljust(HEADER.size, b"\0")
            )
        if major != 2 or self._kind not in (DVS, ATIS):
            raise RecordingError(f"{self.path} is not a DVS or ATIS Event Stream of version 2; convert it to one.")
        self._set_sensor(width, self._rows)
        if self._kind == ATIS:
            self._leave_unread("any exposure measurements")
        self._note("Rows are mirrored, as Event Stream counts them from the bottom.")
        self._scan(np.array([HEADER.size, 0], np.int64), (width, self._rows))

    def _decode(self, state: State) -> Decoded:
        data = np.frombuffer(self._file.read_at(state[0], BLOCK_BYTES), np.uint8)
        events = np.zeros(len(data) // EVENT_BYTES, EVENT_DTYPE)
        count, used, state[1] = decode_event_stream(data, int(state[1]), self._kind == ATIS, self._rows, events)
        if len(data) < BLOCK_BYTES and used < len(data):
            self._report_loss("The file is cut inside its last event.")
            used = len(data)
        state[0] += max(1, used)
        return Decoded(events[:count])
