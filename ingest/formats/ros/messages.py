"""The fields of serialised messages, read many messages at a time.

ROS 1 packs little-endian numbers. ROS 2's CDR begins with four bytes that give the byte order, and aligns each number
to its size, counted from after those.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evtrack.ingest.formats.ros.definitions import Layout
from evtrack.ingest.formats.ros.storage import (
    DAMAGE,
    MAX_CHUNK_BYTES,
    MIN_ZEROED_BYTES,
    Messages,
    decompress,
    gather,
    is_zeroed,
    number_at,
)
from evtrack.jit import cached_njit

# Columns of the heads. These hold the fields of the same meaning, or zero if the message has none.
SECONDS, NANOSECONDS, WIDTH, HEIGHT, SEQUENCE, TIME_BASE_NS, IS_BIG_ENDIAN, COUNT, UNUSED = range(9)
FIELD_COLUMNS = {
    "header.stamp.sec": SECONDS,
    "header.stamp.nanosec": NANOSECONDS,
    "width": WIDTH,
    "height": HEIGHT,
    "seq": SEQUENCE,
    "time_base": TIME_BASE_NS,
    "is_bigendian": IS_BIG_ENDIAN,
}
# When it was recorded; where its encoding's name and its array begin and end; where CDR counts from; and whether
# its numbers are big-endian.
LOG_NS, ENCODING_START, ENCODING_STOP, START, STOP, ORIGIN, IS_SWAPPED, COLUMNS = range(9, 17)
CDR_PREFIX_BYTES = 4
# Some writers pad a message to a multiple of four or eight bytes.
MAX_PADDING_BYTES = 7
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Batch(NamedTuple):
    """Messages of one topic. Each has content, and one that was cut is as long as its whole elements."""

    data: NDArray[np.uint8]
    heads: NDArray[np.int64]
    """(messages, COLUMNS)."""

    def encoding(self, number: int) -> str:
        start, stop = self.heads[number, ENCODING_START : ENCODING_STOP + 1]
        return self.data[start:stop].tobytes().decode("latin-1")


class Parser:
    def __init__(self, layout: Layout, is_packed: bool, encoding: str = "", word_bytes: int = 1) -> None:
        """`is_packed` if the recorder compressed each message. With an `encoding`, any other counts as damage."""
        self._is_packed = is_packed
        steps = [
            (0, ENCODING_START if name == "encoding" else UNUSED)
            if type_name == "string"
            else (np.dtype(type_name).itemsize, FIELD_COLUMNS.get(name, UNUSED))
            for name, type_name in layout.head
        ]
        first_ends = [layout.place_element(start)[-1] for start in range(8)]
        self._plan = (
            np.array([*steps, (4, COUNT)], np.int64),
            np.array(first_ends) - np.arange(8),
            layout.place_element(first_ends[0])[-1] - first_ends[0],
            np.frombuffer(encoding.encode(), np.uint8),
            word_bytes,
            layout.is_cdr,
            layout.kind == "image",
        )

    def parse(self, messages: Messages, channels: Collection[int]) -> tuple[Batch, int]:
        """Those on these channels, and how many were left out for damage."""
        if self._is_packed:
            messages = gather(_unpacked(messages.of(channels)))
        heads, damaged = _read_heads(*messages, np.array(channels, np.int64), *self._plan)
        return Batch(messages.data, heads), damaged


def _unpacked(messages: list[tuple[int, int, bytes]]) -> Iterator[tuple[int, int, bytes]]:
    room = MAX_CHUNK_BYTES
    for channel, log_ns, content in messages:
        # One that stays packed is then found to be damaged.
        with suppress(*DAMAGE):
            content = decompress(content, b"zstd", room)
            room -= len(content)
        yield channel, log_ns, content


@cached_njit(nogil=True)
def _read_heads(
    data: NDArray[np.uint8],
    rows: NDArray[np.int64],
    channels: NDArray[np.int64],
    steps: NDArray[np.int64],
    first_sizes: NDArray[np.int64],
    stride: int,
    encoding: NDArray[np.uint8],
    word_bytes: int,
    is_cdr: bool,
    is_image: bool,
) -> tuple[NDArray[np.int64], int]:
    """`first_sizes` are those of the array's first element, by its offset modulo eight. Later ones take `stride`."""
    heads, count, damaged = np.zeros((len(rows), COLUMNS), np.int64), 0, 0
    for row in range(len(rows)):
        channel, log_ns, start, stop, whole_stop = rows[row]
        if channel not in channels:
            continue
        head = heads[count]
        head[LOG_NS] = log_ns
        is_intact = _read_fields(head, data, start, stop, steps, is_cdr)
        first_size = first_sizes[(head[START] - head[ORIGIN]) % 8]
        size = first_size + (head[COUNT] - 1) * stride if head[COUNT] else 0
        is_intact &= 0 <= whole_stop - head[START] - size <= MAX_PADDING_BYTES and not size % word_bytes
        if is_intact and head[START] + size > stop:
            head[COUNT] = 0 if is_image else max(0, (stop - head[START] - first_size) // stride + 1)
            size = stop - head[START] - (stop - head[START]) % word_bytes
        head[STOP] = head[START] + size
        if is_intact and head[COUNT] and size and not is_image:
            name = data[head[ENCODING_START] : head[ENCODING_STOP]]
            # A zeroed stretch may begin just before the message's end.
            is_intact = not (head[IS_BIG_ENDIAN] or is_zeroed(data[head[START] : head[STOP] + MIN_ZEROED_BYTES - 1]))
            is_intact &= not len(encoding) or _are_equal(name, encoding)
        damaged += not is_intact and stop == whole_stop
        count += is_intact and head[COUNT] > 0 and size > 0
    return heads[:count], damaged


@njit(inline="always")
def _read_fields(
    head: NDArray[np.int64], data: NDArray[np.uint8], start: int, stop: int, steps: NDArray[np.int64], is_cdr: bool
) -> bool:
    """A step is a number's size, or zero for a string, and its column. Returns whether they all fit before `stop`."""
    if is_cdr and (start + CDR_PREFIX_BYTES > stop or data[start] or data[start + 1] > 1):
        return False
    head[IS_SWAPPED] = is_cdr and not data[start + 1]
    head[ORIGIN] = place = start + CDR_PREFIX_BYTES * is_cdr
    for step in range(len(steps)):
        size, column = steps[step, 0] or 4, steps[step, 1]
        place += (head[ORIGIN] - place & size - 1) * is_cdr
        if place + size > stop:
            return False
        number = (
            number_at(data[place : place + size][::-1], 0, size) if head[IS_SWAPPED] else number_at(data, place, size)
        )
        place += size
        head[column] = number
        if not steps[step, 0]:
            if column == ENCODING_START:
                # CDR counts a string's closing zero.
                head[ENCODING_START], head[ENCODING_STOP] = place, place + number - is_cdr
            place += number
    head[START] = place
    return True


@njit(inline="always")
def _are_equal(left: NDArray[Any], right: NDArray[Any]) -> bool:
    """Without the array that `==` would allocate."""
    is_equal = len(left) == len(right)
    for index in range(min(len(left), len(right))):
        is_equal &= left[index] == right[index]
    return is_equal
