"""The encodings of events in ROS messages, decoded many messages at a time.

The layouts are those of ros-event-camera's event_camera_codecs. Times in nanoseconds are rounded down.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from evtrack.events import EVENT_DTYPE, FALLING_EDGE, RISING_EDGE, Events, make_triggers
from evtrack.ingest.formats.prophesee_codecs import count_bits, decode_evt3, put_event
from evtrack.ingest.formats.ros.messages import CDR_LIST, ROS1_LIST, Content
from evtrack.ingest.scanned import Decoded, State
from evtrack.jit import cached_njit

TRIGGER, EVT3 = "trigger", "evt3"
WORD_BYTES = {EVT3: 2, "libcaer_cmp": 2, "libcaer": 8, "mono": 8, TRIGGER: 8, ROS1_LIST: 13, CDR_LIST: 1}
"""The encodings that are read. A message holds a whole number of their words."""
ROS1_EVENT = np.dtype([("x", "<u2"), ("y", "<u2"), ("s", "<u4"), ("ns", "<u4"), ("on", "u1")])
TIME_HIGH, TIME_LOW, COLUMN, ROW, VECTOR_ROW, VECTOR = range(6)
"""The kinds of word in libcaer_cmp."""


def join(contents: list[Content], encoding: str) -> bytes:
    """The messages' data, as `decode` takes it. None may be empty."""
    if encoding == CDR_LIST:
        # Each list ends with a polarity byte, so three more make it whole words.
        return b"\0\0\0".join([*(content.data for content in contents), b""])
    return b"".join([content.data for content in contents])


def decode(data: bytes, contents: list[Content], encoding: str, state: State) -> Decoded:
    """The messages' events and triggers. `state` is EVT 3.0's; the other encodings start afresh in each message."""
    if encoding == CDR_LIST:
        starts = np.cumsum([0, *((len(content.data) + 3) // 16 for content in contents)])
        return Decoded(_decode_cdr_lists(np.frombuffer(data, "<u4"), starts))
    if encoding == ROS1_LIST:
        return Decoded(_decode_ros1_lists(np.frombuffer(data, ROS1_EVENT)))
    if encoding == EVT3:
        return Decoded(*decode_evt3(np.frombuffer(data, "<u2"), state))
    starts = np.cumsum([0, *(len(content.data) // WORD_BYTES[encoding] for content in contents)])
    bases_ns = np.array([content.time_base_ns for content in contents], np.uint64).view(np.int64)
    if encoding == "libcaer_cmp":
        return Decoded(_decode_libcaer_cmp(np.frombuffer(data, "<u2"), starts, bases_ns))
    events = _decode_64_bit(np.frombuffer(data, "<i8"), starts, bases_ns, encoding == "libcaer")
    if encoding == TRIGGER:
        return Decoded(events[:0], make_triggers(events["t_us"], np.where(events["on"], RISING_EDGE, FALLING_EDGE)))
    return Decoded(events)


@cached_njit(nogil=True)
def _decode_ros1_lists(records: NDArray[np.void]) -> Events:
    packed = np.empty(2 * len(records), np.int64)
    for index in range(len(records)):
        record = records[index]
        t_us = np.int64(record["s"]) * 1_000_000 + np.int64(record["ns"]) // 1000
        put_event(packed, index, t_us, np.int64(record["x"]), np.int64(record["y"]), np.int64(record["on"] != 0))
    return packed.view(EVENT_DTYPE)


@cached_njit(nogil=True)
def _decode_cdr_lists(words: NDArray[np.uint32], starts: NDArray[np.int64]) -> Events:
    """An event takes four words: y, seconds, nanoseconds and polarity. Its x shares the word before with a polarity,
    except in a message's first event, where it comes before y."""
    packed = np.empty(2 * starts[-1], np.int64)
    for message in range(len(starts) - 1):
        for index in range(starts[message], starts[message + 1]):
            place = np.int64(words[4 * index])
            x, y = (place, place >> 16) if index == starts[message] else (np.int64(words[4 * index - 1]) >> 16, place)
            t_us = np.int64(words[4 * index + 1]) * 1_000_000 + np.int64(words[4 * index + 2]) // 1000
            put_event(packed, index, t_us, x, y & 0xFFFF, np.int64(words[4 * index + 3] & 0xFF != 0))
    return packed.view(EVENT_DTYPE)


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
