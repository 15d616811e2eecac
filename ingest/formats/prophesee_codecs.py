"""Prophesee's EVT 2.0, 2.1 and 3.0 word streams.

The decoders' whole state is one small array, so a copy of it is a place to seek to. The maintained EVT3 library
hides its state and cannot seek; the tests compare against it. Each decoder takes words and that state, which it
advances, and returns the events and the triggers.
"""

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from evtrack.events import EVENT_DTYPE, FALLING_EDGE, RISING_EDGE, TRIGGER_DTYPE, Events, Triggers
from evtrack.jit import cached_njit

STATE_WORDS = 6
TIME_HIGH, TIME_LOW, Y, VECTOR_X, VECTOR_ON, HELD = range(STATE_WORDS)
"""HELD counts the TIME_LOW words that would have put the clock back."""
# EVT3 interleaves sources whose clocks differ by a few microseconds. A longer fall follows a damaged word.
MAX_HOLD_US = 64
# A longer fall of TIME_HIGH is a roll-over. EVT 3.0 has one every 17 s. EVT 2's clock lasts for nearly five hours, so
# there most falls are resets or damage.
MAX_EVT2_FALL, MAX_EVT3_FALL = 2**27, 15
# More than a row of vectors takes, so that a skim sees where the last one began.
SKIM_TAIL_WORDS = 2048


def initial_state() -> NDArray[np.int64]:
    """Until the first TIME_HIGH word the time is unknown, and events are dropped."""
    state = np.zeros(STATE_WORDS, np.int64)
    state[TIME_HIGH] = -1
    return state


@njit(inline="always")
def _unwrap(previous: int, value: int, bits: int, max_fall: int) -> int:
    """The counter whose low `bits` are `value`, and which has gone back from `previous` by at most `max_fall`."""
    if previous < 0:
        return value
    period = 1 << bits
    step = (value - previous) % period
    return max(0, previous + step - period) if step >= period - max_fall else previous + step


@njit(inline="always")
def put_event(packed: NDArray[np.int64], index: int, t_us: int, x: int, y: int, on: int) -> None:
    """`packed` is an event array seen as two little-endian words an event, which takes two stores instead of four."""
    packed[np.uint64(2 * index)] = t_us
    packed[np.uint64(2 * index + 1)] = x & 0xFFFF | y << 16 | on << 32


@njit(inline="always")
def put_vector(packed: NDArray[np.int64], index: int, t_us: int, x: int, y: int, on: int, columns: int) -> int:
    """An event for each bit of `columns`, counted from `x`. Returns the next free index."""
    while columns:
        put_event(packed, index, t_us, x + trailing_zeros(columns), y, on)
        columns &= columns - 1
        index += 1
    return index


@njit(inline="always")
def count_bits(bits: int) -> int:
    """Of up to 32. The compiler makes one instruction of this."""
    bits -= bits >> 1 & 0x55555555
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333)
    return ((bits + (bits >> 4) & 0x0F0F0F0F) * 0x01010101) >> 24 & 0xFF


@njit(inline="always")
def _put_trigger(triggers: Triggers, index: int, t_us: int, level: int) -> None:
    triggers[index]["t_us"], triggers[index]["kind"] = t_us, RISING_EDGE if level else FALLING_EDGE


@cached_njit(nogil=True)
def decode_evt2(words: NDArray[np.uint32], state: NDArray[np.int64]) -> tuple[Events, Triggers]:
    return _decode_evt2(words, None, state)


def decode_evt21(words: NDArray[np.uint64], state: NDArray[np.int64], is_legacy: bool) -> tuple[Events, Triggers]:
    """A word is one of EVT 2.0, and a mask of 32 columns. The mask comes first, except in the legacy order."""
    first, second = words.view("<u4").reshape(-1, 2).T
    return _decode_evt2(first, second, state) if is_legacy else _decode_evt2(second, first, state)


