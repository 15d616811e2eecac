"""16-bit words, LANES at a time. A word has its kind in the top four bits.

In EVT 3.0 and libcaer_cmp, most words only give the time's low bits or a line (a row or a column), and they come in no
predictable order. A decoder that takes them as a vector need only visit the words that hold events.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic
from numpy.typing import NDArray

from evtrack.jit import cached_njit, inner_njit

LANES = 32
# Both encodings have these kinds.
LAST_VECTOR_KIND, TRIGGER_KIND, UNUSED_WORD = 0x5, 0xA, 0xE000


class Kinds(NamedTuple):
    high: int
    low: int
    line: int
    event: int
    """The kinds after this, up to LAST_VECTOR_KIND, concern vectors of events."""


@cached_njit(nogil=True, _nrt=False)
def count_words(data: NDArray[np.uint8], spans: NDArray[np.int64], kinds: Kinds) -> tuple[int, int]:
    """The most events that these (start, stop) bytes can hold, and their triggers. A span has at most 2²⁸ words."""
    all_events = all_triggers = 0
    for span in range(len(spans)):
        address, events, triggers = np.int64(data.ctypes.data) + spans[span, 0], np.uint32(0), np.uint32(0)
        for index in range((spans[span, 1] - spans[span, 0]) >> 1):
            # The narrower the numbers, the more of them the compiler takes at once.
            word = _word_at(address, index)
            kind = np.uint16(word >> 12)
            vector = np.uint16(word & 0xFFF if np.uint16(kind | 1) == np.uint16(LAST_VECTOR_KIND) else 0)
            events = np.uint32(events + np.uint16(count_ones(vector) + (kind == np.uint16(kinds.event))))
            triggers = np.uint32(triggers + (kind == np.uint16(TRIGGER_KIND)))
        all_events, all_triggers = all_events + int(events), all_triggers + int(triggers)
    return all_events, all_triggers


@inner_njit
def fill_lanes(
    lanes: NDArray[np.int64], address: int, count: int, kinds: Kinds, high: int, low: int, line: int
) -> tuple[int, int, int, int, int]:
    """Puts into `lanes` up to LANES of the `count` words at `address`, each with the low bits and the line at it.

    Those hold until a word changes the `high` bits or puts the time back. Returns its lane, or else LANES; as bits, the
    lanes before it with single events, and those with vectors or triggers; and the low bits and the line after them.
    """
    target = int(np.int64(lanes.ctypes.data))
    if count < LANES:
        # The words are padded in `lanes` itself, four to an entry, so that nothing is read past their end.
        for lane in range(LANES):
            word = np.int64(_word_at(address, lane)) if lane < count else UNUSED_WORD
            lanes[lane >> 2] = lanes[lane >> 2] >> 16 & 2**48 - 1 | word << 48
        address = target
    high_word = kinds.high << 12 | high & 0xFFF
    stops, singles, others = _fill(target, address, kinds.low, kinds.line, kinds.event, high_word, low, line)
    if not stops:
        _, _, low, line = read_lane(lanes, LANES - 1)
        return LANES, singles, others, low, line
    stop = trailing_zeros(stops)
    before, (_, _, low, line) = (1 << stop) - 1, read_lane(lanes, stop)
    return stop, singles & before, others & before, low, line


@inner_njit
def read_lane(lanes: NDArray[np.int64], lane: int) -> tuple[int, int, int, int]:
    """The word's kind and payload, and the low bits and the line at it."""
    bits = lanes[np.uint64(lane)]
    return bits >> 44 & 0xF, bits & 0x7FF | bits >> 21 & 0x800, bits >> 48, bits >> 16 & 0x7FF


@inner_njit
def put_singles(
    packed: NDArray[np.int64], index: int, lanes: NDArray[np.int64], chosen: int, base_us: int, has_columns: bool
) -> int:
    """The events of the `chosen` lanes, from `index` on; returns the next. Lines are rows unless it `has_columns`."""
    while chosen:
        bits = lanes[np.uint64(trailing_zeros(chosen))]
        place = bits >> 16 & 0xFFFF | (bits & 0xFFFF) << 16 | bits & 1 << 32 if has_columns else bits & 2**33 - 1
        packed[np.uint64(2 * index)], packed[np.uint64(2 * index + 1)] = base_us + (bits >> 48), place
        chosen &= chosen - 1
        index += 1
    return index


