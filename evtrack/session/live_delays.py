"""The delays that the window shows for a live source."""

import time
from collections import deque
from collections.abc import Iterator

# By time and not by count, because a tracker that falls behind makes few rows, and old ones would hide its lag.
KEPT_S = 2


class RecentDelays:
    """Those of the last seconds, in microseconds. One thread adds; any may read."""

    def __init__(self) -> None:
        self._delays = deque[tuple[float, float]]()

    def add(self, delay_us: float) -> None:
        now_s = time.monotonic()
        self._delays.append((now_s + KEPT_S, delay_us))
        while self._delays[0][0] < now_s:
            self._delays.popleft()

    def __iter__(self) -> Iterator[float]:
        now_s = time.monotonic()
        return (delay_us for until_s, delay_us in self._delays.copy() if until_s >= now_s)

    def __bool__(self) -> bool:
        return any(True for _ in self)
