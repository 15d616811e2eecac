"""Joins a device's packets until they complete a window, so that the tracker's process is woken once for each.

A thread that took in every packet there would take the GIL from the tracker several times in each step.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from evtrack.events import EARLIEST_US, join_events
from evtrack.ingest.live.device import Batch

# On either clock. It is less than the shortest hole that `Gaps` doubts, which only looks between batches.
MAX_HELD_US = 10_000


class WindowEnds(NamedTuple):
    """A tracker's windows end at `t_us`, and at every multiple of the stride before and after."""

    t_us: int
    stride_us: int

    def after(self, t_us: int) -> int:
        """The first end after this time."""
        return t_us + 1 + (self.t_us - t_us - 1) % self.stride_us


EVERY_MOMENT = WindowEnds(0, 1)


class Gatherer:
    def __init__(self, hand_on: Callable[[Batch, float], object]) -> None:
        """`hand_on` gets each batch, and when its last packet arrived by `time.perf_counter`."""
        self._hand_on, self._held = hand_on, list[Batch]()
        self._reached_us = self._due_us = EARLIEST_US
        self._arrival_s = self._due_s = 0.0

    def add(self, packet: Batch | None, ends: WindowEnds) -> None:
        """Takes in the outcome of every poll. `ends` are on the device's own clock."""
        now_s = time.perf_counter()
        if packet is not None:
            self._take(packet, ends, now_s)
        if self._reached_us >= self._due_us or now_s > self._due_s:
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, []
        if len(held) > 1:
            held = [Batch(join_events([packet.events for packet in held]), reached_us=held[-1].reached_us)]
        if held:
            self._hand_on(held[0], self._arrival_s)

    def _take(self, packet: Batch, ends: WindowEnds, now_s: float) -> None:
        times_us = packet.events["t_us"]
        is_plain = len(times_us) and not (packet.frames or len(packet.triggers) or packet.overflowed)
        # A packet from beyond the window's end would pass its own arrival off as that of the window's last event.
        if not (is_plain and self._reached_us <= times_us.item(0) < self._due_us):
            self.flush()
        if not is_plain:
            self._due_us = EARLIEST_US
        elif not self._held:
            self._due_us = min(ends.after(self._reached_us), times_us.item(0) + MAX_HELD_US)
            self._due_s = now_s + MAX_HELD_US / 1e6
        self._held.append(packet)
        self._arrival_s = now_s
        self._reached_us = max(packet.reached_us, times_us.item(-1) if len(times_us) else self._reached_us)
