"""Messages that list their events' x, y, time and polarity. Times in nanoseconds are rounded down."""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from evtrack.events import EVENT_DTYPE, Events, join_events
from evtrack.ingest.checks import pack
from evtrack.ingest.formats.ros.definitions import Layout
from evtrack.ingest.formats.ros.messages import COUNT, IS_SWAPPED, ORIGIN, START, Batch
from evtrack.ingest.formats.word_lanes import shuffle
from evtrack.jit import cached_njit

# Of dvs_msgs, and of the packages that copy it.
USUAL_EVENT = (("x", "uint16"), ("y", "uint16"), ("s", "int32"), ("ns", "uint32"), ("on", "uint8"))
EVENT_BYTES, CDR_EVENT_BYTES = 13, 16
"""In CDR, each event but the first has a byte of padding before x, and two after y."""
LANES = 8
# For 32-bit numbers, this factor and shift divide by 1,000.
THOUSANDTH_FACTOR, THOUSANDTH_SHIFT = 274_877_907, 38


def decode_lists(batch: Batch, layout: Layout) -> Events:
    if layout.element == USUAL_EVENT and not np.count_nonzero(batch.heads[:, IS_SWAPPED]):
        return _decode_usual(*batch, layout.is_cdr)
    return decode_any_layout(batch, layout)


def decode_any_layout(batch: Batch, layout: Layout) -> Events:
    pieces = []
    for origin, start, count, is_swapped in batch.heads[:, [ORIGIN, START, COUNT, IS_SWAPPED]].tolist():
        *firsts, first_end = layout.place_element(start - origin)
        *seconds, second_end = layout.place_element(first_end)
        fields = {}
        for (name, type_name), first, second in zip(layout.element, firsts, seconds, strict=True):
            # Seconds are unsigned in ROS 1, and never negative in ROS 2.
            dtype = np.dtype("uint32" if (name, type_name) == ("s", "int32") else type_name).newbyteorder(
                ">" if is_swapped else "<"
            )
            fields[name] = values = np.empty(count, np.int64 if name else dtype)
            values[:1] = np.ndarray(1, dtype, batch.data, origin + first)
            if count > 1:
                values[1:] = np.ndarray(count - 1, dtype, batch.data, origin + second, second_end - first_end)
        t_us = fields["us"] if "us" in fields else fields["s"] * 1_000_000 + fields["ns"] // 1000
        pieces.append(pack([t_us, fields["x"], fields["y"], fields["on"]], 0, 0)[0])
    return join_events(pieces)


@cached_njit(nogil=True)
def _decode_usual(data: NDArray[np.uint8], heads: NDArray[np.int64], is_cdr: bool) -> Events:
    total = heads[:, COUNT].sum()
    # A single event is written to all lanes, and the surplus overwritten or left off.
    packed, stride = np.empty(2 * (total + LANES), np.int64), CDR_EVENT_BYTES if is_cdr else EVENT_BYTES
    target = np.int64(packed.ctypes.data)
    for message in range(len(heads)):
        end, count, done = np.int64(data.ctypes.data) + heads[message, START] + EVENT_BYTES, heads[message, COUNT], 1
        _put_events(target, end, 0, 0)
        while done + LANES <= count:
            _put_events(target + 16 * done, end + stride * done, stride, 2 * is_cdr)
            done += LANES
        for last in range(done, count):
            _put_events(target + 16 * last, end + stride * last, 0, 2 * is_cdr)
        target += 16 * count
    return packed[: 2 * total].view(EVENT_DTYPE)


@intrinsic
def _put_events(typing_context: Any, target_address: Any, end_address: Any, stride: Any, padding_bytes: Any) -> Any:
    """LANES events as one vector, which the compiler does not manage for records of 13 bytes.

    It loads the 16 bytes that end with each event's polarity. They begin within the message, whose count comes first.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, end, stride, padding_bytes = arguments
        word = ir.IntType(64)
        pair, vector = ir.VectorType(word, 2), ir.VectorType(word, LANES)

        pick = partial(shuffle, builder)

        def bits(words: Any, first: Any, count: int) -> Any:
            shifts = vector(first) if isinstance(first, int) else first
            return builder.and_(builder.lshr(words, shifts), vector(2**count - 1))

        starts = (builder.add(builder.sub(end, word(16)), builder.mul(stride, word(lane))) for lane in range(LANES))
        loaded = [builder.load(builder.inttoptr(start, pair.as_pointer()), align=1, typ=pair) for start in starts]
        while len(loaded) > 2:
            loaded = [pick(a, b, range(2 * a.type.count)) for a, b in zip(loaded[::2], loaded[1::2], strict=True)]
        low, high = (pick(loaded[0], loaded[1], range(half, 2 * LANES, 2)) for half in (0, 1))
        x_bit = builder.insert_element(vector(0), builder.sub(word(24), builder.mul(padding_bytes, word(8))), word(0))
        seconds = builder.or_(bits(low, 56, 8), builder.shl(bits(high, 0, 24), vector(8)))
        microseconds = bits(builder.mul(bits(high, 24, 32), vector(THOUSANDTH_FACTOR)), THOUSANDTH_SHIFT, 32)
        t_us = builder.add(builder.mul(seconds, vector(1_000_000)), microseconds)
        on = builder.select(builder.icmp_unsigned("!=", bits(high, 56, 8), vector(0)), vector(2**32), vector(0))
        rest = builder.or_(bits(low, pick(x_bit, x_bit, [0] * LANES), 32), on)
        events = pick(t_us, rest, [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)])
        builder.store(events, builder.inttoptr(target, events.type.as_pointer()), align=1)

    return types.void(*[types.int64] * 4), generate
