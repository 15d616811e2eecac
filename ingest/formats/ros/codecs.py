"""The encodings of packets of events, decoded many messages at a time.

The layouts are those of ros-event-camera's event_camera_codecs. Times in nanoseconds are rounded down.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from evtrack.events import EVENT_DTYPE, FALLING_EDGE, RISING_EDGE, Events, make_triggers
from evtrack.ingest.formats.prophesee_codecs import count_bits, decode_evt3, put_event, skim_evt3
from evtrack.ingest.formats.ros.messages import START, STOP, TIME_BASE_NS, Batch
from evtrack.ingest.scanned import Decoded, State
from evtrack.jit import cached_njit

TRIGGER, EVT3 = "trigger", "evt3"
WORD_BYTES = {EVT3: 2, "libcaer_cmp": 2, "libcaer": 8, "mono": 8, TRIGGER: 8}
"""The encodings that are read. A message holds a whole number of their words."""
TIME_HIGH, TIME_LOW, COLUMN, ROW, VECTOR_ROW, VECTOR = range(6)
"""The kinds of word in libcaer_cmp."""


def decode_packets(batch: Batch, encoding: str, state: State, is_skim: bool = False) -> Decoded:
    """`state` is EVT 3.0's; the other encodings start afresh in each message. A skim may leave out inner events."""
    data, starts = _join_payloads(*batch, WORD_BYTES[encoding])
    if encoding == EVT3:
        return Decoded(*(skim_evt3 if is_skim else decode_evt3)(data.view("<u2"), state))
    bases_ns = batch.heads[:, TIME_BASE_NS].copy()
    if encoding == "libcaer_cmp":
        return Decoded(_decode_libcaer_cmp(data.view("<u2"), starts, bases_ns))
    events = _decode_64_bit(data.view("<i8"), starts, bases_ns, encoding == "libcaer")
    if encoding == TRIGGER:
        return Decoded(events[:0], make_triggers(events["t_us"], np.where(events["on"], RISING_EDGE, FALLING_EDGE)))
    return Decoded(events)


@cached_njit(nogil=True)
def _join_payloads(
    data: NDArray[np.uint8], heads: NDArray[np.int64], word_bytes: int
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """And the word at which each begins, with one more for the end."""
    starts = np.zeros(len(heads) + 1, np.int64)
    for message in range(len(heads)):
        starts[message + 1] = starts[message] + (heads[message, STOP] - heads[message, START]) // word_bytes
    joined = np.empty(starts[-1] * word_bytes, np.uint8)
    for message in range(len(heads)):
        payload, target = data[heads[message, START] : heads[message, STOP]], joined[starts[message] * word_bytes :]
        # Numba's assignment to a slice is many times slower.
        for index in range(len(payload)):
            target[index] = payload[index]
    return joined, starts


@cached_njit(nogil=True)
def _decode_64_bit(
    words: NDArray[np.int64], starts: NDArray[np.int64], bases_ns: NDArray[np.int64], is_libcaer: bool
) -> Events:
    """libcaer has AEDAT 3.1's records, with a 31-bit clock. mono has nanoseconds, x, y and polarity, from bit 0 up."""
    packed = np.empty(2 * len(words), np.int64)
    for message, base_ns in enumerate(bases_ns):
        base_us, before_us = base_ns // 1000, 0
        for index in range(starts[message], starts[message + 1]):
            low, high = words[index] & 0xFFFFFFFF, words[index] >> 32 & 0xFFFFFFFF
            if is_libcaer:
                if before_us - high > 2**30:
                    base_us += 2**31
                before_us = high
                put_event(packed, index, base_us + high, low >> 17, low >> 2 & 0x7FFF, low >> 1 & 1)
            else:
                put_event(packed, index, (base_ns + low) // 1000, high, high >> 16 & 0x7FFF, high >> 31)
    return packed.view(EVENT_DTYPE)


@cached_njit(nogil=True)
def _decode_libcaer_cmp(words: NDArray[np.uint16], starts: NDArray[np.int64], bases_ns: NDArray[np.int64]) -> Events:
    """Like EVT 3.0 with the axes exchanged, on a clock that begins at each message's time base."""
    count = 0
    for index in range(len(words)):
        word = np.int64(words[index])
        count += (word >> 12 == ROW) + count_bits(word & 0xFF & -np.int64(word >> 12 == VECTOR))
    packed = np.empty(2 * count + 2, np.int64)
    count = 0
    for message, base_ns in enumerate(bases_ns):
        base_us = base_ns // 1000
        high = low = x = vector_y = vector_on = np.int64(0)
        for word in words[starts[message] : starts[message + 1]]:
            kind, payload = np.int64(word) >> 12, np.int64(word) & 0xFFF
            t_us = base_us + (high << 12 | low)
            if TIME_LOW <= kind <= ROW:
                # Without branches, as in `decode_evt3`.
                put_event(packed, count, t_us, x, payload & 0x7FF, payload >> 11)
                count += kind == ROW
                x ^= (x ^ payload & 0x7FF) & -np.int64(kind == COLUMN)
                low ^= (low ^ payload) & -np.int64(kind == TIME_LOW)
            elif kind == TIME_HIGH:
                high = payload
            elif kind == VECTOR_ROW:
                vector_y, vector_on = payload & 0x7FF, payload >> 11
            elif kind == VECTOR:
                rows = payload & 0xFF
                while rows:
                    put_event(packed, count, t_us, x, vector_y + trailing_zeros(rows), vector_on)
                    rows &= rows - 1
                    count += 1
                vector_y = vector_y + 8 & 0x7FFF
    return packed[: 2 * count].view(EVENT_DTYPE)
