"""The last seconds of a live source, readable like a recording."""

import threading
import time
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from evtrack.errors import DeviceError
from evtrack.events import (
    EARLIEST_US,
    EVENT_DTYPE,
    LATEST_US,
    CameraFrame,
    Capabilities,
    Events,
    count_before,
    least_depth_bits,
)

KEPT_US = 20_000_000
MAX_KEPT_EVENTS = 2**24
MAX_KEPT_FRAME_BYTES = 2**28
# Under 4 MiB, from which NumPy asks Linux for huge pages. The first write to one can take several milliseconds.
BLOCK_EVENTS = 2**17
STOP_CHECK_S = 0.05


class Arrival(NamedTuple):
    t_first_us: int
    t_last_us: int
    host_s: float
    """By `time.perf_counter`, which all processes share: when the capture process received it."""
    events: Events
    events_before: int
    """Since the source was opened."""


class Block(NamedTuple):
    """Successive arrivals in one array, because a window is drawn faster from one piece than from dozens."""

    events_before: int
    events: Events


class EventBuffer(Capabilities):
    """One thread adds; any may read."""

    is_live = True

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self.t_origin_us: int | None = None
        # No Condition: its methods are Python code, in which Ctrl-C can leave the lock held for good.
        self.lock = threading.RLock()
        self._waiters: dict[threading.Lock, int] = {}
        """Each is released when the sensor's clock reaches its time."""
        self._arrivals: deque[Arrival] = deque()
        self._blocks: deque[Block] = deque()
        self._storage = np.zeros(0, EVENT_DTYPE)
        """The last block, with the room that it has left."""
        self._next_storage = np.empty(BLOCK_EVENTS, EVENT_DTYPE)
        self._frames: deque[CameraFrame] = deque()
        self._kept_events = self.received_events = 0
        self._reached_us, self._reached_s = EARLIEST_US, 0.0
        self._finished = self.closed = False
        self._depth_bits = 0

    @property
    def t_first_us(self) -> int | None:
        with self.lock:
            return self._arrivals[0].t_first_us if self._arrivals else None

    @property
    def t_last_us(self) -> int | None:
        """Everything before this has arrived. Only the sensor moves it on, so it stands still in a stall."""
        return None if self.t_origin_us is None else self._reached_us

    @property
    def stalled_s(self) -> float:
        """For how long, by the host's clock, the sensor's time has not been heard of."""
        return 0 if self.t_origin_us is None else time.perf_counter() - self._reached_s

    @property
    def has_finished(self) -> bool:
        return self._finished

    def reaches(self, t_us: int) -> bool:
        return (last_us := self.t_last_us) is not None and t_us <= last_us

    def events(self, start_us: int | None = None, end_us: int | None = None) -> Iterator[Events]:
        """The events of [start_us, end_us) that are still kept. None leaves that end open."""
        self._check_open()
        return self._chunks(EARLIEST_US if start_us is None else start_us, LATEST_US if end_us is None else end_us)

    def _chunks(self, start_us: int, end_us: int) -> Iterator[Events]:
        with self.lock:
            first, end = self._count_before(start_us), self._count_before(end_us)
            blocks = list(
                takewhile(lambda block: block.events_before + len(block.events) > first, reversed(self._blocks))
            )
        for events_before, events in reversed(blocks):
            if len(chunk := events[max(0, first - events_before) : max(0, end - events_before)]):
                yield chunk

    def _count_before(self, t_us: int) -> int:
        """Since the source was opened. Events that are no longer kept count as earlier."""
        index = bisect_left(self._arrivals, t_us, key=attrgetter("t_last_us"))
        if index == len(self._arrivals):
            return self.received_events
        return self._arrivals[index].events_before + count_before(self._arrivals[index].events, t_us)

    def latest_frame(self, t_us: int) -> CameraFrame | None:
        self._check_open()
        with self.lock:
            index = bisect_right(self._frames, t_us, key=attrgetter("t_us"))
            return self._frames[index - 1] if index else None

    def arrival_s(self, start_us: int, end_us: int) -> float | None:
        """When the last event of [start_us, end_us) arrived; None if there is none."""
        with self.lock:
            index = bisect_left(self._arrivals, end_us, key=attrgetter("t_first_us"))
            arrival = self._arrivals[index - 1] if index else None
        return arrival.host_s if arrival and arrival.t_last_us >= start_us else None

    def counts_before(self, times_us: list[int]) -> list[int]:
        """To the nearest arrival, how many events came before each time."""
        with self.lock:
            arrivals, total = list(self._arrivals), self.received_events
        indices = (bisect_left(arrivals, t_us, key=attrgetter("t_first_us")) for t_us in times_us)
        return [arrivals[index].events_before if index < len(arrivals) else total for index in indices]

    def add_events(self, events: Events, host_s: float) -> None:
        with self.lock:
            events = self._stored(events)
            arrival = Arrival(int(events["t_us"][0]), int(events["t_us"][-1]), host_s, events, self.received_events)
            self._arrivals.append(arrival)
            self._kept_events += len(events)
            self.received_events += len(events)
            while self._kept_events > MAX_KEPT_EVENTS or self._arrivals[0].t_last_us < arrival.t_last_us - KEPT_US:
                self._kept_events -= len(self._arrivals.popleft().events)
            while len(self._blocks) > 1 and self._blocks[1].events_before <= self.received_events - self._kept_events:
                self._blocks.popleft()
            self.advance_to(arrival.t_last_us)
            if self.t_origin_us is None:
                self.t_origin_us = arrival.t_first_us

    def advance_to(self, t_us: int) -> None:
        """Every event before this time has been added."""
        with self.lock:
            self._reached_us, self._reached_s = t_us, time.perf_counter()
            self._wake(t_us)

    def add_frame(self, frame: CameraFrame) -> None:
        if frame.pixels.dtype == np.uint16:
            # A live source cannot look ahead, so its depth is the greatest seen so far.
            self._depth_bits = max(self._depth_bits, least_depth_bits(frame.pixels))
            frame = replace(frame, depth_bits=self._depth_bits)
        with self.lock:
            frames = self._frames
            frames.append(frame)
            while len(frames) > 1 and (
                len(frames) * frame.pixels.nbytes > MAX_KEPT_FRAME_BYTES or frames[1].t_us < frame.t_us - KEPT_US
            ):
                frames.popleft()

    def prepare_storage(self) -> None:
        """Has the system provide the memory for the next two arrivals now, which takes longer than storing them."""
        with self.lock:
            if self._arrivals:
                count = 2 * len(self._arrivals[-1].events)
                room = self._storage[len(self._blocks[-1].events) :][:count]
                for unused in (room, self._next_storage[: count - len(room)]):
                    # All of it, because NumPy would keep the GIL for one byte in each page.
                    unused.view(np.uint8)[:] = 0

    def finish(self) -> None:
        """Nothing more will come."""
        with self.lock:
            self._finished = True
            self._wake(LATEST_US)

    def wait_for_events(self, stop: threading.Event) -> bool:
        return self.wait_until(EARLIEST_US, stop)

    def wait_until(self, t_us: int, stop: threading.Event) -> bool:
        """Returns False if the source ended first, or `stop` was set."""
        while not (self.wait_briefly(t_us) or self._finished or stop.is_set()):
            pass
        return self.reaches(t_us) and not stop.is_set()

    def wait_briefly(self, t_us: int, timeout_s: float = STOP_CHECK_S) -> bool:
        """Returns whether everything before `t_us` has arrived, once that is so or the time has passed."""
        waiter = threading.Lock()
        waiter.acquire()
        with self.lock:
            if self.reaches(t_us) or self._finished:
                return self.reaches(t_us)
            self._waiters[waiter] = t_us
        waiter.acquire(timeout=timeout_s)
        with self.lock:
            self._waiters.pop(waiter, None)
            return self.reaches(t_us)

    def _wake(self, reached_us: int) -> None:
        for waiter in [waiter for waiter, t_us in self._waiters.items() if t_us <= reached_us]:
            del self._waiters[waiter]
            waiter.release()

    def _stored(self, events: Events) -> Events:
        """A copy at the end of the last block, or of a new one."""
        filled = len(self._blocks[-1].events) if self._blocks else 0
        if filled + len(events) > len(self._storage):
            self._storage, filled = self._next_storage, 0
            self._next_storage = np.empty(BLOCK_EVENTS, EVENT_DTYPE)
            if len(events) > BLOCK_EVENTS:
                self._storage = np.empty(len(events), EVENT_DTYPE)
            self._blocks.append(Block(self.received_events, self._storage[:0]))
        self._blocks[-1] = Block(self.received_events - filled, self._storage[: filled + len(events)])
        stored = self._blocks[-1].events[filled:]
        stored.view(np.uint8)[:] = np.ascontiguousarray(events).view(np.uint8)
        return stored

    def _check_open(self) -> None:
        if self.closed:
            raise DeviceError("The live source has been closed; open it again to read it.")
