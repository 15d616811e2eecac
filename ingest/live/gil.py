"""Lets the threads of a live source have the GIL promptly, however busy other Python code is."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

# A thread waits this long for the GIL, several times for each packet. With Python's 5 ms, a loop in the caller's code,
# or the compiler on a first run, can make it fall behind the source and lose events.
SWITCH_INTERVAL_S = 0.0002

_earlier_intervals_s: list[float] = []


@contextmanager
def prompt_switches() -> Iterator[None]:
    """Blocks may overlap in any order. The last one to end restores the interval."""
    _earlier_intervals_s.append(sys.getswitchinterval())
    sys.setswitchinterval(min(sys.getswitchinterval(), SWITCH_INTERVAL_S))
    try:
        yield
    finally:
        sys.setswitchinterval(_earlier_intervals_s.pop())