@intrinsic
def count_ones(typing_context: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


def shuffle(builder: Any, left: Any, right: Any, lanes: Any) -> Any:
    """These lanes of the two vectors, counted through both."""
    return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))


@intrinsic
def _word_at(typing_context: Any, address: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(16)
        first = builder.inttoptr(arguments[0], word.as_pointer())
        return builder.load(builder.gep(first, arguments[1:], source_etype=word), align=1, typ=word)

    return types.uint16(types.int64, types.int64), generate


@intrinsic
def _fill(
    typing_context: Any,
    target_address: Any,
    source_address: Any,
    low_kind: Any,
    line_kind: Any,
    event_kind: Any,
    high_word: Any,
    low: Any,
    line: Any,
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, long = ir.VectorType(ir.IntType(16), LANES), ir.IntType(64)
        compare = builder.icmp_unsigned

        def spread(number: Any) -> Any:
            first = builder.insert_element(vector(0), builder.trunc(number, vector.element), long(0))
            return shuffle(builder, first, first, [0] * LANES)

        def maximum(left: Any, right: Any) -> Any:
            return builder.select(compare(">", left, right), left, right)

        def running_maximum(is_counted: Any, values: Any) -> Any:
            values = builder.select(is_counted, values, vector(0))
            for step in (1, 2, 4, 8, 16):
                values = maximum(values, shuffle(builder, vector(0), values, range(LANES - step, 2 * LANES - step)))
            return values

        def as_bits(mask: Any) -> Any:
            return builder.bitcast(mask, ir.IntType(LANES))

        target, source = arguments[:2]
        low_kind, line_kind, event_kind, high_word, low, line = map(spread, arguments[2:])
        words = builder.load(builder.inttoptr(source, vector.as_pointer()), align=1, typ=vector)
        kinds, payloads = builder.lshr(words, vector(12)), builder.and_(words, vector(0xFFF))
        places = builder.and_(words, vector(0x7FF))
        is_low, is_line = compare("==", kinds, low_kind), compare("==", kinds, line_kind)
        lows = maximum(running_maximum(is_low, payloads), low)
        # With its lane in the top bits, the latest line is the largest.
        numbered = builder.or_(places, vector([lane << 11 for lane in range(LANES)]))
        has_line = builder.bitcast(builder.or_(as_bits(is_line), builder.neg(as_bits(is_line))), is_line.type)
        lines = builder.select(has_line, builder.and_(running_maximum(is_line, numbered), vector(0x7FF)), line)
        # From bit 0 up, 16 bits each: the place on the line, the line, the polarity and kind, the low bits.
        marks = builder.or_(builder.lshr(payloads, vector(11)), builder.and_(words, vector(0xF000)))
        low_half = shuffle(builder, places, lines, range(2 * LANES))
        high_half = shuffle(builder, marks, lows, range(2 * LANES))
        order = [part * LANES + lane for lane in range(LANES) for part in range(4)]
        lanes = shuffle(builder, low_half, high_half, order)
        builder.store(lanes, builder.inttoptr(target, lanes.type.as_pointer()), align=1)
        is_high = compare("==", kinds, builder.lshr(high_word, vector(12)))
        is_new_high = builder.and_(is_high, compare("!=", words, high_word))
        is_vector = builder.and_(compare(">", kinds, event_kind), compare("<=", kinds, vector(LAST_VECTOR_KIND)))
        masks = (
            builder.or_(is_new_high, builder.and_(is_low, compare("!=", lows, payloads))),
            compare("==", kinds, event_kind),
            builder.or_(is_vector, compare("==", kinds, vector(TRIGGER_KIND))),
        )
        return context.make_tuple(builder, signature.return_type, [builder.zext(as_bits(m), long) for m in masks])

    return types.UniTuple(types.int64, 3)(*[types.int64] * 8), generate
