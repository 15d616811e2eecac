"""Keeps work that follows a growing track from taking over the window."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

MIN_INTERVAL_S, MAX_BUSY_SHARE = 0.2, 0.1


class Pace:
    """The longer the work took last time, the later it is due again."""

    def __init__(self) -> None:
        self._due_s = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_s

    @contextmanager
    def working(self) -> Iterator[None]:
        # By the thread's own time, since waiting for a processor is no reason to do less.
        began_s, busy_s = time.monotonic(), time.thread_time()
        yield
        self._due_s = began_s + max(MIN_INTERVAL_S, (time.thread_time() - busy_s) / MAX_BUSY_SHARE)
