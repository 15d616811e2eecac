"""Prophesee's EVT 2.0, 2.1 and 3.0 word streams.

The decoders' whole state is one small array, so a copy of it is a place to seek to. The maintained EVT3 library
hides its state and cannot seek; the tests compare against it. Each decoder takes words and that state, which it
advances, and returns the events and the triggers.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from evtrack.events import EVENT_DTYPE, FALLING_EDGE, RISING_EDGE, TRIGGER_DTYPE, Events, Triggers
from evtrack.ingest.formats.word_lanes import LANES, Kinds, count_ones, count_words, fill_lanes, put_singles, read_lane
from evtrack.jit import cached_njit, inner_njit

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
EVT3_KINDS = Kinds(high=0x8, low=0x6, line=0x0, event=0x2)


def initial_state() -> NDArray[np.int64]:
    """Until the first TIME_HIGH word the time is unknown, and events are dropped."""
    state = np.zeros(STATE_WORDS, np.int64)
    state[TIME_HIGH] = -1
    return state


@inner_njit
def _unwrap(previous: int, value: int, bits: int, max_fall: int) -> int:
    """The counter whose low `bits` are `value`, and which has gone back from `previous` by at most `max_fall`."""
    if previous < 0:
        return value
    period = 1 << bits
    step = (value - previous) % period
    return max(0, previous + step - period) if step >= period - max_fall else previous + step


@inner_njit
def put_event(packed: NDArray[np.int64], index: int, t_us: int, x: int, y: int, on: int) -> None:
    """`packed` is an event array seen as two little-endian words an event, which takes two stores instead of four."""
    packed[np.uint64(2 * index)] = t_us
    packed[np.uint64(2 * index + 1)] = x & 0xFFFF | y << 16 | on << 32


@inner_njit
def put_vector(packed: NDArray[np.int64], index: int, t_us: int, x: int, y: int, on: int, columns: int) -> int:
    """An event for each bit of `columns`, counted from `x`. Returns the next free index."""
    while columns:
        put_event(packed, index, t_us, x + trailing_zeros(columns), y, on)
        columns &= columns - 1
        index += 1
    return index


@inner_njit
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
        most_events += 1 if masks is None else count_ones(masks[index])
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


def decode_evt3(words: NDArray[np.uint16], state: NDArray[np.int64], is_skim: bool = False) -> tuple[Events, Triggers]:
    return decode_evt3_spans(words.view(np.uint8), np.array([[0, words.nbytes]]), state, is_skim)


def decode_evt3_spans(
    data: NDArray[np.uint8], spans: NDArray[np.int64], state: NDArray[np.int64], is_skim: bool = False
) -> tuple[Events, Triggers]:
    """Of the words in these (start, stop) bytes. A skim is faster, but may give only the first and last event."""
    most_events, most_triggers = count_words(data, spans, EVT3_KINDS)
    packed, triggers = np.empty(2 * most_events, np.int64), np.empty(most_triggers, TRIGGER_DTYPE)
    before, lanes = state.copy(), np.empty(LANES, np.int64)
    # A skim whose tail has no event has missed the last one.
    for tail_words in (SKIM_TAIL_WORDS, len(data)) if is_skim else (len(data),):
        state[:] = before
        event_count, trigger_count, has_last = _decode_evt3(data, spans, state, tail_words, packed, triggers, lanes)
        if has_last:
            break
    return packed[: 2 * event_count].view(EVENT_DTYPE), triggers[:trigger_count]


@cached_njit(nogil=True, _nrt=False)
def _decode_evt3(
    data: NDArray[np.uint8],
    spans: NDArray[np.int64],
    state: NDArray[np.int64],
    tail_words: int,
    packed: NDArray[np.int64],
    triggers: Triggers,
    lanes: NDArray[np.int64],
) -> tuple[int, int, bool]:
    """Leaves out the events between the first and those of the last `tail_words`.

    Returns the counts of events and triggers, and whether the very last event is among them.
    """
    high, low, y, vector_x, vector_on, held = state
    event_count = trigger_count = count_at_gap = words_left = 0
    for span in range(len(spans)):
        words_left += (spans[span, 1] - spans[span, 0]) >> 1
    for span in range(len(spans)):
        start, stop = spans[span, 0], spans[span, 1]
        while high < 0 and start < stop and data[start + 1] >> 4 != 0x8:
            start += 2
        if high < 0 and start < stop:
            high, low = np.int64(data[start + 1] & 0xF) << 8 | data[start], 0
        words_left -= (stop - spans[span, 0]) >> 1
        while start < stop:
            count = (stop - start) >> 1
            taken, singles, others, low, y = fill_lanes(
                lanes, np.int64(data.ctypes.data) + start, count, EVT3_KINDS, high, low, y
            )
            is_skipped = words_left + count > tail_words and event_count > 0
            if is_skipped:
                singles, count_at_gap = 0, event_count
                others *= len(triggers) > 0
            # Each vector or trigger, after the single events that precede it.
            while others:
                before = others - 1 & ~others
                event_count = put_singles(packed, event_count, lanes, singles & before, high << 12, False)
                kind, payload, lane_low, row = read_lane(lanes, trailing_zeros(others))
                singles, others, t_us = singles & ~before, others & others - 1, high << 12 | lane_low
                if kind == 0x3:
                    vector_x, vector_on = payload & 0x7FF, payload >> 11
                elif kind == 0xA:
                    _put_trigger(triggers, trigger_count, t_us, payload & 1)
                    trigger_count += 1
                elif not is_skipped:
                    length = 12 if kind == 0x4 else 8
                    columns = payload & (1 << length) - 1
                    event_count = put_vector(packed, event_count, t_us, vector_x, row, vector_on, columns)
                    vector_x += length
            event_count = put_singles(packed, event_count, lanes, singles, high << 12, False)
            if taken == LANES:
                start += 2 * LANES
                continue
            start += 2 * (taken + 1)
            kind, payload, _, _ = read_lane(lanes, taken)
            # TIME_HIGH is repeated for safety; only a new value comes here, and starts the low bits again.
            if kind == 0x8:
                high, low = _unwrap(high, payload, 12, MAX_EVT3_FALL), 0
            elif low - payload <= MAX_HOLD_US:
                held += 1
            else:
                low = payload
    state[TIME_HIGH], state[TIME_LOW], state[Y] = high, low, y
    state[VECTOR_X], state[VECTOR_ON], state[HELD] = vector_x, vector_on, held
    return event_count, trigger_count, event_count > count_at_gap or not event_count
