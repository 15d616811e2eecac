"""Put a live device's output in order, on one clock that never runs back, also across reconnections."""

import math

import numpy as np

from evtrack.events import EARLIEST_US, CameraFrame, Events, Triggers
from evtrack.ingest.repairs import MAX_STEP_BACK_US, first_step_back

# Longer than the pause between any working source's packets.
STALL_S = 0.15
# By how much a sensor's clock may be slower than the host's. A quartz is within a tenth of this.
MAX_DRIFT = 1e-3
# Data is catching up if it gains this much within the time of a stall.
MIN_CAUGHT_UP_S = 0.015


class LiveClock:
    def __init__(self, width: int, height: int) -> None:
        self._width, self._height = width, height
        self._latest_us, self._latest_arrival_s = EARLIEST_US, 0.0
        self._zero_s = math.inf
        """The host's time at the sensor's time 0, to judge by the promptest packet."""
        self._stalled_s = self._looked_s = self._looked_lateness_s = 0.0
        self.offset_us = 0
        """What is added to the device's own times."""
        self.restarts_us: list[tuple[int, int]] = []
        """The times before and after each restart of the device's clock. Whoever notes them removes them."""

    def order(self, events: Events, arrival_s: float) -> Events:
        """Leaves out events outside the sensor. `events` may be changed in place."""
        x, y = events["x"].view(np.uint16), events["y"].view(np.uint16)
        polarity = events["on"].view(np.uint8)
        if len(events) and (x.max() >= self._width or y.max() >= self._height or polarity.max() > 1):
            inside = (x < self._width) & (y < self._height) & (polarity <= 1)
            events = events[inside]
        times_us = events["t_us"]
        if self.offset_us:
            times_us += self.offset_us
        while (index := first_step_back(times_us, self._latest_us)) < len(times_us):
            before_us = int(times_us[index - 1]) if index else self._latest_us
            if before_us - times_us[index] > MAX_STEP_BACK_US:
                elapsed_us = 1 if index else 1 + round((arrival_s - self._latest_arrival_s) * 1e6)
                shift_us = before_us + elapsed_us - int(times_us[index])
                self.offset_us += shift_us
                self.restarts_us.append((before_us, before_us + elapsed_us))
                times_us[index:] += shift_us
            else:
                late = times_us[index:]
                late[(late < before_us) & (late >= before_us - MAX_STEP_BACK_US)] = before_us
        if len(times_us):
            self._advance(int(times_us[-1]), arrival_s)
        return events

    def reach(self, device_us: int, arrival_s: float) -> int | None:
        """Takes in a device's word that its clock has come this far. Returns the time, or None if that is no news."""
        if device_us == EARLIEST_US or device_us + self.offset_us < self._latest_us:
            return None
        self._advance(device_us + self.offset_us, arrival_s)
        return self._latest_us

    def due_s(self, t_us: int) -> float:
        """When an event of this time would have arrived, had it come as promptly as the promptest."""
        return self._zero_s + t_us / 1e6

    def shift_frame(self, frame: CameraFrame) -> CameraFrame:
        return CameraFrame(frame.t_us + self.offset_us, frame.pixels)

    def shift_triggers(self, triggers: Triggers) -> Triggers:
        triggers["t_us"] += self.offset_us
        return triggers

    def _advance(self, t_us: int, arrival_s: float) -> None:
        waited_s, lateness_s = arrival_s - self._latest_arrival_s, arrival_s - t_us / 1e6
        self._zero_s += MAX_DRIFT * waited_s
        if arrival_s - self._looked_s > STALL_S:
            # What the data does not catch up after a stall, the sensor's clock has stood still for.
            if lateness_s > self._looked_lateness_s - MIN_CAUGHT_UP_S:
                self._zero_s, self._stalled_s = self._zero_s + self._stalled_s, 0
            self._looked_s, self._looked_lateness_s = arrival_s, lateness_s
        if waited_s > STALL_S:
            self._stalled_s += waited_s
        self._zero_s = min(self._zero_s, lateness_s)
        self._latest_us, self._latest_arrival_s = t_us, arrival_s