@cached_njit(nogil=True)
def _decode_evt2(
    words: NDArray[np.uint32], masks: NDArray[np.uint32] | None, state: NDArray[np.int64]
) -> tuple[Events, Triggers]:
    most_events = most_triggers = 0
    for index, raw in enumerate(words):
        most_events += 1 if masks is None else count_bits(np.int64(masks[index]))
        most_triggers += raw >> 28 == 0xA
    packed, triggers = np.empty(2 * most_events, np.int64), np.empty(most_triggers, TRIGGER_DTYPE)
    high, event_count, trigger_count = state[TIME_HIGH], 0, 0
    for index, raw in enumerate(words):
        word = np.int64(raw)
        kind, t_us = word >> 28, high << 6 | word >> 22 & 0x3F
        if kind == 0x8:
            high = _unwrap(high, word & 0xFFFFFFF, 28, MAX_EVT2_FALL)
        elif high < 0:
            continue
        elif kind <= 0x1:
            columns = 1 if masks is None else np.int64(masks[index])
            event_count = put_vector(packed, event_count, t_us, word >> 11 & 0x7FF, word & 0x7FF, kind, columns)
        elif kind == 0xA:
            _put_trigger(triggers, trigger_count, t_us, word & 1)
            trigger_count += 1
    state[TIME_HIGH] = high
    return packed[: 2 * event_count].view(EVENT_DTYPE), triggers[:trigger_count]


@cached_njit(nogil=True)
def decode_evt3(words: NDArray[np.uint16], state: NDArray[np.int64]) -> tuple[Events, Triggers]:
    most_events = most_triggers = 0
    for index in range(len(words)):
        word = np.int64(words[index])
        kind = word >> 12
        most_events += (kind == 0x2) + count_bits(word & 0xFFF & -np.int64(kind >> 1 == 0x2))
        most_triggers += kind == 0xA
    packed, triggers = np.empty(2 * most_events + 2, np.int64), np.empty(most_triggers, TRIGGER_DTYPE)
    high, low, y, vector_x, vector_on, held = state
    event_count = np.int64(0)
    trigger_count = first = 0
    while high < 0 and first < len(words) and words[first] >> 12 != 0x8:
        first += 1
    t_us = high << 12 | low
    words = words[first:]
    for index in range(len(words)):
        kind, payload = np.int64(words[index]) >> 12, np.int64(words[index]) & 0xFFF
        if kind <= 0x2:
            # Rows and single events come in no predictable order, so a mask stands in for the branch. Both are written
            # as an event, and only an event is kept.
            put_event(packed, event_count, t_us, payload & 0x7FF, y, payload >> 11)
            event_count += kind >> 1
            y ^= (y ^ payload & 0x7FF) & -np.int64(kind == 0x0)
        elif kind == 0x6:
            if 0 < low - payload <= MAX_HOLD_US:
                held += 1
            else:
                low = payload
                t_us = high << 12 | low
        elif kind == 0x8:
            # TIME_HIGH is repeated for safety; only a new value starts the low bits again.
            if high < 0 or payload != high & 0xFFF:
                high, low = _unwrap(high, payload, 12, MAX_EVT3_FALL), 0
                t_us = high << 12
        elif kind == 0x3:
            vector_x, vector_on = payload & 0x7FF, payload >> 11
        elif kind == 0xA:
            _put_trigger(triggers, trigger_count, t_us, payload & 1)
            trigger_count += 1
        elif kind <= 0x5:
            length = 12 if kind == 0x4 else 8
            event_count = put_vector(packed, event_count, t_us, vector_x, y, vector_on, payload & (1 << length) - 1)
            vector_x += length
    state[:] = (high, low, y, vector_x, vector_on, held)
    return packed[: 2 * event_count].view(EVENT_DTYPE), triggers[:trigger_count]


@cached_njit(nogil=True)
def skim_evt3(words: NDArray[np.uint16], state: NDArray[np.int64]) -> tuple[Events, Triggers]:
    """As `decode_evt3` and several times faster, but of the events only the first and the last are sure to come."""
    head, has_time, has_event = 0, state[TIME_HIGH] >= 0, False
    while head < len(words) and not has_event:
        has_time |= words[head] >> 12 == 0x8
        has_event = has_time and _has_events(words[head])
        head += 1
    tail, has_row, has_event = len(words), False, False
    while tail > head and not (has_row and has_event and len(words) - tail >= SKIM_TAIL_WORDS):
        tail -= 1
        has_row |= words[tail] >> 12 == 0x0
        has_event |= _has_events(words[tail])
    # Between those only times and triggers matter, which are the kinds from 0x6 up.
    kept, count = np.empty(len(words), np.uint16), np.uint64(0)
    for part, least in ((words[:head], 0), (words[head:tail], 0x6000), (words[tail:], 0)):
        for index in range(len(part)):
            word = part[index]
            kept[count] = word
            count += np.uint64(word >= least)
    return decode_evt3(kept[:count], state)


@njit(inline="always")
def _has_events(word: int) -> bool:
    kind = word >> 12
    return kind == 0x2 or (kind == 0x4 and word & 0xFFF != 0) or (kind == 0x5 and word & 0xFF != 0)
