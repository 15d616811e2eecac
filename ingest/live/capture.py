"""The capture process. Standard input is the ring's file; standard output carries pickled messages to the parent.

It cannot outlive the parent: its next message, at most a tenth of a second away, breaks the pipe. If a driver hangs
it while holding the GIL, faulthandler's watchdog, which needs no GIL, ends it.
"""

import faulthandler
import os
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from evtrack.errors import EvtrackError
from evtrack.ingest.live.cameras import list_cameras, open_device
from evtrack.ingest.live.device import Batch, CameraSettings, Device, driver_reason
from evtrack.ingest.live.gathering import Gatherer
from evtrack.ingest.live.ring import RING_EVENTS, Ring

LIST = "--list"
TICK_S = 0.1
MAX_OPENING_S = 20
MAX_HANG_S = 5
# What waits here while the parent is too busy to empty the ring. Beyond that, the oldest is dropped and counted.
MAX_WAIT_S = 3
MAX_WAITING_EVENTS = 2**25

Send = Callable[..., None]


class Forwarder:
    """Moves batches into the ring as room appears, and never makes the device wait."""

    def __init__(self, ring: Ring, send: Send) -> None:
        self._ring, self._send = ring, send
        self._waiting: deque[tuple[float, Batch]] = deque()
        self._waiting_events = self._dropped = 0

    def add(self, batch: Batch, arrival_s: float) -> None:
        most = RING_EVENTS // 4
        self._waiting_events += len(batch.events)
        while len(batch.events) > most:
            self._waiting.append((arrival_s, Batch(batch.events[:most], overflowed=batch.overflowed)))
            batch = replace(batch, events=batch.events[most:], overflowed=False)
        self._waiting.append((arrival_s, batch))

    def forward(self) -> None:
        while self._waiting:
            arrival_s, batch = self._waiting[0]
            count = len(batch.events)
            if count <= self._ring.room:
                self._ring.write(batch.events)
                extras = (
                    batch.frames,
                    batch.triggers if len(batch.triggers) else None,
                    batch.overflowed,
                    batch.reached_us,
                )
                self._send("batch", count, arrival_s, self._dropped, *extras)
                self._dropped = 0
            elif self._waiting_events > MAX_WAITING_EVENTS or time.perf_counter() - arrival_s > MAX_WAIT_S:
                self._dropped += count
            else:
                return
            self._waiting.popleft()
            self._waiting_events -= count

    def finish(self) -> None:
        while self._waiting or self._dropped:
            if not self._waiting:
                # It carries the count of what was dropped last.
                self.add(Batch(), time.perf_counter())
            time.sleep(0.001)
            self.forward()


def capture(device: Device, ring: Ring, send: Send) -> None:
    forwarder, settings, tick_s = Forwarder(ring, send), CameraSettings(), 0.0
    gatherer = Gatherer(forwarder.add)
    send("opened", device.info)
    try:
        while not ring.stopping:
            if time.monotonic() > tick_s:
                tick_s = time.monotonic() + TICK_S
                faulthandler.dump_traceback_later(MAX_HANG_S, exit=True)
                send("alive")
                if ring.settings != settings:
                    settings = ring.settings
                    _configure(device, settings, send)
            gatherer.add(device.poll(), ring.window_ends)
            forwarder.forward()
    finally:
        gatherer.flush()
        forwarder.finish()


def _configure(device: Device, settings: CameraSettings, send: Send) -> None:
    try:
        device.configure(settings)
    except (EvtrackError, RuntimeError, ValueError, IndexError) as error:
        send("notice", f"The camera refused a setting: {driver_reason(error)}.")


def main(address: str, opener: Callable[[str], Device] = open_device) -> None:
    # Drivers print to standard output, which would corrupt the messages.
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(*message: Any) -> None:
        pickle.dump(message, pipe)
        pipe.flush()

    faulthandler.dump_traceback_later(MAX_OPENING_S, exit=True)
    try:
        if address == LIST:
            send("cameras", list_cameras())
        else:
            # On Windows, mmap takes descriptor 0 for a request for anonymous memory.
            capture(opener(address), Ring(os.dup(0)), send)
    except EOFError:
        send("ended")
    except EvtrackError as error:
        send("fault", str(error))
    except RuntimeError as error:
        send("fault", f"The camera's driver failed ({driver_reason(error)}); plug the camera in again.")


if __name__ == "__main__":
    main(sys.argv[1])
