"""The encodings of packets of events, decoded many messages at a time.

The layouts are those of ros-event-camera's event_camera_codecs. Times in nanoseconds are rounded down.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from evtrack.events import EVENT_DTYPE, FALLING_EDGE, RISING_EDGE, Events, make_triggers
from evtrack.ingest.formats.prophesee_codecs import decode_evt3_spans, put_event
from evtrack.ingest.formats.ros.messages import START, STOP, TIME_BASE_NS, Batch
from evtrack.ingest.formats.word_lanes import LANES, Kinds, count_words, fill_lanes, put_singles, read_lane
from evtrack.ingest.scanned import Decoded, State
from evtrack.jit import cached_njit

TRIGGER, EVT3 = "trigger", "evt3"
WORD_BYTES = {EVT3: 2, "libcaer_cmp": 2, "libcaer": 8, "mono": 8, TRIGGER: 8}
"""The encodings that are read. A message holds a whole number of their words."""
TIME_HIGH, TIME_LOW, COLUMN, ROW, VECTOR_ROW, VECTOR = range(6)
"""The kinds of word in libcaer_cmp."""
LIBCAER_KINDS = Kinds(high=TIME_HIGH, low=TIME_LOW, line=COLUMN, event=ROW)


def decode_packets(batch: Batch, encoding: str, state: State, is_skim: bool = False) -> Decoded:
    """`state` is EVT 3.0's; the other encodings start afresh in each message. A skim may leave out inner events."""
    spans = batch.heads[:, START : STOP + 1].copy()
    if encoding == EVT3:
        return Decoded(*decode_evt3_spans(batch.data, spans, state, is_skim))
    bases_ns = batch.heads[:, TIME_BASE_NS].copy()
    if encoding == "libcaer_cmp":
        packed = np.empty(2 * count_words(batch.data, spans, LIBCAER_KINDS)[0], np.int64)
        count = _decode_libcaer_cmp(batch.data, spans, bases_ns, packed, np.empty(LANES, np.int64))
        return Decoded(packed[: 2 * count].view(EVENT_DTYPE))
    events = _decode_64_bit(batch.data, spans, bases_ns, encoding == "libcaer")
    if encoding == TRIGGER:
        return Decoded(events[:0], make_triggers(events["t_us"], np.where(events["on"], RISING_EDGE, FALLING_EDGE)))
    return Decoded(events)


@cached_njit(nogil=True)
def _decode_64_bit(
    data: NDArray[np.uint8], spans: NDArray[np.int64], bases_ns: NDArray[np.int64], is_libcaer: bool
) -> Events:
    """libcaer has AEDAT 3.1's records, with a 31-bit clock. mono has nanoseconds, x, y and polarity, from bit 0 up."""
    packed, count = np.empty((spans[:, 1].sum() - spans[:, 0].sum()) // 4, np.int64), 0
    for message, base_ns in enumerate(bases_ns):
        base_us, before_us = base_ns // 1000, 0
        for word in data[spans[message, 0] : spans[message, 1]].view(np.int64):
            low, high = word & 0xFFFFFFFF, word >> 32 & 0xFFFFFFFF
            if is_libcaer:
                if before_us - high > 2**30:
                    base_us += 2**31
                before_us = high
                put_event(packed, count, base_us + high, low >> 17, low >> 2 & 0x7FFF, low >> 1 & 1)
            else:
                put_event(packed, count, (base_ns + low) // 1000, high, high >> 16 & 0x7FFF, high >> 31)
            count += 1
    return packed.view(EVENT_DTYPE)


@cached_njit(nogil=True, _nrt=False)
def _decode_libcaer_cmp(
    data: NDArray[np.uint8],
    spans: NDArray[np.int64],
    bases_ns: NDArray[np.int64],
    packed: NDArray[np.int64],
    lanes: NDArray[np.int64],
) -> int:
    """Like EVT 3.0 with the axes exchanged, on a clock that begins at each message's time base. Returns the count."""
    count = 0
    for message, base_ns in enumerate(bases_ns):
        start, stop = spans[message, 0], spans[message, 1]
        high = low = x = vector_y = vector_on = np.int64(0)
        while start < stop:
            base_us = base_ns // 1000 + (high << 12)
            taken, singles, others, low, x = fill_lanes(
                lanes, np.int64(data.ctypes.data) + start, (stop - start) >> 1, LIBCAER_KINDS, high, low, x
            )
            while others:
                before = others - 1 & ~others
                count = put_singles(packed, count, lanes, singles & before, base_us, True)
                kind, payload, lane_low, column = read_lane(lanes, trailing_zeros(others))
                singles, others = singles & ~before, others & others - 1
                if kind == VECTOR_ROW:
                    vector_y, vector_on = payload & 0x7FF, payload >> 11
                elif kind == VECTOR:
                    rows = payload & 0xFF
                    while rows:
                        put_event(packed, count, base_us + lane_low, column, vector_y + trailing_zeros(rows), vector_on)
                        rows &= rows - 1
                        count += 1
                    vector_y = vector_y + 8 & 0x7FFF
            count = put_singles(packed, count, lanes, singles, base_us, True)
            start += 2 * min(taken + 1, LANES)
            if taken < LANES:
                kind, payload, _, _ = read_lane(lanes, taken)
                high, low = (payload, low) if kind == TIME_HIGH else (high, payload)
    return count
