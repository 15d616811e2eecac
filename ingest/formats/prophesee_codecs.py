"""Prophesee's EVT 2.0 and EVT 3.0 word streams.

The decoders' whole state is one small array, so a copy of it is a place to seek to. The maintained EVT3 library
hides its state and cannot seek; the tests compare against it.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from evtrack.events import FALLING_EDGE, RISING_EDGE, Events, Triggers
from evtrack.jit import cached_njit

STATE_WORDS = 6
TIME_HIGH, TIME_LOW, Y, VECTOR_X, VECTOR_ON, HELD = range(STATE_WORDS)
"""HELD counts the TIME_LOW words that would have put the clock back."""
# EVT3 interleaves sources whose clocks differ by a few microseconds. A longer fall follows a damaged word.
MAX_HOLD_US = 64


@njit(inline="always")
def _unwrap(previous: int, value: int, bits: int) -> int:
    """The counter whose low `bits` are `value`, and which has not gone far back from `previous`."""
    if previous < 0:
        return value
    period = 1 << bits
    step = (value - previous) % period
    # The sensor sends every value, so only a small step back is one; any other fall is a roll-over.
    return max(0, previous + step - period) if step > period - 16 else previous + step


@njit(inline="always")
def _put(events: Events, index: int, t_us: int, x: int, y: int, on: bool) -> None:
    event = events[index]
    event["t_us"], event["x"], event["y"], event["on"] = t_us, x, y, on


@njit(inline="always")
def _put_trigger(triggers: Triggers, index: int, t_us: int, level: int) -> None:
    triggers[index]["t_us"], triggers[index]["kind"] = t_us, RISING_EDGE if level else FALLING_EDGE


@cached_njit(nogil=True)
def decode_evt2(
    words: NDArray[np.uint32], state: NDArray[np.int64], events: Events, triggers: Triggers
) -> tuple[int, int]:
    """Fills `events` and `triggers` (room for one a word), advances `state`, and returns both counts."""
    high, event_count, trigger_count = state[TIME_HIGH], 0, 0
    for raw in words:
        word = np.int64(raw)
        kind, t_us = word >> 28, high << 6 | word >> 22 & 0x3F
        if kind == 0x8:
            high = _unwrap(high, word & 0xFFFFFFF, 28)
        elif high < 0:
            continue
        elif kind <= 0x1:
            _put(events, event_count, t_us, word >> 11 & 0x7FF, word & 0x7FF, kind == 0x1)
            event_count += 1
        elif kind == 0xA:
            _put_trigger(triggers, trigger_count, t_us, word & 1)
            trigger_count += 1
    state[TIME_HIGH] = high
    return event_count, trigger_count


@cached_njit(nogil=True)
def decode_evt3(
    words: NDArray[np.uint16], state: NDArray[np.int64], events: Events, triggers: Triggers
) -> tuple[int, int]:
    """As `decode_evt2`, but `events` needs room for twelve a word."""
    high, low, y, vector_x, vector_on, held = state
    event_count, trigger_count = 0, 0
    for raw in words:
        kind, payload = np.int64(raw) >> 12, np.int64(raw) & 0xFFF
        t_us = high << 12 | low
        if kind == 0x8:
            latest = _unwrap(high, payload, 12)
            # TIME_HIGH is repeated for safety; only a new value starts the low bits again.
            high, low = latest, low if latest == high else 0
        elif high < 0:
            continue
        elif kind == 0x6:
            if 0 < low - payload <= MAX_HOLD_US:
                held += 1
            else:
                low = payload
        elif kind == 0x0:
            y = payload & 0x7FF
        elif kind == 0x2:
            _put(events, event_count, t_us, payload & 0x7FF, y, payload >> 11 == 1)
            event_count += 1
        elif kind == 0x3:
            vector_x, vector_on = payload & 0x7FF, payload >> 11
        elif kind == 0x4 or kind == 0x5:
            length = 12 if kind == 0x4 else 8
            for bit in range(length):
                if payload >> bit & 1:
                    _put(events, event_count, t_us, vector_x + bit, y, vector_on == 1)
                    event_count += 1
            vector_x += length
        elif kind == 0xA:
            _put_trigger(triggers, trigger_count, t_us, payload & 1)
            trigger_count += 1
    state[:] = (high, low, y, vector_x, vector_on, held)
    return event_count, trigger_count
